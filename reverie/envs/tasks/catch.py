"""Catch a ball that falls at a slant and bounces off the walls, from pixels. The best is 1.

One frame does not show which way the ball is going.
"""

from typing import Any

import gymnasium as gym
import numpy as np

SIDE = 7


class Catch(gym.Env):
    metadata = gym.Env.metadata | {"action_names": ("left", "stay", "right")}

    def __init__(self) -> None:
        self.observation_space = gym.spaces.Box(0, 255, (1, SIDE, SIDE), np.uint8)
        self.action_space = gym.spaces.Discrete(3)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        self._row, self._paddle = 0, SIDE // 2
        self._column = int(self.np_random.integers(SIDE))
        self._slant = int(self.np_random.integers(-1, 2))
        return self._frame(), {}

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict]:
        self._paddle = min(max(self._paddle + int(action) - 1, 0), SIDE - 1)
        if not 0 <= self._column + self._slant < SIDE:
            self._slant *= -1
        self._row, self._column = self._row + 1, self._column + self._slant
        landed = self._row == SIDE - 1
        return self._frame(), float(landed and self._column == self._paddle), landed, False, {}

    def _frame(self) -> np.ndarray:
        frame = np.zeros((1, SIDE, SIDE), np.uint8)
        frame[0, self._row, self._column] = frame[0, -1, self._paddle] = 255
        return frame
