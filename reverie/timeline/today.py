"""What deciding, or reading a trial, needs to know beside the timeline's rows."""

import time
from typing import Any

import numpy as np

from reverie.timeline.clock import DAY, MICRO
from reverie.timeline.engine import Engine, commas
from reverie.timeline.running import Answers
from reverie.timeline.snapshot import Openings, Use
from reverie.timeline.spine import Spine
from reverie.timeline.survey import has_hours
from reverie.timeline.tallies import kind_of_event

SURELY_OVER = 2 * DAY
"""This long after a time, its day has ended in every time zone."""


def recent_uses(engine: Engine, spine: Spine, at: Any, span: float) -> list[Use]:
    """The actions of the cut-off's day, and of the last `span` units.

    Rows that repeat a time of day are one action. Rows that repeat only a date may be several.
    """
    tables, clock, moment = spine.tables, spine.clock, spine.when(spine.tables.decisions)
    table, ids, unit = tables.decisions, len(spine.ids), clock.length(1)
    that_day = f"{clock.to_local(moment)} >= {clock.local_midnight(spine.until, at)}"
    parts = commas(f"{kind_of_event(table, x)} AS a{i}" for i, x in enumerate(tables.action))
    found = engine.rows(
        f"SELECT {'DISTINCT' * _has_times_of_day(engine, spine)} {moment} AS moment, "
        f"({that_day}) AS that_day, {spine.id_of(table)}, {parts} "
        f"FROM {table} WHERE {moment} < {spine.until} "
        f"AND ({that_day} OR {moment} > {spine.until - clock.length(span)})"
    )
    is_today = True if at is not None else _may_be_today(spine)
    return [
        Use(tuple(rest[:ids]), tuple(rest[ids:]), (spine.until - then) / unit, same and is_today)
        for then, same, *rest in found
    ]


def _may_be_today(spine: Spine) -> bool | None:
    is_over = not spine.clock.counts and time.time() * MICRO > spine.until + SURELY_OVER
    return False if is_over else None


def _has_times_of_day(engine: Engine, spine: Spine) -> bool:
    table = spine.tables.decisions
    if not spine.clock.counts:
        return has_hours(engine, spine.clock, table, spine.tables.time)
    return bool(
        engine.rows(f"SELECT 1 FROM {table} WHERE {spine.when(table)} % {DAY} <> 0 LIMIT 1")
    )


def openings(engine: Engine, answers: Answers) -> Openings:
    spine, rows, own = answers.spine, answers.rows, answers.spine.tables.own
    ages = spine.clock.in_units(rows["moment"].to_numpy() - rows["began"].to_numpy())
    if spine.params.every:
        return Openings(ages, np.zeros(0) if own else None)
    if not (own and own.params.starts):
        return Openings(ages, None)
    idle = engine.rows(
        f"{spine.episodes} SELECT began FROM _episodes WHERE first_taken IS NULL "
        f"AND began < {spine.until} AND {spine.wanted}"
    )
    began = np.array(idle, float).reshape(-1)
    return Openings(ages, spine.clock.in_units(began) if spine.clock.counts else began / MICRO)
