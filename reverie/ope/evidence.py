"""What the held-out episodes say of one actor."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from reverie.ope.correction import SHARED_BIAS
from reverie.ope.estimate import Estimate
from reverie.ope.scores import Scores

SIMULATED, REGRESSED, WEIGHED = "model_rollouts", "regression", "cross_fitted_doubly_robust"

Shifts = dict[tuple[str, ...], float]
"""For some features, what would be added to a gain if they were written after the action."""


class Breakdown(NamedTuple):
    """The gain by how an episode starts."""

    starts: np.ndarray  # [episodes, features]
    predicted: np.ndarray
    """A model's gain for each, to draw segments by."""
    scores: np.ndarray
    units: np.ndarray
    """Each one's cluster; or its world, if it was imagined."""
    weights: np.ndarray
    imagined: bool = False

    def within(self, segment: np.ndarray) -> Estimate:
        scores = Scores.of(self.scores[segment], self.units[segment], self.weights[segment])
        if not self.imagined:
            return Estimate(scores)
        deviation = scores.error * math.sqrt(len(scores.values))
        return Estimate(scores, guessed=deviation * math.hypot(1, SHARED_BIAS))


@dataclass(frozen=True)
class Evidence:
    method: str
    gains: list[Estimate]
    """In the reward, and then in each of the other outcomes."""
    unsupported: float
    """The share of the actor's steps that the logs do not support."""
    effective: float = math.inf
    """How many logged single decisions are like the actor's own (Kish 1965)."""
    spread_ratio: float = 1.0
    """The deviation of the actor's returns over that of the logging policy's."""
    breakdown: Breakdown | None = None
    shifts: Shifts = field(default_factory=dict)

    def __sub__(self, other: "Evidence") -> "Evidence":
        """On one actor's gain over another, paired."""
        return Evidence(
            self.method,
            [ours - theirs for ours, theirs in zip(self.gains, other.gains, strict=True)],
            max(self.unsupported, other.unsupported),
            min(self.effective, other.effective),
            shifts={
                names: self.shifts.get(names, 0) - other.shifts.get(names, 0)
                for names in self.shifts | other.shifts
            },
        )
