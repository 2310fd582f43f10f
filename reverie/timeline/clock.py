"""Every time in the tables as a *moment*: whole microseconds since 1970, in UTC."""

from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from reverie.dataset.aim import SECONDS
from reverie.dataset.durations import EARLIEST_DATE, seconds
from reverie.logs.params import LogsParams
from reverie.logs.reading.times import ZONE
from reverie.runtime.errors import ReverieError
from reverie.timeline.engine import Engine, literal
from reverie.timeline.tables import Table, Tables

MICRO = 10**6
DAY = SECONDS["day"] * MICRO
NEVER = 280 * 365 * DAY
"""Dates such as 9999-12-31 stand for a blank."""
LIKE_A_DATE = (19_000_101, 21_001_231)

Timed = tuple[Table, str]


class Clock:
    def __init__(self, engine: Engine, tables: Tables, params: LogsParams) -> None:
        self._engine, self.zone = engine, params.timezone
        self.unit = params.time_unit or "day"
        self._scales: dict[Timed, float] = {}
        """The microseconds in 1, for times that are numbers."""
        self._dates_only: set[Timed] = set()
        self.columns = [(tables.decisions, tables.time)] + [
            (table, column)
            for table in (*tables.facts, *tables.events)
            for column in filter(None, map(table.named, ("time", "starts", "ends")))
        ]
        """Those that the settings name."""
        self.arrivals = [(x, name) for x, name in self.columns[1:] if name != x.named("starts")]
        """Those at which something became known."""
        kinds = {self._kind(*each): each for each in self.columns}
        kinds.pop(None, None)
        self._refuse_mixed(kinds)
        self.counts = "counted" in kinds
        """Whether times are plain numbers of the unit, and no dates."""
        self._zoned = bool(self.zone) or "zoned" in kinds
        lengths = (params.every, params.follow_up, *(params.windows or ()))
        if self.counts and not params.time_unit and str in map(type, lengths):
            raise ReverieError(
                "The times are plain numbers. Set logs.time_unit to what they count."
            )

    def moment(self, table: Table, column: str, at_end_of_day: bool = True) -> str:
        """As SQL."""
        cell, kind = table.cell(column), table.kinds[column]
        if kind in ("whole", "number"):
            scale = self._scales.get((table, column), 1)
            return f"CAST(ROUND({table.value(column)} * {scale}) AS BIGINT)"
        read = f"ZONED({cell})" if kind == "zoned" else f"NAIVE({cell})"
        is_late = at_end_of_day and (table, column) in self._dates_only
        moment = f"{read} + {DAY - 1}" if is_late else read
        moment = self.to_utc(moment) if kind == "naive" else moment
        return f"CASE WHEN {read} < {NEVER} THEN {moment} END"

    def count_at_end_of_day(self, tables: Collection[str]) -> None:
        """Dates with no hour may hide that a row came after that day's decision."""
        self._dates_only = {each for each in self.arrivals if each[0].name in tables}

    def to_local(self, moment: str) -> str:
        return f"TO_LOCAL({moment}, {literal(self.zone)})" if self.zone else moment

    def to_utc(self, moment: str) -> str:
        return f"TO_UTC({moment}, {literal(self.zone)})" if self.zone else moment

    def local_midnight(self, moment: int, given: Any = None) -> int:
        """The start of its day, by the wall clock. With no zone set, that is the clock of the time
        as the user has `given` it."""
        if not (self.zone or self.counts) and given is not None:
            ahead = round((pd.Timestamp(given).utcoffset() or pd.Timedelta(0)).total_seconds())
            return (moment + ahead * MICRO) // DAY * DAY - ahead * MICRO
        stamp = pd.Timestamp(moment, unit="us", tz=self.zone or "UTC")
        return (moment + round(stamp.utcoffset().total_seconds()) * MICRO) // DAY * DAY

    def length(self, duration: str | float) -> int:
        return round(seconds(duration, self.unit) * MICRO)

    def in_units(self, microseconds: np.ndarray) -> np.ndarray:
        return microseconds / (SECONDS[self.unit] * MICRO)

    def read(self, time: Any, setting: str) -> int:
        """A time that the user gives."""
        try:
            if self.counts:
                return self.length(float(time))
            stamp = pd.to_datetime(time, format="ISO8601") if isinstance(time, str) else time
            if isinstance(stamp, int | float) or (stamp := pd.Timestamp(stamp)) is pd.NaT:
                raise ValueError
        except (ValueError, TypeError):
            wanted = "a number, as the times are" if self.counts else "a date such as 2026-01-31"
            raise ReverieError(f"{setting} must be {wanted}, not {time!r}.") from None
        if stamp.tz and not self._zoned:
            raise ReverieError(f"{setting} names a time zone, but the tables' times do not. {ZONE}")
        if not stamp.tz:
            stamp = stamp.tz_localize(self.zone or "UTC", False, "shift_forward")
        return int(stamp.as_unit("us").asm8.view("i8"))

    def column(self, moments: pa.Array) -> pa.Array:
        """Moments as the tables' own kind of time."""
        if self.counts:
            return pa.array(self.in_units(np.asarray(moments)))
        return moments.cast(pa.timestamp("us", (self.zone or "UTC") if self._zoned else None))

    def shown(self, moment: int) -> str | float:
        time = self.column(pa.array([moment]))[0].as_py()
        return time if self.counts else str(time)

    def _kind(self, table: Table, column: str) -> str | None:
        """naive, zoned or counted. None if it is all blank."""
        if (kind := table.kinds[column]) in ("naive", "zoned"):
            blank = f"SELECT 1 FROM {table} WHERE {table.cell(column)} IS NOT NULL LIMIT 1"
            return kind if self._engine.rows(blank) else None
        if kind in ("whole", "number"):
            value = table.value(column)
            ((least, most),) = self._engine.rows(f"SELECT MIN({value}), MAX({value}) FROM {table}")
            if most is None:
                return None
            if most > EARLIEST_DATE:  # seconds since 1970, or thousandths of them, and so on
                self._scales[table, column] = MICRO / 1000 ** int(
                    np.log10(most / EARLIEST_DATE) / 3
                )
                return "zoned"
            if not LIKE_A_DATE[0] <= least <= most <= LIKE_A_DATE[1]:
                self._scales[table, column] = self.length(1)
                return "counted"
        raise ReverieError(
            f"{table.name}.{column} does not hold times. Convert it to timestamps in a query."
        )

    def _refuse_mixed(self, kinds: dict[Any, Timed]) -> None:
        names = {kind: f"{table.name}.{column}" for kind, (table, column) in kinds.items()}
        if "counted" in names and len(names) > 1:
            dated = names.get("naive") or names["zoned"]
            raise ReverieError(
                f"{names['counted']} holds plain numbers, but {dated} holds dates. Convert one of "
                "them in a query."
            )
        if len(names) > 1 and not self.zone:
            raise ReverieError(
                f"{names['naive']} names no time zone, but {names['zoned']} does. {ZONE}"
            )
