"""The one interface of all that acts. Rollouts and estimators take any of them."""

from typing import Protocol

import numpy as np

from reverie.dataset.episodes import Episodes
from reverie.envs.rollout import Follower


class Actor(Protocol):
    """Maps a batch of histories to actions and their chances."""

    def follow(self, lanes: int, rng: np.random.Generator) -> Follower:
        """Acts in so many live episodes, and remembers each one's history."""

    def decisions(self, episodes: Episodes) -> np.ndarray:
        """At each logged position, given the history up to it: each action's chance, or the
        continuous action."""
