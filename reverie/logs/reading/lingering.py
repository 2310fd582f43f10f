"""End flags that stay true while the trajectory goes on, as `terminals` does in D4RL's mazes."""

import numpy as np

from reverie.logs.reading.table import Table

ROWS, FEATURES, ENOUGH = 200_000, 16, 10


def refuse_lingering_ends(table: Table) -> None:
    """Each flagged row would be an episode of one step. Some tasks do end at once, so there must
    also be a sign that nothing began anew: time-outs that take no notice, or no jump in the state.
    """
    columns = table.columns
    if "terminated" not in columns or columns.keys() & {"episode", "step", "done", "start"}:
        return
    flagged = columns["terminated"][:ROWS]
    cut = columns["truncated"][:ROWS] if "truncated" in columns else np.zeros_like(flagged)
    again, within = (flagged[:-1] & flagged[1:] & ~cut[:-1]), ~(flagged | cut)[:-1]
    if table.params.ends == "terminal" or min(again.sum(), within.sum()) < ENOUGH:
        return
    state = np.nan_to_num(table.now[: len(flagged), :FEATURES]).astype(float)
    state /= state.std(axis=0) + 1e-12
    moves = np.linalg.norm(np.diff(state, axis=0), axis=1)
    after, usual = np.median(moves[again]), np.median(moves[within])
    apart = np.median(np.linalg.norm(state - np.roll(state, len(state) // 2, axis=0), axis=1))
    gaps = np.diff(np.flatnonzero(cut))
    unheeded = (flagged[:-1] & cut[1:]).sum() > 1 or (len(gaps) > 1 and np.ptp(gaps) == 0)
    unbroken = 0 < after < apart / 3
    if 2 * again.sum() > flagged.sum() and (unbroken or (unheeded and after <= 1.5 * usual)):
        raise table.fault(
            again.argmax(),
            "terminated",
            "the flag stays true over rows that seem to be one trajectory, as it does at the goal "
            "of D4RL's mazes. To read each trajectory on to its time limit, set "
            "logs.columns.terminated to ''"
            + ("" if cut.any() else " and logs.max_steps to that limit")
            + ". If each such row is an episode of its own, set logs.ends: terminal.",
        )
