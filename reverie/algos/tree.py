"""A decision tree as a learner that has nothing left to learn, so that it ships like any other."""

import torch
from torch import Tensor

from reverie.algos.learner import Batch, Learner, Setup
from reverie.algos.settings import ActingSettings, AlgoSettings
from reverie.runtime.settings import Index, Real, Settings


class Condition(Settings):
    entry: Index
    """Of the state."""
    threshold: Real
    above: bool


class Leaf(Settings):
    conditions: tuple[Condition, ...]
    outputs: tuple[Real, ...]
    """A score for each action, or a continuous action within [-1, 1]."""


class TreeSettings(AlgoSettings, ActingSettings):
    leaves: tuple[Leaf, ...] = ()


class DiscreteTree(Learner[TreeSettings]):
    name = "tree"
    Settings = TreeSettings

    def __init__(self, setup: Setup[TreeSettings]) -> None:
        super().__init__(setup)
        leaves = self.settings.leaves
        conditions = [(i, each) for i, leaf in enumerate(leaves) for each in leaf.conditions]
        self._entry = torch.tensor([each.entry for _, each in conditions], dtype=torch.int64)
        self._threshold = torch.tensor([each.threshold for _, each in conditions])
        self._above = torch.tensor([float(each.above) for _, each in conditions])
        self._owner = torch.eye(len(leaves))[[index for index, _ in conditions]]
        self._outputs = torch.tensor([leaf.outputs for leaf in leaves])

    def update(self, batch: Batch) -> Tensor:
        raise NotImplementedError("A tree is distilled from a policy, not trained.")

    def prefer(self, state: Tensor, candidates: Tensor | None = None) -> Tensor:
        return self.reached(state) @ self._outputs

    def reached(self, state: Tensor) -> Tensor:
        """[..., leaves]: 1 for the leaf none of whose conditions fails."""
        failed = ((state[..., self._entry] > self._threshold).float() - self._above).abs()
        return (failed @ self._owner == 0).float()


class Tree(DiscreteTree):
    continuous = True
