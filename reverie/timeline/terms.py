"""The names in a reward or an outcome, such as payments.paid, tickets.complaint and cost."""

from collections.abc import Mapping
from itertools import product

import numpy as np

from reverie.dataset.arithmetic import calculate, operands
from reverie.dataset.spec import Made
from reverie.dataset.values import name_key
from reverie.logs.params import LogsParams
from reverie.runtime.errors import ReverieError, suggestion
from reverie.timeline.engine import NUMBERS
from reverie.timeline.survey import Kind
from reverie.timeline.tables import Table, Tables


class NoReward(ReverieError):
    """All else is in order, and only the user can say what a decision earns."""


def formulas(params: LogsParams) -> list[str]:
    """The reward's, then each outcome's."""
    return list(dict.fromkeys(filter(None, (params.columns.reward, *params.outcomes))))


def possible_terms(tables: Tables, kinds: Mapping[Table, list[Kind]]) -> dict[str, Made]:
    """By name. Where two things share one, the later here has it."""
    terms: dict[str, Made] = {}
    for table in tables.facts:
        terms |= {
            f"{table.name}.{x}": Made(how="fact", table=table.name, column=x)
            for x in _amounts(tables, table)
        }
    for table in tables.events:
        names = [kind.name for kind in kinds.get(table, ()) if kind.name]
        for kind in (*names, None):
            prefix = table.name if kind is None else f"{table.name}.{kind}"
            count = Made(how="count", table=table.name, kind=kind)
            terms |= {f"{prefix}.count": count, prefix: count}
            terms |= {
                f"{prefix}.{x}": Made(how="sum", table=table.name, column=x, kind=kind)
                for x in _amounts(tables, table)
            }
    table = tables.decisions
    for column in _amounts(tables, table):
        own = Made(how="sum", table=table.name, column=column, of_actions=True)
        terms |= {f"{table.name}.{column}": own, column: own}
    return terms


def find_terms(
    params: LogsParams, possible: Mapping[str, Made], features: Mapping[str, Made] | None = None
) -> dict[str, Made]:
    """Those that the formulas name. Given the `features`, any other name must be one of them."""
    spelt, found = {name_key(name): made for name, made in possible.items()}, {}
    for formula in formulas(params):
        for name in [formula] if formula in possible else operands(formula):
            if made := possible.get(name) or spelt.get(name_key(name)):
                found[name] = made
            elif features is not None and name not in features:
                setting = "columns.reward" if formula == params.columns.reward else "outcomes"
                known = [x for x in possible if not x.endswith(".count")]
                raise ReverieError(
                    f"logs.{setting} names {name}, which is no column of numbers and no kind of "
                    f"event. {suggestion(name, known[:200])}"
                )
    return found


def refuse_misused_facts(params: LogsParams, terms: Mapping[str, Made], tables: Tables) -> None:
    """A fact is paid once, at the end. That cannot be meant of a rate, or of one that changes."""
    facts = [name for name, made in terms.items() if made.how == "fact"]
    for formula, name in product(formulas(params), facts):
        names, made = [formula] if formula in terms else operands(formula), terms[name]
        if name not in names:
            continue
        flows = [x for x in names if x in terms and x not in facts]
        is_rate = any(_interact(formula, name, flow) for flow in flows)
        if is_rate or not tables.is_static(tables[made.table]):
            raise ReverieError(
                f"In {formula}, {name} would be counted only once, at an episode's end. For its "
                f"value at each decision, write {made.column} without the table's name. For what "
                "each decision earned, use a table of events."
            )


def _interact(formula: str, one: str, other: str) -> bool:
    """Whether the effect of one operand depends on the other, as in a product."""
    values = dict.fromkeys(operands(formula), np.full(4, 5.0))
    values |= {one: np.array([2.0, 2, 3, 3]), other: np.array([7.0, 11, 7, 11])}
    return not np.isclose(calculate(formula, values) @ [1, -1, -1, 1], 0)


def _amounts(tables: Tables, table: Table) -> list[str]:
    skipped = {*tables.keys_of(table), table.named("time"), table.named("by")}
    return [x for x, kind in table.kinds.items() if kind in NUMBERS and x not in skipped]
