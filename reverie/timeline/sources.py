"""Which engine reads a source."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from reverie.logs.formats.files import naming_damage
from reverie.logs.params import LogsParams, is_url
from reverie.runtime.errors import ReverieError

if TYPE_CHECKING:
    from reverie.timeline.engine import Engine

SQLITE, DUCKDB = b"SQLite format 3\0", b"DUCK"
FILE_URL = re.compile(r"(sqlite|duckdb):///")


def is_database(source: Any) -> bool:
    """Whether it holds named tables for certain. A folder may as well hold the shards of one."""
    if isinstance(source, str | os.PathLike):
        return is_url(os.fspath(source)) or _database_file(Path(source).expanduser()) is not None
    if isinstance(source, Mapping):
        return bool(source) and all(hasattr(each, "columns") for each in source.values())
    return _is_spark(source)


def local_path(source: str | os.PathLike) -> Path | None:
    """None for a database on a server."""
    text = FILE_URL.sub("", os.fspath(source))
    return None if is_url(text) else Path(text).expanduser()


def open_engine(source: Any, params: LogsParams) -> "Engine":
    from reverie.timeline.embedded import DuckDB, Files, Frames, SQLite
    from reverie.timeline.servers import Postgres, Spark

    if _is_spark(source):
        return Spark(source)
    if not isinstance(source, str | os.PathLike):
        return Frames(source if is_database(source) else {"logs": source}, params)
    if (path := local_path(source)) is None:
        if not (text := os.fspath(source)).startswith("postgres"):
            raise ReverieError(
                f"Reverie cannot connect to {text.partition(':')[0]}. It reads PostgreSQL, SQLite, "
                "DuckDB and Spark. From any other, save the tables as Parquet in one folder."
            )
        return Postgres(text)
    kind = _database_file(path)
    if kind == SQLITE:
        return SQLite(path, params)
    return DuckDB(str(path), params, path) if kind == DUCKDB else Files(path, params)


def _database_file(path: Path) -> bytes | None:
    with naming_damage(path):
        if not path.is_file():
            return None
        with path.open("rb") as file:
            head = file.read(len(SQLITE))
    return SQLITE if head == SQLITE else DUCKDB if head[8:12] == DUCKDB else None


def _is_spark(source: Any) -> bool:
    return type(source).__name__ == "SparkSession"
