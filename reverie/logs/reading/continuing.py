"""A task that never ends: one unbroken series, or one for each site.

It is cut into pieces at the same moments for every site. Each piece is closed by the first row of
the next, so no cut is taken for an end, and the split keeps the newest pieces for judging.
"""

import numpy as np

from reverie.dataset.durations import EARLIEST_DATE
from reverie.logs.reading.grouping import Groups
from reverie.logs.reading.layout import Layout
from reverie.logs.reading.table import Table

PIECE = 100
"""Steps: what the default discount looks ahead. It is fixed, so that new logs move no cut."""
SHORT_PIECE, FEW_STEPS = 25, 2000
LONG, FEW_SITES, MANY_SITES = 200, 10, 100


def is_continuing(table: Table, groups: Groups, limit: int | None) -> bool:
    columns, sites, usual = table.columns, len(groups.sizes), np.median(groups.sizes)
    ends = (columns[role].any() for role in columns.keys() & {"terminated", "truncated", "done"})
    if any(ends) or table.params.ends == "terminal" or usual < 3 * (limit or SHORT_PIECE):
        return False
    if sites == 1 or usual < LONG or sites > MANY_SITES:
        return sites == 1
    if "time" in columns and np.nanmax(time := columns["time"][groups.rows]) > EARLIEST_DATE:
        spans = time[groups.firsts + groups.sizes - 1] - time[groups.firsts]
        if 2 * np.nanmedian(spans) > np.nanmax(time) - np.nanmin(time):
            return True
    return table.params.ends == "timeout" and sites < FEW_SITES


def cut(table: Table, series: Layout, limit: int | None) -> tuple[Layout, np.ndarray]:
    """The pieces, oldest first, and the period that each belongs to."""
    size = limit or (PIECE if len(series.steps) >= FEW_STEPS else SHORT_PIECE)
    site = np.repeat(np.arange(len(series.ids)), series.lengths)
    ticks = np.arange(len(site)) - np.searchsorted(site, site)
    if "time" in table.columns and len(series.ids) > 1:
        time = table.columns["time"][series.steps]
        gaps = np.diff(time)
        ticks = np.rint((time - time.min()) / np.median(gaps[gaps > 0])).astype(int)
    period = ticks // size
    opens = np.append(True, (np.diff(site) != 0) | (np.diff(period) != 0))
    firsts = np.flatnonzero(opens)
    site, period, lengths = site[firsts], period[firsts], np.diff(firsts, append=len(opens))
    inner = np.append(np.diff(site) == 0, False)
    closing = np.where(inner, series.steps[np.roll(firsts, -1)], series.rows[series.ends[site]])
    ids = np.array(
        [f"{name}@{n}" for name, n in zip(series.ids[site], period, strict=True)], object
    )
    order = np.argsort(period, kind="stable")
    pieces = Groups(np.insert(series.steps, firsts + lengths, closing), lengths + 1, ids).take(
        order
    )
    table.report.notes.append(
        f"Nothing ends, so the task is a continuing one. It is cut into pieces of "
        f"{size} steps, and the newest are kept for judging."
    )
    closed, ended = (inner | series.closed[site])[order], np.zeros(len(ids), bool)
    return Layout(pieces.rows, pieces.ids, lengths[order], closed, ended), period[order]
