"""A trial's logs, read back into a measured gain.

Rows seldom go missing at random. So the interval allows for the worst that they could hold, and
where many are missing there is no answer.
"""

from typing import NamedTuple

import numpy as np

from reverie.dataset.aim import Aim
from reverie.dataset.episodes import Episodes
from reverie.logs.reading.design import clusters
from reverie.ope.adjusting import adjusted, covariates
from reverie.policy import Policy
from reverie.runtime.errors import ReverieError
from reverie.serving.reading import Fresh
from reverie.serving.trial import (
    POLICY,
    Measured,
    arms,
    bound,
    for_clusters,
    measure,
    measure_despite,
    shortfall,
)

NEAR = 0.05
"""An amount within this share of its range of the policy's is taken to be the policy's."""
MOST_UNKNOWN, MOST_RUNNING = 0.1, 0.01
"""The shares of an arm that may lack a return, and of the episodes that may be too young."""
MOSTLY = 0.8
GAP = 1.5
"""Rows this many usual intervals apart have lost one between them."""
MOST_IRREGULAR = 0.02
UNLIKE = 1.5
"""Half-widths of a 95% interval, which makes three standard errors."""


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
    planned: int | None = None,
    entered: np.ndarray | None = None,
) -> Readout:
    """`end_early` says whether episodes can end before the horizon, as those in training did.
    `planned` is the trial's size, if that was fixed beforehand. `entered` says which of the
    episodes are the trial's."""
    episodes, aim = logs.episodes, aim.for_logs(logs.episodes)
    entered = np.ones(len(episodes), bool) if entered is None else entered
    counted = (episodes.step_numbers() < horizon) & aim.counts(aim.elapsed(episodes))
    pending = _pending(logs, counted & episodes.spread(entered))
    treated, followed = _arms(policy, episodes, name, entered)
    over = (episodes.lengths >= horizon) | aim.is_over(episodes)
    running = _running(logs, over, pending)
    finished = over | _ended(logs, end_early) & ~running
    whole = finished & (episodes.lengths > 0) & ~pending & ~_has_gaps(logs, counted, treated)
    kept = _old_enough(logs, running, entered)
    returns = aim.returns(episodes, np.nan_to_num(episodes.reward) * counted)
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
    if (idle := _idle(logs, treated, kept)) is not None and enrolled is None:
        enrolled = int(entered.sum()) + idle
    lost, before = _lost(known, treated[entered], enrolled), covariates(policy.agent, episodes)
    sites = _sites(logs, treated, entered)

    def measured(members: np.ndarray) -> Measured:
        seen, errors = members[whole[members]], bound(len(members), planned)
        left = adjusted(returns[seen], before[seen], treated[seen])
        absent = np.bincount(~treated[members[~whole[members]]], minlength=2)
        sides = left[treated[seen]], left[~treated[seen]]
        bounds = [measure_despite(*sides, x[0], x[1], errors) for x in absent + np.array(lost)]
        low, high = min(x.low for x in bounds), max(x.high for x in bounds)
        more = 0.0 if sites is None else for_clusters(left, treated[seen], sites[seen], errors)
        return Measured(bounds[0].gain, low - more, high + more)

    members = np.flatnonzero(kept)
    if episodes.time is not None:
        members = members[episodes.time[episodes.starts][members].argsort(kind="stable")]
    # Past its planned size, a trial also has the result that it had there. Both hold at once.
    readings = [members, *[members[:planned]] * (len(members) > (planned or len(members)))]
    return Readout(
        min(map(measured, readings), key=lambda each: each.high - each.low),
        (int(sizes[0]), int(sizes[1])),
        followed,
        too_young=int((entered & ~kept).sum()),
        incomplete=int(unknown.sum()),
        lost=int(lost[0].sum()),
    )


def _pending(logs: Fresh, counted: np.ndarray) -> np.ndarray:
    """The episodes whose last reward has yet to come. Any other blank one is refused."""
    layout, late = logs.layout, logs.table.params.late_rewards
    blank = np.isnan(logs.episodes.reward) & counted
    awaited = layout.ends[~layout.closed & (late or logs.of_warehouse)] - 1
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


def _arms(
    policy: Policy, episodes: Episodes, name: str, entered: np.ndarray
) -> tuple[np.ndarray, tuple[float, float]]:
    """Arms are the hash's; or, if the logs say which of two policies acted, those."""
    steps, actions = episodes.steps(), policy.spec.actions
    decided, acted = policy.agent.decisions(episodes), entered & (episodes.lengths > 0)
    if actions.kind == "continuous":
        apart = abs(actions.to_unit(decided) - actions.to_unit(episodes.action))[steps]
        agrees = apart.max(1) < 2 * NEAR
    else:
        agrees = decided[steps, episodes.action[steps]] / decided[steps].max(1)
    owner = np.repeat(np.arange(len(episodes)), episodes.lengths)
    followed = np.bincount(owner, agrees, len(episodes)) / episodes.lengths.clip(1)
    treated = arms(episodes.ids, name) == POLICY
    if episodes.policy_id is not None and len({*episodes.policy_id[entered]} - {""}) == 2:
        if unnamed := (episodes.policy_id[entered] == "").sum():
            raise ReverieError(
                f"The column that names the arms is blank in {unnamed:,} of the trial's episodes. "
                "Record each one's arm as it begins, also if nothing is ever done in it."
            )
        treated = episodes.policy_id == episodes.policy_id[entered][0]
        treated ^= followed[treated & entered].mean() < followed[~treated & entered].mean()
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


def _sites(logs: Fresh, treated: np.ndarray, entered: np.ndarray) -> np.ndarray | None:
    """Each episode's cluster, if most clusters were put in an arm as a whole."""
    if (codes := clusters(logs.table, logs.layout)) is None:
        return None
    sites = np.unique(codes, return_inverse=True)[1]
    ours, everyone = (np.bincount(sites, each & entered) for each in (treated, entered))
    return sites if everyone[(ours == 0) | (ours == everyone)].sum() > entered.sum() / 2 else None


def _idle(logs: Fresh, treated: np.ndarray, kept: np.ndarray) -> int | None:
    """How many of a warehouse's episodes have no decision though they are old enough, if it says.

    With no schedule, a return counts from the first decision. That is fair only if the arm has no
    say in when that comes, or whether it does.
    """
    if logs.timeline is None or (openings := logs.timeline.openings) is None:
        return None
    first, remedy = (
        logs.layout.rows[logs.episodes.starts],
        (
            "Record each decision to do nothing too, in both arms, or read the trial on a schedule "
            "with -S logs.every= and -S logs.empty_action=."
        ),
    )
    ours, theirs = (openings.ages[first[arm & kept]] for arm in (treated, ~treated))
    apart = measure(ours, theirs)
    if abs(apart.gain) > UNLIKE * (apart.high - apart.gain) + 1e-9:
        raise ReverieError(
            f"The first decision comes {ours.mean():.3g} {logs.table.params.time_unit}s into an "
            f"episode in the policy's arm, and {theirs.mean():.3g} in the control, so their "
            f"returns count from different moments. {remedy}"
        )
    if openings.idle is None:
        return None
    idle = int((openings.idle <= logs.table.columns["time"][first[kept]].max()).sum())
    if idle > MOST_UNKNOWN * min(len(ours), len(theirs)):
        raise ReverieError(
            f"{idle:,} of the trial's episodes have no decision, and so no return. {remedy}"
        )
    return idle


def _ended(logs: Fresh, end_early: bool) -> np.ndarray:
    """By a flag. In logs that have none, an episode ends where its rows do."""
    flagged = logs.table.columns.keys() & {"terminated", "done", "closing"}
    unmarked = end_early and not flagged and logs.table.params.ends != "timeout"
    return logs.episodes.terminated | (unmarked & ~logs.waiting)


def _running(logs: Fresh, over: np.ndarray, pending: np.ndarray) -> np.ndarray:
    """The episodes that were still going when the logs stopped, where times show that."""
    episodes = logs.episodes
    if logs.of_warehouse:
        return pending | (~episodes.terminated & ~over)
    if (time := _clock(logs, "time")) is None:
        return np.zeros(len(episodes), bool)
    recent = ~(time[episodes.ends] <= np.nanmax(time) - _usual_interval(time, episodes) / GAP)
    return recent & ~episodes.terminated & ~over


def _old_enough(logs: Fresh, running: np.ndarray, entered: np.ndarray) -> np.ndarray:
    """All that began before any that is still running. If that leaves out many, all that began by
    the last day on which few are. How each fared has no say."""
    if (time := _clock(logs, "time")) is None:
        return entered
    _, day = np.unique(time[logs.episodes.starts], return_inverse=True)
    late, begun = (np.bincount(day, each).cumsum() for each in (running & entered, entered))
    if not (few := np.flatnonzero((late <= MOST_RUNNING * begun) & (begun > 0))).size:
        return entered
    none = few[(late[few] == 0) & (begun[few] >= MOSTLY * begun[few[-1]])]
    return entered & (day <= (none if none.size else few)[-1])


def _has_gaps(logs: Fresh, counted: np.ndarray, treated: np.ndarray) -> np.ndarray:
    """Only where an arm shows that steps come regularly does a longer interval mean a lost row."""
    episodes = logs.episodes
    clock = _clock(logs, "step" if "step" in logs.table.columns else "time")
    if clock is None or logs.of_warehouse:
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
