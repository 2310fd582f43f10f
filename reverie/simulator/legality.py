"""Where the state alone says whether an action is legal, as in "no third call in a week"."""

from typing import Self

import numpy as np
from torch import Tensor

from reverie.simulator.statistics import LARGEST, Statistics

MOST_CONDITIONS, FEWEST_ROWS = 3, 20


class Legality(Statistics):
    """Each of its actions is legal exactly inside a box of the features, or exactly outside one."""

    actions: Tensor
    inside: Tensor  # [actions]: whether it is legal there
    column: Tensor  # [actions, conditions]: in the box, sign × column ≤ edge for each of them
    sign: Tensor
    edge: Tensor

    @classmethod
    def fit(cls, features: np.ndarray, legal: np.ndarray) -> Self:
        """From [steps, features] and [steps, actions]."""
        complete = np.flatnonzero(~np.isnan(features).any(0))
        signed, found = np.hstack([features[:, complete], -features[:, complete]]), {}
        for action in np.flatnonzero(np.minimum(legal.sum(0), (~legal).sum(0)) >= FEWEST_ROWS):
            for inside in (False, True):
                if action not in found and (box := _box(signed, legal[:, action] == inside)):
                    found[action] = inside, box + [(0, LARGEST)] * (MOST_CONDITIONS - len(box))
        boxes = np.array([box for _, box in found.values()]).reshape(-1, MOST_CONDITIONS, 2)
        side = boxes[..., 0].astype(int)
        return cls(
            {
                "actions": np.array([*found], int),
                "inside": np.array([inside for inside, _ in found.values()], bool),
                "column": np.r_[complete, complete][side],
                "sign": np.where(side < len(complete), 1.0, -1.0),
                "edge": boxes[..., 1],
            }
        )

    @classmethod
    def unknown(cls) -> Self:
        return cls.fit(np.zeros((0, 0)), np.zeros((0, 0), bool))

    def forward(self, row: Tensor, drawn: Tensor) -> Tensor:
        """The `drawn` mask, set right for these actions. It stays if that would leave none."""
        if not len(self.actions):
            return drawn
        in_box = (row[..., self.column] * self.sign <= self.edge).all(-1)
        legal = drawn.index_copy(-1, self.actions, in_box == self.inside)
        return legal.where(legal.any(-1, keepdim=True), drawn)


def _box(signed: np.ndarray, members: np.ndarray) -> list[tuple[int, float]] | None:
    """A few of the sides of the members' bounding box that keep every other row out."""
    edges, others, box = signed[members].max(0), signed[~members], list[tuple[int, float]]()
    while len(others) and len(box) < MOST_CONDITIONS and len(edges):
        side = int((others > edges).sum(0).argmax())
        box.append((side, float(edges[side])))
        others = others[others[:, side] <= edges[side]]
    return None if len(others) else box
