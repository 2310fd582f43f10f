"""Every row is accounted for: what the timeline passed over, and what it would count twice."""

from collections.abc import Mapping
from functools import partial

import numpy as np
import pyarrow.compute as pc
from scipy.stats import chi2_contingency

from reverie.dataset.spec import Made
from reverie.logs.checks.report import Report, listed
from reverie.runtime.errors import ReverieError
from reverie.timeline.clock import DAY
from reverie.timeline.engine import Engine, commas, literal
from reverie.timeline.leaks import UNLIKELY
from reverie.timeline.running import Answers
from reverie.timeline.spine import Spine
from reverie.timeline.survey import has_hours
from reverie.timeline.tables import Table
from reverie.timeline.tallies import kind_of_event

MATERIAL = 0.05
"""A share of the episodes, or of the money, that may change the answer."""
MOST_SELECTED, AGES = 0.2, 20
"""A share of the ends, and into how many groups decisions are put by their age. With regular
decisions, only the ends of the last period or so are selected."""


def account(engine: Engine, answers: Answers, terms: Mapping[str, Made], report: Report) -> None:
    spine = answers.spine
    for table in spine.tables.events:
        shared = spine.tables.links[table].parent is not None
        if shared and any(made.table == table.name for made in terms.values()):
            _refuse_shared_rewards(engine, spine, table)
    _refuse_empty_terms(engine, spine, terms)
    _check_blank_actions(answers)
    _tell_of_rows(engine, answers, report)
    if spine.params.every:
        _check_lateness(answers, report)
    else:
        _tell_of_idle(engine, spine, terms, report)
        _check_survivors(answers, report)
        _check_same_days(engine, spine, {made.table for made in terms.values()}, report)


def _refuse_shared_rewards(engine: Engine, spine: Spine, table: Table) -> None:
    columns, moment = spine.tables.links[table].columns, spine.when(table)
    key, episode = commas(map(table.label, columns)), [f"e.{name}" for name in spine.ids]
    same = " AND ".join(f"spans.{name} = e.{name}" for name in spine.ids)
    if found := engine.rows(
        f"{spine.decisions} SELECT {key} FROM _episodes AS e {spine.with_facts()} "
        f"JOIN (SELECT {spine.id}, MIN(moment) AS opens, MAX(stop) AS stop FROM _spine "
        f"GROUP BY {spine.id}) AS spans ON {same} "
        f"JOIN {table} ON {spine.matches(table)} "
        f"AND {moment} >= spans.opens AND {moment} < spans.stop "
        f"GROUP BY {key}, {moment} HAVING {' OR '.join(f'MIN({x}) <> MAX({x})' for x in episode)} "
        "LIMIT 1"
    ):
        raise ReverieError(
            f"{table.name} joins by {listed(columns)}, and an event of {listed(found[0])} would be "
            f"paid to two episodes. Give each event its {listed(spine.tables.episode)} in a query, "
            "or shorten logs.follow_up."
        )


def _refuse_empty_terms(engine: Engine, spine: Spine, terms: Mapping[str, Made]) -> None:
    """A blank amount counts as 0. So after a failed export of the payments, only costs are left."""
    for name, made in terms.items():
        table = spine.tables[made.table]
        filled = f"{table.value(made.column)} IS NOT NULL" if made.column else "TRUE"
        if not engine.rows(f"SELECT 1 FROM {table} WHERE {filled} LIMIT 1"):
            raise ReverieError(
                f"No row of {table.name} has a value for {name}, which the reward or an outcome "
                "adds up. Check the export, or take it out of the formula."
            )


def _steps(answers: Answers) -> np.ndarray:
    """Each decision's number within its episode."""
    ids = (answers.rows[name].combine_chunks().dictionary_encode() for name in answers.spine.ids)
    first = np.r_[True, np.any(np.diff([np.asarray(each.indices) for each in ids]), 0)]
    row = np.arange(len(first))
    return row - np.maximum.accumulate(row * first)


def _check_blank_actions(answers: Answers) -> None:
    rows, spine = answers.rows, answers.spine
    followed = np.r_[_steps(answers)[1:] > 0, False]
    blank = np.asarray(rows["a0"].is_null()) & (followed | bool(spine.params.every))
    if spine.params.empty_action is None and blank.any():
        raise ReverieError(
            f"{blank.sum():,} decisions have no {spine.tables.action[0]}, as in "
            f"{answers.episode(int(blank.argmax()))}. Set logs.empty_action to what that stands "
            "for, such as none."
        )


def _tell_of_rows(engine: Engine, answers: Answers, report: Report) -> None:
    spine, merged = answers.spine, np.asarray(answers.rows["merged"])
    own, name = spine.tables.own, spine.tables.decisions.name
    ((logged, unlisted),) = engine.rows(
        f"{spine.episodes} SELECT COUNT(*), COUNT(*) - COUNT(listed) "
        f"FROM _logged LEFT JOIN _episodes USING ({spine.id})"
    )
    if own and unlisted:
        report.warnings.append(
            f"{unlisted:,} rows of {name} belong to no row of {own.name}, so their episodes have "
            "no facts and no end. If they are not wanted, leave them out with a query."
        )
    if outside := logged - int(merged.sum()):
        report.warnings.append(
            f"{outside:,} rows of {name} lie before their episode's start or after its end, and "
            "are in no period."
        )
    if repeats := int((merged - 1).clip(0).sum()):
        report.notes.append(
            f"{repeats:,} rows of {name} repeat a decision, and add to its amounts."
        )


def _check_survivors(answers: Answers, report: Report) -> None:
    """An open episode's last decision has no reward yet. So where each customer gets one offer,
    only the offers to those who left are learnt from, and none seems to keep anyone.

    An end is selected as far as the like decisions of episodes that went on are still waiting.
    """
    rows, steps = answers.rows, _steps(answers)
    closing, waiting = np.asarray(rows["closing"]), np.asarray(rows["stop"].is_null())
    moment = rows["moment"].to_numpy()
    like = steps * AGES + np.sort(moment).searchsorted(moment) * AGES // len(moment)
    lost = np.bincount(like, waiting) / np.bincount(like, ~closing).clip(1)
    selected, used = lost[like[closing]].sum(), (~waiting[steps == 0]).sum()
    if selected > max(MOST_SELECTED * closing.sum(), MATERIAL * used):
        report.doubts.append(
            f"{waiting.sum():,} open episodes have a last decision with no reward yet, while those "
            "that ended have theirs, so the decisions that are used lean towards an end. Set "
            "logs.every. Or take `ends` out of logs.tables, and set logs.follow_up to how long a "
            "decision's reward is counted"
        )


def _check_lateness(answers: Answers, report: Report) -> None:
    """An episode that ends before its action is due looks as if doing nothing had ended it."""
    spine, late = answers.spine, pc.mean(answers.rows["late"]).as_py() or 0
    share = late / spine.clock.length(spine.params.every or 0)
    if share * pc.mean(answers.rows["closing"]).as_py() > MATERIAL / 2:
        report.doubts.append(
            f"actions come {share:.0%} of the way into their periods, and many episodes end "
            "sooner, which would count for doing nothing. Shorten logs.every"
        )


def _check_same_days(engine: Engine, spine: Spine, paying: set[str], report: Report) -> None:
    """A decision with only a date is credited with all of that day. A payment in the morning would
    then seem to come of the afternoon's call of thanks."""
    tables, timed = spine.tables, partial(has_hours, engine, spine.clock)
    if timed(tables.decisions, tables.time):
        return
    same = " AND ".join(f"d.{name} = e.{name}" for name in spine.ids)
    for table in tables.events:
        if table.name not in paying or not timed(table, str(table.named("time"))):
            continue
        after = f"({spine.when(table)} - d.moment)"
        found = engine.rows(
            f"{spine.episodes} SELECT COUNT(CASE WHEN {after} < {DAY} THEN 1 END), "
            f"COUNT(CASE WHEN {after} >= {DAY} THEN 1 END) "
            f"FROM _episodes AS e {spine.with_facts()} JOIN _logged AS d ON {same} "
            f"JOIN {table} ON {spine.matches(table)} AND {after} >= 0 AND {after} < {7 * DAY} "
            "GROUP BY d.a0"
        )
        counts = np.reshape(found, (-1, 2))  # [actions, that day and the rest of the week]
        if counts.sum(0).all() and _differ(counts):
            report.doubts.append(
                f"{tables.decisions.name}.{tables.time} has no hour, and some actions have many "
                f"{table.name} on their own day, which may have come first. Add the hour of the "
                "decisions, in a query"
            )


def _differ(counts: np.ndarray) -> bool:
    test = chi2_contingency(counts)
    moved = abs(counts - test.expected_freq)[:, 0].sum() / counts.sum()
    return bool(test.pvalue < UNLIKELY and moved > MATERIAL)


def _tell_of_idle(engine: Engine, spine: Spine, terms: Mapping[str, Made], report: Report) -> None:
    """Episodes that have no decision. Those that are still open may yet get one."""
    begun, until = f"COALESCE(began, 0) < {spine.until}", spine.until
    over = f"ends < {until}" if spine.says_ends else "TRUE"
    ((total, idle, finished),) = engine.rows(
        f"{spine.episodes} SELECT COUNT(*), COUNT(*) - COUNT(first_taken), "
        f"COUNT(CASE WHEN first_taken IS NULL AND {over} THEN 1 END) FROM _episodes WHERE {begun}"
    )
    if not idle:
        return
    shares = {name: _idle_share(engine, spine, made) for name, made in terms.items()}
    name, share = max(shares.items(), key=lambda each: each[1], default=("", 0))
    said = f"{idle:,} of {total:,} episodes have no decision, and are left out"
    said += f". They hold {share:.0%} of {name}" if share >= 0.005 else ""
    remedy = "To learn from them too, set logs.every and logs.empty_action"
    if max(finished / total, share) > MATERIAL:
        report.doubts.append(
            f"{said}. {remedy}. If no decision was ever due for them, leave them out with a query"
        )
    else:
        (report.warnings if finished or share else report.notes).append(f"{said}. {remedy}.")


def _idle_share(engine: Engine, spine: Spine, made: Made) -> float:
    table = spine.tables[made.table]
    if made.of_actions or spine.tables.links[table].parent is not None:
        return 0
    amount = f"ABS({table.value(made.column)})" if made.column else "CAST(1 AS DOUBLE)"
    counted = [f"{spine.when(table)} < {spine.until}"] if table.params.time else ["TRUE"]
    if made.kind is not None:
        counted.append(f"{kind_of_event(table, str(table.named('by')))} = {literal(made.kind)}")
    ((idle, total),) = engine.rows(
        f"{spine.episodes} "
        f"SELECT SUM(CASE WHEN e.first_taken IS NULL THEN {amount} END), SUM({amount}) "
        f"FROM _episodes AS e JOIN {table} ON {spine.matches(table)} WHERE {' AND '.join(counted)}"
    )
    return (idle or 0) / (total or 1)
