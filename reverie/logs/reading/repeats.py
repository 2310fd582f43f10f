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
    action = combined([*map(_codes, parts)])
    richest = max(map(_codes, table.now[rows, :FEATURES].T), key=np.max, default=0 * reward)
    keys = [_codes(table.columns[x][rows]) for x in ("episode", "time") if x in table.columns]
    # A join to facts repeats the reward, and one to payments repeats the features.
    for same in (reward, richest) if len(keys) == 2 else ():
        _refuse_tied(table, rows, combined([action, same]), *keys)
    whole = combined([action, reward, richest, *keys])
    copies = np.bincount(whole)[whole]
    share = np.mean((copies > 1) & (copies <= 4))
    # Chance leaves some rows alone and makes others many. Where it makes a finely measured
    # feature meet itself, it does so as readily under another action.
    met, agree = (
        combined([action, richest]).max() - richest.max(),
        np.sum((np.bincount(action) / len(rows)) ** 2),
    )
    fine = groups.sizes.max() == 1 and 2 * min(reward.max(), richest.max()) > whole.max()
    fine &= (len(rows) - whole.max()) * (1 - agree) > 3 * (met + 3) * agree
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
    count, enough = np.count_nonzero(alike & tied), tied.sum() * (1 if chance > SOME / 2 else 0.3)
    if count >= enough and chance**count < COINCIDENCE:
        raise table.fault(
            rows[(alike & tied).argmax() + 1],
            "time",
            f"{count:,} rows have the id, time and action of the row before, and more, {CAUSE} "
            "or, if each is a step, number them in logs.columns.step.",
        )


def _codes(values: np.ndarray) -> np.ndarray:
    return np.unique(values, return_inverse=True)[1]
