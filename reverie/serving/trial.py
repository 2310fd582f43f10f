"""An A/B test of the policy against what is done today: its size, its arms, and its result."""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtri, stdtrit

from reverie.runtime.errors import ReverieError
from reverie.runtime.seeding import derive

CONTROL, POLICY = "control", "policy"
FEWEST = 30
"""In each arm. With fewer, a mean return is too far from Gaussian for the test to hold."""
UNEVEN = 2.5
"""Standard errors by which the arms' sizes may differ by chance, as in 99 trials of 100."""
FEWEST_BEYOND, MOST_BEYOND = 10, 0.25
"""A count, and a share of the arm: past that, a large gain is the likelier cause."""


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
    needed = float(ndtri(0.975) + ndtri(power)) * math.hypot(*deviations)
    if gain <= needed / 1e6:
        raise ReverieError(
            f"No trial can find a gain of {gain:.4g}. Give --gain the least that would matter."
        )
    return max(FEWEST, math.ceil((needed / gain) ** 2) + 1)


def measure(policy: np.ndarray, control: np.ndarray) -> Measured:
    """Welch's 95% interval, from each arm's returns."""
    sizes = np.array([len(policy), len(control)])
    squares = np.array([policy.var(ddof=1), control.var(ddof=1)]) / sizes + 1e-100
    freedom = squares.sum() ** 2 / (squares**2 / (sizes - 1)).sum()
    gain, margin = policy.mean() - control.mean(), stdtrit(freedom, 0.975) * squares.sum() ** 0.5
    return Measured(float(gain), float(gain - margin), float(gain + margin))


def measure_despite(policy: np.ndarray, control: np.ndarray, ours: int, theirs: int) -> Measured:
    """As `measure`, though so many returns of the policy's arm and of the control are unknown.

    At one end of the interval those of the policy are the worst that either arm shows, and those of
    the control the best. At the other end it is the reverse.
    """

    def filled(arm: np.ndarray, other: np.ndarray, count: int, sign: int) -> np.ndarray:
        extremes = (np.resize(np.sort(sign * each), count) for each in (arm, other))
        return np.append(arm, sign * np.minimum(*extremes))

    worst, best = (
        measure(filled(policy, control, ours, sign), filled(control, policy, theirs, -sign))
        for sign in (1, -1)
    )
    return measure(policy, control)._replace(low=worst.low, high=best.high)


def shortfall(policy: np.ndarray, control: np.ndarray, sizes: tuple[int, int]) -> np.ndarray:
    """How many episodes each arm seems to lack, from their returns and their full sizes.

    A fair draw makes the arms about equal. One that is smaller, and has nothing like a good part of
    the other's worst or best returns, looks just as it would had it lost those.
    """
    excess = abs(sizes[0] - sizes[1])
    if excess > UNEVEN * math.sqrt(sum(sizes)):
        raise ReverieError(
            f"The policy's arm has {sizes[0]:,} episodes and the control {sizes[1]:,}. That is too "
            "uneven for a fair draw, so one may have lost some. Add those; or, if the arms were "
            "meant to differ, give --enrolled the number of episodes that entered the trial."
        )
    smaller, larger = (policy, control) if sizes[0] < sizes[1] else (control, policy)
    beyond = max((larger < smaller.min()).sum(), (larger > smaller.max()).sum())
    lost = beyond if FEWEST_BEYOND <= beyond <= min(2 * excess, MOST_BEYOND * len(larger)) else 0
    return np.array([lost, 0] if sizes[0] < sizes[1] else [0, lost])
