"""The part of the next row that is bookkeeping, and is computed rather than learnt.

    next value = base + remainder

The *base* follows from the present row, the action and other columns of the next row. The worlds
draw the *remainder* alone, and a column whose base is exact has none. `audit` finds them.

| a column that | has as its base |
| --- | --- |
| never changes, counts steps, only rises or falls, or mostly stays | its present value |
| is tied to others, as a stock is | a sum of terms, or the larger or smaller of two sums |
| nearly follows a few products of others, as an angle does | their sum |
| counts something within a window of time | that count |
| moves with other columns of the same step | its regression on them |

What a timeline made needs no finding: see `tallies.py`, and `earnings.py` for its rewards.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from reverie.simulator.statistics import LARGEST, Statistics
from reverie.simulator.tallies import Tallies

NEARLY_ZERO = 1e-4
"""A sum that should come to 0 may miss it by its rounding."""
SETTLING = 0.99
"""A payment of this share of a debt pays it off."""


class Step(NamedTuple):
    """What is known of a step before its next row is."""

    row: Tensor
    action: Tensor  # encoded
    recent: Tensor  # [..., lags, 1 + windows]: how long ago each step was, and what it added


class Books(Statistics):
    """A *source* is a place in `[1, action, switches, values, window totals]`.

    The values are the present row's and then the next one's. Each has a *switch*, which is whether
    it is other than 0, as a purchase is that resets a count.
    """

    # [columns]
    carried: Tensor  # whether the base starts from the present value
    step: Tensor
    optional: Tensor  # where it is not, a missing remainder stands for 0
    earning: Tensor  # whether the base reads tallies, and so is settled after them
    whole: Tensor
    low: Tensor
    high: Tensor
    floor: Tensor  # a place in [present row, next row] that it never passes; else its own
    ceiling: Tensor
    circles: Tensor  # [pairs, 2]: the sine and the cosine of one angle
    debts: Tensor  # [0 or 1, 2]: a balance whose episode ends at 0, and the sum that pays it
    sign: Tensor  # 1 takes the larger of its two sums, and −1 the smaller
    terms: Tensor  # [terms, 2]: each is the product of two sources
    weights: Tensor  # [terms, 2 × columns]
    window_source: Tensor  # [windows]: a place in [action, next row]
    window_span: Tensor
    depth: Tensor  # the longest chain of columns that read one another
    lags: Tensor  # how many steps a window can hold
    gap: Tensor  # [0 or 1]: the column of the time between steps
    tallied_lags: Tensor  # the same as `lags`, for the tallies

    def __init__(self, arrays: Mapping[str, np.ndarray], tallies: Tallies | None = None) -> None:
        super().__init__(arrays)
        self.tallies = tallies or Tallies()
        self.past_shape = int(self.tallied_lags), 1 + len(self.tallies.totals)
        self._depth, self.recent_shape = (
            int(self.depth),
            (int(self.lags), 1 + len(self.window_span)),
        )

    @staticmethod
    def blank(columns: int) -> dict[str, np.ndarray]:
        """The arrays of books that tie nothing."""
        no, own = np.zeros(columns, bool), np.arange(columns, 2 * columns)
        return {
            **{"carried": no, "optional": ~no, "whole": no, "step": np.zeros(columns)},
            **{"low": np.full(columns, -LARGEST), "high": np.full(columns, LARGEST)},
            **{"floor": own, "ceiling": own},
            **{"sign": np.ones(columns), "terms": np.zeros((0, 2), int)},
            **{"weights": np.zeros((0, 2 * columns)), "gap": np.zeros(0, int)},
            **{"window_source": np.zeros(0, int), "window_span": np.zeros(0)},
            **{"circles": np.zeros((0, 2), int), "depth": np.array(1), "lags": np.array(0)},
            **{"tallied_lags": np.array(0), "earning": no, "debts": np.zeros((0, 2), int)},
        }

    def settle(self, step: Step, remainder: Tensor) -> tuple[Tensor, Tensor]:
        """The next row, and the sums in its base. Each pass settles one more link of a chain."""
        following = start = self._start(step.row) + remainder
        for _ in range(self._depth):
            sums = self._sums(step, following)
            following = start + sums
            following = following.round().where(self.whole, following).clamp(self.low, self.high)
            following = self.bounded(step.row, following, following)
            if len(self.circles):
                pairs = following[..., self.circles]
                following[..., self.circles] = pairs / pairs.norm(dim=-1, keepdim=True).clamp(
                    min=1e-6
                )
        return following, sums

    def owed_to(self, step: Step, luck: Tensor) -> Tensor:
        """What the luck in the next row's remainders adds to each sum that is linear in them.

        Without it a sum has the same mean and less noise: a breakdown costs its chance of a repair.
        """
        known = self.sources(step, torch.zeros_like(luck))
        windows = len(self.window_span)
        lucky = nn.functional.pad(luck, (known.shape[-1] - luck.shape[-1] - windows, windows))
        one, other = self.weights.chunk(2, -1)
        linear = (one == other).all(0) & ~self.earning  # `paid` takes the luck out of those
        return (known[..., self.terms[:, 0]] * lucky[..., self.terms[:, 1]]) @ (one * linear)

    def paid(
        self, step: Step, following: Tensor, usual: Tensor, remainder: Tensor, sums: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The same two, once the next row has its tallies. The sums are for the signals' means, so
        they read the `usual` next row, in which no rare event happens or fails to by luck."""
        drawn, expected = (self._sums(step, each) for each in (following, usual))
        following = (remainder + drawn).where(self.earning, following)
        return following, expected.where(self.earning, sums)

    def overpaid(self, row: Tensor, following: Tensor) -> tuple[Tensor, Tensor]:
        """What each column of the next row holds beyond a debt, and whether that is paid off."""
        (balance, total), excess = self.debts.T, torch.zeros_like(row)
        owed = row[..., balance] + self.tallies.offset[balance]
        payment = (following - row)[..., total]
        settled = (owed > 0) & (payment > SETTLING * owed)
        excess[..., total] = (payment - owed).clamp(min=0).where(settled, 0)
        return excess, settled.any(-1)

    def base(self, step: Step, following: Tensor) -> Tensor:
        """Given the next row, as the logs have it."""
        return self._start(step.row) + self._sums(step, following)

    def bounded(self, row: Tensor, following: Tensor | None, values: Tensor) -> Tensor:
        """Values for the next row, kept within the columns that bound them, if those are given."""
        unknown = torch.full_like(row, torch.nan)
        both = torch.cat([row, unknown if following is None else following], -1)
        own = torch.arange(row.shape[-1], both.shape[-1], device=row.device)
        floor, ceiling = (both[..., x].where(x != own, unknown) for x in (self.floor, self.ceiling))
        return values.where(~(values < floor), floor).where(~(values > ceiling), ceiling)

    def remember(self, step: Step, following: Tensor) -> Tensor:
        """`recent` after this step. Where the time since it is unknown, that counts as 1."""
        if not len(self.window_span):
            return step.recent
        added = torch.cat([step.action, following], -1)[..., self.window_source].nan_to_num(0)
        gap = following[..., self.gap].nan_to_num(1) if len(self.gap) else added.new_ones(1)
        ago, amounts = step.recent[..., :-1, :].tensor_split([1], -1)
        ago = torch.cat([torch.zeros_like(added[..., None, :1]), ago], -2) + gap[..., None]
        return torch.cat([ago, torch.cat([added[..., None, :], amounts], -2)], -1)

    def sources(self, step: Step, following: Tensor) -> Tensor:
        values = torch.cat([step.row, following], -1)
        parts = [torch.ones_like(values[..., :1]), step.action, values.abs() > NEARLY_ZERO, values]
        if len(self.window_span):
            ago, amounts = self.remember(step, following).tensor_split([1], -1)
            parts.append((amounts * (ago < self.window_span)).sum(-2))
        return torch.cat(parts, -1).nan_to_num(0)

    def _start(self, row: Tensor) -> Tensor:
        return row.where(self.carried, 0) + self.step

    def _sums(self, step: Step, following: Tensor) -> Tensor:
        sources = self.sources(step, following)
        products = sources[..., self.terms[:, 0]] * sources[..., self.terms[:, 1]]
        one, other = (products @ self.weights).chunk(2, -1)
        return torch.maximum(one * self.sign, other * self.sign) * self.sign
