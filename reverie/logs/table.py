"""One pass over the files, into compact columns that are still in the files' own order."""

from collections import defaultdict
from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass
from itertools import chain

import numpy as np
import pyarrow as pa

from reverie.dataset.columns import Column
from reverie.dataset.spec import ContinuousActions, Spec
from reverie.dataset.values import name_key
from reverie.logs.actions import ActionLog, LoggedActions
from reverie.logs.batch import Batch, Origins, Row
from reverie.logs.candidates import CandidateLog, Candidates
from reverie.logs.cells import Cells
from reverie.logs.features import FeatureLog
from reverie.logs.files import Source, natural
from reverie.logs.formats import read_batches
from reverie.logs.legal import LegalLog
from reverie.logs.names import NEGATED, squeezed
from reverie.logs.params import LogsParams
from reverie.logs.report import Report, listed
from reverie.logs.roles import FLAGS, Roles, recognise
from reverie.logs.series import Ids, Matrix
from reverie.logs.times import Times
from reverie.runtime.errors import ReverieError


@dataclass(frozen=True)
class Table:
    """Every array has a row for each row of the logs."""

    params: LogsParams
    """The user's settings, completed by what the files state."""
    roles: Roles
    origins: Origins
    report: Report
    columns: dict[str, np.ndarray]
    """By role: numbers, flags, or codes into `names` and `legal`. Only the roles present."""
    names: dict[str, np.ndarray]
    """The distinct episode ids and policy ids."""
    openings: list[int]
    """Rows at which a file of arrays began."""
    actions: LoggedActions
    features: FeatureLog
    legal: LegalLog
    candidates: Candidates | None
    outcomes: dict[str, np.ndarray]

    def __len__(self) -> int:
        return self.origins.count

    def fault(self, row: Row, role: str, problem: str) -> ReverieError:
        return self.origins.fault(row, self.roles.get(role) or self.actions.column, problem)


def read_table(sources: list[Source], params: LogsParams, simulator: Spec | None) -> Table:
    """Roles are settled on the first batch. If a later one brings new columns, start again."""
    sample: dict[str, Cells] = {}
    while True:
        with closing(read_batches(sources, params)) as batches:
            if (first := next(batches, None)) is None:
                raise ReverieError(f"{params.path} has no rows of data.")
            sample = _cells(first, sample, params) | sample
            reader = _Reader(first, sample, params, simulator)
            known = len(sample)
            for batch in chain([first], batches):
                cells = _cells(batch, sample, params)
                sample = sample | {name: cells[name] for name in cells if name not in sample}
                if len(sample) == known:
                    reader.add(batch, cells)
        if len(sample) == known:
            return reader.finish()


def _cells(batch: Batch, known: Mapping[str, Cells], params: LogsParams) -> dict[str, Cells]:
    """The batch's columns, under the spelling that each first had."""
    absent = {name_key(name): name for name in known if name not in batch.columns}
    decimal = batch.stated.get("decimal", params.decimal)
    cells = {}
    for name, array in batch.columns.items():
        name = name if name in known else absent.get(name_key(name), name)
        cells[name] = Cells.of((name,), array, batch.origin, decimal)
    return cells


class _Reader:
    def __init__(
        self, first: Batch, sample: dict[str, Cells], params: LogsParams, simulator: Spec | None
    ) -> None:
        unset = {name for name in first.stated if getattr(params, name) in (None, False)}
        self._params = params.model_copy(update={name: first.stated[name] for name in unset})
        self._report = Report()
        self._roles = recognise(sample, first.origin.file, params, self._report)
        simulated = simulator and isinstance(simulator.actions, ContinuousActions)
        continuous = self._params.actions == "continuous" or (simulated and not params.actions)
        self._origins = Origins()
        self._openings: list[int] = []
        self._columns: dict[str, Column] = defaultdict(Column)
        self._outcomes: dict[str, Column] = defaultdict(Column)
        self._ids: dict[str, Ids] = defaultdict(Ids)
        self._times = Times(params)
        self._propensity = Matrix()
        self._actions = ActionLog(listed(self._roles.action), bool(continuous))
        self._features = FeatureLog(params)
        self._legal = LegalLog()
        self._candidates = CandidateLog()
        self._lacking: dict[str, str] = {}

    def add(self, batch: Batch, cells: dict[str, Cells]) -> None:
        roles, rows = self._roles, len(batch)
        if batch.opens_episode:
            self._openings.append(self._origins.count)
        self._origins.add(batch.origin)
        for name in (*roles.action, roles.single["reward"]):
            if name not in cells and rows > 1:
                raise ReverieError(f"{batch.origin.file} has no column {name}, as other logs do.")

        def column(name: str) -> Cells:
            if name not in cells:
                self._lacking.setdefault(name, batch.origin.file)
                return Cells((name,), pa.nulls(rows), batch.origin, None)
            return cells[name]

        self._features.add(map(column, roles.observation), rows)
        if roles.following:
            self._features.add_next({a: column(b) for a, b in roles.following.items()}, rows)
        self._actions.add([column(name) for name in roles.action], rows)
        for name in roles.outcomes:
            self._outcomes[name].append(column(name).numbers())
        for role, name in roles.single.items():
            try:
                self._add(role, column(name))
            except pa.ArrowException:
                raise column(name).fault(0, f"is of a type that cannot be the {role}.") from None

    def _add(self, role: str, cells: Cells) -> None:
        remedy = f"Correct it, or set logs.columns.{role} to another column."
        if role in ("episode", "policy_id"):
            self._ids[role].add(cells)
        elif role in FLAGS:
            flags = _single(cells).flags(remedy)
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

    def finish(self) -> Table:
        roles = self._roles
        columns = {role: column.finish() for role, column in self._columns.items()}
        columns |= self._legal.finish()
        names = {}
        for role, ids in self._ids.items():
            names[role], columns[role] = ids.finish()
        if roles.get("time"):
            columns["time"] = self._times.finish()
        if roles.get("propensity"):
            columns["propensity"] = self._propensity.finish(width=1)
        self._report.warnings += [
            f"{file} has no column {name}, so it is empty there."
            for name, file in self._lacking.items()
        ]
        return Table(
            params=self._params,
            roles=roles,
            origins=self._origins,
            report=self._report,
            columns=columns,
            names=names,
            openings=self._openings,
            actions=self._actions.finish(),
            features=self._features,
            legal=self._legal,
            candidates=self._candidates.finish() if roles.get("candidates") else None,
            outcomes={name: column.finish() for name, column in self._outcomes.items()},
        )


def _single(cells: Cells) -> Cells:
    """Arrays often keep a single value in a list of one."""
    parts = list(cells.leaves())
    return parts[0] if len(parts) == 1 else cells
