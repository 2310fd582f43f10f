"""One pass over the files, into a `Table`."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import closing
from itertools import chain

import numpy as np
import pyarrow as pa

from reverie.dataset.arithmetic import calculate
from reverie.dataset.columns import Column, Matrix
from reverie.dataset.spec import ContinuousActions, Spec
from reverie.dataset.values import name_key
from reverie.logs.checks.report import Report, listed
from reverie.logs.formats.batch import Origins, RowBatch
from reverie.logs.formats.files import Source
from reverie.logs.formats.folders import natural
from reverie.logs.names import LATE, NEGATED, dotted_names, squeezed
from reverie.logs.params import LogsParams
from reverie.logs.reading.actions import ActionLog, LoggedActions
from reverie.logs.reading.candidates import CandidateLog
from reverie.logs.reading.cells import Cells
from reverie.logs.reading.design import unstated_cluster
from reverie.logs.reading.features import FeatureLog
from reverie.logs.reading.frames import FrameLog
from reverie.logs.reading.ids import Ids, joined
from reverie.logs.reading.legal import LegalLog
from reverie.logs.reading.roles import FLAGS, recognise
from reverie.logs.reading.shapes import Shape, find_shape
from reverie.logs.reading.stages import read_steps, with_stage_roles
from reverie.logs.reading.table import Table
from reverie.logs.reading.times import Times
from reverie.runtime.errors import ReverieError


def read_table(
    sources: list[Source],
    params: LogsParams,
    simulator: Spec | None,
    undecided: bool = False,
    blank: Sequence[str] = (),
) -> Table:
    """Roles are settled on the first batch. If a later one brings new columns, start again.

    Among `undecided` logs, a row with neither action nor reward always waits for its decision.
    The columns in `blank` may be absent.
    """

    def whole(batch: RowBatch) -> dict[str, Cells]:
        nothing = pa.nulls(len(batch))
        absent = {name: Cells((name,), nothing, batch.origin, None) for name in blank}
        return absent | cells_of(batch, sample, params)

    sample: dict[str, Cells] = {}
    shape, params = None, with_stage_roles(params)
    while True:
        with closing(read_steps(sources, params)) as batches:
            if (first := next(batches, None)) is None:
                raise ReverieError(f"{params.path} has no rows of data.")
            sample = whole(first) | sample
            reader = _Reader(first, sample, params, simulator, shape)
            if shape is None:
                surveyed = map(whole, read_steps(sources, params))
                shape = find_shape(surveyed, sample, reader.roles, reader.params)
                if shape != Shape({}):
                    columns = params.columns.model_copy(update=shape.columns)
                    params = params.model_copy(update={"columns": columns})
                    continue
            known = len(sample)
            for batch in chain([first], batches):
                cells = whole(batch)
                sample = sample | {name: cells[name] for name in cells if name not in sample}
                if len(sample) == known:
                    reader.add(batch, cells)
        if len(sample) == known:
            return reader.finish(undecided)


def cells_of(batch: RowBatch, known: Mapping[str, Cells], params: LogsParams) -> dict[str, Cells]:
    """The batch's columns, under the spelling that each first had. A map is opened into columns
    of its own where a setting names one of them."""
    absent = {name_key(name): name for name in known if name not in batch.columns}
    decimal, dotted = batch.stated.get("decimal", params.decimal), dotted_names(params)

    def opened(cells: Cells) -> list[Cells]:
        wanted = any(name.startswith(f"{name_key(cells.name)}.") for name in dotted)
        fields = cells.fields() if wanted else []
        return [part for field in fields for part in opened(field)] if fields else [cells]

    names = (name if name in known else absent.get(name_key(name), name) for name in batch.columns)
    columns = zip(names, batch.columns.values(), strict=True)
    whole = (Cells.of((name,), array, batch.origin, decimal) for name, array in columns)
    return {part.name: part for cells in whole for part in opened(cells)}


class _Reader:
    def __init__(
        self,
        first: RowBatch,
        sample: dict[str, Cells],
        params: LogsParams,
        simulator: Spec | None,
        shape: Shape | None,
    ) -> None:
        unset = LogsParams.model_fields.keys() - params.model_dump(exclude_defaults=True).keys()
        self.params = params.model_copy(
            update={k: x for k, x in first.stated.items() if k in unset}
        )
        self._report = Report(notes=[*first.notes, *filter(None, [shape and shape.why])])
        self._report.doubts += filter(None, [shape and shape.doubt])
        self._suspect, self._stated = shape and shape.suspect, first.stated
        self._header = [*sample, *first.images]
        self._frames = FrameLog.of(first, params)
        if self._frames:
            blind = params.columns.model_copy(update={"observation": (), "next_observation": None})
            params = params.model_copy(update={"columns": blind})
        self.roles = recognise(sample, first.origin.file, params, self._report)
        self._report.doubts += filter(None, [unstated_cluster(sample, self.roles, params)])
        if first.stated.get("observed"):
            self._report.observation_guessed = False
        if self._frames:
            self._report.columns["observation"] = self._frames.names[:1]
            self._report.notes.append("The observation is an image, so there are no features.")
        unread = first.images.keys() - (self._frames.names if self._frames else ())
        self._report.left_out |= dict.fromkeys(sorted(unread), "not part of the observation")
        if squeezed(self.roles.get("reward") or "") == LATE:
            self.params = self.params.model_copy(update={"late_rewards": True})
        simulated = simulator and isinstance(simulator.actions, ContinuousActions)
        continuous = self.params.actions == "continuous" or (simulated and not params.actions)
        self._origins = Origins()
        self._openings: list[int] = []
        self._columns: dict[str, Column] = defaultdict(Column)
        self._outcomes: dict[str, Column] = defaultdict(Column)
        self._keys = {name: Ids() for name in self.roles.episode}
        self._labels = {role: Ids() for role in ("policy_id", "cluster") if self.roles.get(role)}
        self._times = Times(params)
        self._propensity = Matrix()
        self._actions = ActionLog(listed(self.roles.action), bool(continuous), self.params)
        self._features = FeatureLog(self.params, typed=not first.stated.get("untyped"))
        self._legal = LegalLog(params.fallback_action)
        self._candidates = CandidateLog()
        self._terms: dict[str, Column] = defaultdict(Column)
        self._files: dict[str, set[str]] = defaultdict(set)
        """The columns that each file has had."""
        self._sparse: set[str] = set()
        """Flags that may be written only where they are true."""
        self._weighted = False

    def add(self, batch: RowBatch, cells: dict[str, Cells]) -> None:
        roles, rows = self.roles, len(batch)
        if batch.opens_episode:
            self._openings.append(self._origins.count)
        self._origins.add(batch.origin)
        self._report.notes += [note for note in batch.notes if note not in self._report.notes]
        if self._frames:
            self._frames.add(batch)
        elif batch.images and FrameLog.of(batch, self.params):
            raise ReverieError(f"{batch.origin.file} has images, which the logs before it lack.")
        for name in (*roles.action, *(roles.terms.values() or filter(None, [roles.get("reward")]))):
            if name not in cells and rows > 1:
                raise ReverieError(f"{batch.origin.file} has no column {name}, as other logs do.")

        self._files[batch.origin.file].update(cells)
        self._weighted |= roles.weight in cells and cells[roles.weight].labels()[0] != [1]

        def column(name: str) -> Cells:
            if roles.terms and name == roles.get("reward"):
                terms = {term: _single(column(x)).numbers() for term, x in roles.terms.items()}
                return Cells((name,), pa.array(self._reward(name, terms)), batch.origin, None)
            return cells.get(name) or Cells((name,), pa.nulls(rows), batch.origin, None)

        self._features.add(map(column, roles.observation), rows)
        if roles.following:
            pairs = ((column(now), column(then)) for now, then in roles.following.items())
            self._features.add_next(pairs, rows)
        self._actions.add([column(name) for name in roles.action], rows)
        for name, key in self._keys.items():
            key.add(column(name))
        for name in roles.outcomes:
            self._outcomes[name].append(column(name).numbers())
        for role, name in roles.single.items():
            try:
                self._add(role, column(name))
            except pa.ArrowException:
                raise column(name).fault(0, f"is of a type that cannot be the {role}.") from None

    def _reward(self, formula: str, terms: dict[str, np.ndarray]) -> np.ndarray:
        """Where only some of the results are blank, as revenue beside a cost, those are filled."""
        roles, empty = self.roles, self.params.empty_reward
        results = [
            x for x, name in roles.terms.items() if name not in (*roles.observation, *roles.action)
        ]
        some = np.any([~np.isnan(terms[term]) for term in results], axis=0)
        for term in results:
            if isinstance(empty, float):
                terms[term] = np.where(some & np.isnan(terms[term]), empty, terms[term])
            self._terms[roles.terms[term]].append(terms[term])
        return calculate(formula, terms)

    def _add(self, role: str, cells: Cells) -> None:
        remedy = f"Correct it, or set logs.columns.{role} to another column."
        if role in self._labels:
            self._labels[role].add(cells)
        elif role in FLAGS:
            flags = _single(cells).flags(remedy)
            if flags.any() and (cells.array.null_count or flags.all()):
                self._sparse.add(cells.name)
            if squeezed(cells.name) in NEGATED:
                flags = ~flags & np.asarray(cells.array.is_valid())
            self._columns[role].append(flags)
        elif role in ("legal", "next_legal"):
            self._legal.add(role, cells)
        elif role == "time":
            self._times.add(cells)
        elif role == "candidates":
            self._candidates.add(cells)
        elif role == "propensity":
            parts = sorted(cells.leaves(), key=lambda part: natural(part.name))
            numbers = {i: part.numbers(np.float32, remedy) for i, part in enumerate(parts)}
            self._propensity.add(numbers, len(cells.array))
        else:
            self._columns[role].append(_single(cells).numbers(remedy=remedy))

    def finish(self, undecided: bool) -> Table:
        roles = self.roles
        columns = {role: column.finish() for role, column in self._columns.items()}
        columns |= self._legal.finish()
        names = {}
        if self._keys:
            names["episode"], columns["episode"] = joined([*self._keys.values()])
        for role, labels in self._labels.items():
            names[role], columns[role] = labels.finish()
        columns.setdefault("reward", np.zeros(self._origins.count))
        outcomes = {name: column.finish() for name, column in self._outcomes.items()}
        actions = self._finish_steps(columns, outcomes, undecided)
        width = len(self._features.leaves)
        if roles.get("time"):
            columns["time"] = self._times.finish()
        if roles.get("propensity"):
            columns["propensity"] = self._propensity.finish(width=1)
        self._check_files()
        return Table(
            params=self.params,
            header=self._header,
            roles=roles,
            origins=self._origins,
            report=self._report,
            columns=columns,
            names=names,
            openings=self._openings,
            suspect=self._suspect,
            actions=actions,
            stated=self._stated,
            features=self._features,
            now=self._features.now.finish(width),
            following=self._features.next.finish(width) if roles.following else None,
            frames=self._frames.finish() if self._frames else None,
            legal=self._legal,
            candidates=self._candidates.finish() if roles.get("candidates") else None,
            outcomes=outcomes,
            terms={name: column.finish() for name, column in self._terms.items()},
        )

    def _finish_steps(
        self, columns: dict[str, np.ndarray], outcomes: dict[str, np.ndarray], undecided: bool
    ) -> LoggedActions:
        """The actions. Blank rewards get their stated meaning, and early stages earn nothing."""
        params, empty = self.params, self.params.empty_reward
        filled = isinstance(empty, float)
        rewarded = ~np.isnan(columns["reward"]) | params.late_rewards | (filled and not undecided)
        actions = self._actions.finish(rewarded)
        earning = {*self.roles.terms.values(), self.roles.get("reward")}
        for held, name in [(columns, "reward"), *((outcomes, name) for name in outcomes)]:
            if isinstance(empty, float) and (held is columns or name in earning):
                blank = np.isnan(held[name]) & (actions.taken() | params.late_rewards)
                held[name] = np.where(blank, empty, held[name])
            if params.stages:
                held[name] = np.where(np.diff(columns["step"], append=0) > 0, 0, held[name])
        return actions

    def _check_files(self) -> None:
        roles = self.roles
        flags = {name: role for role, name in roles.single.items() if role in FLAGS}
        for name in (*roles.observation, *roles.single.values(), *roles.outcomes):
            lacking = [file for file, names in self._files.items() if name not in names]
            if lacking and name in flags and name not in self._sparse:
                raise ReverieError(
                    f"{lacking[0]} has no column {name}, so none of its episodes would end. Add "
                    "it, or list it in logs.ignore and set logs.ends."
                )
            if 0 < len(lacking) < len(self._files):
                self._report.warnings.append(
                    f"{len(lacking):,} of {len(self._files):,} files have no column {name}, so it "
                    "is empty there."
                )
        if self._weighted:
            self._report.doubts.append(
                f"the rows may be weighted by {roles.weight}. If it says how many episodes each "
                "stands for, set logs.columns.weight to it; if not, list it in logs.ignore"
            )


def _single(cells: Cells) -> Cells:
    """Arrays often keep a single value in a list of one."""
    parts = list(cells.leaves())
    return parts[0] if len(parts) == 1 else cells
