"""A mean of independent scores, with Student's interval."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import stdtrit

from reverie.dataset.episodes import Episodes


@dataclass(frozen=True, eq=False)
class Scores:
    """Two sets of scores of the same episodes subtract into a paired difference."""

    values: np.ndarray
    effective: float = math.inf
    """How many equal units they are worth, where that is fewer than their number."""

    @classmethod
    def of(cls, scores: np.ndarray, units: np.ndarray, weights: np.ndarray) -> Self:
        """One value for each unit, such that their plain mean and error are the weighted mean of
        `scores` and its cluster-robust error (Liang and Zeger 1986)."""
        shares, mean = weights / weights.sum(), np.average(scores, weights=weights)
        sizes, pulls = (np.bincount(units, x) for x in (shares, shares * (scores - mean)))
        pulls = pulls[sizes > 0]
        return cls(mean + len(pulls) * pulls, 1 / float(sizes @ sizes))

    @classmethod
    def of_episodes(cls, scores: np.ndarray, episodes: Episodes) -> Self:
        return cls.of(scores, episodes.units, episodes.weights)

    @classmethod
    def of_replicates(cls, values: np.ndarray) -> Self:
        """Of fits to resampled data. However many there are, their deviation is the error."""
        return cls(values.mean() + (values - values.mean()) * math.sqrt(len(values)))

    @property
    def value(self) -> float:
        return float(self.values.mean())

    @property
    def error(self) -> float:
        """The standard error. One score gives no bound at all."""
        count = len(self.values)
        return float(self.values.std(ddof=1) / math.sqrt(count)) if count > 1 else math.inf

    @property
    def rounding(self) -> float:
        """How much of the mean may be lost to single precision, over many steps."""
        return 1e-4 * float(abs(self.values).mean())

    @property
    def freedom(self) -> float:
        return max(1.0, min(self.effective, len(self.values)) - 1)

    def margin(self, level: float = 0.95) -> float:
        """Half the width of the interval."""
        return float(stdtrit(self.freedom, (1 + level) / 2) * self.error)

    def interval(self, level: float = 0.95) -> tuple[float, float]:
        return self.value - self.margin(level), self.value + self.margin(level)

    def resting_on(self, units: float) -> "Scores":
        return Scores(self.values, min(self.effective, units))

    def shifted(self, amount: float) -> "Scores":
        return Scores(self.values + amount, self.effective)

    def __sub__(self, other: "Scores") -> "Scores":
        return Scores(self.values - other.values, min(self.effective, other.effective))
