"""Saved progress, so that a run that was killed goes on from where it was."""

import json
import logging
import os
import time
import zlib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from reverie.runtime.errors import ReverieError

log = logging.getLogger(__name__)

INTERVAL, MOST_OVERHEAD = 3.0, 0.05
ARRAY = "$array"


class Checkpoints:
    """Named states, each a nest of dicts and lists that holds arrays and JSON values.

    The caller gives each combination of params, data and code a folder of its own. Without a
    folder nothing is saved.
    """

    def __init__(self, folder: Path | None = None) -> None:
        self.folder, self._next = folder, time.monotonic() + INTERVAL

    def __reduce__(self) -> tuple[Any, ...]:
        return Checkpoints, ()  # the folder is not on another machine

    def due(self) -> bool:
        """True every few seconds, or less often if saving would cost over 5% of the time."""
        return self.folder is not None and time.monotonic() >= self._next

    def save(self, name: str, state: Mapping[str, Any]) -> None:
        if self.folder is None:
            return
        started, arrays = time.monotonic(), dict[str, np.ndarray]()

        def set_aside(array: Any) -> dict[str, str]:
            arrays[key := str(len(arrays))] = np.asarray(array, order="C")
            return {ARRAY: key}

        skeleton = json.dumps(state, default=set_aside)
        path, draft = self._path(name), self._path(name).with_suffix(".draft")
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            save_file(arrays, draft, {"state": skeleton, "checksum": _checksum(skeleton, arrays)})
            with draft.open("rb+") as file:
                os.fsync(file.fileno())
            draft.replace(path)
        except (OSError, SafetensorError) as error:
            draft.unlink(missing_ok=True)
            raise ReverieError(
                f"The checkpoint {path} cannot be written: {error}. If the disk is full, free some "
                "space and run again: the run resumes from its last checkpoint."
            ) from None
        now = time.monotonic()
        self._next = now + max(INTERVAL, (now - started) / MOST_OVERHEAD)

    def load(self, name: str) -> dict[str, Any] | None:
        if self.folder is None or not (path := self._path(name)).exists():
            return None
        try:
            with safe_open(path, "np") as file:
                header = file.metadata()
                arrays = {key: file.get_tensor(key) for key in sorted(file.keys(), key=int)}
            if header["checksum"] != _checksum(header["state"], arrays):
                raise ValueError("its checksum does not match")
        except (OSError, KeyError, TypeError, ValueError, SafetensorError) as error:
            log.warning(
                "The checkpoint %s is damaged (%s), so its work is done again.", path, error
            )
            return None
        log.info("Resuming from the checkpoint %s.", name)
        return json.loads(
            header["state"], object_hook=lambda d: arrays[d[ARRAY]] if ARRAY in d else d
        )

    def remember(self, name: str, work: Callable[[], dict[str, Any]]) -> dict[str, Any]:
        """What the work gave in an earlier run, or else gives now."""
        if (state := self.load(name)) is None:
            self.save(name, state := work())
        return state

    def _path(self, name: str) -> Path:
        assert self.folder is not None
        return self.folder / f"{name}.safetensors"


def _checksum(skeleton: str, arrays: Mapping[str, np.ndarray]) -> str:
    total = zlib.crc32(skeleton.encode())
    for array in arrays.values():
        total = zlib.crc32(array.ravel().data, total)
    return str(total)
