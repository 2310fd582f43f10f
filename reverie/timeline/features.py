"""Which features the timeline makes, and what each is called."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping

import numpy as np

from reverie.dataset.arithmetic import calculate, operands, renamed
from reverie.dataset.privacy import may_name
from reverie.dataset.spec import Made
from reverie.dataset.values import name_key, to_label
from reverie.logs import limits
from reverie.logs.checks.report import Report, listed
from reverie.logs.names import LIKE_AN_ID, fits
from reverie.runtime.errors import ReverieError, suggestion
from reverie.timeline.balances import LEFT
from reverie.timeline.engine import DATES, NUMBERS, Engine
from reverie.timeline.leaks import Column, goes_with_action, is_among, late_columns, late_facts
from reverie.timeline.spine import Spine
from reverie.timeline.survey import Kind, find_kinds
from reverie.timeline.tables import Table

WINDOWS = {
    **{"second": ("1min", "10min"), "minute": ("10min", "60min"), "hour": ("6h", "24h")},
    **{"day": ("7d", "28d"), "week": ("4w", "13w")},
}
MOST_KINDS, MOST_FEATURES = 20, 500
SERIAL = re.compile(r"(.*_)?(no|number|key|uuid|upc|ean|serial|index)|id|unnamed:_\d+")
"""Numbers that name a thing. The importer has no use for them."""

Named = Iterator[tuple[str, Made]]


class FeatureChoice:
    """`taken` are the columns that have another role. What is left out goes in the report."""

    def __init__(
        self,
        engine: Engine,
        spine: Spine,
        kinds: Mapping[Table, list[Kind]],
        taken: Collection[Column],
        report: Report,
    ) -> None:
        self._engine, self._spine, self._kinds, self._report = engine, spine, kinds, report
        self._tables, self._params, self._taken = spine.tables, spine.params, taken
        self._units = f"{spine.clock.unit}s"

    def features(self, reserved: Collection[str]) -> dict[str, Made]:
        params, tables = self._params, self._tables
        events = (each for table in tables.events for each in self._of_events(table))
        found = dict([*self._of_facts(reserved), *events, *self._of_actions()])
        # A reward such as payments.count has a column of that name.
        found = {name + "_so_far" * (name in reserved): made for name, made in found.items()}
        balances = (name + LEFT for name, made in found.items() if made.how == "fact")
        self._check_patterns([*found, *params.features, *balances])
        for name, formula in params.features.items():
            if name in found or name in reserved:
                raise ReverieError(
                    f"logs.features.{name} has the name of a column. Choose another."
                )
            found[name] = _formula(name, formula, found)
        wanted = params.columns.observation
        kept = {
            x for x in found if (wanted is None or fits(wanted, x)) and not fits(params.ignore, x)
        }
        for name, made in reversed(found.items()):  # what a formula reads is a feature too
            kept |= {*operands(made.column)} if made.how == "formula" and name in kept else set()
        if len(kept) > MOST_FEATURES:
            raise ReverieError(
                f"The tables give {len(kept):,} features, and the limit is {MOST_FEATURES}. List "
                "some columns in logs.ignore, or set logs.windows to one length."
            )
        return {name: made for name, made in found.items() if name in kept}

    def _of_facts(self, reserved: Collection[str]) -> Named:
        tables = self._tables
        columns = [(table, x) for table in tables.facts for x in self._free(table)]
        suspects = [each for each in columns if not is_among(self._params.known_before, *each)]
        columns = self._without(columns, late_facts(self._engine, self._spine, suspects))
        columns += self._of_the_decision()
        uses = Counter(map(name_key, (*reserved, *(column for _, column in columns))))
        for table, column in columns:
            name = (column if uses[name_key(column)] == 1 else f"{table.name}.{column}").strip()
            made = Made(
                how="fact", table=table.name, column=column, of_actions=table is tables.decisions
            )
            if table.kinds[column] not in DATES:
                yield name, made
            elif not (self._spine.clock.counts or made.of_actions):
                yield f"{self._units}_since_{name}", made.model_copy(update={"how": "age"})
        yield f"{self._units}_since_start", Made(how="age")

    def _of_the_decision(self) -> list[Column]:
        """They are written with it, so they may as well follow from it, and today's has no row."""
        table, params = self._tables.decisions, self._params
        vouched = (*params.known_before, *(x for x in params.columns.observation or () if x != "*"))
        known = [
            x for x in table.kinds if is_among(vouched, table, x) and x not in self._own(table)
        ]
        others = [x for x in self._free(table) if x not in known]
        self._report.left_out |= {f"{table.name}.{x}": "written with the decision" for x in others}
        if unsettled := goes_with_action(self._engine, self._spine, others):
            self._report.doubts.append(
                f"{listed(unsettled)} of {table.name} goes with the action, and is left out. If it "
                "was known before the decision, list it in logs.known_before; if not, in "
                "logs.ignore"
            )
        if known and params.every:
            raise ReverieError(
                f"{table.name}.{known[0]} cannot be a feature under logs.every, since a period "
                "with no action has no row. Take it from a table of facts or events."
            )
        return [(table, column) for column in known]

    def _of_events(self, table: Table) -> Named:
        by, free = table.named("by"), self._free(table, events=True)
        vouched = self._params.known_before
        suspects = [x for x in (*free, by) if x and not is_among(vouched, table, x)]
        late = late_columns(self._engine, self._spine, table, suspects)
        late = {(table, x): "a date" for x in free if table.kinds[x] in DATES} | late
        columns = [column for _, column in self._without([(table, x) for x in free], late)]
        kinds = self._kinds[table] if by else [Kind(None, 0, 0, frozenset(table.kinds))]
        if (table, by) in late:
            self._without([(table, str(by))], late)
            kinds = [Kind(None, 0, 0, frozenset(table.kinds))]
        for kind in self._common(table, kinds):
            prefix = table.name if kind.name is None else f"{table.name}.{kind.name}"
            base = Made(how="count", table=table.name, kind=kind.name)
            yield from self._counted(prefix, base)
            for column in filter(kind.filled.__contains__, columns):
                yield from self._valued(f"{prefix}.{column}", table, column, base)

    def _of_actions(self) -> Named:
        table, params = self._tables.decisions, self._params
        base = Made(how="count", table=table.name, of_actions=True)
        first, kinds = self._tables.action[0], []
        if len(self._tables.action) == 1 and params.actions != "continuous":
            kinds = find_kinds(self._engine, self._spine, table, first)
        if not kinds or (table.kinds[first] in NUMBERS and len(kinds) > limits.FEW_NUMBERS):
            for column in self._tables.action:
                yield from self._valued(column, table, column, base)
            return
        for kind in self._common(table, kinds):
            if params.empty_action is None or to_label(kind.name) != to_label(params.empty_action):
                of_kind = base.model_copy(update={"kind": kind.name})
                yield from self._counted(f"{first}.{kind.name}", of_kind)

    def _counted(self, prefix: str, made: Made) -> Named:
        yield from self._totals(f"{prefix}.count", made)
        yield f"{prefix}.{self._units}_since", made.model_copy(update={"how": "since"})

    def _valued(self, prefix: str, table: Table, column: str, base: Made) -> Named:
        if table.kinds[column] in NUMBERS and not is_among(self._params.categorical, table, column):
            total = base.model_copy(update={"how": "sum", "column": column})
            yield from self._totals(f"{prefix}.sum", total)
        yield f"{prefix}.last", base.model_copy(update={"how": "last", "column": column})

    def _totals(self, name: str, made: Made) -> Named:
        clock, given = self._spine.clock, self._params.windows
        yield name, made
        for window in WINDOWS[clock.unit] if given is None else given:
            label = window.replace(" ", "") if isinstance(window, str) else f"{window:g}"
            length = clock.length(window) / clock.length(1)
            yield f"{name}_{label}", made.model_copy(update={"window": length})

    def _common(self, table: Table, kinds: list[Kind]) -> list[Kind]:
        """A feature's name is public, so a kind that is rare or looks like an id gets none."""
        kept = [x for x in kinds if x.name is None or may_name(x.name, x.owners)][:MOST_KINDS]
        if len(kept) < len(kinds):
            self._report.notes.append(
                f"{table.name} has {len(kinds):,} kinds, and {len(kept)} give features: the "
                "commonest, of those that are not rare and do not look like an address or an id."
            )
        return sorted(kept, key=lambda kind: kind.name or "")

    def _own(self, table: Table) -> set[str | None]:
        tables = self._tables
        roles = {*tables.keys_of(table), *map(table.named, ("time", "by", "starts", "ends"))}
        return roles | ({tables.time, *tables.action} if table is tables.decisions else set())

    def _free(self, table: Table, events: bool = False) -> list[str]:
        """The columns that could give features."""
        params, free = self._params, []
        for column, kind in table.kinds.items():
            name, key = f"{table.name}.{column}", name_key(column)
            is_id = SERIAL.fullmatch(key) or (events and LIKE_AN_ID.fullmatch(key))
            if column in self._own(table) or (table, column) in self._taken:
                continue
            if is_among(params.ignore, table, column):
                self._report.left_out[name] = "in logs.ignore"
            elif kind == "other":
                self._report.left_out[name] = "neither a number, a text nor a date"
            elif is_id and not is_among((*params.categorical, *params.numeric), table, column):
                self._report.left_out[name] = "an id"
            else:
                free.append(column)
        return free

    def _without(self, columns: list[Column], late: Mapping[Column, str]) -> list[Column]:
        found = {f"{t.name}.{c}": late[t, c] for t, c in columns if (t, c) in late}
        self._report.left_out |= found
        return [each for each in columns if each not in late]

    def _check_patterns(self, features: list[str]) -> None:
        columns = [(table.name, x) for table in self._tables.links for x in table.kinds]
        names = [*features, *(x for _, x in columns), *(f"{table}.{x}" for table, x in columns)]
        settings = ("ignore", "known_before", "categorical", "numeric")
        given = {name: getattr(self._params, name) for name in settings}
        for setting, patterns in (
            given | {"columns.observation": self._params.columns.observation}
        ).items():
            known = features if "." in setting else names
            for pattern in filter(None, patterns or ()):
                if not any(fits((pattern,), name) for name in known):
                    hint = suggestion(pattern, known[:200])
                    raise ReverieError(
                        f"logs.{setting} names {pattern}, which no table has. {hint}"
                    )


def _formula(name: str, formula: str, features: Mapping[str, Made]) -> Made:
    """With each operand under its feature's own name. payments.paid is its sum so far."""
    known = {f"{made.table}.{made.column}": x for x, made in features.items() if made.how == "fact"}
    known |= {x: x for x in features}
    spelt, names = {name_key(x): feature for x, feature in known.items()}, {}
    for operand in operands(formula):
        spellings = (operand + end for end in ("", ".sum", ".count", "_so_far", ".count_so_far"))
        matches = (known.get(x) or spelt.get(name_key(x)) for x in spellings)
        if (found := next(filter(None, matches), None)) is None:
            raise ReverieError(
                f"logs.features.{name} names {operand}, which is no feature. "
                f"{suggestion(operand, [*features][:200])}"
            )
        names[operand] = found
    if not names:
        raise ReverieError(f"logs.features.{name} must be arithmetic over other features.")
    calculate(formula, dict.fromkeys(names, np.ones(1)))
    return Made(how="formula", column=renamed(formula, names))
