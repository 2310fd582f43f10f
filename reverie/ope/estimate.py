"""From the evidence on a gain to its interval. docs/methods.md states the method.

Real episodes give scores. Where there is a simulator, its gain is the starting point, and the
scores correct it as far as their precision allows.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
from scipy.special import stdtr, stdtrit

from reverie.ope.correction import corrected
from reverie.ope.scores import Scores

Answer = Literal["yes", "no", "cannot tell"]


class Bounded(NamedTuple):
    """A figure with its 95% interval."""

    value: float
    low: float
    high: float

    @property
    def is_positive(self) -> Answer:
        return "yes" if self.low > 0 else "no" if self.high <= 0 else "cannot tell"

    def plus(self, other: "Bounded") -> "Bounded":
        """Their errors are taken to be independent."""
        value = self.value + other.value
        below = math.hypot(self.value - self.low, other.value - other.low)
        above = math.hypot(self.high - self.value, other.high - other.value)
        return Bounded(value, value - below, value + above)


class Simulation(NamedTuple):
    gains: np.ndarray  # [worlds]
    imagined: Scores
    """What the estimator of the real scores finds in logs that the worlds imagined."""
    misfit: float = 0.0
    """By how much the worlds miss the logged return, beyond noise."""


@dataclass(frozen=True, eq=False)
class Estimate:
    """Two estimates from the same episodes subtract into a paired one."""

    real: Scores
    simulation: Simulation | None = None
    guessed: float = 0.0
    """A standard deviation for what no logged step speaks to."""
    skews: np.ndarray | None = None
    """For single decisions: how far a rare event in each would move the gain."""

    def __sub__(self, other: "Estimate") -> "Estimate":
        simulation = skews = None
        if (ours := self.simulation) and (theirs := other.simulation):
            simulation = Simulation(ours.gains - theirs.gains, ours.imagined - theirs.imagined)
        if self.skews is not None and other.skews is not None:
            skews = self.skews - other.skews
        guessed = math.hypot(self.guessed, other.guessed)
        return Estimate(self.real - other.real, simulation, guessed, skews)

    def at_least(self, error: float) -> "Estimate":
        return replace(self, guessed=max(self.guessed, error))

    @property
    def value(self) -> float:
        return self._combined[0]

    @property
    def error(self) -> float:
        return math.sqrt(self._combined[1] + self.guessed**2)

    @property
    def freedom(self) -> float:
        worlds = len(self.simulation.gains) - 1 if self.simulation else math.inf
        return min(self.real.freedom, worlds)

    @property
    def margin(self) -> float:
        return self._quantile * self.error

    @property
    def bounded(self) -> Bounded:
        """Where events are rare, a larger gain would come with a larger variance. The interval
        allows for that as Wilson's (1927) does, so an arm with no events still has a bound."""
        lean = self._quantile**2 * self._variance_slope / 2
        arm = math.hypot(self.margin, lean)
        return Bounded(self.value, self.value + lean - arm, self.value + lean + arm)

    @property
    def beyond_scores(self) -> float:
        """A standard deviation for all that the scores do not show: what is guessed, and the
        longer arm that rare events give."""
        if not self._variance_slope:
            return self.guessed
        value, low, high = self.bounded
        longer = max(value - low, high - value) / self._quantile
        return math.sqrt(max(longer**2 - self._combined[1], 0))

    @property
    def chance(self) -> float:
        """That the gain is positive: 0.975 where the interval starts at zero."""
        error = math.sqrt(max(self.error**2 - self._variance_slope * self.value, 1e-300))
        return float(stdtr(self.freedom, self.value / error))

    @cached_property
    def _combined(self) -> tuple[float, float]:
        """The mean and the variance."""
        if self.simulation is None:
            return self.real.value, self.real.error**2
        (gains, imagined, misfit), real = self.simulation, self.real
        correction, error = real.value - imagined.value, math.hypot(real.error, imagined.error)
        return corrected(gains.tolist(), correction, error, imagined.value, misfit)

    @property
    def _quantile(self) -> float:
        return float(stdtrit(self.freedom, 0.975))

    @cached_property
    def _variance_slope(self) -> float:
        if self.skews is None or not self.skews.any():
            return 0.0
        return float((self.skews**3).sum() / (self.skews**2).sum())
