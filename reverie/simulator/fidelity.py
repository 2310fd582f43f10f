"""Imagined episodes of the logging policy, beside real ones that the worlds never saw."""

from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from reverie.dataset.episodes import Episodes
from reverie.dataset.privacy import CROWD
from reverie.dataset.split import Part
from reverie.runtime.figures import figure
from reverie.runtime.seeding import generator
from reverie.simulator.ensembles import Ensembles
from reverie.simulator.rollouts import unfold
from reverie.simulator.worlds import Worlds

STEPS, MOST_EPISODES, LONGEST = 40_000, 600, 1000
PANELS = 6


class Sample(NamedTuple):
    """Each is [episodes, steps, ...], and NaN once an episode is over."""

    observation: np.ndarray
    reward: np.ndarray

    @property
    def lengths(self) -> np.ndarray:
        return (~np.isnan(self.reward)).sum(1)


class Fidelity(NamedTuple):
    real: Sample
    imagined: Sample
    unsupported: float
    """The share of the imagined steps that lie outside the logs."""

    def metrics(self) -> dict[str, Any]:
        sides = {"real": self.real, "imagined": self.imagined}
        return {
            "return": {name: np.nansum(each.reward, 1).mean() for name, each in sides.items()},
            "length": {name: each.lengths.mean() for name, each in sides.items()},
            "unsupported": self.unsupported,
        }


def check_fidelity(ensembles: Ensembles, plots: Path) -> dict[str, Any] | None:
    """Draws the learned simulator beside test episodes, and returns its metrics."""
    if (worlds := ensembles.simulator) is None:
        return None
    comparison = compare(worlds, ensembles.logs.take(ensembles.sample(Part.TEST)), ensembles.seed)
    draw_comparison(plots / "imagined.png", worlds, comparison)
    return comparison.metrics()


@torch.no_grad()
def compare(worlds: Worlds, held_out: Episodes, seed: int) -> Fidelity:
    """Each imagined episode starts where a real one did, and is cut short if that was."""
    rng, longest = generator(seed, "fidelity"), min(int(held_out.lengths.max()), LONGEST)
    lanes = max(1, min(MOST_EPISODES, STEPS // longest, len(held_out)) // len(worlds))
    drawn = np.resize(rng.permutation(len(held_out)), (len(worlds), lanes))
    starts = torch.from_numpy(held_out.observation[held_out.starts[drawn]])
    cut = np.where(held_out.terminated, longest, held_out.lengths)[drawn]
    going, steps = np.ones(drawn.shape, bool), []
    for age, (belief, action, forecast) in enumerate(
        islice(unfold(worlds, starts, None, seed), longest)
    ):
        going = going & (age < cut)
        ended = rng.random(going.shape) < forecast.end.numpy()
        going_on, ending = worlds.earned(forecast.row)[..., 0].unbind(-1)
        reward, novel = np.where(ended, ending, going_on), worlds.novelty(belief, action) > 0
        values = np.dstack([worlds.observation(belief.row), reward, novel])
        steps.append(np.where(going[..., None], values, np.nan).reshape(drawn.size, -1))
        going = going & ~ended
    imagined = np.stack(steps, 1)
    ages = np.arange(longest)
    inside = ages < held_out.lengths[drawn.ravel(), None]
    at = (held_out.starts[drawn.ravel(), None] + ages) * inside
    real = Sample(
        np.where(inside[..., None], held_out.observation[at], np.nan),
        np.where(inside, held_out.reward[at], np.nan),
    )
    return Fidelity(
        real, Sample(imagined[..., :-2], imagined[..., -2]), float(np.nanmean(imagined[..., -1]))
    )


def draw_comparison(path: Path, worlds: Worlds, comparison: Fidelity) -> None:
    """The median of each kind, over the band that holds half of them. It draws no episode."""
    features = worlds.spec.features
    changing = torch.cat([worlds.columns.mixed, worlds.columns.tabled]).tolist()
    shown = sorted(c for c in changing if c < len(features) and not features[c].levels)[
        : PANELS - 2
    ]
    count = len(shown) + 2
    columns = 2 if count in (2, 4) else 3
    rows = -(-count // columns)
    with figure(path, 9.6, 2.7 * rows) as drawing:
        panels = [drawing.add_subplot(rows, columns, n + 1) for n in range(count)]
        for sample, colour, label in (
            (comparison.real, "0.35", "real, held out"),
            (comparison.imagined, "C0", "imagined"),
        ):
            over = np.isnan(sample.reward)
            series = [sample.observation[..., c] + np.float64(features[c].offset) for c in shown]
            series.append(np.where(over, np.nan, np.nancumsum(sample.reward, 1)))
            for panel, values in zip(panels, series, strict=False):
                _band(panel, values, colour)
            panels[-1].plot(
                1 - over.mean(0), color=colour, label=label, marker="." * (len(over.T) < 12)
            )
        titles = [features[c].name[:40] for c in shown] + ["reward so far", "share still going"]
        for panel, title in zip(panels, titles, strict=True):
            panel.set(title=title, xlabel="step")
        panels[-1].set_ylim(0, 1.05)
        panels[-1].legend()
        drawing.suptitle(f"Medians and quartiles, at steps that {CROWD} or more episodes reach")


def _band(panel: Any, values: np.ndarray, colour: str) -> None:
    steps = np.flatnonzero((~np.isnan(values)).sum(0) >= CROWD)
    if len(steps):
        low, middle, high = np.nanquantile(values[:, steps], [0.25, 0.5, 0.75], 0)
        panel.fill_between(steps, low, high, color=colour, alpha=0.18, lw=0)
        panel.plot(steps, middle, color=colour, marker="." * (len(steps) < 12))
