"""A clock that ends an episode when it runs out, as the days of a term do.

Such an end pays differently from one that comes by itself: a debt that is sold brings a tenth of
one that is paid. A network that had to find that cliff would lean on what the logging policy does
near it, and so credit the action with the reward of an early end.
"""

from typing import Self

import numpy as np
from torch import Tensor

from reverie.simulator.evidence import FEWEST_ROWS, Evidence
from reverie.simulator.statistics import Statistics

QUANTILES = (np.arange(32) + 0.5) / 32
SURE = 0.95
"""A clock is a deadline if this share of the steps within half a stride of its last value end."""


class Deadline(Statistics):
    column: Tensor  # [0 or 1]
    last: Tensor  # [0 or 1]: the value that no episode outlives
    strides: Tensor  # [discrete actions or 1, quantiles]: how far the clock moves in a step

    @classmethod
    def none(cls) -> Self:
        return cls({"column": np.zeros(0, int), "last": np.zeros(0), "strides": np.zeros((0, 0))})

    @classmethod
    def find(cls, evidence: Evidence, varying: np.ndarray) -> Self:
        """Of several clocks, it is the one that the most episodes are seen to run out."""
        ended, counts = evidence.episodes.terminals()[evidence.steps], {}
        for column in np.flatnonzero(evidence.one_way & varying & (evidence.change > 0).all(0)):
            left = evidence.shapes.distinct[column][-1] - evidence.now[:, column]
            late = left < np.median(evidence.change[:, column]) / 2
            if late.sum() >= FEWEST_ROWS and ended[late].mean() > SURE:
                counts[int(column)] = late.sum()
        if not counts:
            return cls.none()
        clock = max(counts, key=counts.__getitem__)
        last = evidence.shapes.distinct[clock][-1:].astype(float)
        strides = _strides(evidence, clock, last[0])
        return cls({"column": np.array([clock]), "last": last, "strides": strides})

    def is_passed(self, row: Tensor) -> Tensor:
        return (row[..., self.column] > self.last).any(-1)

    def chance(self, row: Tensor, action: Tensor) -> Tensor | None:
        """That the clock runs out before the next step. `action` is encoded."""
        if not len(self.column):
            return None
        left = self.last - row[..., self.column]
        chances = (self.strides > left[..., None]).float().mean(-1)
        return (chances * action).sum(-1) if len(self.strides) > 1 else chances[..., 0]


def _strides(evidence: Evidence, column: int, last: float) -> np.ndarray:
    """Late steps are left out where there are others, since only their short strides are seen."""
    strides, left = evidence.change[:, column], last - evidence.now[evidence.arrived, column]
    early = left >= min(strides.max(), np.median(left))
    kinds = [early]
    if evidence.episodes.spec.actions.kind == "discrete":
        taken = evidence.action[evidence.steps[evidence.arrived]].T > 0
        kinds = [each if each.sum() >= FEWEST_ROWS else early for each in taken & early]
    return np.array([np.quantile(strides[each], QUANTILES, method="lower") for each in kinds])
