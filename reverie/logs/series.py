"""Columns that are collected a batch at a time, and understood only once all of them are in."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from reverie.dataset.columns import Column, join
from reverie.logs.cells import Cells
from reverie.logs.nested import is_binary, try_cast


class Matrix:
    """Blocks of rows, stacked. One that is narrower than a later one is padded with NaN."""

    def __init__(self, dtype: type = np.float32) -> None:
        self._dtype = dtype
        self._values = Column()
        self._shapes: list[tuple[int, int]] = []

    def add(self, columns: dict[int, np.ndarray], rows: int) -> None:
        block: np.ndarray = np.empty((max(columns, default=-1) + 1, rows), self._dtype)
        for index in range(len(block)):
            block[index] = columns.get(index, np.nan)
        self._values.append(block.T.ravel())
        self._shapes.append((rows, len(block)))

    def finish(self, width: int = 0) -> np.ndarray:
        """[rows, at least `width`]."""
        values = self._values.finish()
        rows, widths = np.array(self._shapes).T
        width = max(width, widths.max())
        if (widths == width).all():
            return values.reshape(rows.sum(), width)
        blocks = np.split(values, np.cumsum(rows * widths)[:-1])
        return join(
            np.pad(block.reshape(shape), [(0, 0), (0, width - shape[1])], constant_values=np.nan)
            for block, shape in zip(blocks, self._shapes, strict=True)
        )


class Ids:
    """Names that may be as many as the rows, so that Arrow tidies them and Python never does."""

    def __init__(self) -> None:
        self._distinct: list[pa.Array] = []
        self._codes = Column()
        self._count = 0

    def add(self, cells: Cells) -> None:
        if pa.types.is_nested(cells.array.type):
            cells = next(cells.leaves(), cells)
        array = cells.array
        if is_binary(array):
            distinct, codes = cells.distinct(lambda name: name and name.hex())
            array = pa.array(distinct, pa.string()).take(codes)
        if pa.types.is_floating(array.type) and not (cells.numbers() % 1 != 0).any():
            array = array.cast(pa.int64(), safe=False)
        encoded = array.cast(pa.string()).dictionary_encode(null_encoding="encode")
        self._codes.append(encoded.indices.to_numpy().astype(np.int64) + self._count)
        self._distinct.append(encoded.dictionary)
        self._count += len(encoded.dictionary)

    def finish(self) -> tuple[np.ndarray, np.ndarray]:
        """The names in order of appearance, and each row's index among them: -1 if it has none."""
        names = pc.utf8_trim_whitespace(pa.concat_arrays(self._distinct))
        names = pc.replace_substring_regex(names, r"^(-?\d+)[.,]0+$", r"\1")
        absent = pc.is_in(names, pa.array(["", "nan", "NaN", "null", "NULL", "None", "#N/A"]))
        encoded = pc.if_else(absent, None, names).dictionary_encode()
        codes = encoded.indices.fill_null(-1).to_numpy()[self._codes.finish()]
        names = encoded.dictionary
        whole = try_cast(names, pa.int64())
        if whole is not None and whole.cast(pa.string()).equals(names):
            names = whole
        return names.to_numpy(zero_copy_only=False), codes
