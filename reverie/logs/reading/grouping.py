"""Which rows make up each episode, and in what order."""

from dataclasses import dataclass, replace

import numpy as np

from reverie.dataset.values import name_key
from reverie.logs.checks.leaks import COINCIDENCE
from reverie.logs.names import LATE, STREAM, squeezed
from reverie.logs.reading.roles import FLAGS
from reverie.logs.reading.table import Table
from reverie.logs.reading.unmarked import is_series

FEW_TIES = 0.01
"""Of the steps, so many may be in an unknown order. Each still has its own action and reward."""


@dataclass(frozen=True)
class Groups:
    """Episodes, oldest first, as runs of rows. A run may end with a row that is not a step."""

    rows: np.ndarray
    sizes: np.ndarray
    ids: np.ndarray
    ended: bool | None = None
    """Where nothing marks an end: true for single decisions, and false for a series."""

    @property
    def firsts(self) -> np.ndarray:
        return np.cumsum(self.sizes) - self.sizes

    def take(self, episodes: np.ndarray) -> "Groups":
        sizes = self.sizes[episodes]
        shift = self.firsts[episodes] - (np.cumsum(sizes) - sizes)
        rows = self.rows[np.arange(sizes.sum()) + np.repeat(shift, sizes)]
        return Groups(rows, sizes, self.ids[episodes], self.ended)


def group_rows(table: Table, acted: np.ndarray, limit: int | None) -> Groups:
    """`acted` says which rows hold an action."""
    if "episode" in table.columns and (nameless := table.columns["episode"] < 0).any():
        raise table.fault(nameless.argmax(), "episode", "the episode id is empty. Fill it in.")
    named = "episode" in table.columns and not _are_streams(table, acted, limit)
    groups = _by_id(table, acted) if named else _by_marks(table, acted, limit)
    if "time" in table.columns:
        began = table.columns["time"][groups.rows[groups.firsts]]
        if (np.diff(began) < 0).any():
            return groups.take(np.argsort(began, kind="stable"))
    return groups


def _are_streams(table: Table, acted: np.ndarray, limit: int | None) -> bool:
    """Whether an id is a place where one episode follows another, as marks or steps show."""
    columns, key = table.columns, table.roles.episode
    environment = len(key) == 1 and STREAM.fullmatch(name_key(key[0]))
    marked = columns.keys() & FLAGS
    if not (environment or (marked and "step" in columns)):
        return False
    rows = np.argsort(columns["episode"], kind="stable")
    same = np.diff(columns["episode"][rows]) == 0
    clock = columns.get("step", columns.get("time", np.arange(len(rows))))[rows]
    if not (back := same & (np.diff(clock) <= 0)).any():
        return bool(environment and (limit or marked))
    ended = _marked(table, rows, acted, same & ~back)[:-1] | bool(environment)
    return "step" in columns and bool((ended & (clock[1:] == clock.min()))[back].all())


def _by_id(table: Table, acted: np.ndarray) -> Groups:
    episode, ids = table.columns["episode"], table.names["episode"]
    role = next((role for role in ("step", "time") if role in table.columns), None)
    rows = np.arange(len(table))
    if (np.diff(episode) < 0).any():
        rows = np.argsort(episode, kind="stable")
    same = np.diff(episode[rows]) == 0
    if role is None:
        _refuse_reused_ids(table)
        table.report.notes.append("With no step or time column, steps are in the files' order.")
    elif not (np.diff((clock := _clock(table, role, acted))[rows])[same] >= 0).all():
        # Shuffled rows say nothing of which episode came first, so the ids have to.
        by_id = np.argsort(ids, kind="stable")
        episode, ids = np.argsort(by_id)[episode], ids[by_id]
        rows = np.lexsort((~acted, clock, episode))
        same = np.diff(episode[rows]) == 0
        tied = np.count_nonzero(same & acted[rows[1:]] & (np.diff(clock[rows]) == 0))
        if role == "time" and tied > FEW_TIES * len(rows):
            table.report.doubts.append(
                f"the rows are out of order, and {tied:,} steps share their time with another of "
                "their episode. Sort the rows, or set logs.columns.step"
            )
    if role == "step":
        _refuse_repeats(table, rows, same & (np.diff(table.columns["step"][rows]) == 0))

    early = _marked(table, rows, acted, same)[:-1] & same
    firsts = np.flatnonzero(np.append(True, ~same | early | _lacks_rows(table, rows)))
    owner = episode[rows[firsts]]
    ids = ids[owner]
    if early.any():
        _explain_early_ends(table, rows[:-1][early], rows[1:][early])
    if (np.diff(owner) == 0).any():
        repeat = np.arange(len(owner)) - np.searchsorted(owner, owner)
        ids = np.array(
            [f"{x}#{n + 1}" if n else str(x) for x, n in zip(ids, repeat, strict=True)], object
        )
    return Groups(rows, np.diff(firsts, append=len(rows)), ids)


def _lacks_rows(table: Table, rows: np.ndarray) -> np.ndarray:
    """Where a service's log skips steps, the next row's reward is another action's."""
    is_served = squeezed(table.roles.get("reward") or "").endswith(LATE) and "step" in table.columns
    return np.diff(table.columns["step"][rows]) > 1 if is_served else np.zeros(len(rows) - 1, bool)


def _by_marks(table: Table, acted: np.ndarray, limit: int | None) -> Groups:
    columns, rows = table.columns, np.arange(len(table))
    restarts, seams = np.zeros((2, len(rows) - 1), bool)
    if "episode" in columns:
        rows = np.argsort(columns["episode"], kind="stable")
        seams = np.diff(columns["episode"][rows]) != 0
    if "step" in columns:
        step = _clock(table, "step", acted)
        if (np.diff(step[rows])[~seams] < 0).any() and len(np.unique(step)) == len(step):
            rows = np.lexsort((step, columns.get("episode", 0 * rows)))
        restarts = _restarts(table, step[rows], rows, ~seams)
    last = _marked(table, rows, acted, ~(restarts | seams))
    last[:-1] |= restarts | seams
    flagged = columns.keys() & FLAGS
    if not flagged and "next_legal" in columns:
        last |= table.legal.allows_nothing()[columns["next_legal"][rows]]
    if not acted[rows[-1]]:  # The log ends with a state-only row, so such rows close episodes.
        unrewarded = (np.nan_to_num(columns["reward"]) == 0) | table.params.late_rewards
        last |= (~acted & unrewarded)[rows]
    if not flagged and table.following is not None and not last.any():
        leads = (table.following[rows[:-1], :8] == table.now[rows[1:], :8]).all(axis=1)
        last[:-1] = ~leads & (2 * leads.sum() > len(leads))
    ended = None
    if not (flagged or last.any()):
        timed = np.argsort(columns["time"], kind="stable") if "time" in columns else rows
        if not is_series(table, timed, limit):
            return Groups(rows, np.ones_like(rows), np.arange(len(rows)), ended=True)
        rows, ended = timed, False

    last[-1] = True
    if "episode" not in columns:
        last[np.array(table.openings, int) - 1] = True
    numbered = restarts.any() or columns.keys() & {"truncated", "start", "closing"}
    if (
        limit
        and not numbered
        and (last[:-1].any() or "time" not in columns or len(rows) < 3 * limit)
    ):
        # Episodes that reach the limit run into the next, since nothing flags a time-out.
        begins = np.maximum.accumulate(np.where(np.roll(last, 1), np.arange(len(rows)), 0))
        last |= (
            (np.arange(len(rows)) - begins + 1) % (limit + table.params.late_rewards) == 0
        ) & np.roll(acted[rows], -1)
    if "time" in columns and (back := (np.diff(columns["time"][rows]) < 0) & ~last[:-1]).any():
        raise table.fault(
            rows[back.argmax() + 1],
            "time",
            "time runs backwards within an episode. Sort the rows, set logs.columns.episode, or "
            "set logs.columns.time to ''.",
        )
    firsts = np.flatnonzero(np.append(True, last[:-1]))
    groups = Groups(rows, np.diff(firsts, append=len(rows)), np.arange(len(firsts)), ended)
    if seams.any():  # Numbered as they began, so that appending logs renames none.
        return replace(groups.take(np.argsort(rows[firsts])), ids=groups.ids)
    return groups


def _clock(table: Table, role: str, acted: np.ndarray) -> np.ndarray:
    """A closing row may leave its step or time out, and then comes last."""
    values = table.columns[role]
    if (empty := np.isnan(values) & acted).any():
        raise table.fault(empty.argmax(), role, f"the {role} is empty. Fill it in.")
    return np.nan_to_num(values, nan=1e300)


def _marked(table: Table, rows: np.ndarray, acted: np.ndarray, linked: np.ndarray) -> np.ndarray:
    """Whether a flag makes each row an episode's last. `linked`: the next row could join it."""
    columns = table.columns
    # Beside a flag for every end, `terminated` only gives the reason: d3rlpy sets it a row early.
    roles = ("done" if "done" in columns else "terminated", "truncated", "closing")
    last = np.zeros(len(rows), bool)
    for role in columns.keys() & roles:
        last |= columns[role][rows]
    closed_next = last[:-1] & linked & acted[rows[:-1]] & ~acted[rows[1:]]
    last[:-1] &= ~closed_next
    last[1:] |= closed_next
    if "start" in columns:
        last[:-1] |= columns["start"][rows[1:]]
    return last


def _restarts(table: Table, step: np.ndarray, rows: np.ndarray, linked: np.ndarray) -> np.ndarray:
    """Where the step number goes back to its start. It may go back nowhere else."""
    restarts = linked & (np.diff(step) <= 0)
    if (partway := restarts & (step[1:] > step.min())).any():
        raise table.fault(
            rows[partway.argmax() + 1],
            "step",
            "the step repeats or goes back, and no column is known as the episode id. "
            "Set logs.columns.episode.",
        )
    return restarts


def _refuse_reused_ids(table: Table) -> None:
    """Runs that each number their episodes from 0 look like episodes that go on in the next."""
    episode, ids = table.columns["episode"], table.names["episode"]
    if table.params.columns.episode or table.columns.keys() & FLAGS or ids[0] not in (0, 1):
        return
    changes = np.flatnonzero(np.diff(episode)) + 1
    again = changes[episode[changes] == 0]
    if len(again) and 1.5 * len(ids) < len(changes) + 1 <= len(episode) / 2:
        name = table.roles.episode[0]
        raise table.fault(
            again[0],
            "episode",
            f"the ids begin again. If these rows carry on the earlier episodes, set "
            f"logs.columns.episode: {name}. If not, tell the runs apart by a column, or by "
            f"folders such as run=2/, and set it to [run, {name}].",
        )


def _refuse_repeats(table: Table, rows: np.ndarray, repeated: np.ndarray) -> None:
    if repeated.any():
        first, second = sorted(rows[repeated.argmax() :][:2])
        name = table.names["episode"][table.columns["episode"][first]]
        raise table.fault(
            second,
            "step",
            f"duplicate step {table.columns['step'][first]:.15g} of episode {name}, first seen at "
            f"{table.origins.place(first)}. Remove one or, if they are of two episodes, "
            "list in logs.columns.episode the columns that tell those apart.",
        )


def _explain_early_ends(table: Table, ends: np.ndarray, following: np.ndarray) -> None:
    """An id that goes on after an end names several episodes, unless its steps count on too."""
    row, roles = ends[0], ("done", "terminated", "truncated", "closing", "start")
    role = next((r for r in roles if r in table.columns and table.columns[r][row]), "start")
    if "step" in table.columns:
        raise table.fault(
            row,
            role,
            "the episode ends here, but it has later steps. Correct the flag, or if an id covers "
            "several episodes, set logs.columns.step to ''.",
        )
    name, flag = table.roles.get(role), table.columns[role]
    if flag[following].all() and flag.mean() ** len(following) < COINCIDENCE:
        raise table.fault(
            following[0],
            role,
            f"once {name} is true for an id, it stays true, so it marks no last step. Correct it, "
            "or list it in logs.ignore and set logs.ends.",
        )
    table.report.warnings.append(
        f"An id goes on after {name} marks an end, {len(ends):,} times. The rows after each such "
        "end are taken as a new episode."
    )
