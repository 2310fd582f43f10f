"""A bounded ring of positions, which takes the steps of many lanes or whole episodes.

Each position points at the next one of its episode, so no two episodes are ever joined. That one
is always newer, and the oldest give way first, so no pointer outlives what it points at.
"""

from typing import Any, NamedTuple

import numpy as np

from reverie.online.params import ReplayParams
from reverie.online.priorities import Priorities

NOWHERE = -1
SMALLEST_ERROR = 1e-3


class Drawn(NamedTuple):
    at: np.ndarray
    weight: np.ndarray | None
    """Importance weights, when the draw was prioritised."""


class Replay:
    """`columns` is made by the first rows added, which must hold `closing` among them."""

    def __init__(self, params: ReplayParams) -> None:
        self._params, capacity = params, params.capacity
        self.columns: dict[str, np.ndarray] = {}
        self.following, self.usable = np.arange(capacity), np.zeros(capacity, bool)
        self.previous = np.arange(capacity)
        self._priorities = Priorities(capacity) if params.prioritised else None
        self._added, self._highest = 0, 1.0
        self.completed = np.arange(0)
        """For each lane, the position whose transition the newest step completed, or NOWHERE."""

    def __len__(self) -> int:
        return min(self._added, self._params.capacity)

    def add_step(self, rows: dict[str, np.ndarray], before: np.ndarray) -> np.ndarray:
        """A position for each lane. Takes and returns where each lane's episode has got to."""
        at, linked = self._write(rows), before != NOWHERE
        self._link(before[linked], at[linked])
        self.completed = before
        return np.where(rows["closing"], NOWHERE, at)

    def add_episodes(self, rows: dict[str, np.ndarray], complete: np.ndarray) -> None:
        """Positions laid out as in `Episodes`. `complete` marks those that can be backed up."""
        newest = slice(-self._params.capacity, None)
        at = self._write({name: column[newest] for name, column in rows.items()})
        steps = np.flatnonzero(complete[newest])
        self._link(at[steps], at[steps + 1])

    def draw(self, shape: tuple[int, ...], rng: np.random.Generator) -> Drawn:
        if self._priorities is not None:
            at = self._priorities.find(rng.random(shape))
            weight = self._priorities[at] ** -self._params.correction
            return Drawn(at, (weight / weight.max(-1, keepdims=True)).astype(np.float32))
        at = rng.integers(len(self), size=shape)
        while (unusable := ~self.usable[at]).any():
            at[unusable] = rng.integers(len(self), size=unusable.sum())
        return Drawn(at, None)

    def reprioritise(self, at: np.ndarray, losses: np.ndarray) -> None:
        """The root of a squared or Huber loss stands for the error."""
        assert self._priorities is not None and self._params.prioritised
        priorities = (np.sqrt(losses.clip(0)) + SMALLEST_ERROR) ** self._params.prioritised
        self._priorities[at] = priorities
        self._highest = max(self._highest, float(priorities.max()))

    def snapshot(self) -> dict[str, Any]:
        held = slice(len(self))
        return {
            "columns": {name: column[held] for name, column in self.columns.items()},
            "following": self.following[held],
            "previous": self.previous[held],
            "usable": self.usable[held],
            "priorities": None
            if self._priorities is None
            else self._priorities[np.arange(len(self))],
            "added": self._added,
            "highest": self._highest,
        }

    def restore(self, saved: dict[str, Any]) -> None:
        self._added = 0
        at = self._write(saved["columns"]) if saved["added"] else np.arange(0)
        for name in ("following", "previous", "usable"):
            getattr(self, name)[at] = saved[name]
        if self._priorities is not None:
            self._priorities[at] = saved["priorities"]
        self._added, self._highest = saved["added"], saved["highest"]

    def _write(self, rows: dict[str, np.ndarray]) -> np.ndarray:
        capacity = self._params.capacity
        at = (self._added + np.arange(len(rows["closing"]))) % capacity
        self._added += len(at)
        for name, values in rows.items():
            if name not in self.columns:
                self.columns[name] = np.zeros((capacity, *values.shape[1:]), values.dtype)
            self.columns[name][at] = values
        orphans = self.following[at]  # whose history now starts with themselves
        self.previous[orphans] = orphans
        self.following[at], self.previous[at], self.usable[at] = at, at, False
        if self._priorities is not None:
            self._priorities[at] = 0
        return at

    def _link(self, steps: np.ndarray, following: np.ndarray) -> None:
        self.following[steps], self.previous[following], self.usable[steps] = following, steps, True
        if self._priorities is not None:
            self._priorities[steps] = self._highest
