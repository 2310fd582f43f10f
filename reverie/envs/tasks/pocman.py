"""Pac-Man with local senses only (Silver and Veness 2010), in Horizon's 5×6 maze."""

import math
from dataclasses import dataclass
from typing import Any

import gymnasium as gym
import numpy as np

Cell = tuple[int, int]  # row, column

MAZE = (
    " ..o..",
    "..#.#.",
    "......",
    "  #.#.",
    " o... ",
)
CELLS = {(r, c): mark for r, row in enumerate(MAZE) for c, mark in enumerate(row) if mark != "#"}
DIRECTIONS = {"up": (-1, 0), "right": (0, 1), "down": (1, 0), "left": (0, -1)}
# For each cell, where each unblocked direction leads.
EXITS = {
    (r, c): {
        way: (r + dr, c + dc)
        for way, (dr, dc) in enumerate(DIRECTIONS.values())
        if (r + dr, c + dc) in CELLS
    }
    for r, c in CELLS
}
START, GHOST_HOME = (0, 0), (4, 4)
STEP, FOOD, GHOST_EATEN, CAUGHT = -1.0, 10.0, 25.0, -100.0
POWER_STEPS, GHOST_RANGE, HEARING = 15, 3, 2


@dataclass
class Ghost:
    cell: Cell = GHOST_HOME
    heading: int | None = None


class PocMan(gym.Env):
    metadata = gym.Env.metadata | {
        "action_names": tuple(DIRECTIONS),
        "feature_names": (
            *(f"{sense}_{way}" for sense in ("ghost", "wall") for way in DIRECTIONS),
            "ghost_near",
            "food_near",
        ),
    }

    def __init__(self) -> None:
        self.observation_space = gym.spaces.MultiBinary(10)
        self.action_space = gym.spaces.Discrete(len(DIRECTIONS))

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        self.cell, self.power, self.ghosts = START, 0, [Ghost(), Ghost()]
        self.food = {cell for cell, mark in CELLS.items() if mark == "."}
        self.pills = {cell for cell, mark in CELLS.items() if mark == "o"}
        return self._senses(), {}

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict]:
        self.cell = EXITS[self.cell].get(int(action), self.cell)
        self.power = max(0, self.power - 1)
        reward = STEP
        for ghost in self.ghosts:
            if ghost.cell != self.cell:
                self._move(ghost)
            if ghost.cell == self.cell:
                if not self.power:
                    return self._senses(), reward + CAUGHT, True, False, {}
                reward += GHOST_EATEN
                ghost.cell, ghost.heading = GHOST_HOME, None
        if self.cell in self.pills:
            self.power = POWER_STEPS
        for edible in (self.food, self.pills):
            if self.cell in edible:
                edible.remove(self.cell)
                reward += FOOD
        return self._senses(), reward, not self.food, False, {}

    def _move(self, ghost: Ghost) -> None:
        exits = EXITS[ghost.cell]
        if math.dist(ghost.cell, self.cell) < GHOST_RANGE:
            sign = -1 if self.power else 1
            way = min(reversed(exits), key=lambda way: sign * math.dist(exits[way], self.cell))
        else:
            onward = [way for way in exits if (way + 2) % 4 != ghost.heading] or list(exits)
            way = onward[self.np_random.integers(len(onward))]
        ghost.cell, ghost.heading = exits[way], way

    def _senses(self) -> np.ndarray:
        ways = range(len(DIRECTIONS))
        row, column = self.cell
        senses = [
            *(self._sees_ghost(way) for way in ways),
            *(way not in EXITS[self.cell] for way in ways),
            any(math.dist(ghost.cell, self.cell) <= HEARING for ghost in self.ghosts),
            any(abs(r - row) <= 1 and abs(c - column) <= 1 for r, c in self.food),
        ]
        return np.array(senses, np.int8)

    def _sees_ghost(self, way: int) -> bool:
        cell = self.cell
        while way in EXITS[cell]:
            cell = EXITS[cell][way]
            if any(ghost.cell == cell for ghost in self.ghosts):
                return True
        return False
