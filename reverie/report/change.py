"""Whether a change made the policy better."""

import math
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

from reverie.report.results import Results

TOLERANCE = 0.05
TASK = ("env.id", "env.kwargs", "env.max_steps")
MACHINE = ("device", "cluster.")
DATA = ("collect", "logs")


class Change(NamedTuple):
    word: Literal["better", "worse", "within noise", "not comparable"]
    reason: str


def compare(old: Results, new: Results, tolerance: float = TOLERANCE) -> Change:
    """By the simulator if there is one, and else by the estimates.

    `tolerance` is the share of a score that counts as noise even when no interval says so.
    """
    word, reason = _by_scores(old, new, tolerance)
    return Change(word, reason if word == "not comparable" else _chance(old, new) + reason)


def _chance(old: Results, new: Results) -> str:
    """A sentence, where nothing but chance can have made the two runs differ."""
    if not old.inputs.sources or old.inputs.sources != new.inputs.sources:
        return ""
    changed = {k for k in old.params | new.params if old.params.get(k) != new.params.get(k)}
    changed -= {key for key in changed if key.startswith(MACHINE)}
    if changed == {"seed"}:
        return "Only the seed changed, so every difference is noise between seeds. "
    if not changed and old.metrics != new.metrics:
        return (
            "The params, code and data are the same, so every difference is noise between "
            "machines, which round differently. "
        )
    return ""


def _by_scores(old: Results, new: Results, tolerance: float) -> Change:
    for side in (old, new):
        if "estimate" not in side.metrics["evaluate"]:
            return Change("not comparable", f"{side.name} has no results.")
        if side.inputs.not_yet_run:
            return _stale(side)
    if changed := _differing(old, new, TASK):
        return Change("not comparable", f"It is another task: {', '.join(changed)} changed.")
    before, after = old.metrics["evaluate"], new.metrics["evaluate"]
    if "return" in before and "return" in after:
        return _by_change("return", before["return"], after["return"], tolerance)

    for side in (old, new):
        if side.inputs.logs is None:
            return Change("not comparable", f"{side.name} has no dvc.lock that names its logs.")
    changed = [key for key in _differing(old, new, DATA) if key != "logs.path"]
    if old.discount.gamma != new.discount.gamma:
        was, now = old.discount.gamma, new.discount.gamma
        changed.append(f"the discount (evaluate.gamma) went from {was:g} to {now:g}")
    changed += ["evaluate.per or evaluate.horizon"] * (old.discount[1:] != new.discount[1:])
    if not changed and old.inputs.logs == new.inputs.logs:
        for side, metrics in ((old, before), (new, after)):
            if "value" not in metrics["estimate"]:
                return Change("not comparable", f"The logs give no figure for {side.name}.")
        verdict = _by_change("estimated value", before["estimate"], after["estimate"], tolerance)
        return _qualified(verdict, after, before["estimate"])
    # Results from before baselines had a hash are taken at their word.
    if "baseline" in after and after["baseline"].get("md5") in (old.inputs.policy, None):
        if "value" not in after["baseline"].get("gain", {}):
            return Change(
                "not comparable", "The logs give no figure for the gain over the baseline."
            )
        gain, size = after["baseline"]["gain"], _size(after["baseline"], after["estimate"])
        claim = f"On the new logs, the gain over evaluate.baseline is {gain['value']:+.4g}"
        claim += new.discount.words
        verdict = _weighed(claim, gain["value"], _margin(gain), tolerance, size)
        return _qualified(verdict, after, after["baseline"])
    return Change(
        "not comparable",
        f"The estimates rest on other {'settings: ' + ', '.join(changed) if changed else 'logs'}. "
        f"Set evaluate.baseline to the policy of {old.name}, and both are judged on the same "
        "episodes.",
    )


def centre(figures: Mapping[str, Any]) -> float:
    return figures["mean" if "mean" in figures else "value"]


def _stale(run: Results) -> Change:
    changed = run.inputs.not_yet_run
    listed = ", ".join(changed[:5]) + " and more" * (len(changed) > 5)
    return Change(
        "not comparable",
        f"The metrics in {run.name} were made before {listed} changed. Run dvc repro.",
    )


def _by_change(
    name: str, before: Mapping[str, Any], after: Mapping[str, Any], tolerance: float
) -> Change:
    claim = f"The {name} went from {centre(before):.4g} to {centre(after):.4g}"
    margin = math.hypot(_margin(before), _margin(after))
    return _weighed(claim, centre(after) - centre(before), margin, tolerance, _size(before, after))


def _weighed(claim: str, gain: float, margin: float, tolerance: float, size: float) -> Change:
    noise = max(margin, tolerance * size)
    reason = (
        f"{claim}. Up to {noise:.3g} counts as noise: the larger of the 95% margin, {margin:.3g}, "
        f"and a tolerance of {100 * tolerance:g}%."
    )
    return Change(
        "within noise" if abs(gain) <= noise else "better" if gain > 0 else "worse", reason
    )


def _qualified(verdict: Change, after: Mapping[str, Any], other: Mapping[str, Any]) -> Change:
    """Nothing is called better that `evaluate` did not prove."""
    word = "not comparable" if verdict.word == "better" else verdict.word
    if not (after["estimate"]["reliable"] and other["reliable"]):
        return Change(word, f"{verdict.reason} Beware: an estimate is marked unreliable.")
    if word != verdict.word and after.get("better_than_logs") != "yes":
        return Change(word, f"{verdict.reason} But it is not proved better than the logs.")
    return verdict


def _margin(figures: Mapping[str, Any]) -> float:
    """The longer arm, since an interval is cut off at the best and the worst possible."""
    low, high = figures.get("ci_low", -math.inf), figures.get("ci_high", math.inf)
    return max(centre(figures) - low, high - centre(figures))


def _size(*figures: Mapping[str, Any]) -> float:
    return max(abs(centre(each)) for each in figures)


def _differing(old: Results, new: Results, sections: tuple[str, ...]) -> list[str]:
    within = tuple(f"{section}." for section in sections)
    keys = [key for key in old.params | new.params if f"{key}.".startswith(within)]
    return [key for key in keys if old.params.get(key) != new.params.get(key)]
