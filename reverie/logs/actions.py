"""The action column: labels or a vector, and which of the two it is."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from reverie.dataset.columns import Column
from reverie.dataset.spec import Label
from reverie.logs import limits
from reverie.logs.cells import Cells, Path
from reverie.logs.files import natural
from reverie.logs.series import Matrix

NOT_A_NAME = -1


@dataclass(frozen=True)
class LoggedActions:
    column: str
    numbers: np.ndarray
    """float64 [rows, size]: NaN where the action is a name, or missing."""
    codes: np.ndarray
    """int32 [rows]: a position in `names`, or `NOT_A_NAME`."""
    names: list[Label]

    def taken(self) -> np.ndarray:
        """Whether each row has an action."""
        return (self.codes != NOT_A_NAME) | ~np.isnan(self.numbers).all(axis=1)


class ActionLog:
    def __init__(self, column: str, continuous: bool) -> None:
        self._column = column
        self._continuous = continuous
        self._paths: list[Path] = []
        self._numbers = Matrix(np.float64)
        self._codes = Column()
        self._names: dict[Label, int] = {}

    def add(self, columns: list[Cells], rows: int) -> None:
        parts = [
            part
            for column in columns
            for part in sorted(column.leaves(), key=lambda part: natural(part.name))
        ]
        if all(part.is_empty for part in parts):
            parts = []
        self._paths = self._paths or [part.path for part in parts]
        if parts and len(parts) != len(self._paths):
            sizes = f"has {len(parts)} values, but earlier actions have {len(self._paths)}."
            raise columns[0].fault(0, sizes)
        codes = np.full(rows, NOT_A_NAME, np.int32)
        if len(parts) == 1 and not self._continuous and not _measurements(parts[0]):
            numbers, codes = self._labels(parts[0])
            self._numbers.add({0: numbers}, rows)
        else:
            remedy = "An action of several values, or a continuous one, must be numbers."
            self._numbers.add({i: p.numbers(remedy=remedy) for i, p in enumerate(parts)}, rows)
        self._codes.append(codes)

    def finish(self) -> LoggedActions:
        numbers = self._numbers.finish(width=1)
        return LoggedActions(self._column, numbers, self._codes.finish(), list(self._names))

    def _labels(self, cells: Cells) -> tuple[np.ndarray, np.ndarray]:
        labels, index = cells.labels()
        numbers = np.full(len(labels), np.nan)
        codes = np.full(len(labels), NOT_A_NAME, np.int32)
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


def _measurements(cells: Cells) -> bool:
    """Whether these are floats too varied to be worth reading one distinct value at a time."""
    if not cells.is_text:
        return pa.types.is_floating(cells.array.type)
    varied = len(cells.array[:100].unique()) > 50
    return varied and cells.any_match(r"[.,]\d*[1-9]") and cells.plain_numbers() is not None
