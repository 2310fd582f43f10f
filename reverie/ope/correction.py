"""The simulator's gain, corrected by real returns as far as their precision allows.

It needs no library, so a review can pair two runs from the figures that git holds.
"""

import math
from collections.abc import Sequence
from statistics import fmean, stdev

SHARED_BIAS = 1.0
"""The worlds' common bias, in deviations between them. On 59 rules and policies with known gains,
their median error was 1.4 of those deviations. Intervals covered 89% with none, and 98% with 1."""
LINEAR_ERROR = 0.2
"""The deviation of the regression's own error, as a share of a gain that no world reproduces. With
no simulator, on rules with known gains, intervals then covered 14 of 17."""


def corrected(
    gains: Sequence[float], correction: float, error: float, imagined: float, misfit: float
) -> tuple[float, float]:
    """The gain and its variance, from each world's gain and the regression's `correction` to them.

    `imagined` is what that regression finds in the worlds' own logs. By as much as it misses their
    gain there, it may miss in another way on real logs. Their logs cannot show its error on the
    part of the gain that it finds in real logs alone.
    """
    simulated, deviation = fmean(gains), stdev(gains)
    unchecked = min(abs(correction), abs(imagined + correction))
    noise = math.hypot(error, imagined - simulated, LINEAR_ERROR * unchecked)
    spread = deviation**2 * (1 + 1 / len(gains))
    # Both rest on the same episodes, and share their sampling error (Hausman 1978).
    shared = min(spread, noise**2)
    bias = spread - shared + (SHARED_BIAS * deviation) ** 2 + misfit**2
    bias = max(bias, beyond_noise(correction, noise) ** 2)
    trust = bias / (bias + noise**2 - shared) if bias else 0.0
    return simulated + trust * correction, shared + (1 - trust) * bias


def beyond_noise(difference: float, error: float) -> float:
    """The part of a difference that two standard errors do not explain."""
    return math.sqrt(max(difference**2 - (2 * error) ** 2, 0))
