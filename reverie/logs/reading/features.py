"""The observation's columns as one matrix, and the `Feature` that describes each."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
import pyarrow as pa

from reverie.dataset.columns import Matrix
from reverie.dataset.spec import Label
from reverie.dataset.values import FLAGS, NO_NUMBER, name_key, to_label, to_number
from reverie.logs import limits
from reverie.logs.names import fits
from reverie.logs.params import LogsParams
from reverie.logs.reading.cells import Cells, Path, path_name
from reverie.runtime.errors import ReverieError

SAMPLE = 1000
DATE = re.compile(r"\d{1,4}([-/.])\d\d?\1\d{1,4}([ t]\d.*)?|\d\d?[ -][a-z]{3,9}[ -]\d{2,4}")
MEASUREMENT = re.compile(r"[-+]?\d+[.,]\d+ ?[^\d\s]{1,8}")
NAMED_AS_AN_ID = re.compile(r".*[_.](id|code)|zip|sku")
LARGEST = float(np.finfo(np.float32).max)


@dataclass
class Scalar:
    """One single value of the observation, and what has been seen of it so far."""

    path: Path
    index: int
    """Its column in the matrix, which holds a number or a position in `codes`."""
    holds: Literal["numbers", "labels"]
    declared: bool
    """Whether a setting gives its kind."""
    listed: bool
    """Whether a setting names it, so that it is never left out."""
    is_category: bool
    is_duration: bool
    numerals: bool
    """Whether the file itself holds its whole numbers as text."""
    codes: dict[Label, int] = field(default_factory=dict)
    """Of each value as it was written."""
    labels: list[Label | None] = field(default_factory=list)
    """What each of those stands for."""
    present: int = 0
    binary: bool = True

    @property
    def name(self) -> str:
        return path_name(self.path)


class FeatureLog:
    """Whether a value is a number or a label is settled by the first batch that has any."""

    def __init__(self, params: LogsParams, typed: bool) -> None:
        """In a file that is not `typed`, such as a CSV, text may be only how a value is printed."""
        self._params, self.typed = params, typed
        self._listed = tuple(name for name in params.columns.observation or () if "*" not in name)
        self._widths: dict[Path, int] = {}
        self.leaves: dict[Path, Scalar] = {}
        self.left_out: dict[Path, str] = {}
        self.seen: set[Path] = set()
        self.now, self.next = Matrix(np.float64), Matrix(np.float64)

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
            holds, listed = declared or self._guessed(cells), fits(self._listed, cells.name)
            if holds in ("numbers", "labels"):
                self.leaves[path] = Scalar(
                    path,
                    len(self.leaves),
                    holds,
                    declared=bool(declared),
                    listed=listed or bool(declared),
                    is_category=holds == "labels" and (bool(declared) or cells.is_category),
                    is_duration=holds == "numbers" and cells.is_duration,
                    numerals=self.typed and cells.is_text and not cells.any_match(r"\D"),
                )
            elif holds == "dates" and listed:
                raise ReverieError(
                    f"logs.columns.observation names {cells.name}, which holds dates. Log a number "
                    "in its place, such as the days since, or list it in logs.categorical."
                )
            elif holds:
                self.left_out[path] = holds
        return None if path in self.left_out else self.leaves.get(path)

    def _guessed(self, cells: Cells) -> Literal["numbers", "labels", "dates"] | None:
        """Whole numbers are no quantities if they are called an id, or are padded with zeros."""
        holds = contents(cells)
        if holds != "numbers":
            return holds
        if cells.is_category or (self.typed and cells.is_text and cells.any_match(r"^0\d+$")):
            return "labels"
        numbers = cells.plain_numbers() if NAMED_AS_AN_ID.fullmatch(name_key(cells.name)) else None
        return "numbers" if numbers is None or (numbers % 1 > 0).any() else "labels"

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
        if leaf.holds == "labels":
            return self._coded(cells, leaf, counted)
        remedy = f"Correct it, or list {leaf.name} in logs.categorical or logs.ignore."
        values = cells.numbers(remedy=remedy)
        if (vast := abs(values) > LARGEST).any():
            raise cells.fault(vast.argmax(), "is too large. Correct or clear it.")
        leaf.binary = leaf.binary and not ((values != 0) & (values != 1) & (values == values)).any()
        leaf.present += counted * int(np.count_nonzero(values == values))
        return values

    def _coded(self, cells: Cells, leaf: Scalar, counted: bool) -> np.ndarray:
        def code(value: Any) -> float:
            if value in leaf.codes:
                return leaf.codes[value]
            label = to_label(value, cells.decimal)
            written = (
                value if isinstance(value, str) and (self.typed or label is not None) else label
            )
            if written is not None and written not in leaf.codes:
                leaf.codes[written] = len(leaf.codes)
                leaf.labels.append(label)
            return np.nan if written is None else leaf.codes[written]

        codes, index = cells.distinct(code)
        present = np.array([x == x and leaf.labels[int(x)] is not None for x in codes], bool)
        leaf.present += counted * int(np.count_nonzero(present[index]))
        if len(leaf.codes) > limits.LEVELS:
            reason = f"over the limit of {limits.LEVELS:,} distinct values"
            if leaf.listed:
                raise ReverieError(f"{cells.origin.file}, column {leaf.name}: {reason}.")
            self.left_out[leaf.path] = reason
        return np.array(codes)[index]


def contents(cells: Cells) -> Literal["numbers", "labels", "dates"] | None:
    """What most of the values are. None if they all say that they are missing."""
    if pa.types.is_temporal(cells.array.type):
        return "numbers" if cells.is_duration else "dates"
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
