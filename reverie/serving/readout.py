"""A trial's logs, read back into a measured gain.

Rows seldom go missing at random. So the interval allows for the worst that they could hold, and
where many are missing there is no answer.
"""

from typing import NamedTuple

import numpy as np

from reverie.dataset.aim import Aim
from reverie.dataset.episodes import Episodes
from reverie.policy import Policy
from reverie.runtime.errors import ReverieError
from reverie.serving.reading import Fresh
from reverie.serving.trial import POLICY, Measured, arms, measure, measure_despite, shortfall

NEAR = 0.05
"""An amount within this share of its range of the policy's is taken to be the policy's."""
MOST_UNKNOWN, MOST_RUNNING = 0.1, 0.01
"""The shares of an arm that may lack a return, and of the episodes that may be too young."""
GAP = 1.5
"""Rows this many usual intervals apart have lost one between them."""
MOST_IRREGULAR = 0.02


class Readout(NamedTuple):
    """Pairs are of the policy's arm, and then the control."""

    measured: Measured
    sizes: tuple[int, int]
    """Of the whole episodes."""
    followed: tuple[float, float]
    """The share of the steps that took the policy's action."""
    too_young: int
    """Episodes that are left out, since they began too late to finish."""
    incomplete: int
    lost: int
    """Episodes that seem to be missing from the logs altogether."""


def read_out(
    policy: Policy,
    logs: Fresh,
    name: str,
    aim: Aim,
    horizon: int,
    *,
    end_early: bool = True,
    enrolled: int | None = None,
) -> Readout:
    """`end_early` says whether episodes can end before the horizon, as those in training did."""
    episodes = logs.episodes
    counted = episodes.step_numbers() < horizon
    pending = _pending(logs, counted)
    treated, followed = _arms(policy, episodes, name)
    running = _running(logs, horizon)
    finished = (episodes.lengths >= horizon) | _ended(logs, end_early) & ~running
    whole = finished & (episodes.lengths > 0) & ~pending & ~_has_gaps(logs, counted, treated)
    kept = _old_enough(logs, running)
    returns = aim.for_logs(episodes).returns(episodes, np.nan_to_num(episodes.reward) * counted)
    known = [returns[arm & kept & whole] for arm in (treated, ~treated)]
    unknown = np.array([(arm & kept & ~whole).sum() for arm in (treated, ~treated)])
    sizes = np.array([*map(len, known)])
    if sizes.min() < 2 or (unknown > MOST_UNKNOWN * (sizes + unknown)).any():
        raise ReverieError(
            f"Too many episodes are unfinished or lack rows to tell: {unknown[0]:,} in the "
            f"policy's arm beside {sizes[0]:,} whole ones, and {unknown[1]:,} in the control "
            f"beside {sizes[1]:,}. Add the missing rows, or wait for all {horizon:,} steps. To "
            "count fewer, give --steps; if a short episode has truly ended, flag its last row."
        )
    lost = _lost(known, treated, enrolled)
    placements = [unknown + each for each in lost]
    bounds = [measure_despite(*known, *each) for each in placements]
    return Readout(
        bounds[0]._replace(low=min(x.low for x in bounds), high=max(x.high for x in bounds)),
        (int(sizes[0]), int(sizes[1])),
        followed,
        too_young=int((~kept).sum()),
        incomplete=int(unknown.sum()),
        lost=int(lost[0].sum()),
    )


def _pending(logs: Fresh, counted: np.ndarray) -> np.ndarray:
    """The episodes whose last reward has yet to come. Any other blank one is refused."""
    layout, late = logs.layout, logs.table.params.late_rewards
    blank = np.isnan(logs.episodes.reward) & counted
    awaited = layout.ends[~layout.closed & late] - 1
    if len(others := np.setdiff1d(np.flatnonzero(blank), awaited)):
        if not logs.table.roles.get("reward"):
            raise ReverieError("These logs have no reward. Name it with -S logs.columns.reward=.")
        raise logs.table.fault(
            layout.rows[others[0] + late],
            "reward",
            f"the reward is blank ({len(others):,} in all), and an arm could gain by that. Fill "
            "them in, or say what a blank stands for, as in -S logs.empty_reward=0.",
        )
    return np.add.reduceat(blank, logs.episodes.starts) > 0


def _arms(policy: Policy, episodes: Episodes, name: str) -> tuple[np.ndarray, tuple[float, float]]:
    """Arms are the hash's; or, if the logs say which of two policies acted, those."""
    steps, actions = episodes.steps(), policy.spec.actions
    decided, acted = policy.agent.decisions(episodes), episodes.lengths > 0
    if actions.kind == "continuous":
        apart = abs(actions.to_unit(decided) - actions.to_unit(episodes.action))[steps]
        agrees = apart.max(1) < 2 * NEAR
    else:
        agrees = decided[steps, episodes.action[steps]] / decided[steps].max(1)
    owner = np.repeat(np.arange(len(episodes)), episodes.lengths)
    followed = np.bincount(owner, agrees, len(episodes)) / episodes.lengths.clip(1)
    treated = arms(episodes.ids, name) == POLICY
    if episodes.policy_id is not None and len(np.unique(episodes.policy_id)) == 2:
        treated = episodes.policy_id == episodes.policy_id[0]
        treated ^= followed[treated].mean() < followed[~treated].mean()
    ours, theirs = followed[treated & acted], followed[~treated & acted]
    if min(len(ours), len(theirs)) < 2:
        raise ReverieError(
            "An arm of the trial has fewer than two episodes with an action. The logs must hold "
            "the control's actions and rewards too."
        )
    if measure(ours, theirs).low <= 0.02:
        raise ReverieError(
            f"The policy's arm of the trial {name!r} follows the policy no more than the control "
            "does. Check --name and --policy, or name the arms' column with "
            "-S logs.columns.policy_id=COLUMN."
        )
    return treated, (ours.mean(), theirs.mean())


def _ended(logs: Fresh, end_early: bool) -> np.ndarray:
    """By a flag. In logs that have none, an episode ends where its rows do."""
    flagged = logs.table.columns.keys() & {"terminated", "done", "closing"}
    unmarked = end_early and not flagged and logs.table.params.ends != "timeout"
    return logs.episodes.terminated | (unmarked & ~logs.waiting)


def _running(logs: Fresh, horizon: int) -> np.ndarray:
    """The episodes that were still going when the logs stopped, where times show that."""
    episodes = logs.episodes
    if (time := _clock(logs, "time")) is None:
        return np.zeros(len(episodes), bool)
    recent = ~(time[episodes.ends] <= np.nanmax(time) - _usual_interval(time, episodes) / GAP)
    return recent & ~episodes.terminated & (episodes.lengths < horizon)


def _old_enough(logs: Fresh, running: np.ndarray) -> np.ndarray:
    """All that began by the last day on which few are still running. How each fared has no say."""
    if (time := _clock(logs, "time")) is None:
        return np.ones(len(running), bool)
    _, day = np.unique(time[logs.episodes.starts], return_inverse=True)
    few = np.bincount(day, running).cumsum() <= MOST_RUNNING * np.bincount(day).cumsum()
    return day <= (np.flatnonzero(few)[-1] if few.any() else day.max())


def _has_gaps(logs: Fresh, counted: np.ndarray, treated: np.ndarray) -> np.ndarray:
    """Only where an arm shows that steps come regularly does a longer interval mean a lost row."""
    episodes = logs.episodes
    if (clock := _clock(logs, "step" if "step" in logs.table.columns else "time")) is None:
        return np.zeros(len(episodes), bool)
    interval = (clock - clock[episodes.previous]) * counted[episodes.previous]
    wide, irregular = interval > GAP * _usual_interval(clock, episodes), MOST_IRREGULAR
    if logs.counts_steps:
        wide[episodes.starts], irregular = clock[episodes.starts] > np.nanmin(clock), 0.5
    gaps, intervals = (np.add.reduceat(x, episodes.starts) for x in (wide, interval > 0))
    regular = any(
        gaps[arm].sum() <= irregular * intervals[arm].sum() for arm in (treated, ~treated)
    )
    return (gaps > 0) & regular


def _clock(logs: Fresh, role: str) -> np.ndarray | None:
    column = logs.table.columns.get(role)
    return None if column is None else column[logs.layout.rows]


def _usual_interval(clock: np.ndarray, episodes: Episodes) -> float:
    intervals = clock - clock[episodes.previous]
    return float(np.median(intervals[intervals > 0])) if (intervals > 0).any() else 0.0


def _lost(known: list[np.ndarray], treated: np.ndarray, enrolled: int | None) -> list[np.ndarray]:
    """Each way in which the episodes that left no row may lie in the two arms."""
    sizes = int(treated.sum()), int((~treated).sum())
    if enrolled is None:
        return [shortfall(known[0], known[1], sizes)]
    if not 0 <= (lost := enrolled - len(treated)) <= MOST_UNKNOWN * min(sizes):
        raise ReverieError(
            f"--enrolled is {enrolled:,}, but the logs hold {len(treated):,} episodes. They must "
            "hold every episode of the trial, however it went, and no others."
        )
    return [np.array([lost, 0]), np.array([0, lost])]
