"""The observation's columns as one matrix, and the `Feature` that describes each."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
import pyarrow as pa

from reverie.dataset.columns import Matrix
from reverie.dataset.spec import Label
from reverie.dataset.values import FLAGS, NO_NUMBER, to_number
from reverie.logs import limits
from reverie.logs.names import fits
from reverie.logs.params import LogsParams
from reverie.logs.reading.cells import Cells, Path, path_name
from reverie.runtime.errors import ReverieError

SAMPLE = 1000
DATE = re.compile(r"\d{1,4}([-/.])\d\d?\1\d{1,4}([ t]\d.*)?|\d\d?[ -][a-z]{3,9}[ -]\d{2,4}")
MEASUREMENT = re.compile(r"[-+]?\d+[.,]\d+ ?[^\d\s]{1,8}")


@dataclass
class Scalar:
    """One single value of the observation, and what has been seen of it so far."""

    path: Path
    index: int
    """Its column in the matrix, which holds a number or a position in `codes`."""
    holds: Literal["numbers", "labels"]
    declared: bool
    codes: dict[Label, int] = field(default_factory=dict)
    counts: Counter[Label] = field(default_factory=Counter)
    present: int = 0
    binary: bool = True

    @property
    def name(self) -> str:
        return path_name(self.path)


class FeatureLog:
    """Whether a value is a number or a label is settled by the first batch that has any."""

    def __init__(self, params: LogsParams) -> None:
        self._params = params
        self._widths: dict[Path, int] = {}
        self.leaves: dict[Path, Scalar] = {}
        self.left_out: dict[Path, str] = {}
        self.seen: set[Path] = set()
        self.now, self.next = Matrix(), Matrix()

    def add(self, columns: Iterable[Cells], rows: int) -> None:
        cells = [leaf for column in columns for leaf in column.leaves()]
        self._check_shape(cells)
        values = {}
        for part in cells:
            if leaf := self._leaf(part):
                values[leaf.index] = self._read(part, leaf, counted=True)
        self.now.add(values, rows)

    def add_next(self, pairs: Iterable[tuple[Cells, Cells]], rows: int) -> None:
        """Each is an observation's column, and the one that follows it."""
        values = {}
        for now, following in pairs:
            for part in following.leaves():
                if leaf := self.leaves.get((*now.path, *part.path[len(following.path) :])):
                    values[leaf.index] = self._read(part, leaf, counted=False)
        self.next.add(values, rows)

    def _check_shape(self, cells: list[Cells]) -> None:
        self.seen.update(part.path for part in cells)
        if len(self.seen) > limits.FEATURES:
            raise ReverieError(
                f"{cells[0].origin.file} has over {limits.FEATURES:,} features, which is the "
                "limit. Choose fewer with logs.columns.observation."
            )
        last = {part.path[:-1]: part for part in cells if isinstance(part.path[-1], int)}
        for path, part in last.items():
            width = int(part.path[-1]) + 1
            if self._widths.setdefault(path, width) != width:
                raise ReverieError(
                    f"{part.origin.place(0, path_name(path))}: the list has {width} values, but "
                    f"earlier rows have {self._widths[path]}."
                )

    def _leaf(self, cells: Cells) -> Scalar | None:
        path = cells.path
        if path not in self.leaves and path not in self.left_out and not cells.is_empty:
            declared = self._declared(cells)
            holds = declared or contents(cells)
            if holds in ("numbers", "labels"):
                self.leaves[path] = Scalar(path, len(self.leaves), holds, bool(declared))
            elif holds:
                self.left_out[path] = holds
        return None if path in self.left_out else self.leaves.get(path)

    def _declared(self, cells: Cells) -> Literal["numbers", "labels", "in logs.ignore"] | None:
        names = [path_name(cells.path[:depth]) for depth in range(1, len(cells.path) + 1)]

        def among(patterns: tuple[str, ...]) -> bool:
            return any(fits(patterns, name) for name in names)

        if among(self._params.ignore):
            return "in logs.ignore"
        if among(self._params.categorical):
            return "labels"
        return "numbers" if among(self._params.numeric) else None

    def _read(self, cells: Cells, leaf: Scalar, counted: bool) -> np.ndarray:
        if leaf.holds == "numbers":
            remedy = f"Correct it, or list {leaf.name} in logs.categorical or logs.ignore."
            values = cells.numbers(np.float32, remedy)
            leaf.binary = (
                leaf.binary and not ((values != 0) & (values != 1) & (values == values)).any()
            )
        else:
            values = self._coded(cells, leaf, counted)
        if counted:
            leaf.present += len(values) - int(np.count_nonzero(np.isnan(values)))
        return values

    def _coded(self, cells: Cells, leaf: Scalar, counted: bool) -> np.ndarray:
        labels, index = cells.labels()
        codes = np.full(len(labels), np.nan, np.float32)
        for position, count in enumerate(np.bincount(index).tolist()):
            if (label := labels[position]) is not None:
                codes[position] = leaf.codes.setdefault(label, len(leaf.codes))
                leaf.counts[label] += count * counted
        if len(leaf.codes) > limits.LEVELS:
            reason = f"over the limit of {limits.LEVELS:,} distinct values"
            if leaf.declared:
                raise ReverieError(f"{cells.origin.file}, column {leaf.name}: {reason}.")
            self.left_out[leaf.path] = reason
        return codes[index]


def contents(cells: Cells) -> Literal["numbers", "labels", "dates"] | None:
    """What most of the values are. None if they all say that they are missing."""
    if pa.types.is_temporal(cells.array.type):
        return "dates"
    if not cells.is_text:
        return "numbers"
    sample = (text.strip().lower() for text in cells.array.drop_null()[:SAMPLE].to_pylist())
    texts = [text for text in sample if text not in NO_NUMBER]
    if not texts:
        return "labels" if cells.any_match(r"(?i)^\s*([^n#<\\?.\s-]|none)") else None
    if all(map(DATE.fullmatch, texts)):
        return "dates"
    # A column of mostly numbers is read as numbers, so that its odd cells are reported.
    return "numbers" if 2 * sum(map(_is_number, texts)) > len(texts) else "labels"


def _is_number(text: str) -> bool:
    try:
        to_number(text, ".")
    except ValueError:
        return bool(MEASUREMENT.fullmatch(text))
    return text not in FLAGS
