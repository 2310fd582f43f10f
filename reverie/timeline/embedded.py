"""DuckDB, in this process: over its own file, or over tables that are loaded for it."""

import re
import sqlite3
from abc import abstractmethod
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import closing, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, ClassVar

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq

from reverie.dataset.disk import spill_folder
from reverie.logs.formats import first_line, read_batches
from reverie.logs.formats.files import Source, arrow_table, find_sources, naming_damage
from reverie.logs.params import LogsParams
from reverie.timeline.cleaning import cleaned, joined, keys_among
from reverie.timeline.engine import Engine, bracketed, quoted

MEMORY = "1500MB"
"""Past this, DuckDB sorts on disk."""
FETCHED_ROWS = 2**16


class DuckDB(Engine):
    """It downloads no extension, and no query can reach any file but the database."""

    dialect = "duckdb"
    functions: ClassVar = {
        **dict.fromkeys(("NAIVE", "ZONED"), "epoch_us({0})"),
        "TO_UTC": "epoch_us(timezone({1}, make_timestamp({0})))",
        "TO_LOCAL": "epoch_us(timezone({1}, make_timestamptz({0})))",
        "SERIES": "unnest(range({0}))",
        **dict.fromkeys(("LAST_NUMBER", "LAST_TEXT"), "last_value({0} IGNORE NULLS) OVER w"),
    }

    def __init__(self, name: str, params: LogsParams, file: Path | None = None) -> None:
        super().__init__(name)
        self.errors, self._spill = (duckdb.Error,), TemporaryDirectory(dir=spill_folder())
        config: dict[str, Any] = {
            **dict.fromkeys(("autoinstall_known_extensions", "autoload_known_extensions"), False),
            **{"python_enable_replacements": False, "preserve_insertion_order": False},
            **{"memory_limit": MEMORY, "temp_directory": self._spill.name},
        }
        try:
            self._connection = duckdb.connect(file or ":memory:", bool(file), config)
        except duckdb.Error as error:
            raise self.failure("a connection", error) from None
        self._connection.execute("SET TimeZone = ?", [params.timezone or "UTC"])
        self._connection.execute("SET enable_progress_bar = false")
        self._connection.execute("SET enable_external_access = false")

    def __exit__(self, *_: object) -> None:
        self._connection.close()
        self._spill.cleanup()

    def catalogue(self) -> dict[str, list[str]]:
        listing = (
            "SELECT table_name, list(column_name ORDER BY ordinal_position) "
            "FROM information_schema.columns WHERE table_schema = 'main' GROUP BY 1 ORDER BY 1"
        )
        return dict(self._connection.execute(listing).fetchall())

    def _run(self, sql: str) -> pa.Table:
        return self._connection.sql(sql).to_arrow_table()


class Loaded(DuckDB):
    """Tables from elsewhere. Numbers and times that they hold as text are read as in any log."""

    def __init__(self, name: str, params: LogsParams) -> None:
        super().__init__(name, params)
        self._params, self._loaded = params, set[str]()

    @abstractmethod
    def _read(self, name: str) -> pa.Table: ...

    def _answer(self, name: str, query: str) -> pa.Table:
        for table in self.catalogue():
            if table.casefold() in query.casefold():
                self._load(table)
        try:
            return self._run(f"SELECT * FROM {bracketed(name, query, self.dialect)}")
        except duckdb.Error as error:
            raise self.failure(name, error) from None

    def _load(self, name: str) -> None:
        if name not in self._loaded:
            self._connection.register(name, cleaned(self._read(name), name, self._params))
            self._loaded.add(name)

    def _source(self, name: str, query: str | None) -> str:
        if query is None:
            self._load(name)
            return quoted(name)
        answer = f"reverie_query_{len(self._sources)}"
        self._connection.register(answer, cleaned(self._answer(name, query), name, self._params))
        return answer


class Frames(Loaded):
    def __init__(self, frames: Mapping[str, Any], params: LogsParams) -> None:
        super().__init__("The warehouse", params)
        self._tables = {str(name): arrow_table(frame) for name, frame in frames.items()}

    def catalogue(self) -> dict[str, list[str]]:
        return {name: table.column_names for name, table in self._tables.items()}

    def _read(self, name: str) -> pa.Table:
        return self._tables[name]


class Files(Loaded):
    """Each file of a folder or an archive is a table, and so is each folder of shards in it."""

    def __init__(self, path: Path, params: LogsParams) -> None:
        super().__init__(str(path), params)
        self._files: dict[str, list[Source]] = defaultdict(list)
        for source in find_sources(path):
            place = (
                Path(source.member).name if source.member and path.is_file() else source.relative
            )
            self._files[re.split(r"[./]", place)[0]].append(source)
        # Keys stay text until all their values are seen, since 007 and 7 may be two things.
        labels = (*params.categorical, *keys_among(params))
        self._parsing = params.model_copy(update={"categorical": labels})
        self._catalogue: dict[str, list[str]] = {}

    def catalogue(self) -> dict[str, list[str]]:
        self._catalogue = self._catalogue or dict(zip(self._files, self.headers(), strict=True))
        return self._catalogue

    def headers(self) -> Iterator[list[str]]:
        for files in self._files.values():
            with closing(read_batches(files, self._parsing)) as batches:
                first = next(batches, None)
            yield [*first.columns] if first else _header(files[0])

    def _read(self, name: str) -> pa.Table:
        batches = list(read_batches(self._files[name], self._parsing))
        columns = dict.fromkeys(x for batch in batches for x in batch.columns)
        table = {
            column: joined([batch.columns.get(column, pa.nulls(len(batch))) for batch in batches])
            for column in columns or self.catalogue()[name]
        }
        stated = {
            key: str(value)
            for batch in batches
            for key, value in batch.stated.items()
            if key in ("decimal", "untyped") and value
        }
        return pa.table(table, metadata=stated)


class SQLite(Loaded):
    """DuckDB would download an extension to read it. Queries are in SQLite's own dialect."""

    def __init__(self, file: Path, params: LogsParams) -> None:
        super().__init__(str(file), params)
        with naming_damage(file):
            self._file = sqlite3.connect(f"{file.resolve().as_uri()}?mode=ro", uri=True)
        self._file.execute("BEGIN")  # so that all tables are read as of one moment

    def __exit__(self, *_: object) -> None:
        self._file.close()
        super().__exit__()

    def catalogue(self) -> dict[str, list[str]]:
        listing = (
            "(SELECT m.name AS tables, c.name FROM sqlite_master m, pragma_table_info(m.name) c "
            "WHERE m.type IN ('table', 'view') AND m.name NOT GLOB 'sqlite_*' ORDER BY 1, cid)"
        )
        found = defaultdict(list)
        for row in self._select("its tables", listing).to_pylist():
            found[row["tables"]].append(row["name"])
        return dict(found)

    def _read(self, name: str) -> pa.Table:
        return self._select(name, quoted(name))

    def _answer(self, name: str, query: str) -> pa.Table:
        return self._select(name, bracketed(name, query, "sqlite"))

    def _select(self, name: str, source: str) -> pa.Table:
        try:
            cursor = self._file.execute(f"SELECT * FROM {source}")
            pieces: dict[str, list[pa.Array]] = {each[0]: [] for each in cursor.description}
            while rows := cursor.fetchmany(FETCHED_ROWS):
                for arrays, values in zip(pieces.values(), zip(*rows, strict=True), strict=True):
                    arrays.append(_array(values))
        except sqlite3.Error as error:
            raise self.failure(name, error) from None
        return pa.table({column: joined(arrays) for column, arrays in pieces.items()})


def _array(values: tuple[Any, ...]) -> pa.Array:
    """SQLite lets one column hold both numbers and text."""
    with suppress(pa.ArrowException):
        return pa.array(values)
    return pa.array([None if each is None else str(each) for each in values])


def _header(source: Source) -> list[str]:
    """Of a file with no rows."""
    if (line := first_line(source)).startswith(b"PAR1"):
        with source.on_disk() as file:
            return pq.read_schema(file).names
    return [
        name.strip('" \r') for name in re.split(r"[,;\t|]", line.decode("utf-8-sig", "replace"))
    ]
