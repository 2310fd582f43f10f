"""The distribution of what the books leave to chance: each column's remainder.

| a remainder that | is |
| --- | --- |
| takes few values | *tabled*: drawn from those values, together with any that move with it |
| is anything else | *mixed*: a linear forecast, plus a draw from a mixture of Gaussians |

An *optional* one is first drawn to be there or not. That serves for values that go missing, and for
remainders that are often exactly 0, such as a week's payment.
"""

from collections.abc import Mapping
from itertools import groupby
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from reverie.simulator.mixture import SHORT_AXIS, Mixture, choose, flag_loss
from reverie.simulator.noise import Noise
from reverie.simulator.scales import MOST_DEVIATIONS, Scaled
from reverie.simulator.statistics import LARGEST, distinct_rows


class Targets(NamedTuple):
    residual: Tensor  # [rows, mixed], NaN where unknown
    missing: Tensor  # [rows, optional]: 0, 1, or NaN where unknown
    level: Tensor  # [rows, tables], −1 where unknown


class Columns(Scaled):
    """`describe` finds its statistics."""

    # [columns]
    low: Tensor
    high: Tensor
    whole: Tensor
    # Columns, by how they are drawn.
    optional: Tensor
    mixed: Tensor
    tabled: Tensor
    forecast: Tensor  # [1 + numeric inputs, mixed]
    spread: Tensor  # [mixed]: of the forecast's errors; 0 where it is exact
    table: Tensor  # [tabled]: which table each is drawn from. Several columns may share one.
    table_size: Tensor  # [tables], ascending
    levels: Tensor  # [the tables' sizes summed, tabled]; LARGEST stands for a missing value

    def __init__(self, arrays: Mapping[str, np.ndarray]) -> None:
        super().__init__(arrays)
        self._sizes = self.table_size.tolist()
        self._shapes = [(len(list(alike)), size) for size, alike in groupby(self._sizes)]
        tables = [count * size for count, size in self._shapes]
        self._outputs = [Mixture.width(len(self.mixed)), len(self.optional), *tables]
        self.outputs = sum(self._outputs)

    def targets(self, encoded: Tensor, remainder: np.ndarray, known: np.ndarray) -> Targets:
        """From rows that are encoded, the next rows' remainders, and which of those are known."""
        tabled, table, levels = (
            x.numpy(force=True) for x in (self.tabled, self.table, self.levels)
        )
        level = np.full((len(remainder), len(self._sizes)), -1)
        for number, options in enumerate(np.split(levels, np.cumsum(self._sizes))[:-1]):
            own = tabled[table == number]
            both = np.vstack([options[:, table == number], remainder[:, own]])
            codes = distinct_rows(np.nan_to_num(both, nan=LARGEST))[1]
            place = np.full(codes.max() + 1, -1)
            place[codes[: len(options)]] = np.arange(len(options))
            level[:, number] = np.where(known[:, own].all(1), place[codes[len(options) :]], -1)
        values, seen = (torch.from_numpy(x).to(encoded.device) for x in (remainder, known))
        expected = encoded[:, : len(self.forecast)] @ self.forecast
        residual = (self.standardise(values)[:, self.mixed] - expected) / self.spread
        residual = residual.clamp(-MOST_DEVIATIONS, MOST_DEVIATIONS)
        return Targets(
            residual.where(seen[:, self.mixed] & (self.spread > 0), torch.nan),
            values[:, self.optional].isnan().float().where(seen[:, self.optional], torch.nan),
            torch.from_numpy(level).to(encoded.device),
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

    def draw(self, outputs: Tensor, encoded: Tensor, noise: Noise) -> tuple[Tensor, Tensor]:
        """[..., columns]: the remainders of the next row, and 0 for a column that has none.

        Second comes the *luck* in each, whose mean is 0. It is how far a tabled one lies from its
        mean, and what an optional one owes to being there.
        """
        mixture, missing, *tables = outputs.split_with_sizes(self._outputs, -1)
        remainder, luck = outputs.new_zeros(2, *outputs.shape[:-1], len(self.mean))
        drawn, at = encoded[..., : len(self.forecast)] @ self.forecast, self.mixed
        drawn = self.restore(drawn.addcmul(self.spread, Mixture.of(mixture).draw(noise)), at)
        drawn = torch.where(self.whole[at], drawn.round(), drawn)
        remainder[..., at] = drawn.clamp(self.low[at], self.high[at])
        chance, optional = missing.sigmoid(), remainder[..., self.optional]
        lost = noise.uniform(*missing.shape) < chance
        remainder[..., self.optional] = optional.masked_fill(lost, torch.nan)
        luck[..., self.optional] = optional * (chance - lost.float())
        if tables:
            shaped = [t.unflatten(-1, shape) for t, shape in zip(tables, self._shapes, strict=True)]
            level = torch.cat([choose(logits, noise) for logits in shaped], -1)
            level += self.table_size.cumsum(0) - self.table_size
            values = self.levels.gather(0, level[..., self.table].flatten(0, -2))
            values, absent = values.unflatten(0, level.shape[:-1]), self.levels == LARGEST
            remainder[..., self.tabled] = values.masked_fill(values == LARGEST, torch.nan)
            chances = [x.movedim(-1, 0).softmax(0).movedim(0, -1).flatten(-2) for x in shaped]
            means = torch.cat(chances, -1) @ self.levels.masked_fill(absent, 0)
            luck[..., self.tabled] = values.masked_fill(values == LARGEST, 0) - means
        return remainder, luck
