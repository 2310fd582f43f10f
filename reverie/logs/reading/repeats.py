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
    linked = ~np.isin(np.arange(1, len(rows)), groups.firsts)
    within = np.diff(table.now[rows, :FEATURES], axis=0)[linked]
    counted = len(within) > 0 and (within == 1).all(axis=0).any()
    # A join to facts repeats the reward, and one to payments repeats the features.
    if len(keys) == 2:
        for same in (reward,) if counted else (reward, richest):
            _refuse_tied(table, rows, combined([action, same]), *keys)
    if counted:  # A feature such as tenure tells the steps apart.
        return
    whole = combined([action, reward, richest, *keys])
    copies = np.bincount(whole)[whole]
    share = np.mean((copies > 1) & (copies <= 4))
    # Chance leaves some rows alone and makes others many, unless they are finely measured.
    fine = groups.sizes.max() == 1 and 2 * richest.max() > whole.max()
    fine = fine and _beyond_chance(action, reward, richest, whole)
    if whole.max() >= FEWEST and share > (SOME if fine else NEARLY_ALL):
        table.report.doubts.append(
            f"{share:.0%} of the rows have the action and the reward of another that is much the "
            f"same, {CAUSE} or, if they are none, set logs.columns.episode or logs.columns.step "
            "to what tells them apart"
        )


def _beyond_chance(
    action: np.ndarray, reward: np.ndarray, feature: np.ndarray, whole: np.ndarray
) -> bool:
    """A value that recurs by chance does so as readily with another action, or another reward."""
    rare = np.bincount(feature)[feature] <= 4
    alone, acted, paid, distinct = (
        len(np.unique(codes[rare]))
        for codes in (feature, combined([feature, action]), combined([feature, reward]), whole)
    )
    copies = rare.sum() - distinct
    same_action, same_reward = (np.sum((np.bincount(x) / len(x)) ** 2) for x in (action, reward))
    telling = 2 * reward.max() > whole.max() or (
        paid == alone and same_reward**copies < COINCIDENCE
    )
    return bool(telling and copies * (1 - same_action) > 3 * (acted - alone + 3) * same_action)


def _refuse_tied(
    table: Table, rows: np.ndarray, deed: np.ndarray, episode: np.ndarray, time: np.ndarray
) -> None:
    """Steps may share a date, but then they are hardly more alike than others."""
    linked, alike = np.diff(episode) == 0, np.diff(deed) == 0
    tied = linked & (np.diff(time) == 0)
    apart = linked & ~tied
    others = alike[apart if apart.any() else ~linked]
    chance = (others.sum() + 1) / (len(others) + 1)
    rare = apart.any() and chance <= SOME / 2
    count, enough = np.count_nonzero(alike & tied), tied.sum() * (0.3 if rare else 1)
    if count >= enough and chance**count < COINCIDENCE:
        raise table.fault(
            rows[(alike & tied).argmax() + 1],
            "time",
            f"{count:,} rows have the id, time and action of the row before, and more, {CAUSE} "
            "or, if each is a step, number them in logs.columns.step.",
        )


def _codes(values: np.ndarray) -> np.ndarray:
    return np.unique(values, return_inverse=True)[1]
