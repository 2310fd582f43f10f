"""What a review in git needs of an assessment: a few figures, a picture, and paired scores."""

import hashlib
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import stats

from reverie.evaluation.assessment import Assessment
from reverie.ope.checks import FEWEST_LARGE_UNITS
from reverie.ope.estimate import Estimate
from reverie.ope.scores import Scores
from reverie.ope.verdict import Verdict

MOST_GROUPS, FEWEST_IN_A_GROUP = 40, 10
MOST_OUTCOMES, LONGEST_KEY = 6, 18


def headline(metrics: Mapping[str, Any]) -> dict[str, Any]:
    """What `dvc metrics diff` shows, in 100 columns. Its rows are sorted, so `answer` is first."""
    gain, played = metrics["gain"], metrics.get("return", {})
    figure = played.get("gain", gain.get("value"))
    outcomes = [*metrics.get("outcomes", {}).items()][:MOST_OUTCOMES]
    return {
        "answer": metrics["better_than_logs"] + ("" if figure is None else f": {figure:+.3g}"),
        "gain": {key: gain.get(key) for key in ("value", "ci_low", "ci_high", "chance")},
        "estimate": {"reliable": metrics["estimate"]["reliable"]},
        "over_current": gain.get("over_current", {}).get("value"),
        "replace_baseline": metrics.get("replace_baseline"),
        "return": {"mean": played.get("mean")},
        "outcomes": {
            name[: LONGEST_KEY - len("outcomes.")]: x.get("value") for name, x in outcomes
        },
    }


def gain_curve(verdict: Verdict) -> list[dict[str, float]]:
    """How likely each gain is, as a share of the likeliest."""
    if math.isnan(verdict.gain):
        return []
    spread = stats.t(verdict.evidence.gains[0].freedom)
    places = np.linspace(-1.6, 1.6, 33)
    arms = np.where(places < 0, verdict.gain - verdict.low, verdict.high - verdict.gain)
    heights = spread.pdf(places * spread.ppf(0.975)) / spread.pdf(0)
    return [
        {"gain": gain, "likelihood": height}
        for gain, height in zip(verdict.gain + places * arms, heights, strict=True)
    ]


def grouped_scores(found: Assessment) -> dict[str, Any]:
    """The scores as means over fixed groups of episodes, so that git holds none of a single one.

    Two runs with the same `episodes` have the same groups, and can be paired.
    """
    held_out, gains = found.held_out, found.verdict.evidence.gains
    signals, episodes = [*map(_grouped, gains)], held_out.episodes
    if len(gains[0].real.values) < FEWEST_LARGE_UNITS:
        return {}
    sizes = {key: len(x) for key, x in signals[0].items() if isinstance(x, list)}
    names = sorted(feature.name for feature in episodes.spec.features)
    steps = min(held_out.horizon.steps, int(episodes.lengths.max()))
    judged = held_out.aim, steps, held_out.propensities, sizes, names
    digest = hashlib.sha256(repr([*judged, *episodes.outcomes]).encode())
    for column in (
        *(episodes.lengths, episodes.terminated, episodes.action, episodes.reward),
        *(episodes.units, episodes.weights),
        *([episodes.propensity] if held_out.propensities == "logged" else []),
    ):
        digest.update(np.ascontiguousarray(column).tobytes())
    freedom = min(gains[0].freedom, sizes["real"] - 1)
    return {
        "episodes": [len(episodes), digest.hexdigest()[:16]],
        "quantiles": stats.t.ppf([0.975, 0.95], freedom).tolist(),
        "signals": signals,
    }


def _grouped(gain: Estimate) -> dict[str, Any]:
    stored: dict[str, Any] = {"real": _means(gain.real), "guessed": gain.beyond_scores}
    if gain.simulation is None:
        return stored
    worlds, imagined, misfit = gain.simulation
    return stored | {"worlds": worlds.tolist(), "imagined": _means(imagined), "misfit": misfit}


def _means(scores: Scores) -> list[float]:
    count = len(scores.values)
    groups = np.arange(count) % np.clip(count // FEWEST_IN_A_GROUP, 2, MOST_GROUPS)
    return Scores.of(scores.values, groups, np.ones(count)).values.tolist()
