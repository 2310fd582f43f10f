"""What has to be known of the tables before the timeline is made, and what is refused in them."""

from functools import partial
from itertools import compress
from typing import NamedTuple

from reverie.logs.checks.report import Report, listed
from reverie.logs.params import LogsParams
from reverie.runtime.errors import ReverieError
from reverie.timeline.clock import DAY, Clock
from reverie.timeline.engine import DATES, Engine, commas
from reverie.timeline.spine import Spine
from reverie.timeline.tables import Table, Tables
from reverie.timeline.tallies import kind_of_event

MOST_KINDS = 1000
MOST_DECISIONS = 10**8


class Kind(NamedTuple):
    """Of event. A table with no `by` has one, which has no name."""

    name: str | None
    rows: int
    owners: int
    """How many episodes, or customers, have it."""
    filled: frozenset[str]
    """The columns that it ever has a value in."""


def refuse_repeated_keys(engine: Engine, tables: Tables, clock: Clock) -> None:
    for table in tables.facts:
        key, time = [*map(table.label, table.key)], table.named("time")
        parts = [*key, clock.moment(table, time)] if time else key
        present = " AND ".join(f"{part} IS NOT NULL" for part in parts)
        named = commas(f"{part} AS p{place}" for place, part in enumerate(parts))
        groups = commas(f"p{place}" for place in range(len(parts)))
        if found := engine.rows(
            f"SELECT {groups} FROM (SELECT {named} FROM {table} WHERE {present}) AS r "
            f"GROUP BY {groups} HAVING COUNT(*) > 1 ORDER BY {groups} LIMIT 1"
        ):
            remedy = "" if time else ", or if each holds from some date on, name that as its time"
            raise ReverieError(
                f"{table.name} has several rows for {listed(table.key)} "
                f"{listed(found[0][: len(key)])}{' at one time' * bool(time)}, so a decision would "
                f"match twice. Keep one of them, with a query{remedy}."
            )


def has_hours(engine: Engine, clock: Clock, table: Table, column: str) -> bool:
    if table.kinds[column] not in DATES:
        return True
    cell = table.cell(column)
    read = f"NAIVE({cell})" if table.kinds[column] == "naive" else f"ZONED({cell})"
    local = read if table.kinds[column] == "naive" else clock.to_local(read)
    timed = f"{read} % {DAY} <> 0 AND {local} % {DAY} <> 0"
    return bool(engine.rows(f"SELECT 1 FROM {table} WHERE {timed} LIMIT 1"))


def find_dates_only(engine: Engine, tables: Tables, clock: Clock, params: LogsParams) -> set[str]:
    """The tables whose rows have no hour, where the decisions have one."""
    timed = partial(has_hours, engine, clock)
    starts = tables.own and tables.own.named("starts")
    decided = (tables.own, starts) if params.every and starts else (tables.decisions, tables.time)
    hourly = bool(params.every and clock.length(params.every) % DAY) or timed(*decided)  # type: ignore[arg-type]
    return {
        table.name
        for table, column in clock.arrivals
        if table.params.dates_only
        or (table.params.dates_only is None and hourly and not timed(table, column))
    }


def last_action(engine: Engine, spine: Spine) -> int | None:
    table = spine.tables.decisions
    acted = f"{table.cell(spine.tables.action[0])} IS NOT NULL"
    return engine.rows(f"SELECT MAX({spine.when(table)}) FROM {table} WHERE {acted}")[0][0]


def refuse_changing_keys(engine: Engine, spine: Spine) -> None:
    """Facts join to an episode, so a key that a later decision gave would be known too early."""
    for place, column in enumerate(spine.tables.carried_keys):
        key, name = f"j{place}", spine.tables.decisions.name
        if found := engine.rows(
            f"{spine.episodes} SELECT {spine.id} FROM _logged GROUP BY {spine.id} "
            f"HAVING MIN({key}) <> MAX({key}) "
            f"OR MIN(CASE WHEN {key} IS NOT NULL THEN moment END) > MIN(moment) LIMIT 1"
        ):
            raise ReverieError(
                f"{name}.{column} changes within the episode {listed(found[0])}, so what joins by "
                "it is not known from the start. Take those tables out of logs.tables, or join "
                "their columns to each decision in a query."
            )


def check_rows(engine: Engine, spine: Spine, report: Report) -> None:
    """Every decision needs an id and a time. An event with no time has not happened yet."""
    tables = spine.tables
    for table in (tables.decisions, *tables.events):
        time = tables.time if table is tables.decisions else str(table.named("time"))
        keys = tables.links[table].columns
        counts = commas(f"COUNT({x})" for x in (spine.when(table), *map(table.label, keys)))
        ((rows, *filled),) = engine.rows(f"SELECT COUNT(*), {counts} FROM {table}")
        for column, count in zip((time, *keys), filled, strict=True):
            problem = f"{table.name}.{column} is blank in {rows - count:,} of {rows:,} rows"
            if count < rows and table is tables.decisions:
                raise ReverieError(f"{problem}. Fill it in, or leave those out with a query.")
            if count < rows:
                report.warnings.append(f"{problem}, which count for no decision.")


def check_schedule(engine: Engine, spine: Spine) -> None:
    own, every = spine.tables.own, spine.clock.length(spine.params.every or 0)
    span = f"GREATEST(LEAST(COALESCE(ends, {spine.until}), {spine.until}) - began, 0)"
    ((unknown, periods),) = engine.rows(
        f"{spine.episodes} SELECT COUNT(*) - COUNT(began), SUM(CAST({span} AS DOUBLE)) / {every} "
        "FROM _episodes WHERE began IS NULL OR began < " + str(spine.until)
    )
    if unknown:
        remedy = (
            f"Fill in {own.name}.{own.params.starts}, or leave those out with a query."
            if own and own.params.starts
            else "Give the episodes' own table `starts`, in logs.tables."
        )
        raise ReverieError(
            f"logs.every counts from each start, but {unknown:,} have none. {remedy}"
        )
    if (periods or 0) > MOST_DECISIONS:
        raise ReverieError(
            f"logs.every gives {periods:,.0f} decisions up to {spine.clock.shown(spine.until)}, "
            f"and the limit is {MOST_DECISIONS:,}. Lengthen it, or correct logs.until."
        )


def kinds_of_events(engine: Engine, spine: Spine) -> dict[Table, list[Kind]]:
    """Of each table that has a `by`."""
    events = spine.tables.events
    return {x: find_kinds(engine, spine, x, by) for x in events if (by := x.named("by"))}


def find_kinds(engine: Engine, spine: Spine, table: Table, by: str) -> list[Kind]:
    """The commonest first."""
    owner = " || '/' || ".join(map(table.label, spine.tables.links[table].columns))
    counts = commas(f"COUNT({table.cell(column)})" for column in table.kinds)
    found = engine.rows(
        f"SELECT {kind_of_event(table, by)} AS _kind, COUNT(*) AS _rows, COUNT(DISTINCT {owner}), "
        f"{counts} FROM {table} WHERE {spine.when(table)} < {spine.until} "
        f"GROUP BY 1 ORDER BY 2 DESC LIMIT {MOST_KINDS + 1}"
    )
    if len(found) > MOST_KINDS and table is not spine.tables.decisions:
        raise ReverieError(
            f"{table.name}.{by} has over {MOST_KINDS:,} values, so it names no kinds of event. Set "
            f"logs.tables.{table.name}.by to another column."
        )
    kinds = (
        Kind(name, rows, owners, frozenset(compress(table.kinds, filled)))
        for name, rows, owners, *filled in found
        if name is not None
    )
    return sorted(kinds, key=lambda each: (-each.rows, each.name))
