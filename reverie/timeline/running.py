"""Running the queries, and laying their answers side by side."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from reverie.dataset.arithmetic import calculate, operands
from reverie.dataset.spec import Made
from reverie.logs.checks.report import listed
from reverie.logs.formats.nested import try_cast
from reverie.runtime.errors import ReverieError
from reverie.timeline.engine import NUMBERS, Engine, commas
from reverie.timeline.spine import Spine
from reverie.timeline.tallies import tally_query
from reverie.timeline.terms import formulas

ENDED = "terminated"


@dataclass(frozen=True, eq=False)
class Answers:
    """A row for each decision, in the order of the ids and then of time."""

    spine: Spine
    rows: pa.Table
    """The columns of _spine."""
    features: dict[str, pa.Array]
    roles: dict[str, pa.Array]
    """Columns that have a role, such as the logging policy's version."""
    terms: dict[str, np.ndarray]

    def table(self) -> pa.Table:
        """As flat logs. A reward's column is named by its formula."""
        tables, rows = self.spine.tables, self.rows
        columns = {}
        for name, id_column in zip(tables.episode, self.spine.ids, strict=True):
            is_number = (tables.own or tables.decisions).kinds.get(name) in NUMBERS
            is_number |= tables.decisions.kinds[name] in NUMBERS
            whole = try_cast(rows[id_column].combine_chunks(), pa.int64()) if is_number else None
            exact = whole is not None and pc.all(pc.equal(whole.cast(pa.string()), rows[id_column]))
            columns[name] = whole if exact and exact.as_py() else rows[id_column]
        columns[tables.time] = self.spine.clock.column(rows["moment"].combine_chunks())
        columns |= self.features | self.roles
        for place, name in enumerate(tables.action):
            action, kind = rows[f"a{place}"], tables.decisions.kinds[name]
            columns[name] = action.cast(
                {"whole": pa.int64(), "flag": pa.bool_()}.get(kind, action.type)
            )
        columns |= {each: self._earned(each) for each in formulas(self.spine.params)}
        if self.spine.says_ends:
            columns[ENDED] = rows["closing"]
        return pa.table(columns)

    def episode(self, row: int) -> str:
        ids = [self.rows[name][row].as_py() for name in self.spine.ids]
        return f"{listed(self.spine.tables.episode)} {listed(ids)}"

    def _earned(self, formula: str) -> pa.Array:
        names = [formula] if formula in self.terms else operands(formula)
        terms = {
            x: self.terms[x] if x in self.terms else _numbers(self.features[x], x) for x in names
        }
        earned = terms[formula] if formula in terms else calculate(formula, terms)
        pending = np.asarray(self.rows["stop"].is_null())
        earned = np.broadcast_to(earned, len(pending))
        # A row with no action yet is no decision, and has no cost.
        acted = np.asarray(self.rows["a0"].is_valid()) | (
            self.spine.params.empty_action is not None
        )
        if (blank := ~np.isfinite(earned) & ~pending & acted).any():
            row = int(blank.argmax())
            cause = next(
                (f"{x} is blank" for x in terms if np.isnan(terms[x][row])), "it divides by 0"
            )
            raise ReverieError(
                f"{formula} has no value for {blank.sum():,} decisions: in {self.episode(row)}, "
                f"{cause}. If a blank stands for a number, such as 0, set logs.empty_reward to it."
            )
        return pa.array(earned, mask=pending | ~np.isfinite(earned))


def run(
    engine: Engine,
    spine: Spine,
    features: Mapping[str, Made],
    terms: Mapping[str, Made],
    roles: Mapping[str, Made],
) -> Answers:
    own = [made for made in (*features.values(), *roles.values()) if made.how == "fact"]
    spine = replace(
        spine,
        summed=[*{made.column: None for made in terms.values() if made.of_actions}],
        carried=[*{made.column: None for made in own if made.of_actions}],
    )
    every = (*features.values(), *terms.values(), *roles.values())
    facts = [
        *{x: None for x in every if x.how in ("fact", "age") and x.column and not x.of_actions}
    ]
    rows = _spine_rows(engine, spine, facts)
    known = {made: rows[f"f{place}"] for place, made in enumerate(facts)}
    known |= {x: rows[f"c{spine.carried.index(x.column)}"] for x in own if x.of_actions}
    earned: dict[Made, pa.ChunkedArray] = {}
    for table in (spine.tables.decisions, *spine.tables.events):
        before = [x for x in features.values() if x.table == table.name and x.how != "fact"]
        after = [*{x: None for x in terms.values() if x.table == table.name and not x.of_actions}]
        if before or after:
            for made in (*before, *after):
                _ = made.column and table.need(made.column, f"tables.{table.name}")
            answer = _in_order(engine.fetch(tally_query(spine, table, before, after)), spine)
            if len(answer) != len(rows):
                raise ReverieError(f"{engine.name} changed while it was read. Read it again.")
            columns = answer.columns[len(spine.ids) + 1 :]
            known |= zip(before, columns, strict=False)
            earned |= zip(after, columns[len(before) :], strict=True)
    answers = Answers(spine, rows, {}, {name: known[made] for name, made in roles.items()}, {})
    _refuse_clashes(answers)
    for name, made in features.items():
        answers.features[name] = _feature(answers, made, known.get(made))
    for name, made in terms.items():
        answers.terms[name] = _term(answers, made, earned.get(made, known.get(made)))
    return answers


def _spine_rows(engine: Engine, spine: Spine, facts: list[Made]) -> pa.Table:
    values = []
    for made in facts:
        table = spine.tables[made.table]
        column = table.need(made.column, f"tables.{table.name}")
        values.append(
            spine.clock.moment(table, column) if made.how == "age" else table.value(column)
        )
    same = " AND ".join(f"s.{name} = e.{name}" for name in spine.ids)
    selected = commas(["s.*", *(f"{x} AS f{i}" for i, x in enumerate(values))])
    rows = engine.fetch(
        f"{spine.decisions} SELECT {selected} "
        f"FROM _spine AS s JOIN _episodes AS e ON {same} {spine.with_facts('s.moment')}"
    )
    return _in_order(rows, spine)


def _in_order(answer: pa.Table, spine: Spine) -> pa.Table:
    """Engines sort text in their own ways, so Arrow does it."""
    return answer.sort_by([(name, "ascending") for name in (*spine.ids, "moment")])


def _refuse_clashes(answers: Answers) -> None:
    spine, clashes = answers.spine, np.flatnonzero(answers.rows["clash"].fill_null(False))
    if len(clashes):
        time = spine.clock.shown(answers.rows["moment"][clashes[0]].as_py())
        when, remedy = (
            ("in the period from", "Shorten logs.every, or") if spine.params.every else ("at", "")
        )
        raise ReverieError(
            f"{answers.episode(clashes[0])} has two different values of "
            f"{listed(spine.tables.action)} {when} {time}, and there are {len(clashes):,} such "
            f"decisions. {f'{remedy} make' if remedy else 'Make'} them one action, with a query."
        )


def _feature(answers: Answers, made: Made, values: pa.ChunkedArray | None) -> pa.Array:
    if made.how == "formula":
        read = {name: _numbers(answers.features[name], name) for name in operands(made.column)}
        found = calculate(made.column, read)
        return pa.array(found, mask=~np.isfinite(found))
    if made.how not in ("age", "since"):
        return values
    origin = answers.rows["origin"]
    then = (
        origin if values is None else values if made.how == "age" else pc.coalesce(values, origin)
    )
    elapsed = pc.subtract(answers.rows["moment"], then).cast(pa.float64(), safe=False)
    return pa.array(answers.spine.clock.in_units(elapsed.to_numpy()), from_pandas=True)


def _term(answers: Answers, made: Made, values: pa.ChunkedArray | None) -> np.ndarray:
    rows, spine = answers.rows, answers.spine
    if made.of_actions:
        spent = _numbers(rows[f"s{spine.summed.index(made.column)}"], made.column)
        term = np.where(np.asarray(rows["merged"]) > 0, spent, 0)
    else:
        term = _numbers(values, made.column)
        term = np.where(np.asarray(rows["closing"]), term, 0) if made.how == "fact" else term
    empty = spine.params.empty_reward
    return np.where(np.isnan(term), empty, term) if isinstance(empty, float) else term


def _numbers(values: pa.ChunkedArray, name: str) -> np.ndarray:
    if (numbers := try_cast(values, pa.float64())) is None:
        raise ReverieError(f"{name} is used in arithmetic, but does not hold numbers.")
    return numbers.to_numpy(zero_copy_only=False)
