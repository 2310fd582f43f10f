"""Arrays that are built a piece at a time, and move to disk when they grow large."""

from collections.abc import Callable, Iterable

import numpy as np

from reverie.dataset.disk import Spill

SPILL_BYTES = 32 * 2**20
CHUNK_ROWS = 2**15


class Column:
    """Pieces joined along their first axis. Past `SPILL_BYTES` the result is memory-mapped."""

    def __init__(self) -> None:
        self._held = bytearray()
        self._spill: Spill | None = None
        self._empty: np.ndarray | None = None
        self._rows = 0

    def append(self, piece: np.ndarray) -> None:
        if self._empty is None:
            self._empty = piece[:0].copy()
        self._rows += len(piece)
        data = np.ascontiguousarray(piece, self._empty.dtype).ravel().data
        if self._spill is None and len(self._held) + data.nbytes > SPILL_BYTES:
            self._spill = Spill()
            self._spill.write(memoryview(self._held))
            self._held = bytearray()
        if self._spill is None:
            self._held += data
        else:
            self._spill.write(data)

    def finish(self) -> np.ndarray:
        assert self._empty is not None, "a column needs at least one piece"
        shape, dtype = (self._rows, *self._empty.shape[1:]), self._empty.dtype
        if self._spill is None:
            return np.frombuffer(self._held, dtype).reshape(shape).copy()
        return self._spill.mapped(dtype, shape)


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


def join(pieces: Iterable[np.ndarray]) -> np.ndarray:
    column = Column()
    for piece in pieces:
        column.append(piece)
    return column.finish()


def spilled(array: np.ndarray) -> np.ndarray:
    """The same values, memory-mapped if they are many. For an array that is kept for long."""
    return join([array]) if array.nbytes > SPILL_BYTES else array


def in_chunks(
    function: Callable[[slice], np.ndarray], rows: int, chunk: int = CHUNK_ROWS
) -> np.ndarray:
    """Join `function(rows a to b)` over all rows, holding one chunk's temporaries at a time."""
    starts = range(0, max(rows, 1), chunk)
    return join(function(slice(start, min(start + chunk, rows))) for start in starts)
