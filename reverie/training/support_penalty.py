"""How far a state lies from the logged ones."""

import numpy as np

RIDGE = 0.01
PENALTY_CAP = 10


class SupportPenalty:
    """Mahalanobis distance over a state's numbers and their changes. Categories stay out of it."""

    def __init__(self, states: np.ndarray, numbers: int) -> None:
        self._numbers = numbers
        measured = states[:, :numbers].astype(np.float64)
        self._mean = measured.mean(0)
        covariance = (measured - self._mean).T @ (measured - self._mean) / len(measured)
        self._whiten = np.linalg.cholesky(np.linalg.inv(covariance + RIDGE * np.eye(numbers)))
        self._typical = float(self._squared(states).mean()) or 1.0

    def penalty(self, states: np.ndarray) -> np.ndarray:
        """min(d² / mean d², 10) / 3: a third on average, in units of the mean reward's size."""
        return np.minimum(self._squared(states) / self._typical, PENALTY_CAP) / 3

    def _squared(self, states: np.ndarray) -> np.ndarray:
        return np.square((states[:, : self._numbers] - self._mean) @ self._whiten).sum(1)
