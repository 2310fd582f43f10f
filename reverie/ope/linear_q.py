"""Fitted Q evaluation in fixed features, where each fit is a least-squares solve.

With φ the features of a logged (state, action), and φ' those of the next state and the policy's
action there (zero after a terminal), the value of h more steps is φ·w_h:

    w_0 = 0,    w_h = (ΦᵀΦ + ridge)⁻¹ Φᵀ (r + γ Φ' w_h−1)

Only three small matrices are needed, so a horizon of hundreds of steps is exact and quick.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from reverie.dataset.episodes import Episodes

RIDGE = 1e-5


class Moments(NamedTuple):
    """Sums over transitions. Feature 0 is the constant 1."""

    gram: np.ndarray  # [..., features, features]: ΦᵀΦ
    onward: np.ndarray  # [..., features, features]: ΦᵀΦ'
    reward: np.ndarray  # [..., features, signals]: Φᵀr

    @property
    def rows(self) -> np.ndarray:
        return self.gram[..., 0, 0]


@dataclass(frozen=True, eq=False)
class Pairs:
    """Some episodes, with a vector for a (state, action) pair at each position."""

    episodes: Episodes
    logged: np.ndarray  # with the logged action
    chosen: np.ndarray  # with the policy's
    signals: np.ndarray  # [positions, signals]: the reward, then any other outcomes

    def moments(self, steps: np.ndarray) -> Moments:
        left = self.logged[steps].T.astype(np.float64)
        onward = self.chosen[steps + 1] * ~self.episodes.terminals()[steps, None]
        return Moments(left @ left.T, left @ onward, left @ self.signals[steps])


def weights_at(moments: Moments, gamma: float, horizons: np.ndarray) -> np.ndarray:
    """[horizons, ..., features, signals]: w_h for each of some ascending h."""
    inverse = inverse_gram(moments.gram)
    immediate, transition = inverse @ moments.reward, _without_growth(inverse @ moments.onward)
    weights, found = np.zeros_like(immediate), []
    for further in np.diff(horizons, prepend=0):
        for _ in range(further):
            weights = immediate + gamma * (transition @ weights)
        found.append(weights)
    return np.stack(found)


def inverse_gram(gram: np.ndarray) -> np.ndarray:
    """With a ridge on every feature but the constant."""
    penalised = np.diag(np.arange(gram.shape[-1]) > 0)
    return np.linalg.inv(
        gram + RIDGE * gram[..., :1, :1] * penalised + 1e-12 * np.eye(len(penalised))
    )


def _without_growth(transition: np.ndarray) -> np.ndarray:
    """No true transition has an eigenvalue beyond 1. An off-policy fit may, and diverges."""
    values, vectors = np.linalg.eig(transition)
    excess = values * (1 - 1 / np.maximum(np.abs(values), 1))
    return transition - (vectors * excess[..., None, :] @ np.linalg.pinv(vectors)).real
