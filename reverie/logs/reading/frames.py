"""An observation that is an image."""

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np

from reverie.dataset.columns import Column
from reverie.dataset.values import name_key
from reverie.logs.checks.report import listed
from reverie.logs.formats.batch import RowBatch
from reverie.logs.names import NEXT, fits, matching
from reverie.logs.params import LogsParams
from reverie.runtime.errors import ReverieError


class Frames(NamedTuple):
    shape: tuple[int, int, int]
    now: np.ndarray  # uint8 [rows, pixels]
    following: np.ndarray | None = None


@dataclass
class FrameLog:
    names: list[str]
    """The observation's column, and then that of the next observation if there is one."""
    shape: tuple[int, int, int]
    _columns: list[Column] = field(default_factory=lambda: [Column(), Column()])

    @classmethod
    def of(cls, first: RowBatch, params: LogsParams) -> Self | None:
        """None if there are no images, or the settings choose other columns."""
        offered: Collection[str] = [n for n in first.images if not fits(params.ignore, n)]
        now, following = params.columns.observation, params.columns.next_observation
        nexts = [name for name in offered if NEXT.fullmatch(name_key(name))]
        nexts = nexts if following is None else matching(following, offered)
        chosen = [
            name for name in matching(["*"] if now is None else now, offered) if name not in nexts
        ]
        if len(chosen) > 1:
            raise ReverieError(
                f"{first.origin.file} has several columns of images: {listed(chosen)}. Name one in "
                "logs.columns.observation."
            )
        if not chosen:
            return None
        own = [name for name in nexts if len(nexts) == 1 or chosen[0] in name]
        return cls(chosen + own[:1], first.images[chosen[0]].shape[1:])

    def add(self, batch: RowBatch) -> None:
        for name, column in zip(self.names, self._columns, strict=False):
            if name not in batch.images or batch.images[name].shape != (len(batch), *self.shape):
                size = " × ".join(map(str, self.shape))
                raise ReverieError(
                    f"{batch.origin.file}, column {name}: each step needs one image, of {size} as "
                    "the first one was."
                )
            column.append(batch.images[name].reshape(len(batch), -1))

    def finish(self) -> Frames:
        return Frames(self.shape, *(each.finish() for each in self._columns[: len(self.names)]))
