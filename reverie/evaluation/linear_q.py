"""Fitted Q evaluation in fixed features, where each fit is a least-squares solve.

With φ the features of a logged (state, action), and φ' those of the next state and the policy's
action there (zero after a terminal), the value of h more steps is φ·w_h:

    w_0 = 0,    w_h = (ΦᵀΦ + ridge)⁻¹ Φᵀ (r + γ Φ' w_h−1)

Only three small matrices are needed, so a horizon of hundreds of steps is exact and quick.
"""

from typing import NamedTuple

import numpy as np

RIDGES = (1e-7, 1e-6, 1e-5, 1e-4, 1e-3, 1e-2, 1e-1, 1, 1e3)


class Moments(NamedTuple):
    """Sums over transitions. Feature 0 is the constant 1."""

    gram: np.ndarray  # [..., features, features]: ΦᵀΦ
    onward: np.ndarray  # [..., features, features]: ΦᵀΦ'
    reward: np.ndarray  # [..., features, signals]: Φᵀr

    @classmethod
    def of(cls, features: np.ndarray, next_features: np.ndarray, signals: np.ndarray) -> "Moments":
        left = features.T.astype(np.float64)
        return cls(left @ left.T, left @ next_features, left @ signals)


def stable_ridge(moments: Moments, gamma: float) -> float:
    """The least ridge under which values cannot grow without bound, as off-policy ones may."""
    for ridge in RIDGES:
        _, transition = _solve(moments, ridge)
        if np.abs(np.linalg.eigvals(transition)).max() <= 1 + (1 - gamma) / 4 + 1e-6:
            break
    return ridge


def weights_by_horizon(moments: Moments, gamma: float, horizon: int, ridge: float) -> np.ndarray:
    """[horizon + 1, ..., features, signals]: w_0 to w_horizon."""
    immediate, transition = _solve(moments, ridge)
    weights = np.zeros((horizon + 1, *immediate.shape))
    for steps in range(horizon):
        weights[steps + 1] = immediate + gamma * (transition @ weights[steps])
    return weights


def regularised(gram: np.ndarray, ridge: float) -> np.ndarray:
    """The constant goes unpenalised, so that a heavy ridge tends to the logs' average."""
    penalised = np.diag(np.arange(gram.shape[-1]) > 0)
    return gram + ridge * gram[..., :1, :1] * penalised


def _solve(moments: Moments, ridge: float) -> tuple[np.ndarray, np.ndarray]:
    inverse = np.linalg.inv(regularised(moments.gram, ridge))
    return inverse @ moments.reward, inverse @ moments.onward
