"""Putting columns on one scale, however heavy their tails."""

from collections.abc import Mapping
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from reverie.memory.encoder import moments
from reverie.simulator.rows import Rows
from reverie.simulator.statistics import LARGEST, Statistics

FEW_VALUES = 12
HEAVY_SKEW, HEAVY_KURTOSIS = 1.5, 10.0
CROWDED = 0.01
"""An extreme is a true bound if this share of the values lies within this share of their range."""
FARTHEST = 10
"""A heavy tail ends this many times as far out as the logs go. Untamed, it would overflow."""
MOST_DEVIATIONS = 12.0


class Shapes(NamedTuple):
    """Each is [columns]."""

    distinct: list[np.ndarray]
    whole: np.ndarray
    heavy: np.ndarray
    centre: np.ndarray
    unit: np.ndarray
    low: np.ndarray
    high: np.ndarray

    @classmethod
    def of(cls, rows: Rows) -> Self:
        present = [rows.present(column) for column in range(rows.layout.width)]
        distinct = [np.unique(column) for column in present]
        whole = np.array([(each == each.round()).all() for each in distinct])
        heavy, *others = np.array([_shape(column) for column in present], np.float32).T
        return cls(distinct, whole, heavy > 0, *others)

    @property
    def counts(self) -> np.ndarray:
        return np.array([len(each) for each in self.distinct])


class Scaled(Statistics):
    # [columns]
    warped: Tensor  # whether it is read through asinh((x − centre) / unit), for its heavy tail
    centre: Tensor
    unit: Tensor
    mean: Tensor
    scale: Tensor

    def __init__(self, arrays: Mapping[str, np.ndarray]) -> None:
        super().__init__(arrays)
        self._warps = bool(self.warped.any())

    @staticmethod
    def measure(rows: Rows, shapes: Shapes, warped: np.ndarray) -> dict[str, np.ndarray]:
        centre, unit = shapes.centre, shapes.unit
        mean, scale = moments(
            np.where(warped, np.arcsinh((rows.values - centre) / unit), rows.values)
        )
        return {"warped": warped, "centre": centre, "unit": unit, "mean": mean, "scale": scale}

    def standardise(self, row: Tensor) -> Tensor:
        """[..., columns], still NaN where missing."""
        if self._warps:
            row = torch.where(self.warped, ((row - self.centre) / self.unit).asinh(), row)
        return (row - self.mean) / self.scale

    def restore(self, standard: Tensor, at: Tensor) -> Tensor:
        """The inverse of `standardise`, for the columns `at`."""
        read = standard.clamp(-MOST_DEVIATIONS, MOST_DEVIATIONS) * self.scale[at] + self.mean[at]
        if not self._warps:
            return read
        return torch.where(self.warped[at], read.sinh() * self.unit[at] + self.centre[at], read)


def _shape(values: np.ndarray) -> tuple[bool, float, float, float, float]:
    """Whether a column's tail is heavy, the centre and unit to tame it by, and its bounds.

    A thin tail is no bound: a world that could not cool below the coldest logged room would
    take the heating for free.
    """
    if not len(values) or not np.ptp(values):
        return False, 0, 1, -LARGEST, LARGEST
    standard = (values - values.mean(dtype=np.float64)) / values.std(dtype=np.float64)
    squares = np.square(standard)
    heavy = (
        abs((squares * standard).mean()) > HEAVY_SKEW or np.square(squares).mean() > HEAVY_KURTOSIS
    )
    least, near_least, median, near_most, most = np.quantile(
        values, [0, CROWDED, 0.5, 1 - CROWDED, 1]
    )
    one_sign = least >= 0 or most <= 0
    centre = 0 if one_sign else median
    unit = np.median(abs(values - centre)[values != centre]) / (4 if one_sign else 1)
    crowd = CROWDED * (near_most - near_least)
    low = least if near_least - least <= crowd else 0 if least >= 0 else -LARGEST
    high = most if most - near_most <= crowd else 0 if most <= 0 else LARGEST
    reach = min(FARTHEST * float(abs(values - centre).max()), LARGEST) if heavy else np.inf
    return heavy, centre, unit, max(low, centre - reach), min(high, centre + reach)
