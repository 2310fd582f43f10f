"""Rows as the networks' inputs."""

from collections.abc import Mapping
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

from reverie.memory.encoder import moments
from reverie.simulator.rows import ENDING, FEATURE, Rows
from reverie.simulator.scales import FEW_VALUES, MOST_DEVIATIONS, Scaled, Shapes


class Encoding(Scaled):
    # Columns, by what is read of them.
    numeric: Tensor
    moving: Tensor  # their last change is an input too
    bent: Tensor  # so is their square, so that a linear model can curve
    optional: Tensor
    change_scale: Tensor  # [moving]
    flag_column: Tensor  # [flags]: an input that is 1 when this column has this value
    flag_value: Tensor
    observed: Tensor
    """The inputs that say what the observation is now, on which support is measured. A timeline's
    sums and windows are left out: they would count one rare event a dozen times over."""

    def __init__(self, arrays: Mapping[str, np.ndarray]) -> None:
        super().__init__(arrays)
        self.linear = 1 + len(self.numeric)
        """How many leading inputs are 1 and the numbers."""

    @classmethod
    def fit(
        cls,
        rows: Rows,
        shapes: Shapes,
        named: np.ndarray,
        stepped: np.ndarray,
        in_state: np.ndarray,
        plain: np.ndarray,
        counts: list[int],
    ) -> Self:
        """`named` columns are categories or flags, `stepped` ones always change alike, and those
        `in_state` are drawn as one. Of a timeline's many `plain` ones, only the value is read. In
        its `counts`, one event more is at most one deviation, however rare such events are."""
        part, index = rows.layout.part(), np.arange(rows.layout.width)
        few = named | (shapes.counts <= FEW_VALUES)
        readable = part != ENDING  # nothing follows an end
        graded = few & (shapes.counts > 2) & ~in_state & ~plain
        flags = [(c, x) for c in index[(named | graded) & readable] for x in shapes.distinct[c]]
        numeric = ~named & readable
        moving = index[numeric & ~stepped & ~plain & (part == FEATURE)]
        scales = cls.measure(rows, shapes, shapes.heavy & ~few)
        unwarped = [column for column in counts if not scales["warped"][column]]
        scales["scale"][unwarped] = scales["scale"][unwarped].clip(1)
        standard = Scaled(scales).standardise(torch.from_numpy(rows.values))[:, moving].numpy()
        drift, jitter = moments(np.diff(standard, axis=0)[~rows.first[1:]])
        flag_column = np.array([c for c, _ in flags], np.int64)
        bent = moving[~few[moving]]
        changes = np.full(len(moving) + len(bent), len(index))
        shown = np.r_[-1, index[numeric], changes, flag_column, index[rows.optional]]
        observed = (shown < rows.layout.features) & ~np.isin(shown, index[plain])
        return cls(
            scales
            | {
                "numeric": index[numeric],
                "moving": moving,
                "bent": bent,
                "optional": index[rows.optional],
                "change_scale": np.maximum(abs(drift), jitter),
                "flag_column": flag_column,
                "flag_value": np.array([value for _, value in flags], np.float32),
                "observed": np.flatnonzero(observed),
            }
        )

    def encode(self, row: Tensor, before: Tensor, first: Tensor) -> Tensor:
        """[..., width]: 1, the numbers, their changes and squares, flags, and `first`."""
        numbers, first = self.standardise(row), first[..., None]
        change = (numbers - self.standardise(before))[..., self.moving] / self.change_scale
        flags = row[..., self.flag_column] == self.flag_value
        parts = [torch.ones_like(first), numbers[..., self.numeric], change.masked_fill(first, 0)]
        bent = numbers[..., self.bent].nan_to_num(0)
        parts.append(
            nn.functional.huber_loss(bent, torch.zeros_like(bent), reduction="none", delta=3.0)
            - 0.5
        )
        encoded = torch.cat([*parts, flags, row[..., self.optional].isnan(), first], -1)
        return encoded.nan_to_num_(0).clamp_(-MOST_DEVIATIONS, MOST_DEVIATIONS)

    def shown(self) -> Tensor:
        """The column behind each input, and −1 for the first and the last."""
        columns = torch.cat([self.numeric, self.moving, self.bent, self.flag_column, self.optional])
        return nn.functional.pad(columns, (1, 1), value=-1)

    def of_logs(self, rows: Rows) -> Tensor:
        values, first = (
            torch.from_numpy(x).to(self.mean.device) for x in (rows.values, rows.first)
        )
        return self.encode(values, values.roll(1, 0), first)
