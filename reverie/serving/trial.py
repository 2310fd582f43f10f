"""An A/B test of the policy against what is done today: its size, its arms, and its result."""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtri, stdtrit

from reverie.runtime.seeding import derive

CONTROL, POLICY = "control", "policy"
FEWEST = 30
"""In each arm. With fewer, a mean return is too far from Gaussian for the test to hold."""


class Measured(NamedTuple):
    gain: float
    low: float
    high: float

    @property
    def answer(self) -> str:
        return "yes" if self.low > 0 else "no" if self.high < 0 else "cannot tell"


def arms(ids: Iterable[Any], name: str = "trial") -> np.ndarray:
    """Each episode's, by a hash of its id and the trial's name that is the same everywhere."""
    return np.array([(CONTROL, POLICY)[derive("trial", name, str(each)) % 2] for each in ids])


def episodes_per_arm(gain: float, deviations: tuple[float, float], power: float) -> int:
    """For `measure` to say yes with this chance, if the gain and each arm's deviation are so."""
    errors = ndtri(0.975) + ndtri(power)
    return max(FEWEST, math.ceil((errors * math.hypot(*deviations) / gain) ** 2) + 1)


def measure(policy: np.ndarray, control: np.ndarray) -> Measured:
    """Welch's 95% interval, from each arm's returns."""
    sizes = np.array([len(policy), len(control)])
    squares = np.array([policy.var(ddof=1), control.var(ddof=1)]) / sizes + 1e-100
    freedom = squares.sum() ** 2 / (squares**2 / (sizes - 1)).sum()
    gain, margin = policy.mean() - control.mean(), stdtrit(freedom, 0.975) * squares.sum() ** 0.5
    return Measured(float(gain), float(gain - margin), float(gain + margin))
