"""How each column of the logs is read by a world, and drawn so that it could have been logged.

A *row* is what becomes known on arriving at a step: the observation, then the reward and the other
outcomes of the step before. Those stand twice, as they are when the episode goes on and when it
ends, so that a reward that comes only at the end is never imagined without one.

| a column that | is |
| --- | --- |
| never changes within an episode, or only counts | *stepped*: copied, plus its step |
| takes few values | *tabled*: drawn from those values |
| is the sine of an angle whose cosine is another | mixed, and put back on the circle |
| is anything else | *mixed*: a linear forecast, plus a draw from a mixture of Gaussians |
"""

from collections.abc import Mapping
from itertools import groupby
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from reverie.simulator.mixture import SHORT_AXIS, Mixture, choose, flag_loss
from reverie.simulator.noise import Noise

MOST_DEVIATIONS = 12.0
LARGEST = float(np.finfo(np.float32).max)


class Targets(NamedTuple):
    residual: Tensor  # [rows, mixed], NaN where unknown
    missing: Tensor  # [rows, optional]: 0, 1, or NaN where unknown
    level: Tensor  # [rows, tables], −1 where unknown


class Columns(nn.Module):
    """`describe` finds its statistics."""

    # [columns]
    warped: Tensor  # whether it is read through asinh((x − centre) / unit), for its heavy tail
    centre: Tensor
    unit: Tensor
    mean: Tensor
    scale: Tensor
    step: Tensor
    low: Tensor
    high: Tensor
    whole: Tensor
    # Columns, by what is done with them.
    numeric: Tensor
    moving: Tensor  # their last change is an input too
    optional: Tensor
    mixed: Tensor
    tabled: Tensor
    observed: Tensor  # the inputs that say what the observation is now
    circles: Tensor  # [pairs, 2]: the sine and the cosine of one angle
    change_scale: Tensor  # [moving]
    flag_column: Tensor  # [flags]: an input that is 1 when this column has this value
    flag_value: Tensor
    forecast: Tensor  # [1 + numeric, mixed]
    spread: Tensor  # [mixed]: of the forecast's errors; 0 where it is exact
    table: Tensor  # [tabled]: which table each is drawn from. Several columns may share one.
    table_size: Tensor  # [tables], ascending
    levels: Tensor  # [the tables' sizes summed, tabled]; LARGEST stands for a missing value

    def __init__(self, statistics: Mapping[str, np.ndarray]) -> None:
        super().__init__()
        for name, values in statistics.items():
            self.register_buffer(name, torch.tensor(values))
        self.linear = 1 + len(self.numeric)
        sizes = self.table_size.tolist()
        self._shapes = [(len(list(alike)), size) for size, alike in groupby(sizes)]
        tables = [count * size for count, size in self._shapes]
        self._outputs = [Mixture.width(len(self.mixed)), len(self.optional), *tables]
        self.outputs = sum(self._outputs)
        self._table_start = self.table_size.cumsum(0) - self.table_size

    def standardise(self, row: Tensor) -> Tensor:
        """[..., columns], still NaN where missing."""
        if self.warped.any():
            row = torch.where(self.warped, ((row - self.centre) / self.unit).asinh(), row)
        return (row - self.mean) / self.scale

    def encode(self, row: Tensor, before: Tensor, first: Tensor) -> Tensor:
        """[..., width]: 1, the numbers, their change since the row before, flags, and `first`."""
        numbers, first = self.standardise(row), first[..., None]
        change = (numbers - self.standardise(before))[..., self.moving] / self.change_scale
        flags = row[..., self.flag_column] == self.flag_value
        parts = [torch.ones_like(first), numbers[..., self.numeric], change.masked_fill(first, 0)]
        encoded = torch.cat([*parts, flags, row[..., self.optional].isnan(), first], -1)
        return encoded.nan_to_num_(0).clamp_(-MOST_DEVIATIONS, MOST_DEVIATIONS)

    def targets(self, encoded: Tensor, following: Tensor, known: Tensor) -> Targets:
        """From rows that are encoded, the rows after them, and which of their values are known."""
        expected = encoded[:, : self.linear] @ self.forecast
        residual = (self.standardise(following)[:, self.mixed] - expected) / self.spread
        residual = residual.clamp(-MOST_DEVIATIONS, MOST_DEVIATIONS)
        level = torch.full((len(following), len(self.table_size)), -1)
        for table, options in enumerate(self.levels.split(self.table_size.tolist())):
            own = self.tabled[self.table == table]
            both = torch.cat([options[:, self.table == table], following[:, own]])
            codes = torch.from_numpy(distinct_rows(both.nan_to_num(LARGEST).numpy())[1])
            place = torch.full((int(codes.max()) + 1,), -1)
            place[codes[: len(options)]] = torch.arange(len(options))
            level[:, table] = place[codes[len(options) :]].where(known[:, own].all(1), -1)
        return Targets(
            residual.where(known[:, self.mixed] & (self.spread > 0), torch.nan),
            following[:, self.optional].isnan().float().where(known[:, self.optional], torch.nan),
            level,
        )

    def loss(self, outputs: Tensor, targets: Targets, features: int) -> Tensor:
        """The negative log likelihood of each row.

        The columns past the `features` are rewards, often at a few sharp values. Left as they are,
        their gradients drown all that the features have to teach.
        """
        mixture, missing, *tables = outputs.split_with_sizes(self._outputs, -1)
        loss = Mixture.of(mixture).tempered((self.mixed >= features).float()).loss(targets.residual)
        if len(self.optional):
            loss = loss + flag_loss(missing, targets.missing).sum(-1)
        levels = targets.level.split_with_sizes([count for count, _ in self._shapes], -1)
        for logits, shape, level in zip(tables, self._shapes, levels, strict=True):
            if shape[1] > 1:
                logits, wanted = logits.unflatten(-1, shape), level
                if shape[1] > SHORT_AXIS:
                    logits, wanted = logits.flatten(0, -2), level.flatten()
                each = nn.functional.cross_entropy(
                    logits.movedim(-1, 1), wanted, ignore_index=-1, reduction="none"
                )
                loss = loss + each.view_as(level).sum(-1)
        return loss

    def draw(self, outputs: Tensor, row: Tensor, encoded: Tensor, noise: Noise) -> Tensor:
        """The row after this one."""
        mixture, missing, *tables = outputs.split_with_sizes(self._outputs, -1)
        drawn = encoded[..., : self.linear] @ self.forecast
        drawn = drawn.addcmul(self.spread, Mixture.of(mixture).draw(noise))
        following, at = row + self.step, self.mixed
        drawn = drawn.clamp(-MOST_DEVIATIONS, MOST_DEVIATIONS) * self.scale[at] + self.mean[at]
        drawn = torch.where(self.warped[at], drawn.sinh() * self.unit[at] + self.centre[at], drawn)
        drawn = torch.where(self.whole[at], drawn.round(), drawn)
        following[..., at] = drawn.clamp(self.low[at], self.high[at])
        pairs = following[..., self.circles]
        following[..., self.circles] = pairs / pairs.norm(dim=-1, keepdim=True).clamp(min=1e-6)
        lost = noise.uniform(*missing.shape) < missing.sigmoid()
        lost &= torch.isin(self.optional, at)
        following[..., self.optional] = following[..., self.optional].masked_fill(lost, torch.nan)
        if tables:
            shaped = (t.unflatten(-1, shape) for t, shape in zip(tables, self._shapes, strict=True))
            level = torch.cat([choose(logits, noise) for logits in shaped], -1) + self._table_start
            values = self.levels[level[..., self.table], torch.arange(len(self.tabled))]
            following[..., self.tabled] = values.masked_fill(values == LARGEST, torch.nan)
        return following


def distinct_rows(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct rows, and which of them each row is. Many times quicker than `axis=0`."""
    values = np.ascontiguousarray(values + values.dtype.type(0))  # −0 and 0 are one value
    packed = values.view(f"V{values.shape[1] * values.itemsize}")[:, 0]
    _, firsts, codes = np.unique(packed, return_index=True, return_inverse=True)
    return values[firsts], codes
