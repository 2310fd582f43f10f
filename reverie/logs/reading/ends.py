"""How each episode ended: truly, or cut short. A time-out taken for a terminal biases values."""

from dataclasses import dataclass

import numpy as np

from reverie.dataset.durations import EARLIEST_DATE
from reverie.logs.names import MAY_INCLUDE_TIME_OUTS, squeezed
from reverie.logs.reading.blanks import check_idle, check_unrewarded
from reverie.logs.reading.grouping import Groups
from reverie.logs.reading.table import Table
from reverie.runtime.errors import ReverieError

DUE = 0.9
"""Of the usual gap between steps, which allows for a short month."""


@dataclass(frozen=True)
class Ends:
    """Each array has a value for every episode."""

    closed: np.ndarray
    """Whether the last row only gives the final observation."""
    terminated: np.ndarray


def find_ends(
    table: Table, groups: Groups, acted: np.ndarray, limit: int | None, continuing: bool
) -> Ends:
    stops = np.cumsum(groups.sizes)
    last = groups.rows[stops - 1]
    closing = ~acted[last]
    last_action = groups.rows[stops - 1 - (closing & (groups.sizes > 1))]
    late = table.params.late_rewards
    unrewarded = ~closing & (late | np.isnan(table.columns["reward"][last]))
    steps = groups.sizes - closing
    single = steps.max() <= 1
    # A single decision whose reward never came is whole, once a blank has a meaning.
    answered = unrewarded & single & isinstance(table.params.empty_reward, float)
    unrewarded &= ~answered
    table.report.unused["no_reward"] += int(unrewarded.sum())
    table.report.unused["no_action"] += int((steps == 0).sum())
    check_idle(table, last[steps == 0], single)

    flags: dict[str, np.ndarray] = {
        role: table.columns[role][last] | table.columns[role][last_action]
        for role in ("terminated", "truncated", "done")
        if role in table.columns
    }
    if not flags:
        flags = _empty_masks(table, last, last_action)
    over = np.full(len(last), single)
    if continuing or groups.ended is not None:
        terminated = np.full(len(last), bool(groups.ended))
    else:
        _check_limit(table, last, steps - unrewarded, limit)
        reach = _reach(table, groups, last_action, steps)
        terminated = _terminated(table, flags, steps, reach, limit)
        if not (flags or table.params.ends):
            terminated &= ~_under_way(table, groups, last)
        timed_out = ~terminated & np.any([reach >= (limit or np.inf), *flags.values()], axis=0)
        # Where no time-out has a last reward, leaving them all out favours no action.
        over |= (terminated | (timed_out & ~unrewarded[timed_out].all())) & (not late)
    check_unrewarded(table, last, unrewarded, over)
    return Ends(closing | unrewarded, (terminated & (late | ~unrewarded)) | answered)


def _check_limit(table: Table, last: np.ndarray, steps: np.ndarray, limit: int | None) -> None:
    if limit and steps.max() > limit:
        raise table.fault(
            last[steps.argmax()],
            "episode",
            f"this episode has {steps.max():,} steps, more than the time limit of {limit:,}. "
            "Correct logs.max_steps or logs.columns.episode. If each row is a decision of its own, "
            "set the latter to ''.",
        )


def _under_way(table: Table, groups: Groups, last: np.ndarray) -> np.ndarray:
    """Whether the logs stop before each episode's next step was due."""
    time = table.columns.get("time", np.zeros(len(table)))
    gaps = np.delete(np.diff(time[groups.rows]), groups.firsts[1:] - 1)
    if not (gaps > 0).any() or np.nanmax(time) < EARLIEST_DATE:
        return np.zeros(len(last), bool)
    return np.nanmax(time) - time[last] < DUE * np.median(gaps[gaps > 0])


def _empty_masks(table: Table, last: np.ndarray, last_action: np.ndarray) -> dict[str, np.ndarray]:
    """Having no action left is one more way to say `done`."""
    nothing = table.legal.allows_nothing()
    stuck = np.zeros(len(last), bool)
    if "next_legal" in table.columns:
        stuck |= nothing[table.columns["next_legal"][last_action]]
    if "legal" in table.columns:
        stuck |= nothing[table.columns["legal"][last]]
    return {"done": stuck} if stuck.any() else {}


def _reach(table: Table, groups: Groups, last_action: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """How many steps each episode had run, counting any from before the logs began."""
    if "step" not in table.columns:
        return steps
    step = table.columns["step"]
    began, ended = step[groups.rows[groups.firsts]], step[last_action]
    origin = np.nanmin(step)
    # Step numbers that run on through the whole log do not count from an episode's start.
    if origin > 1 or 2 * (began == origin).sum() <= len(began):
        return steps
    return np.where(ended - began + 1 == steps, ended - origin + 1, steps)


def _terminated(
    table: Table,
    flags: dict[str, np.ndarray],
    steps: np.ndarray,
    reach: np.ndarray,
    limit: int | None,
) -> np.ndarray:
    params, report = table.params, table.report
    in_time = reach < (limit or np.inf)
    ended = flags.get("terminated", flags.get("done", np.full(len(steps), True)))
    longest = int(steps.max())
    tied = int((ended & (steps == longest)).sum())
    limit_suspected = tied > 1 and longest > 1 and not limit
    suspicion = f"{tied:,} episodes end at exactly {longest:,} steps, which may be a time limit"

    if params.ends and ("terminated" in flags or len(flags) > 1):
        report.notes.append("logs.ends changes nothing, since the flags say why episodes end.")
    if "terminated" in flags:
        vague = squeezed(table.roles.single["terminated"]) in MAY_INCLUDE_TIME_OUTS
        if len(flags) > 1 or not vague:
            return ended
        if limit_suspected:
            report.warnings.append(f"{suspicion}. If it is, set logs.max_steps.")
        return ended & in_time
    if "truncated" in flags:
        return ended & ~flags["truncated"] & ("done" in flags or params.ends != "timeout")

    if not (limit or params.ends or longest == 1):
        if "done" not in flags or limit_suspected:
            cause = suspicion if limit_suspected else "the logs do not say why episodes end"
            raise ReverieError(
                f"{params.path}: {cause}. Set logs.max_steps to the time limit or, if there is "
                "none, logs.ends to terminal (nothing follows an end) or timeout (logging stopped)."
            )
        report.notes.append("Every marked end is read as a true end: no time limit shows.")
    return ended & in_time & (params.ends != "timeout")
