"""Decisions that stand in the logs twice, as after a join on too few keys or a doubled export."""

import numpy as np

from reverie.logs.checks.leaks import COINCIDENCE
from reverie.logs.reading.grouping import Groups
from reverie.logs.reading.ids import combined
from reverie.logs.reading.table import Table

ROWS, FEATURES, FEWEST = 50_000, 30, 30
NEARLY_ALL, SOME = 0.9, 0.05
CAUSE = "as if a join or an export had repeated them. Remove the copies"


def check_repeats(table: Table, groups: Groups) -> None:
    """A step number would have shown them already."""
    if "step" in table.columns:
        return
    rows, actions = groups.rows[:ROWS], table.actions
    reward = _codes(table.columns["reward"][rows])
    parts = (*actions.numbers[rows, :FEATURES].T, *actions.codes[rows, :FEATURES].T)
    deed = combined([reward, *map(_codes, parts)])
    keys = [
        _codes(table.columns[role][rows]) for role in ("episode", "time") if role in table.columns
    ]
    if len(keys) == 2:
        _refuse_tied(table, rows, deed, *keys)
    features = map(_codes, table.now[rows, :FEATURES].T)
    richest = max(features, key=np.max, default=0 * deed)
    whole = combined([deed, richest, *keys])
    copies = np.bincount(whole)[whole]
    # By chance, some rows would be alone and others many. Two finely measured values never meet.
    fine = groups.sizes.max() == 1 and 2 * min(reward.max(), richest.max()) > whole.max()
    share = np.mean((copies > 1) & (copies <= 4))
    if whole.max() >= FEWEST and share > (SOME if fine else NEARLY_ALL):
        table.report.doubts.append(
            f"{share:.0%} of the rows have the action and the reward of another that is much the "
            f"same, {CAUSE} or, if they are none, set logs.columns.episode or logs.columns.step "
            "to what tells them apart"
        )


def _refuse_tied(
    table: Table, rows: np.ndarray, deed: np.ndarray, episode: np.ndarray, time: np.ndarray
) -> None:
    """Steps may share a date, but then they are hardly more alike than others."""
    linked, alike = np.diff(episode) == 0, np.diff(deed) == 0
    tied = linked & (np.diff(time) == 0)
    others = alike[linked & ~tied] if (linked & ~tied).any() else alike[~linked]
    chance = (others.sum() + 1) / (len(others) + 1)
    if tied.any() and alike[tied].all() and chance ** tied.sum() < COINCIDENCE:
        raise table.fault(
            rows[tied.argmax() + 1],
            "time",
            f"{tied.sum():,} rows have the id, time, action and reward of the row before, {CAUSE} "
            "or, if each is a step, number them in logs.columns.step.",
        )


def _codes(values: np.ndarray) -> np.ndarray:
    return np.unique(values, return_inverse=True)[1]
