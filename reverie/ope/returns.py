"""How an actor's returns are spread over episodes, beside the logging policy's."""

from typing import NamedTuple, Self

import numpy as np

WORST = 0.1


class Spread(NamedTuple):
    deviation: float
    worst_tenth: float
    """The mean return of the worst tenth of the episodes."""

    @classmethod
    def of(cls, returns: np.ndarray, weights: np.ndarray | None = None) -> Self:
        order = np.argsort(returns)
        weights = np.ones(len(order)) if weights is None else weights[order] + 1e-12
        returns, weights = returns[order], weights / weights.sum()
        among_worst = np.diff(weights.cumsum().clip(max=WORST), prepend=0)
        variance = weights @ np.square(returns - weights @ returns)
        return cls(float(np.sqrt(variance)), float(among_worst @ returns / WORST))


class Returns(NamedTuple):
    """As one model has them, so that the two spreads share its errors."""

    starts: np.ndarray  # [episodes, features]
    gains: np.ndarray  # [episodes]
    ours: Spread
    theirs: Spread

    def spread(self, logged: Spread) -> Spread:
        """The actor's, given the one that the logs really had."""
        ratio = self.ours.deviation / self.theirs.deviation if self.theirs.deviation else 1
        rise = self.ours.worst_tenth - self.theirs.worst_tenth
        return Spread(logged.deviation * ratio, logged.worst_tenth + rise)
