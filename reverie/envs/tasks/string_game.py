"""Spell six letters while seeing only the last. ABB earns 5 and BBB costs 5; the best is 10."""

from typing import Any

import gymnasium as gym
import numpy as np

LETTERS = "AB"
LENGTH = 6
REWARDS = {"ABB": 5.0, "BBB": -5.0}


class StringGame(gym.Env):
    metadata = gym.Env.metadata | {
        "feature_names": ("last_is_A", "last_is_B"),
        "action_names": tuple(LETTERS),
    }

    def __init__(self) -> None:
        self.observation_space = gym.spaces.Box(0, 1, (2,))
        self.action_space = gym.spaces.Discrete(2)
        self._string = ""

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        self._string = ""
        return _one_hot(0), {}

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict]:
        self._string += LETTERS[action]
        reward = REWARDS.get(self._string[-3:], 0.0)
        return _one_hot(action), reward, len(self._string) == LENGTH, False, {}


def _one_hot(letter: int) -> np.ndarray:
    return np.array([letter == 0, letter == 1], np.float32)
