"""A table with no ids or end marks: is it one series, or a decision a row?"""

import numpy as np

from reverie.dataset.values import name_key
from reverie.logs.checks.carryover import find_carryover
from reverie.logs.checks.report import listed
from reverie.logs.names import CALENDAR
from reverie.logs.reading.shapes import EVEN, ONE_STEP
from reverie.logs.reading.table import Table
from reverie.logs.reading.times import evenness
from reverie.runtime.errors import ReverieError

ROWS, FEATURES, ACTIONS, FEW_LABELS = 20_000, 50, 8, 50
REMEDY = f"Set logs.columns.episode, or logs.ends: timeout for one unbroken series. {ONE_STEP}"


def is_series(table: Table, rows: np.ndarray, limit: int | None) -> bool:
    """`rows` are in the order of time. Single decisions are a claim: a doubt goes with it if
    anything suggests otherwise."""
    report, ends = table.report, table.params.ends
    if limit or ends == "timeout":
        return limit != 1
    if table.frames and not ends:
        raise ReverieError(f"{table.params.path} has images, and nothing marks episodes. {REMEDY}")
    leaves = [x for x in table.features.leaves.values() if not CALENDAR.fullmatch(name_key(x.name))]
    # Labels are numbered as they first appear, so those of an id only give the files' order.
    leaves = [x for x in leaves if len(x.labels) <= max(FEW_LABELS, len(rows) / 10)]
    leaves, rows = leaves[:FEATURES], rows[:ROWS]
    clock = table.columns.get("time", table.columns.get("step"))
    gaps = np.zeros(1) if clock is None else np.diff(clock[rows], append=np.inf)
    if np.median(gaps) == 0:  # In order of a coarse clock, a sorted column would seem to move.
        rows = np.arange(len(rows))
    features = table.now[rows[:, None], np.array([leaf.index for leaf in leaves], int)]
    lasting, moved = find_carryover([leaf.name for leaf in leaves], features, _actions(table, rows))
    ticks, persists = evenness(gaps) > EVEN, 2 * len(lasting) >= max(1, len(leaves))
    sign = f"the action changes the next row's {listed(moved, 3)}"
    if not moved:
        sign = f"each row is like the one before in {listed(lasting, 3)}"
    if not ends and ((moved and clock is not None) or (persists and ticks)):
        report.notes.append(f"The rows are one series, since {sign}. {ONE_STEP}")
        return True
    if moved:
        raise ReverieError(f"{table.params.path}: {sign}, but nothing marks the episodes. {REMEDY}")
    if table.suspect or table.following is not None:
        sign = (
            f"{table.suspect} repeats as an id does"
            if table.suspect
            else "they have next observations"
        )
    if table.suspect or table.following is not None or persists or (lasting and ticks):
        report.doubts.append(f"the rows are read as single decisions, but {sign}. {REMEDY[:-1]}")
    else:
        report.notes.append("No id, end mark or feature links the rows, so each is one decision.")
    return False


def _actions(table: Table, rows: np.ndarray) -> np.ndarray:
    """Amounts as they are, and a flag for each of the commonest values."""
    numbers = table.actions.numbers[rows, :ACTIONS]
    first = np.where(np.isnan(numbers[:, 0]), -1e9 - table.actions.codes[rows, 0], numbers[:, 0])
    values, counts = np.unique(first, return_counts=True)
    return np.c_[numbers, first[:, None] == values[np.argsort(-counts)[:ACTIONS]]]
