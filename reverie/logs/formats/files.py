"""The log files under a path, with archives and compression seen through."""

import bz2
import csv
import gzip
import io
import lzma
import posixpath
import struct
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO, Any

import pyarrow as pa
import pyarrow.parquet as pq

from reverie.dataset.disk import Spill
from reverie.logs.formats.folders import is_log, log_files, natural, refuse_copies, refuse_versioned
from reverie.logs.formats.nested import without_views
from reverie.runtime.errors import ReverieError

DECOMPRESSORS: dict[str, Callable[[IO[bytes]], Any]] = {
    ".gz": gzip.open,
    ".xz": lzma.open,
    ".bz2": bz2.open,
    ".zst": partial(pa.CompressedInputStream, compression="zstd"),
    ".zstd": partial(pa.CompressedInputStream, compression="zstd"),
    ".lz4": partial(pa.CompressedInputStream, compression="lz4"),
}
COPY_BYTES = 2**20
DAMAGE = (
    OSError,
    EOFError,
    KeyError,
    ValueError,
    RuntimeError,  # a loop of links, or nesting without end
    SyntaxError,  # of a workbook's XML
    csv.Error,
    struct.error,
    pa.ArrowException,
    zipfile.BadZipFile,
    zlib.error,
    lzma.LZMAError,
)


@dataclass(frozen=True)
class Source:
    """A file, or a member of a zip archive. It is only ever opened for reading."""

    path: Path
    relative: str
    """Its name below the folder of logs, which is the same on every machine."""
    member: str | None = None

    @property
    def name(self) -> str:
        return f"{self.path}/{self.member}" if self.member else str(self.path)

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        """The decompressed bytes, from first to last."""
        with self._stored() as stream:
            decompress = self._decompressor()
            yield decompress(stream) if decompress else stream

    @contextmanager
    def on_disk(self) -> Iterator[Path | IO[bytes]]:
        """A plain file with these bytes, for formats that are not read from first to last."""
        if not (self.member or self._decompressor()):
            yield self.path
            return
        copy = Spill()
        with copy.file, self.open() as stream:
            while block := stream.read(COPY_BYTES):
                copy.write(block)
            copy.file.seek(0)
            yield copy.file

    def head(self, size: int = 8) -> bytes:
        with self.open() as stream:
            return stream.read(size)

    def beside(self, name: str) -> bytes | None:
        """The bytes of a small file, by its path from this one's folder."""
        if not self.member:
            file = self.path.parent / name
            return file.read_bytes() if file.exists() else None
        with zipfile.ZipFile(self.path) as archive:
            member = posixpath.normpath(posixpath.join(posixpath.dirname(self.member), name))
            return archive.read(member) if member in archive.namelist() else None

    @contextmanager
    def _stored(self) -> Iterator[IO[bytes]]:
        with ExitStack() as stack:
            if self.member:
                archive = stack.enter_context(zipfile.ZipFile(self.path))
                yield stack.enter_context(archive.open(self.member))
            else:
                yield stack.enter_context(self.path.open("rb"))

    def _decompressor(self) -> Callable[[IO[bytes]], Any] | None:
        return DECOMPRESSORS.get(PurePosixPath(self.name).suffix.lower())


@dataclass(frozen=True)
class _Held(Source):
    """Bytes that are in no file."""

    content: bytes = b""

    @contextmanager
    def on_disk(self) -> Iterator[IO[bytes]]:
        yield io.BytesIO(self.content)

    @contextmanager
    def _stored(self) -> Iterator[IO[bytes]]:
        yield io.BytesIO(self.content)


def frame_source(frame: Any, name: str = "The table") -> Source:
    """A DataFrame, to be read exactly as its Parquet file would be."""
    content = io.BytesIO()
    try:
        pq.write_table(arrow_table(frame), content, compression="none")
    except pa.ArrowException as error:
        raise _mixed(error) from None
    return _Held(Path(name), "table", content=content.getvalue())


def arrow_table(frame: Any) -> pa.Table:
    """A named index is a column."""
    if not isinstance(frame, Mapping) and not {"columns", "schema"} & set(dir(type(frame))):
        raise ReverieError(
            "The logs must be a path, or a DataFrame with a row for each step and columns for the "
            f"action and the reward. This is of type {type(frame).__name__}."
        )
    try:
        table = _from_pandas(frame) if hasattr(frame, "reset_index") else pa.table(frame)
        return without_views(table)
    except (pa.ArrowException, OverflowError, TypeError, ValueError) as error:
        raise _mixed(error) from None


def _mixed(error: Exception) -> ReverieError:
    reason = "; ".join(map(str, error.args))
    return ReverieError(
        f"The logs must be a path, or a table with one type in each column: {reason}"
    )


def _from_pandas(frame: Any) -> pa.Table:
    """Intervals, as `pd.cut` gives, are named as they print. A period is its start."""
    import pandas as pd

    named = [name for name in frame.index.names if name not in (None, *frame.columns)]
    frame = (frame.reset_index(named) if named else frame).rename(columns=str)
    for name, kind in frame.dtypes.items():
        if isinstance(getattr(kind, "categories", frame[name].array).dtype, pd.IntervalDtype):
            frame[name] = frame[name].astype("category").cat.rename_categories(str)
        elif isinstance(kind, pd.PeriodDtype):
            frame[name] = frame[name].dt.to_timestamp()
    return pa.Table.from_pandas(frame, preserve_index=False)


def find_sources(path: Path) -> list[Source]:
    """Every log at or under the path, in the order that they are read in."""
    if not path.exists():
        raise ReverieError(f"{path} does not exist. Set logs.path to a file or folder of logs.")
    with naming_damage(path):
        files, root = (log_files(path), path) if path.is_dir() else ([path], path.parent)
    sources = [source for file in files for source in _unzipped(file, root)]
    if not sources:
        raise ReverieError(
            f"{path} holds no logs. Reverie reads CSV, Excel, JSON, Parquet, Arrow, Stata, NPZ, "
            "HDF5 and Vowpal Wabbit files. Put some there, or point logs.path at them."
        )
    refuse_copies(dict.fromkeys([*map(str, files), *(x.name for x in sources)]))
    return sources


@contextmanager
def naming_damage(name: object) -> Iterator[None]:
    try:
        yield
    except ReverieError:
        raise
    except PermissionError as error:
        raise ReverieError(
            f"{error.filename or name} cannot be opened: permission denied."
        ) from None
    except DAMAGE as error:
        raise ReverieError(f"{name} is damaged or cut short: {error}") from None


def _unzipped(file: Path, root: Path) -> list[Source]:
    relative = file.relative_to(root).as_posix()
    if file.suffix.lower() != ".zip":
        return [Source(file, relative)]
    with naming_damage(file), zipfile.ZipFile(file) as archive:
        if any(member.flag_bits & 1 for member in archive.infolist()):
            raise ReverieError(f"{file} needs a password. Unzip it first.")
        names = [member.filename for member in archive.infolist() if not member.is_dir()]
    refuse_versioned(file, names)
    members = sorted(filter(is_log, names), key=natural)
    return [Source(file, f"{relative}/{member}", member) for member in members]
