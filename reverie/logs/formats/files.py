"""The log files under a path, with archives and compression seen through."""

import bz2
import gzip
import io
import lzma
import re
import zipfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO, Any

import pyarrow as pa
import pyarrow.parquet as pq

from reverie.dataset.disk import Spill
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
LOG_NAME = re.compile(
    r"(\.(csv|tsv|tab|txt|dat|vw|(nd|ds)?jsonl?|parquet|pq|arrows?|ipc|feather|npz|h5|hdf5?|zip"
    r"|pkl|pickle|xls[xm]?|ods)|^part-[^.]*)(\.(gz|xz|bz2|zstd?|lz4))?$"
)
PAPERWORK = re.compile(
    r"((readme|licen[cs]e|notice|changelog|notes|(\w+_)?metadata)(\.\w+)?"
    r"|(dataset_info|dataset_dict|state)\.json)$"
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


def frame_source(frame: Any) -> Source:
    """A DataFrame, to be read exactly as its Parquet file would be. A named index is a column."""
    try:
        if hasattr(frame, "reset_index"):
            named = [name for name in frame.index.names if name not in (None, *frame.columns)]
            frame = frame.reset_index(named) if named else frame
            frame = pa.Table.from_pandas(frame.rename(columns=str), preserve_index=False)
        content = io.BytesIO()
        pq.write_table(pa.table(frame), content, compression="none")
    except (pa.ArrowException, TypeError, ValueError) as error:
        reason = "; ".join(map(str, error.args))
        raise ReverieError(
            f"The logs must be a path, or a table with one type in each column: {reason}"
        ) from None
    return _Held(Path("The table"), "table", content=content.getvalue())


def find_sources(path: Path) -> list[Source]:
    """Every log at or under the path, in natural order: shard 2 comes before shard 10."""
    if not path.exists():
        raise ReverieError(f"{path} does not exist. Set logs.path to a file or folder of logs.")
    files, root = [path], path.parent
    if path.is_dir():
        root = path
        found = (file for file in path.rglob("*") if file.is_file())
        files = [file for file in found if _is_log(file.relative_to(path).as_posix())]
    sources = [source for file in files for source in _unzipped(file, root)]
    if not sources:
        raise ReverieError(
            f"{path} holds no logs. Reverie reads CSV, Excel, JSON, Parquet, Arrow, NPZ, HDF5 and "
            "Vowpal Wabbit files. Put some there, or point logs.path at them."
        )
    return sorted(sources, key=lambda source: natural(source.name))


def natural(text: str) -> list[int | str]:
    """A sort key under which runs of digits compare as numbers."""
    return [int(part) if i % 2 else part for i, part in enumerate(re.split(r"([0-9]+)", text))]


def _is_log(relative: str) -> bool:
    parts = PurePosixPath(relative.lower()).parts
    hidden = any(part.startswith((".", "_", "~$")) for part in parts)
    return not hidden and bool(LOG_NAME.search(parts[-1])) and not PAPERWORK.match(parts[-1])


def _unzipped(file: Path, root: Path) -> list[Source]:
    relative = file.relative_to(root).as_posix()
    if file.suffix.lower() != ".zip":
        return [Source(file, relative)]
    try:
        with zipfile.ZipFile(file) as archive:
            members = [member for member in archive.infolist() if _is_log(member.filename)]
    except (zipfile.BadZipFile, OSError) as error:
        raise ReverieError(f"{file} is damaged or cut short: {error}.") from None
    if any(member.flag_bits & 1 for member in members):
        raise ReverieError(f"{file} needs a password. Unzip it first.")
    return [Source(file, f"{relative}/{m.filename}", m.filename) for m in members]
