"""The file that a service logs to. It holds whole rows, and one for each step of an episode.

A row is written before its answer is sent. Processes that share the file take turns, and each reads
what the others have added, as it does what an earlier run left.
"""

import json
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from filelock import FileLock

from reverie.logs.served import KEY, is_whole
from reverie.runtime.errors import ReverieError
from reverie.runtime.seeding import derive
from reverie.runtime.writing import Kind, check_place

Row = dict[str, Any]

USUAL_BYTES, LOCK_SECONDS = 1024, 5


class LogFault(ReverieError):
    """The log cannot take a row just now."""


class Journal:
    def __init__(self, path: Path, first: Row, key: tuple[str, str]) -> None:
        """The file's first row is laid over `first`. The columns `key` name a step."""
        self._path, self._first, self._key = path, first, key
        self._opening = json.dumps({KEY: first[KEY]}).removesuffix("}").encode()
        self._file: int | None = None
        self._end, self._places = 0, dict[int, int]()
        """How much of that file has been read, and where each step's row starts."""
        self.columns = set(first)
        self._wanted = USUAL_BYTES
        """How many bytes there may be no room for."""
        own = "a log of this version of Reverie, with this policy's features and actions"
        check_place(path, Kind(own, self._is_own))
        place = Path(os.path.realpath(path))
        self._lock = FileLock(place.with_name(f".{place.name}.lock"), LOCK_SECONDS)
        with self._turn():
            pass

    def add(self, rows: list[Row], check: Callable[[int, Row], None]) -> list[Row]:
        """Adds the rows of new steps, all or none. Returns the row that stands for each.

        `check` sees each row's index with that one, and may raise before anything is written.
        """
        with self._turn() as file:
            new: dict[int, Row] = {}
            standing = []
            for row in rows:
                if (step := self._step(row)) in self._places:
                    file.seek(self._places[step])
                    standing.append(json.loads(file.readline()))
                else:
                    standing.append(new.setdefault(step, row))
            for index, row in enumerate(standing):
                check(index, row)
            if fresh := [*new.values()]:
                fresh[0] = fresh[0] if self._end else self._first | fresh[0]
                self._append(file, "".join(f"{json.dumps(row)}\n" for row in fresh).encode())
                self._catch_up(file)
        return standing

    def probe(self) -> None:
        """Raises if the log cannot be written. After a failure, it tries whether there is room."""
        with self._turn() as file:
            if self._wanted:
                self._append(file, self._opening.ljust(self._wanted))  # as half a row would be
                file.truncate(self._end)

    @contextmanager
    def _turn(self) -> Iterator[IO[bytes]]:
        """The file is opened anew, since it may have been moved away to start another."""
        try:
            with self._lock, self._path.open("a+b") as file:
                self._catch_up(file)
                yield file
        except OSError as error:
            name, reason = error.filename or self._path, error.strerror or error
            raise LogFault(f"{name} cannot be written: {reason}.") from None

    def _catch_up(self, file: IO[bytes]) -> None:
        status = os.fstat(file.fileno())
        if status.st_ino != self._file or status.st_size < self._end or not self._end:
            if not self._is_own(self._path):
                raise LogFault(f"{self._path} is no longer this service's log. Move it.")
            self._file, self._end, self._places = status.st_ino, 0, {}
        file.seek(self._end)
        while line := file.readline():
            if not line.endswith(b"\n"):  # A kill left it, so no client has its answer.
                if not is_whole(line):
                    file.truncate(self._end)
                    return
                self._append(file, b"\n", len(line))
                file.seek(self._end)
                continue
            try:
                if not line.isspace():
                    self._places[self._step(row := json.loads(line))] = self._end
                    self.columns.update(row)
            except (ValueError, TypeError, KeyError):
                raise LogFault(
                    f"{self._path} has a line that the service did not write, at byte "
                    f"{self._end:,}. Remove that line, or name another file."
                ) from None
            self._end += len(line)

    def _append(self, file: IO[bytes], content: bytes, after: int = 0) -> None:
        """Past the file's buffer, which would keep what failed and write it later."""
        rest, self._wanted = memoryview(content), max(self._wanted, len(content))
        try:
            while rest:
                rest = rest[os.write(file.fileno(), rest) :]
        except OSError:
            with suppress(OSError):
                file.truncate(self._end + after)
            raise
        self._wanted -= len(content)  # A short write does not show that a long one would fit.

    def _step(self, row: Row) -> int:
        return derive(*(row[name] for name in self._key))

    def _is_own(self, path: Path) -> bool:
        """Whether it starts as this service would start it, as far as it goes."""
        with path.open("rb") as file:
            return self._opening.startswith(file.read(len(self._opening)))
