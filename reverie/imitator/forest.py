"""Boosted trees as plain arrays, so that they are stored without pickle and run without sklearn."""

from dataclasses import dataclass, fields
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np

from reverie.runtime.artifacts import Artifact

IMITATOR = Artifact("imitator")
PROBABILITIES = "probabilities.npy"
"""The file beside a stored forest that holds what it gives at each logged position."""
RESOLUTION = 1024
SMALL = 15_000
BLOCK_NODES = 2**17
"""Trees times rows. Larger blocks leave the cache."""
NEVER = -1e4
"""The score of an action that the logs never took."""


@dataclass(frozen=True, eq=False)
class Forest:
    """A score for each action; or, for parametric actions, one for (state, candidate)."""

    baseline: np.ndarray  # [actions]
    roots: np.ndarray  # [trees]
    outputs: np.ndarray  # [trees], the score that each tree adds to
    feature: np.ndarray  # [nodes]
    threshold: np.ndarray  # [nodes]
    children: np.ndarray  # [nodes, 2]: at or below the threshold, and above. A leaf's are itself.
    value: np.ndarray  # [nodes]
    depth: np.ndarray  # scalar
    group: np.ndarray | None = None
    """[actions]: where they are many, the trees score groups of them. This is each one's."""

    def scores(self, inputs: np.ndarray) -> np.ndarray:
        """[rows, outputs]. Every row descends every tree at once, a level at a time."""
        rows, width = inputs.shape
        flat, children, offset = inputs.ravel(), self.children.ravel(), np.arange(rows) * width
        node = self.roots[:, None].repeat(rows, 1)
        for _ in range(self.depth):
            above = flat.take(self.feature.take(node) + offset) > self.threshold.take(node)
            node = children.take(2 * node + above)
        return self.baseline + self.by_action(self.value.take(node).T @ self.belongs)

    def row_scores(self, inputs: np.ndarray) -> np.ndarray:
        """[outputs], for one row. In a small forest it is quicker to settle every split at once."""
        if len(self.feature) > SMALL:
            return self.scores(inputs[None])[0]
        feature, below, further = self._splits
        above = inputs.astype(self.threshold.dtype).take(feature) > self.threshold
        onward, node = below + further * above, self.roots
        for _ in range(self.depth):
            node = onward.take(node)
        return self.baseline + self.by_action(self.value.take(node) @ self.belongs)

    def by_action(self, values: np.ndarray) -> np.ndarray:
        """From a value for each group, along the last axis."""
        return values if self.group is None else values[..., self.group]

    @cached_property
    def belongs(self) -> np.ndarray:
        count = len(self.baseline) if self.group is None else self.group.max() + 1
        return (self.outputs[:, None] == np.arange(count)).astype(self.value.dtype)

    @cached_property
    def _splits(self) -> tuple[np.ndarray, ...]:
        below, above = self.children.T.astype(np.int32, order="C")
        return self.feature.astype(np.intp), below, above - below

    def probabilities(
        self, states: np.ndarray, legal: np.ndarray | None, candidates: np.ndarray | None
    ) -> np.ndarray:
        """[rows, actions]: how likely the logging policy was to take each legal action."""
        inputs = tree_inputs(states, candidates)
        blocks = np.array_split(inputs, len(inputs) * len(self.roots) // BLOCK_NODES + 1)
        return as_probabilities(np.concatenate([*map(self.scores, blocks)]), legal, candidates)

    def save(self, folder: Path) -> None:
        arrays = {f.name: getattr(self, f.name) for f in fields(self)}
        IMITATOR.save(folder, {}, {k: v for k, v in arrays.items() if v is not None})

    @classmethod
    def load(cls, folder: Path) -> Self | None:
        """None where no imitator was saved, as for continuous actions."""
        return cls(**IMITATOR.load(folder).arrays) if IMITATOR.is_in(folder) else None


def tree_inputs(states: np.ndarray, candidates: np.ndarray | None) -> np.ndarray:
    """A row for each state, or for each of its candidates.

    States are rounded: a split may fall exactly on a logged value, and the same state computed
    live differs from it in the last bit.
    """
    states = np.rint(states * RESOLUTION) / RESOLUTION
    if candidates is None:
        return states
    _, slots, width = candidates.shape
    return np.hstack([states.repeat(slots, 0), candidates.reshape(-1, width)])


def as_probabilities(
    scores: np.ndarray, legal: np.ndarray | None, candidates: np.ndarray | None
) -> np.ndarray:
    """A candidate's score is the log odds that it was chosen; a list's chances are scaled to 1."""
    if candidates is not None:
        scores = -np.logaddexp(0, -scores.reshape(candidates.shape[:2]))
    return softmax(scores, legal)


def softmax(scores: np.ndarray, legal: np.ndarray | None) -> np.ndarray:
    """Over the legal actions. A row with none, as after an episode's end, counts them all."""
    if legal is not None:
        scores = np.where(legal | ~legal.any(-1, keepdims=True), scores, -np.inf)
    weights = np.exp(scores - scores.max(-1, keepdims=True))
    return (weights / weights.sum(-1, keepdims=True)).astype(np.float32)
