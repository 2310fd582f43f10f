"""Engines that hold the data themselves, and are only asked to read it."""

import re
from typing import Any, ClassVar
from urllib.parse import unquote

import pyarrow as pa

from reverie.logs.params import passwords_in, without_password
from reverie.runtime.errors import ReverieError
from reverie.runtime.installation import install_command
from reverie.timeline.engine import Engine

_MOMENT = "CASE WHEN isfinite({0}) THEN (EXTRACT(EPOCH FROM {0}) * 1000000)::bigint END"
_EPOCH = "TIMESTAMP '1970-01-01' + ({0}) * INTERVAL '1 microsecond'"
# PostgreSQL cannot skip nulls in a window, so it takes the greatest pair of moment and value.
_PAIR = 'ARRAY[({1} + 4e18::bigint)::text COLLATE "C", ({0})::text]'
_LAST = f"(MAX({_PAIR}) FILTER (WHERE {{0}} IS NOT NULL) OVER w)[2]"


class Postgres(Engine):
    """All its queries see one snapshot of the database, in a transaction that cannot write."""

    dialect = "postgres"
    functions: ClassVar = {
        **dict.fromkeys(("NAIVE", "ZONED"), _MOMENT),
        "TO_UTC": f"(EXTRACT(EPOCH FROM ({_EPOCH}) AT TIME ZONE {{1}}) * 1000000)::bigint",
        "TO_LOCAL": "(EXTRACT(EPOCH FROM "
        f"(({_EPOCH}) AT TIME ZONE 'UTC') AT TIME ZONE {{1}}) * 1000000)::bigint",
        "SERIES": "generate_series(0, {0} - 1)",
        "LAST_NUMBER": f"{_LAST}::double precision",
        "LAST_TEXT": _LAST,
    }

    def __init__(self, url: str) -> None:
        super().__init__(without_password(url))
        try:
            from adbc_driver_postgresql import dbapi
        except ImportError:
            command = install_command("postgres")
            raise ReverieError(f"PostgreSQL needs the extra postgres: `{command}`.") from None
        self._secrets, self.errors = passwords_in(url), (dbapi.Error,)
        try:
            self._connection = dbapi.connect(re.sub(r"^\w+(\+\w+)?", "postgresql", url))
        except dbapi.Error as error:
            advice = "A password is taken from PGPASSWORD, or from ~/.pgpass."
            raise ReverieError(f"{self.failure('a connection', error)} {advice}") from None
        with self._connection.cursor() as cursor:
            cursor.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")
            cursor.execute("SET LOCAL standard_conforming_strings = on")
            cursor.execute("SET LOCAL jit = off")  # compiling takes longer than most of these run

    def __exit__(self, *_: object) -> None:
        self._connection.close()

    def catalogue(self) -> dict[str, list[str]]:
        found = self._run(
            "SELECT relname::text, array_agg(attname::text ORDER BY attnum) AS columns "
            "FROM pg_class c JOIN pg_attribute ON attrelid = c.oid "
            "WHERE relkind IN ('r', 'p', 'v', 'm', 'f') AND NOT relispartition "
            "AND relnamespace <> 'pg_catalog'::regnamespace AND pg_table_is_visible(c.oid) "
            "AND attnum > 0 AND NOT attisdropped AND has_table_privilege(c.oid, 'SELECT') "
            "GROUP BY 1 ORDER BY 1"
        )
        return dict(zip(*found.to_pydict().values(), strict=True))

    def failure(self, about: str, error: Exception) -> ReverieError:
        reason = " ".join(str(error).partition("LINE ")[0].partition("Query was:")[0].split())
        for secret in (*self._secrets, *map(unquote, self._secrets)):
            reason = reason.replace(secret, "…")
        return super().failure(about, Exception(reason))

    def _run(self, sql: str) -> pa.Table:
        with self._connection.cursor() as cursor:
            cursor.execute(sql)
            return cursor.fetch_arrow_table()


class Spark(Engine):
    """The tables and views of a user's own session."""

    dialect = "spark"
    functions: ClassVar = {
        "NAIVE": "timestampdiff(MICROSECOND, TIMESTAMP_NTZ '1970-01-01', "
        "CAST({0} AS TIMESTAMP_NTZ))",
        "ZONED": "unix_micros({0})",
        "TO_UTC": "unix_micros(to_utc_timestamp(timestamp_micros({0}), {1}))",
        "TO_LOCAL": "unix_micros(from_utc_timestamp(timestamp_micros({0}), {1}))",
        "SERIES": "explode(sequence(0, {0} - 1))",
        **dict.fromkeys(("LAST_NUMBER", "LAST_TEXT"), "last({0}, true) OVER w"),
    }
    SUBSTITUTES = "spark.sql.variable.substitute"
    """While that is on, Spark expands ${...} even inside quotes."""

    def __init__(self, session: Any) -> None:
        from pyspark.errors import PySparkException

        super().__init__("Spark")
        self._session, self.errors = session, (PySparkException,)
        self._substituted = session.conf.get(self.SUBSTITUTES)
        session.conf.set(self.SUBSTITUTES, "false")

    def __exit__(self, *_: object) -> None:
        self._session.conf.set(self.SUBSTITUTES, self._substituted)

    def catalogue(self) -> dict[str, list[str]]:
        names = (table.name for table in self._session.catalog.listTables())
        return {name: self._session.table(self._source(name, None)).columns for name in names}

    def _run(self, sql: str) -> pa.Table:
        return self._session.sql(sql).toArrow()
