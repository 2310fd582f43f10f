"""The one loop that plays episodes, for collection and evaluation alike."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from gymnasium.vector import VectorEnv

from reverie.envs.adapter import EnvAdapter
from reverie.runtime.errors import ReverieError


class Situation(NamedTuple):
    """What each lane's agent knows when it must act."""

    observation: np.ndarray  # [lanes, features]
    reward: np.ndarray  # [lanes], for the action before
    first: np.ndarray  # [lanes], whether an episode starts here
    legal: np.ndarray | None = None  # [lanes, actions]
    candidates: np.ndarray | None = None  # [lanes, actions, action features]
    gap: np.ndarray | None = None  # [lanes], the time since the step before, if it is not 1


class Choice(NamedTuple):
    action: np.ndarray  # [lanes] positions among the actions, or [lanes, size] in the user's units
    propensity: np.ndarray  # [lanes]


Follower = Callable[[Situation], Choice]


class Step(NamedTuple):
    situation: Situation
    choice: Choice
    reward: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray
    closing: np.ndarray
    """Lanes whose observation is an episode's final one. They only reset: this is no transition."""


def play(
    envs: VectorEnv, view: EnvAdapter, actor: Follower, seeds: Sequence[int]
) -> Iterator[Step]:
    """Step every lane, without end. A lane's steps come in the order that `Episodes` holds them."""
    lanes, simulator = envs.num_envs, view.simulator
    observation, info = simulator.reset(envs, seeds)
    reward, age = np.zeros(lanes), np.zeros(lanes, int)
    first, closing = np.ones(lanes, bool), np.zeros(lanes, bool)
    while True:
        situation = Situation(
            view.observation(observation),
            reward,
            first,
            view.legal(info, closing),
            view.candidates(info, lanes),
        )
        choice = actor(situation)
        observation, reward, terminated, truncated, info = envs.step(view.action(choice.action))
        reward = np.where(closing, 0.0, reward).astype(np.float64)
        age = np.where(closing, 0, age + 1)
        if not np.isfinite(reward).all():
            raise ReverieError(f"env.id {simulator.name} gave a reward that is not finite.")
        if age.max() > simulator.horizon:
            raise ReverieError(
                f"env.id {simulator.name} ran past {simulator.horizon} steps. Set env.max_steps."
            )
        yield Step(situation, choice, reward, terminated.copy(), truncated & ~terminated, closing)
        first, closing = closing, terminated | truncated
