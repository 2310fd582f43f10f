"""Where each row of the logs goes among the positions of `Episodes`."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from reverie.logs.reading.ends import Ends
from reverie.logs.reading.grouping import Groups


@dataclass(frozen=True)
class Layout:
    rows: np.ndarray
    """[positions]. An episode with no closing row has its last step's row there again."""

    # [episodes]
    ids: np.ndarray
    lengths: np.ndarray
    closed: np.ndarray
    terminated: np.ndarray

    @classmethod
    def of(cls, groups: Groups, ends: Ends) -> "Layout":
        """Episodes without a step are dropped."""
        kept = groups.sizes > ends.closed
        copies = np.repeat(kept, groups.sizes).astype(np.int8)
        copies[(np.cumsum(groups.sizes) - 1)[~ends.closed]] = 2
        lengths = (groups.sizes - ends.closed)[kept]
        rows = np.repeat(groups.rows, copies)
        return cls(rows, groups.ids[kept], lengths, ends.closed[kept], ends.terminated[kept])

    @cached_property
    def ends(self) -> np.ndarray:
        return np.cumsum(self.lengths + 1) - 1

    @cached_property
    def is_step(self) -> np.ndarray:
        is_step = np.full(len(self.rows), True)
        is_step[self.ends] = False
        return is_step

    @cached_property
    def steps(self) -> np.ndarray:
        """The row of every step."""
        return self.rows[self.is_step]

    def place(self, per_step: np.ndarray) -> np.ndarray:
        """A value for each step, spread over the positions with zero at the closing ones."""
        placed = np.zeros((len(self.rows), *per_step.shape[1:]), per_step.dtype)
        placed[self.is_step] = per_step
        return placed
