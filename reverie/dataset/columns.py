"""Arrays that are built a piece at a time, and move to disk when they grow large."""

import tempfile
from collections.abc import Callable, Iterable
from io import BytesIO
from typing import IO

import numpy as np

SPILL_BYTES = 32 * 2**20
CHUNK_ROWS = 2**15


class Column:
    """Pieces joined along their first axis. Past `SPILL_BYTES` the result is memory-mapped."""

    def __init__(self) -> None:
        self._buffer: IO[bytes] = BytesIO()
        self._empty: np.ndarray | None = None
        self._rows = 0

    def append(self, piece: np.ndarray) -> None:
        if self._empty is None:
            self._empty = piece[:0].copy()
        self._rows += len(piece)
        self._buffer.write(np.ascontiguousarray(piece, self._empty.dtype).ravel().data)
        if isinstance(self._buffer, BytesIO) and self._buffer.tell() > SPILL_BYTES:
            held = self._buffer.getvalue()
            self._buffer = tempfile.TemporaryFile()  # noqa: SIM115 (closed by finish)
            self._buffer.write(held)

    def finish(self) -> np.ndarray:
        assert self._empty is not None, "a column needs at least one piece"
        shape, dtype = (self._rows, *self._empty.shape[1:]), self._empty.dtype
        if isinstance(self._buffer, BytesIO):
            return np.frombuffer(self._buffer.getbuffer(), dtype).reshape(shape).copy()
        with self._buffer:
            self._buffer.flush()
            return np.asarray(np.memmap(self._buffer, dtype, "r+", shape=shape))


def join(pieces: Iterable[np.ndarray]) -> np.ndarray:
    column = Column()
    for piece in pieces:
        column.append(piece)
    return column.finish()


def in_chunks(
    function: Callable[[slice], np.ndarray], rows: int, chunk: int = CHUNK_ROWS
) -> np.ndarray:
    """Join `function(rows a to b)` over all rows, holding one chunk's temporaries at a time."""
    starts = range(0, max(rows, 1), chunk)
    return join(function(slice(start, min(start + chunk, rows))) for start in starts)
