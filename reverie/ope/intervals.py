"""Estimates that carry their own uncertainty, by a jackknife over groups of episodes."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

GROUPS = 20


@dataclass(frozen=True, eq=False)
class Estimate:
    """`figures[0]` comes from all the episodes, and each other one with one group left out.

    Estimates made on the same episodes subtract into a paired difference.
    """

    figures: np.ndarray
    bias: float = 0.0
    """A margin for error that resampling cannot see, such as a model's bias."""

    @property
    def value(self) -> float:
        return float(self.figures[0])

    def margin(self, level: float = 0.95) -> float:
        """Half the width of the interval. One episode gives no bound at all."""
        groups = len(self.figures) - 1
        if groups < 2:
            return math.inf
        error = math.sqrt((groups - 1) * self.figures[1:].var())
        return float(stdtrit(groups - 1, (1 + level) / 2) * error + self.bias)

    def interval(self, level: float = 0.95) -> tuple[float, float]:
        return self.value - self.margin(level), self.value + self.margin(level)

    def __sub__(self, other: "Estimate") -> "Estimate":
        return Estimate(self.figures - other.figures, self.bias + other.bias)


def group_of(episodes: int) -> np.ndarray:
    return np.arange(episodes) % GROUPS


def leave_outs(episodes: int) -> np.ndarray:
    """[figures, episodes]: which episodes each of an estimate's figures is made from."""
    groups = min(episodes, GROUPS) if episodes > 1 else 0
    return np.arange(-1, groups)[:, None] != group_of(episodes)


def mean_of(values: np.ndarray) -> Estimate:
    """The mean of independent values. With few of them, its interval is Student's."""
    kept = leave_outs(len(values))
    return Estimate(kept @ values / kept.sum(1))


def of_replicates(values: np.ndarray, bias: float = 0.0) -> Estimate:
    """The mean of fits to bootstrap samples. However many, their deviation is its error."""
    mean = values.mean()
    scaled = (values - mean) * math.sqrt(len(values)) / (len(values) - 1)
    return Estimate(np.r_[mean, mean + scaled], float(bias))


def average(estimates: list[Estimate]) -> Estimate:
    figures = np.mean([estimate.figures for estimate in estimates], 0)
    return Estimate(figures, float(np.mean([estimate.bias for estimate in estimates])))
