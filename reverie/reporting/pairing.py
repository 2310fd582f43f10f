"""The difference between two runs, paired on the held-out episodes that they share."""

import math
from collections.abc import Mapping, Sequence
from statistics import fmean, stdev
from typing import Any, NamedTuple

from reverie.ope.correction import corrected
from reverie.reporting.results import Results

ONE_SIDED = 1.645 / 1.96


class Difference(NamedTuple):
    value: float
    margin: float
    """Of its 95% interval."""
    floor: float
    """It is at least this, with 95% confidence."""

    @classmethod
    def of_intervals(
        cls, new: Mapping[str, Any], old: Mapping[str, Any], share: float = 1, level: float = 0
    ) -> "Difference":
        """Of two independent figures, each less `level`, and the old one times `share`."""
        value = centre(new) - level - share * (centre(old) - level)
        margin = math.hypot(_longer_arm(new), share * _longer_arm(old))
        return cls(value, margin, value - ONE_SIDED * margin)

    def __str__(self) -> str:
        low, high = self.value - self.margin, self.value + self.margin
        return f"{self.value:+.4g} (95%: {low:.4g} to {high:.4g})"


def share_episodes(old: Results, new: Results) -> bool:
    return "episodes" in old.scores and old.scores["episodes"] == new.scores.get("episodes")


def paired(old: Results, new: Results, signal: int = 0, share: float = 1) -> Difference:
    """The new gain less `share` of the old one: in the reward, or in the outcome at that place."""
    before, after = (run.scores["signals"][signal] for run in (old, new))

    def less(key: str) -> list[float]:
        return [b - share * a for a, b in zip(before[key], after[key], strict=True)]

    value, variance = fmean(less("real")), _error(less("real")) ** 2
    if "worlds" in after:
        imagined = less("imagined")
        error = math.hypot(math.sqrt(variance), _error(imagined))
        correction, misfit = value - fmean(imagined), (1 - share) * before["misfit"]
        value, variance = corrected(less("worlds"), correction, error, fmean(imagined), misfit)
    error = math.hypot(math.sqrt(variance), after["guessed"], share * before["guessed"])
    two_sided, one_sided = new.scores["quantiles"]
    return Difference(value, two_sided * error, value - one_sided * error)


def act_alike(old: Results, new: Results) -> bool:
    """Whether they made the same policy, or two that earn the same in every group of episodes."""
    if old.inputs.policy is not None and old.inputs.policy == new.inputs.policy:
        return True
    return share_episodes(old, new) and old.scores["signals"] == new.scores["signals"]


def centre(figures: Mapping[str, Any]) -> float:
    return figures["mean" if "mean" in figures else "value"]


def _longer_arm(figures: Mapping[str, Any]) -> float:
    low, high = figures.get("ci_low", -math.inf), figures.get("ci_high", math.inf)
    return max(centre(figures) - low, high - centre(figures))


def _error(scores: Sequence[float]) -> float:
    return stdev(scores) / math.sqrt(len(scores))
