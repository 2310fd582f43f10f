"""Plan a random query by choosing, at each step, which two subplans to join.

A plan costs the rows that its joins produce (C_out). The rewards of an episode add up to
−ln(cost / optimal cost), so a return of 0 is optimal and −0.18 costs 1.2 times as much.
"""

import math
from functools import cached_property
from itertools import combinations
from typing import Any

import gymnasium as gym
import numpy as np

TABLES = range(4, 8)
EXTRA_PREDICATES = 2
MAX_CANDIDATES = max(TABLES) - 1 + EXTRA_PREDICATES


class Query:
    """Filtered tables and the selectivities of their joins. A set of tables is a mask."""

    def __init__(self, rng: np.random.Generator) -> None:
        count = int(rng.choice(TABLES))
        stored = 10 ** rng.uniform(2, 6, count)
        filtered = stored * 10 ** rng.uniform(-2, 0, count)
        pairs = [(int(rng.integers(table)), table) for table in range(1, count)]
        pairs += [
            rng.choice(count, 2, False).tolist() for _ in range(rng.integers(EXTRA_PREDICATES + 1))
        ]
        self.tables = [1 << table for table in range(count)]
        self.selectivity = {
            1 << a | 1 << b: float(10 ** rng.uniform(-0.5, 1.5) / max(stored[a], stored[b]))
            for a, b in pairs
        }
        self._size = [1.0]
        for table, rows in zip(self.tables, filtered.tolist(), strict=True):
            for others in range(table):
                joins = self._between(table, others)
                self._size.append(self._size[others] * rows * math.prod(joins))

    def rows(self, tables: int) -> float:
        return max(1.0, self._size[tables])

    def joinable(self, left: int, right: int) -> bool:
        return bool(self._between(left, right))

    @cached_property
    def optimal_cost(self) -> float:
        """Dynamic programming over the connected sets of tables, smallest masks first."""
        best = dict.fromkeys(self.tables, 0.0)
        for tables in range(1, sum(self.tables) + 1):
            splits = [
                cost + best[tables ^ left]
                for left, cost in best.items()
                if left & tables == left < tables ^ left
                and tables ^ left in best
                and self.joinable(left, tables ^ left)
            ]
            if splits:
                best[tables] = self.rows(tables) + min(splits)
        return best[sum(self.tables)]

    def _between(self, left: int, right: int) -> list[float]:
        return [share for pair, share in self.selectivity.items() if pair & left and pair & right]


class JoinOrder(gym.Env):
    metadata = gym.Env.metadata | {
        "feature_names": ("subplans", "log_cost", "log_final_rows", "log_cheapest_join"),
        "action_feature_names": (
            "log_rows",
            "log_smaller_input",
            "log_larger_input",
            "log_cheapest_follow_up",
            "tables",
        ),
    }

    def __init__(self) -> None:
        self.observation_space = gym.spaces.Box(0, np.inf, (4,))
        self.action_space = gym.spaces.Discrete(MAX_CANDIDATES)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        self.query = Query(self.np_random)
        self.subplans, self.cost = self.query.tables, 0.0
        return self._observe()

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict]:
        joined = sum(self._joins[action])
        before = self.cost or self.query.optimal_cost
        self.cost += self.query.rows(joined)
        self.subplans = [plan for plan in self.subplans if not plan & joined] + [joined]
        observation, info = self._observe()
        return observation, math.log(before / self.cost), not self._joins, False, info

    def _observe(self) -> tuple[np.ndarray, dict]:
        query = self.query
        self._joins = [pair for pair in combinations(self.subplans, 2) if query.joinable(*pair)]
        features = np.zeros((MAX_CANDIDATES, 5), np.float32)
        for slot, pair in enumerate(self._joins):
            joined = sum(pair)
            follow_ups = [query.rows(joined | a | b) for a, b in self._joins if _touch(pair, a, b)]
            rows = [query.rows(joined), *sorted(map(query.rows, pair)), min(follow_ups, default=1)]
            features[slot] = [*map(math.log, rows), joined.bit_count()]
        mask = np.arange(MAX_CANDIDATES) < len(self._joins)
        observation = [
            len(self.subplans),
            math.log1p(self.cost),
            math.log(query.rows(sum(self.subplans))),
            min(features[mask, 0], default=0),
        ]
        return np.array(observation, np.float32), {"action_mask": mask, "action_features": features}


def _touch(pair: tuple[int, int], left: int, right: int) -> bool:
    """Whether the join of left and right shares exactly one input with the pair's."""
    return (left in pair) != (right in pair)
