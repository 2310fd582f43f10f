"""The timeline: first made from a warehouse's past, and then made again for today's decisions."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from reverie.dataset.arithmetic import operands
from reverie.dataset.spec import Made
from reverie.dataset.values import to_label
from reverie.logs.checks.report import Report, listed
from reverie.logs.names import USUAL, squeezed
from reverie.logs.params import LogsParams
from reverie.runtime.errors import ReverieError
from reverie.timeline import survey
from reverie.timeline.accounting import account
from reverie.timeline.balances import add_balances
from reverie.timeline.clock import Clock
from reverie.timeline.engine import Engine
from reverie.timeline.features import FeatureChoice
from reverie.timeline.leaks import is_among
from reverie.timeline.present import find_present
from reverie.timeline.running import ENDED, Answers, run
from reverie.timeline.snapshot import Asked, Timeline
from reverie.timeline.spine import Spine
from reverie.timeline.tables import Tables
from reverie.timeline.terms import (
    NoReward,
    find_terms,
    formulas,
    possible_terms,
    refuse_misused_facts,
)
from reverie.timeline.today import openings, recent_uses

ROLES = ("policy_id", "propensity", "legal", "cluster", "weight")
FLAGS = ("terminated", "truncated", "done")
"""Of a decision's row. They say how episodes end where no table has `ends`."""
RESERVED = (ENDED, "reward", "step", "previous_action", "previous_reward")


def build(engine: Engine, params: LogsParams) -> Timeline:
    report, tables = Report(), Tables(engine, params)
    params, clock = _with_reward(params, tables), Clock(engine, tables, params)
    dates_only = survey.find_dates_only(engine, tables, clock, params)
    clock.count_at_end_of_day(dates_only)
    spine = _checked_spine(engine, tables, clock, params, params.until, "logs.until", report)
    kinds = survey.kinds_of_events(engine, spine)
    possible, roles = possible_terms(tables, kinds), _find_roles(spine)
    refuse_misused_facts(params, find_terms(params, possible), tables)
    paid = [x for x in find_terms(params, possible).values() if x.of_actions or x.how == "fact"]
    taken = {(tables[made.table], made.column) for made in (*paid, *roles.values())}
    reserved = (*tables.episode, tables.time, *tables.action, *formulas(params), *RESERVED)
    reserved += tuple(made.column for made in roles.values())
    features = FeatureChoice(engine, spine, kinds, taken, report).features(reserved)
    terms = find_terms(params, possible, features)
    answers = run(engine, spine, features, terms, {x.column: x for x in roles.values()})
    if not len(answers.rows):
        raise ReverieError(f"{tables.decisions.name} has no decision before the cut-off.")
    account(engine, answers, terms, report)
    features = _known_in_time(answers, features, report)
    if params.columns.observation is None:
        features |= add_balances(answers, features, terms)
    _describe(answers, features, dates_only, report)
    report.columns |= {role: made.column for role, made in roles.items()}
    settled = _settled(spine, dates_only, report.columns)
    return Timeline(answers.table(), features, settled, report, spine.says_ends)


def rebuild(
    engine: Engine, params: LogsParams, features: Mapping[str, Made], asked: Asked
) -> Timeline:
    """With a policy's own settings and features. Nothing is inferred from these tables."""
    tables, deciding = Tables(engine, params), asked.since is None
    clock, at = Clock(engine, tables, params), params.until if asked.at is None else asked.at
    clock.count_at_end_of_day({name for name, x in params.tables.items() if x.dates_only})
    setting = "at" if deciding else "logs.until"
    spine = _checked_spine(engine, tables, clock, params, at, setting, Report(), deciding)
    since = None if deciding else clock.read(asked.since, "--since")
    spine = replace(spine, up_to_date=asked.up_to_date, since=since)
    only = {str(x) for each in asked.only for x in (each, to_label(each))}
    if only and len(spine.ids) == 1:
        spine = replace(spine, only=engine.listing(sorted(only)))
    # A kind of event that a reward names may not have happened in these tables.
    names = [name for formula in formulas(params) for name in operands(formula)]
    kinds = survey.kinds_of_events(engine, spine)
    terms = find_terms(params, possible_terms(tables, kinds))
    absent = [name for name in names if name not in terms and name not in features]
    for name in absent:
        table = next((x for x in kinds if name.startswith(f"{x.name}.")), None)
        if table is None:
            raise ReverieError(f"The policy's reward needs {name}, which {engine.name} lacks.")
        if column := table.find(name.rpartition(".")[2]):
            raise ReverieError(f"The policy's reward needs numbers in {table.name}.{column}.")
        terms[name] = Made(how="count", table=table.name, kind=name)
    roles = {made.column: made for made in _find_roles(spine, insist=False).values()}
    answers = run(engine, spine, features, terms, roles)
    params = params.model_copy(update={"until": clock.shown(spine.until)})
    timeline = Timeline(answers.table(), dict(features), params, Report(), spine.says_ends)
    if not deciding:
        return timeline._replace(openings=openings(engine, answers))
    return timeline._replace(
        table=_begun(timeline.table, tables, params, features),
        uses=recent_uses(engine, spine, at, asked.span),
    )


def _begun(
    table: pa.Table, tables: Tables, params: LogsParams, features: Mapping[str, Made]
) -> pa.Table:
    """Where no start is given, an episode with no past has not begun if a date among its facts
    lies in the future."""
    if tables.own and tables.own.params.starts:
        return table
    for name, made in features.items():
        is_date = made.how == "age" and made.column and tables.is_static(tables[made.table])
        if is_date and not is_among(params.known_before, tables[made.table], made.column):
            if (pc.min(table[name]).as_py() or 0) >= 0:
                continue
            rows = table.select([*tables.episode, name]).to_pandas()
            has_past = rows.duplicated([*tables.episode], keep=False)
            table = table.filter((has_past | ~(rows[name] < 0)).to_numpy())
    return table


def _checked_spine(
    engine: Engine,
    tables: Tables,
    clock: Clock,
    params: LogsParams,
    until: Any,
    setting: str,
    report: Report,
    deciding: bool = False,
) -> Spine:
    survey.refuse_repeated_keys(engine, tables, clock)
    if until is not None:
        moment = clock.read(until, setting)
    else:
        exact = bool(params.every) or params.follow_up is not None
        moment = find_present(engine, tables, clock, setting, deciding, exact)
    spine = Spine(tables, clock, params, moment, deciding)
    if deciding and survey.last_action(engine, spine) == moment:
        spine = replace(spine, until=moment + 1)  # A second run sees what the first one led to.
    survey.refuse_changing_keys(engine, spine)
    survey.check_rows(engine, spine, report)
    if params.every:
        survey.check_schedule(engine, spine)
    return spine


def _with_reward(params: LogsParams, tables: Tables) -> LogsParams:
    for name in ("stages", "late_rewards"):
        if getattr(params, name):
            raise ReverieError(f"logs.{name} cannot go with logs.tables. Leave it out.")
    if params.columns.reward is not None:
        return params
    if not (reward := tables.decisions.find("reward")):
        known = [x for x in possible_terms(tables, {}) if "." in x and not x.endswith(".count")]
        raise NoReward(
            "Set logs.columns.reward to what a decision earns. It is arithmetic over "
            f"{listed(known, 30)}, and TABLE.KIND counts a kind of event."
        )
    return params.model_copy(
        update={"columns": params.columns.model_copy(update={"reward": reward})}
    )


def _find_roles(spine: Spine, insist: bool = True) -> dict[str, Made]:
    """Each is a column of the decisions, or else of the facts."""
    tables, params, found = spine.tables, spine.params, {}
    for role in (*ROLES, *FLAGS * (not spine.says_ends)):
        usual = (x for x in tables.decisions.kinds if squeezed(x) in USUAL[role])
        usual = (x for x in usual if not is_among(params.ignore, tables.decisions, x))
        given = getattr(params.columns, role)
        if not (name := next(usual, None) if given is None else given):
            continue
        # A period with no action has no row, so what the facts hold is surer.
        holders = (*tables.facts, tables.decisions)[:: 1 if params.every else -1]
        if table := next((x for x in holders if x.find(name)), None):
            own = table is tables.decisions
            found[role] = Made(
                how="fact", table=table.name, column=str(table.find(name)), of_actions=own
            )
        elif insist:
            tables.decisions.need(name, f"columns.{role}")
    return found


def _known_in_time(answers: Answers, features: dict[str, Made], report: Report) -> dict[str, Made]:
    """A date among the facts that lies after some decision was filled in or moved since."""
    tables, params = answers.spine.tables, answers.spine.params
    for name, made in features.items():
        if made.how == "age" and made.column and tables.is_static(table := tables[made.table]):
            later = (pc.min(answers.features[name]).as_py() or 0) < 0
            if later and not is_among(params.known_before, table, made.column):
                report.left_out[f"{table.name}.{made.column}"] = "a date after some decisions"
                del answers.features[name]
        elif made.how == "formula" and (lost := {*operands(made.column)} - answers.features.keys()):
            raise ReverieError(
                f"logs.features.{name} needs {min(lost)}, a date that lies after some decisions. "
                "If it was known beforehand, as a due date is, list it in logs.known_before."
            )
    return {name: made for name, made in features.items() if name in answers.features}


def _describe(answers: Answers, features: dict[str, Made], dated: set[str], report: Report) -> None:
    spine, tables = answers.spine, answers.spine.tables
    report.columns |= {"episode": tables.episode[0] if len(tables.episode) == 1 else tables.episode}
    report.columns |= {"time": tables.time, "action": tables.action}
    report.columns["reward"] = spine.params.columns.reward or ""
    for table, link in tables.links.items():
        count = sum(made.table == table.name for made in features.values())
        role = "events" if table in tables.events else "facts"
        role = "the decisions" if table is tables.decisions else f"{role} by {listed(link.columns)}"
        report.found[f"table {table.name}"] = f"{role}; {count} feature{'s' * (count != 1)}"
    report.found["cut-off"] = str(spine.clock.shown(spine.until))
    if dated:
        report.notes.append(
            f"The times of {listed(sorted(dated))} are dates alone, so each row counts from the "
            "end of its day."
        )


def _settled(spine: Spine, dates_only: set[str], columns: Mapping[str, Any]) -> LogsParams:
    """With all that was inferred, so that other days' tables are read in the same way."""
    params, tables = spine.params, spine.tables
    entries = {table.name: table.params for table in tables.links}
    if params.query:
        del entries[tables.decisions.name]
    entries |= {x: entries[x].model_copy(update={"dates_only": True}) for x in dates_only}
    given = params.model_dump(exclude_defaults=True)
    given["tables"] = {name: x.model_dump(exclude_defaults=True) for name, x in entries.items()}
    given["columns"] = given.get("columns", {}) | dict(columns)
    until = spine.clock.shown(spine.until)
    return LogsParams.model_validate(given | {"time_unit": spine.clock.unit, "until": until})
