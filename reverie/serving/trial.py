"""An A/B test of the policy against what is done today: its size, its arms, and its result."""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri, stdtrit

from reverie.ope.scores import Scores
from reverie.runtime.errors import ReverieError
from reverie.runtime.seeding import derive

CONTROL, POLICY = "control", "policy"
FEWEST = 30
"""In each arm. With fewer, a mean return is too far from Gaussian for the test to hold."""
FEWEST_CLUSTERS = 3
AT_THE_END, RISK, RISK_BESIDE_PLAN, SOON = 2.0, 0.05, 0.0045, 100
"""A trial with no true gain passes the first, in standard errors, at some point up to its planned
size 4.55% of the time. From about `SOON` episodes on, the other bound is tight."""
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


def bound(episodes: int, planned: int | None = None) -> float:
    """How many standard errors a gain must clear, so that a trial with none ever does so at most
    one time in twenty, however often it is read.

    Up to a planned size this is O'Brien and Fleming's (1979) boundary, which costs next to nothing
    at the end. Robbins's (1970) holds at any size, and costs more.
    """
    risk = RISK if planned is None else RISK_BESIDE_PLAN
    anytime = math.sqrt((1 + SOON / episodes) * math.log((1 + episodes / SOON) / (2 * risk) ** 2))
    if planned is None or episodes > planned:
        return anytime
    return min(anytime, AT_THE_END * math.sqrt(planned / episodes))


def detectable(episodes: float, deviations: tuple[float, float], power: float) -> float:
    """The gain that a trial planned for so many in all finds with this chance."""
    return float(AT_THE_END + ndtri(power)) * math.hypot(*deviations) / math.sqrt(episodes / 2)


def episodes_per_arm(gain: float, deviations: tuple[float, float], power: float) -> int:
    """For `measure` to say yes with this chance, if the gain and each arm's deviation are so."""
    needed = detectable(2, deviations, power)
    if gain <= needed / 1e6:
        raise ReverieError(
            f"No trial can find a gain of {gain:.4g}. Give --gain the least that would matter."
        )
    return max(FEWEST, math.ceil((needed / gain) ** 2) + 1)


def measure(policy: np.ndarray, control: np.ndarray, errors: float = AT_THE_END) -> Measured:
    """Welch's interval, from each arm's returns. With many, it reaches so many standard errors."""
    sizes = np.array([len(policy), len(control)])
    squares = np.array([policy.var(ddof=1), control.var(ddof=1)]) / sizes + 1e-100
    freedom = squares.sum() ** 2 / (squares**2 / (sizes - 1)).sum()
    gain, margin = (
        policy.mean() - control.mean(),
        stdtrit(freedom, ndtr(errors)) * squares.sum() ** 0.5,
    )
    return Measured(float(gain), float(gain - margin), float(gain + margin))


def for_clusters(
    returns: np.ndarray, treated: np.ndarray, sites: np.ndarray, errors: float
) -> float:
    """How much further the interval reaches, since the episodes of a cluster share their luck."""
    sides = treated, ~treated
    ours, theirs = (Scores.of(returns[x], sites[x], np.ones(x.sum())).values for x in sides)
    if min(len(ours), len(theirs)) < FEWEST_CLUSTERS:
        raise ReverieError(
            f"Whole clusters were put in the arms, and one arm has under {FEWEST_CLUSTERS}. That "
            "is too few to tell the policy from their luck."
        )
    plain = measure(returns[treated], returns[~treated], errors)
    return max(0.0, measure(ours, theirs, errors).high - plain.high)


def measure_despite(
    policy: np.ndarray, control: np.ndarray, ours: int, theirs: int, errors: float = AT_THE_END
) -> Measured:
    """As `measure`, though so many returns of the policy's arm and of the control are unknown.

    At one end of the interval those of the policy are the worst that either arm shows, and those of
    the control the best. At the other end it is the reverse.
    """

    def filled(arm: np.ndarray, other: np.ndarray, count: int, sign: int) -> np.ndarray:
        extremes = (np.resize(np.sort(sign * each), count) for each in (arm, other))
        return np.append(arm, sign * np.minimum(*extremes))

    worst, best = (
        measure(filled(policy, control, ours, sign), filled(control, policy, theirs, -sign), errors)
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
