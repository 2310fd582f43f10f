"""What every reader yields: some rows of a file, as Arrow columns that know their origin."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pyarrow as pa

from reverie.runtime.errors import ReverieError

BATCH_BYTES = 4 * 2**20
IMAGES = (
    "holds images in a form that cannot be imported. Save them as a uint8 array of their own in "
    "NPZ or HDF5, or use logs.ignore."
)

Row = int | np.integer


@dataclass(frozen=True)
class Origin:
    file: str
    rows: range | np.ndarray
    """Each row's number as an editor or spreadsheet shows it, counted from 1."""

    def place(self, index: Row, column: str | None = None) -> str:
        return f"{self.file}, row {self.rows[index]}" + (f", column {column}" if column else "")


@dataclass(frozen=True)
class RowBatch:
    columns: Mapping[str, pa.Array]
    origin: Origin
    stated: Mapping[str, Any] = field(default_factory=dict)
    """Values of `LogsParams` that the file gives, its actions' `labels`, its time `limit`, and the
    shape of an observation of `bytes`."""
    opens_episode: bool = False
    """Whether no episode can run on from the batch before."""
    notes: tuple[str, ...] = ()
    images: Mapping[str, np.ndarray] = field(default_factory=dict)
    """Further columns: uint8 [rows, channels, height, width]."""

    @classmethod
    def of(cls, table: pa.Table, origin: Origin, **more: Any) -> Self:
        names = [name.strip() for name in table.column_names]
        if len(set(names)) < len(names):
            twice = next(name for name in names if names.count(name) > 1)
            raise ReverieError(f"{origin.file} has two columns called {twice}. Rename one.")
        arrays = (column.combine_chunks() for column in table.columns)
        return cls(dict(zip(names, arrays, strict=True)), origin, **more)

    def __len__(self) -> int:
        return len(self.origin.rows)

    def take(self, indices: np.ndarray) -> Self:
        columns = {name: array.take(indices) for name, array in self.columns.items()}
        origin = Origin(self.origin.file, np.asarray(self.origin.rows)[indices])
        images = {name: pictures[indices] for name, pictures in self.images.items()}
        return replace(self, columns=columns, origin=origin, images=images)


class Origins:
    """Finds the file and row of any row read so far, for faults that only show in the whole."""

    def __init__(self) -> None:
        self._origins: list[Origin] = []
        self.count = 0

    def add(self, origin: Origin) -> None:
        self._origins.append(origin)
        self.count += len(origin.rows)

    def place(self, index: Row, column: str | None = None) -> str:
        index = int(index)
        for origin in self._origins:
            if index < len(origin.rows):
                break
            index -= len(origin.rows)
        return origin.place(index, column)

    def fault(self, index: Row, column: str | None, problem: str) -> ReverieError:
        return ReverieError(f"{self.place(index, column)}: {problem}")
