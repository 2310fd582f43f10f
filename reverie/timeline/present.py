"""When the tables were taken, where the user has not said: about the latest time in them.

A present that lies too late would add empty periods, and let caps lapse.
"""

from itertools import pairwise

from reverie.runtime.errors import ReverieError
from reverie.timeline.clock import DAY, Clock, Timed
from reverie.timeline.engine import Engine
from reverie.timeline.tables import Tables

MOST_LATE_ENDS = 20
"""More ends than this a week after every other time, if they are also 1 in 20, were planned."""
QUIET = 3 * DAY
"""Episodes may start while nothing else happens, as over a weekend. Later ones are planned."""
MOST_STRAYS = 20


def find_present(
    engine: Engine, tables: Tables, clock: Clock, setting: str, deciding: bool, exact: bool
) -> int:
    """Just after the latest time. When `deciding`, a row with only a date shows only that its day
    has begun. If it must be `exact`, stray times are refused."""
    own, latest = tables.own, _latest_of_each(engine, clock)
    ends = (own, own.named("ends")) if own else None
    if not (others := [time for column, time in latest.items() if column != ends]):
        raise ReverieError(f"{tables.decisions.name} has no rows with a time.")
    for column in latest:
        if latest[column] > max(others):
            _refuse_planned_ends(engine, clock, column, max(others), setting)
    if not (deciding or exact):
        return max(latest.values()) + 1
    times = _latest_times(engine, clock, [*latest], MOST_STRAYS + 1)
    _refuse_strays(times, clock, setting)
    return (times[0] if deciding else max(latest.values())) + 1


def _latest_of_each(engine: Engine, clock: Clock) -> dict[Timed, int]:
    """Without the episodes' starts, if they run into the future."""
    latest: dict[Timed, int] = {}
    for table, column in clock.columns:
        ((time,),) = engine.rows(f"SELECT MAX({clock.moment(table, column)}) FROM {table}")
        latest |= {} if time is None else {(table, column): time}
    starts, ends = ({x for x in latest if x[1] == x[0].named(role)} for role in ("starts", "ends"))
    happened = [latest[x] for x in latest.keys() - starts - ends]
    planned = {x for x in starts if happened and latest[x] > max(happened) + QUIET}
    return {column: time for column, time in latest.items() if column not in planned}


def _refuse_planned_ends(
    engine: Engine, clock: Clock, ends: Timed, last: int, setting: str
) -> None:
    table, column = ends
    late = f"CASE WHEN {clock.moment(table, column)} > {last + 7 * DAY} THEN 1 END"
    ((count, total),) = engine.rows(f"SELECT COUNT({late}), COUNT(*) FROM {table}")
    if count > max(MOST_LATE_ENDS, total / MOST_LATE_ENDS):
        raise ReverieError(
            f"{count:,} values of {table.name}.{column} lie after every other time, as if they "
            f"were planned. Set {setting} to when the tables were taken."
        )


def _refuse_strays(times: list[int], clock: Clock, setting: str) -> None:
    gap, before = max(((a - b, b) for a, b in pairwise(times)), default=(0, 0))
    if len(times) > MOST_STRAYS and gap > max(7 * DAY, 0.75 * (times[0] - times[-1])):
        raise ReverieError(
            f"A few times in the tables lie long after all the others, which end at "
            f"{clock.shown(before)}. The latest is {clock.shown(times[0])}. Set {setting} to when "
            "the tables were taken."
        )


def _latest_times(engine: Engine, clock: Clock, columns: list[Timed], count: int) -> list[int]:
    times: list[int] = []
    for table, column in columns:
        moment = clock.moment(table, column, at_end_of_day=False)
        asked = f"SELECT {moment} FROM {table} WHERE {moment} IS NOT NULL ORDER BY 1 DESC"
        times += (each for (each,) in engine.rows(f"{asked} LIMIT {count}"))
    return sorted(times, reverse=True)[:count]
