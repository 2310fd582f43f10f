"""Rows that would be lost for want of a reward or an action.

A blank often means "no sale" or "nothing sent". The rows that are left then tell another story.
"""

import numpy as np

from reverie.logs.reading.spaces import BLANK
from reverie.logs.reading.table import Table

BLANK_REWARD = "If a blank stands for a number, such as 0, set logs.empty_reward to it."
UNKNOWN = (
    "If those results are unknown, for reasons that have nothing to do with them, set "
    "logs.empty_reward: unknown"
)


def check_unrewarded(table: Table, last: np.ndarray, blank: np.ndarray, over: np.ndarray) -> None:
    """By episode: its last row, whether that step has no reward, and whether nothing follows it.

    Only the newest episodes may still be waiting for theirs.
    """
    began = table.columns["time"][last] if "time" in table.columns else np.zeros(len(last))
    waiting = began > np.nanmax(began[~blank], initial=-np.inf)
    waiting[-1] = True
    if table.params.empty_reward is not None or not (lost := blank & over & ~waiting).any():
        return
    problem = f"{lost.sum():,} of {len(last):,} episodes have no reward for their last step."
    if not table.params.late_rewards:
        raise table.fault(last[lost.argmax()], "reward", f"{problem} {BLANK_REWARD} {UNKNOWN}.")
    # A service's log must stay readable, whatever its clients failed to send.
    table.report.doubts.append(f"{problem} {BLANK_REWARD} {UNKNOWN}")


def check_idle(table: Table, rows: np.ndarray, single: bool) -> None:
    """`rows` have no action and no step before them. Among episodes, a 0 there is only filler."""
    reward = table.columns["reward"][rows]
    paid = ~np.isnan(reward) & (single | (reward != 0))
    if paid.any() and table.roles.get("reward") and not table.params.late_rewards:
        problem = f"the action is empty in {paid.sum():,} rows that have a reward."
        raise table.fault(
            rows[paid.argmax()], "action", f"{problem} {BLANK} If not, remove those rows."
        )
