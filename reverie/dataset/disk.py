"""Large writes: to a real disk, with nothing left after a kill, and a plain error if full."""

import os
import tempfile
import weakref
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np

from reverie.runtime.errors import ReverieError, needing_room

MOUNTS = Path("/proc/self/mountinfo")
FALLBACKS = (Path("/var/tmp"), Path())

_mapped = weakref.WeakValueDictionary[int, np.memmap]()
"""The spilled arrays that are in use, by the descriptors of their files."""


class Spill:
    """The file has no name, so the system frees it once nothing has it open or mapped."""

    def __init__(self) -> None:
        self._folder = spill_folder()
        with self._explained():
            self.file: IO[bytes] = tempfile.TemporaryFile(dir=self._folder)  # noqa: SIM115

    def write(self, data: bytes | memoryview) -> None:
        try:
            with self._explained():
                self.file.write(data)
                self.file.flush()
        except ReverieError:
            with suppress(OSError):  # Closing tries the failed write again.
                self.file.close()
            raise

    def mapped(self, dtype: np.dtype, shape: tuple[int, ...]) -> np.ndarray:
        """What was written. Where it can be shared, the file stays open while a view lives."""
        whole = np.memmap(self.file, dtype, "r+", shape=shape)
        if MOUNTS.exists():
            _mapped[self.file.fileno()] = whole
            weakref.finalize(whole, self.file.close)
        else:
            self.file.close()
        return np.asarray(whole)

    def _explained(self) -> AbstractContextManager[None]:
        return needing_room(self._folder, "set TMPDIR to a folder on a larger disk")


def reopening(array: np.ndarray) -> Callable[[], np.ndarray] | None:
    """A function with which another process gets a view of a spilled array, and copies nothing.

    Only Linux lets it open a file that has no name.
    """
    for descriptor, whole in [*_mapped.items()]:
        if 0 <= (offset := array.ctypes.data - whole.ctypes.data) < whole.nbytes:
            path = Path(f"/proc/{os.getpid()}/fd/{descriptor}")
            layout = {"dtype": array.dtype, "offset": offset, "strides": array.strides}
            return partial(_view, path, array.shape, **layout)
    return None


def _view(path: Path, shape: tuple[int, ...], **layout: Any) -> np.ndarray:
    return np.ndarray(shape, buffer=np.memmap(path, mode="r+"), **layout)


def spill_folder() -> Path:
    """The temporary folder, unless that is itself in memory, as /tmp often is."""
    usual = Path(tempfile.gettempdir())
    writable = (folder for folder in (usual, *FALLBACKS) if os.access(folder, os.W_OK))
    return next((folder for folder in writable if not _is_in_memory(folder)), usual)


def save_array(path: Path, array: np.ndarray) -> None:
    """As `np.save`, whose error on a full disk does not say so."""
    array = np.ascontiguousarray(array)
    with needing_room(path.parent), path.open("wb") as file:
        np.lib.format.write_array_header_1_0(file, np.lib.format.header_data_from_array_1_0(array))
        file.write(array.data)


def _is_in_memory(folder: Path) -> bool:
    """Only Linux tells."""
    if not MOUNTS.exists():
        return False
    device = folder.stat().st_dev
    wanted = f"{os.major(device)}:{os.minor(device)}".encode()
    mounts = (line.partition(b" - ") for line in MOUNTS.read_bytes().splitlines())
    return any(
        where.split()[2] == wanted and kind.startswith((b"tmpfs ", b"ramfs "))
        for where, _, kind in mounts
    )
