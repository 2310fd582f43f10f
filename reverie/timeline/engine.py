"""What runs the timeline's queries. They are written once, and SQLGlot compiles them for each.

Where engines have no common form, a query calls one of the made-up `functions` below.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from functools import lru_cache
from typing import Any, ClassVar, Literal, Self

import pyarrow as pa
import sqlglot
from sqlglot import exp

from reverie.runtime.errors import ReverieError

WRITTEN_IN = "duckdb"

Kind = Literal["whole", "number", "flag", "text", "naive", "zoned", "other"]
"""Of a column. A `naive` time names no zone."""
NUMBERS, DATES = ("whole", "number", "flag"), ("naive", "zoned")


def quoted(name: str) -> str:
    """A name, so that a query reads it as one whatever it holds."""
    return exp.to_identifier(name, quoted=True).sql(WRITTEN_IN)


def literal(text: str) -> str:
    return exp.Literal.string(text).sql(WRITTEN_IN)


def commas(parts: Iterable[str]) -> str:
    return ", ".join(parts)


class Engine(ABC):
    dialect: ClassVar[str]
    functions: ClassVar[dict[str, str]]
    """In the engine's own dialect. Moments are whole microseconds since 1970.

    NAIVE(time), ZONED(time)                  a column of that kind as a moment
    TO_UTC(moment, zone), TO_LOCAL(...)       between a wall clock's moment and the true one
    SERIES(n)                                 a row for each of 0 to n − 1
    LAST_NUMBER(value, moment), LAST_TEXT     the last value that is not null, over the window w
    """
    errors: tuple[type[Exception], ...]

    def __init__(self, name: str) -> None:
        self.name = name
        """What to call the source in a message."""
        self._sources: list[str] = []

    def __enter__(self) -> Self:
        return self

    @abstractmethod
    def __exit__(self, *_: object) -> None: ...

    @abstractmethod
    def catalogue(self) -> dict[str, list[str]]:
        """Each table's columns."""

    def headers(self) -> Iterable[list[str]]:
        """The same, one table at a time."""
        return self.catalogue().values()

    @abstractmethod
    def _run(self, sql: str) -> pa.Table: ...

    def open(self, name: str, query: str | None = None) -> tuple[str, dict[str, Kind]]:
        """What stands for a table, or for a user's query, after FROM; and its columns' kinds."""
        self._sources.append(self._source(name, query))
        source = f"SOURCE({len(self._sources) - 1})"
        schema = self.fetch(f"SELECT * FROM {source} AS t LIMIT 0", name).schema
        return source, {field.name: kind_of(field.type) for field in schema}

    def listing(self, texts: Iterable[str]) -> str:
        """What stands for these literals, which would be slow to parse in every query."""
        self._sources.append(commas(exp.Literal.string(x).sql(self.dialect) for x in texts))
        return f"SOURCE({len(self._sources) - 1})"

    def whole(self, name: str, query: str | None) -> pa.Table:
        """A database's own types, such as its enums, come as text."""
        source, kinds = self.open(name, query)
        columns = (
            f"CAST({quoted(x)} AS TEXT) AS {quoted(x)}" if kind == "text" else quoted(x)
            for x, kind in kinds.items()
        )
        return self.fetch(f"SELECT {commas(columns)} FROM {source} AS t", name)

    def fetch(self, sql: str, about: str = "the timeline") -> pa.Table:
        try:
            return self._run(_compiled(sql, type(self), tuple(self._sources)))
        except self.errors as error:
            raise self.failure(about, error) from None

    def rows(self, sql: str) -> list[tuple[Any, ...]]:
        return list(zip(*(each.to_pylist() for each in self.fetch(sql).columns), strict=True))

    def failure(self, about: str, error: Exception) -> ReverieError:
        reason = str(error).strip().partition("\n")[0]
        return ReverieError(f"{self.name} could not give {about}: {reason}")

    def _source(self, name: str, query: str | None) -> str:
        """A user's query goes to the engine as it was written."""
        if query is None:
            return exp.to_identifier(name, quoted=True).sql(self.dialect)
        return bracketed(name, query, self.dialect)


def bracketed(name: str, query: str, dialect: str) -> str:
    """A policy carries its queries, so they must be able to do nothing but read."""
    query, depth = query.strip().rstrip(";"), 0
    try:
        tokens = sqlglot.tokenize(query, dialect)
    except sqlglot.errors.TokenError:
        raise ReverieError(f"The query of {name} has a quote that is never closed.") from None
    for kind in (token.token_type.name for token in tokens):
        depth += (kind == "L_PAREN") - (kind == "R_PAREN")
        if kind == "SEMICOLON" or depth < 0:
            raise ReverieError(f"The query of {name} must be a single SELECT.")
    return f"(\n{query}\n)"


def kind_of(column: pa.DataType) -> Kind:
    types = pa.types
    if isinstance(column, pa.OpaqueType):  # a database's own type
        return "number" if column.type_name == "numeric" else "text"
    if types.is_timestamp(column) or types.is_date(column):
        return "zoned" if getattr(column, "tz", None) else "naive"
    if types.is_floating(column) or types.is_decimal(column):
        return "number"
    if types.is_integer(column) or types.is_boolean(column):
        return "whole" if types.is_integer(column) else "flag"
    is_text = column in (pa.string(), pa.large_string(), pa.string_view(), pa.uuid())
    return "text" if is_text or types.is_dictionary(column) else "other"


@lru_cache(maxsize=64)
def _compiled(sql: str, engine: type[Engine], sources: tuple[str, ...]) -> str:
    tree = sqlglot.parse_one(sql, WRITTEN_IN)
    for call in reversed([*tree.find_all(exp.Anonymous)]):  # the innermost first
        arguments = [each.sql(engine.dialect) for each in call.expressions]
        if call.name == "SOURCE":
            call.replace(exp.Var(this=sources[int(arguments[0])]))
        elif call.name in engine.functions:
            call.replace(exp.Var(this=engine.functions[call.name].format(*arguments)))
    return tree.sql(engine.dialect, copy=False)
