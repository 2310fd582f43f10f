"""The action's columns, as numbers and names."""

from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import pyarrow as pa

from reverie.dataset.columns import Matrix
from reverie.dataset.spec import Label
from reverie.dataset.values import to_label, to_number
from reverie.logs import limits
from reverie.logs.formats.folders import natural
from reverie.logs.names import are_numbered, matching
from reverie.logs.params import LogsParams
from reverie.logs.reading.cells import Cells
from reverie.logs.reading.features import contents
from reverie.runtime.errors import ReverieError, suggestion

NOT_A_NAME = -1
MANY = 100
"""More distinct numbers than this may be amounts, though they are whole or have a currency."""


@dataclass(frozen=True)
class LoggedActions:
    column: str
    numbers: np.ndarray
    """float64 [rows, size]: NaN where the action is a name, or missing."""
    codes: np.ndarray
    """int32 [rows, size]: a position in `names`, or `NOT_A_NAME`."""
    names: list[Label]
    parts: list[str] = field(default_factory=list)
    """What each value is called, if there are several that are not just numbered."""

    def taken(self) -> np.ndarray:
        """Whether each row has an action."""
        return ((self.codes != NOT_A_NAME) | ~np.isnan(self.numbers)).any(axis=1)

    def only(self, parts: list[int]) -> Self:
        column = ", ".join(self.parts[index] for index in parts)
        return replace(
            self, column=column, numbers=self.numbers[:, parts], codes=self.codes[:, parts]
        )


class ActionLog:
    def __init__(self, column: str, continuous: bool, params: LogsParams) -> None:
        self._column, self._continuous, self._params = column, continuous, params
        self._parts: list[str] = []
        self._numbers, self._codes = Matrix(np.float64), Matrix()
        self._names: dict[Label, int] = {}

    def add(self, columns: list[Cells], rows: int) -> None:
        parts = [p for c in columns for p in sorted(c.leaves(), key=lambda p: natural(p.name))]
        if all(part.is_empty for part in parts):
            parts = []
        self._parts = self._parts or [part.name for part in parts]
        if parts and len(parts) != len(self._parts):
            sizes = f"has {len(parts)} values, but earlier actions have {len(self._parts)}."
            raise columns[0].fault(0, sizes)
        numbers, codes = {}, {}
        for index, part in enumerate(parts):
            if self._continuous or _measurements(part) or (self._numbered and not _names(part)):
                remedy = "An action that is a vector, or continuous, must be numbers."
                numbers[index] = part.numbers(remedy=remedy)
            else:
                numbers[index], codes[index] = self._labels(part)
        self._numbers.add(numbers, rows)
        self._codes.add(codes, rows)

    def finish(self, rewarded: np.ndarray) -> LoggedActions:
        """A blank has its stated meaning only on `rewarded` rows: the others close an episode."""
        numbers = self._numbers.finish(width=1)
        codes = np.broadcast_to(np.int32(NOT_A_NAME), numbers.shape)
        if self._names or self._params.empty_action is not None:
            codes = np.nan_to_num(self._codes.finish(numbers.shape[1]), nan=NOT_A_NAME).astype(
                np.int32
            )
        with suppress(ValueError):
            if len(self._names) > MANY and not any(str(x).isalnum() for x in self._names):
                amounts = np.array([to_number(x, self._params.decimal) for x in self._names])
                numbers = np.where(codes == NOT_A_NAME, numbers, amounts[codes])
                codes, self._names = np.full_like(codes, NOT_A_NAME), {}
        for index, label in self._blanks().items():
            blank = rewarded & np.isnan(numbers[:, index]) & (codes[:, index] == NOT_A_NAME)
            if isinstance(label, str | bool):
                codes[blank, index] = self._names.setdefault(label, len(self._names))
            else:
                numbers[blank, index] = label
        choices = self._names or (
            self._params.actions == "discrete"
            and not (counts_from_zero(numbers) | np.isnan(numbers)).all()
        )
        parts = [] if len(self._parts) < 2 or (self._numbered and not choices) else self._parts
        return LoggedActions(self._column, numbers, codes, list(self._names), parts)

    @property
    def _numbered(self) -> bool:
        """Such columns are one vector, unless they hold choices."""
        return len(self._parts) > 1 and are_numbered(self._parts)

    def _blanks(self) -> dict[int, Label | None]:
        if (given := self._params.empty_action) is None:
            return {}
        blanks: dict[int, Label | None] = {}
        parts = self._parts or list(self._params.columns.action or [self._column])
        for pattern, value in given.items() if isinstance(given, dict) else [("*", given)]:
            if not (names := matching([pattern], parts)):
                hint = suggestion(pattern, parts)
                raise ReverieError(f"logs.empty_action names {pattern}, which is no action. {hint}")
            label = value if to_label(value) is None else to_label(value)
            blanks |= {parts.index(name): label for name in names}
        return blanks

    def _labels(self, cells: Cells) -> tuple[np.ndarray, np.ndarray]:
        labels, index = cells.labels()
        numbers, codes = np.full((2, len(labels)), np.nan)
        for position, label in enumerate(labels):
            if label in (np.inf, -np.inf, "inf", "-inf", "Infinity", "-Infinity"):
                raise cells.fault(np.argmax(index == position), "is infinite. Correct it.")
            if isinstance(label, str | bool) or (label is not None and abs(label) > 2**53):
                codes[position] = self._names.setdefault(label, len(self._names))
                if len(self._names) > limits.ACTIONS:
                    problem = f"is one more than the limit of {limits.ACTIONS:,} distinct actions."
                    raise cells.fault(np.argmax(index == position), problem)
            elif label is not None:
                numbers[position] = label
        return numbers[index], codes[index]


def counts_from_zero(values: np.ndarray) -> np.ndarray:
    return (values % 1 == 0) & (values >= 0)


def _names(cells: Cells) -> bool:
    try:
        cells.numbers()
    except ReverieError:
        return contents(cells) == "labels"
    return False


def _measurements(cells: Cells) -> bool:
    """Whether these are floats too varied to be worth reading one distinct value at a time."""
    if not cells.is_text:
        return pa.types.is_floating(cells.array.type)
    varied = len(cells.array[:100].unique()) > 50
    return varied and cells.any_match(r"[.,]\d*[1-9]") and cells.plain_numbers() is not None
