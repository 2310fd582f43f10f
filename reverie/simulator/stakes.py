"""How much is at stake in a row: the size of the debt, the plan or the site."""

from typing import Self

import numpy as np
from torch import Tensor

from reverie.simulator.statistics import Statistics

WIDEST = 2.3
"""A stake lies within e to this power of the usual one: ten times."""
FITTED_ROWS, ROWS_PER_SIZE, ROUNDS, RIDGE = 50_000, 100, 12, 1e-2


class Stakes(Statistics):
    """A product of powers of the features that are always positive, and about 1 for a usual row.

    Rewards are learnt as shares of it, so that large customers do not drown small ones.
    """

    sizes: Tensor  # the columns
    low: Tensor  # [sizes]
    high: Tensor
    powers: Tensor  # [1 + sizes, stakes]

    @classmethod
    def even(cls, stakes: int) -> Self:
        none = np.zeros(0)
        powers = np.zeros((1, stakes))
        return cls({"sizes": none.astype(int), "low": none, "high": none, "powers": powers})

    @classmethod
    def fit(cls, features: np.ndarray, amounts: np.ndarray) -> Self:
        """A gamma regression of the size of each of `amounts`, which are NaN where unknown."""
        every = len(features) // FITTED_ROWS + 1
        features, amounts = features[::every], abs(amounts[::every])
        sizes = np.flatnonzero((features > 0).all(0))
        logs = np.log(features[:, sizes], dtype=np.float64)
        powers = np.zeros((1 + len(sizes), amounts.shape[1]))
        for stake, amount in enumerate(amounts.T):
            known = ~np.isnan(amount)
            if (amount > 0).sum() >= ROWS_PER_SIZE * (1 + len(sizes)):
                centre = logs[known].mean(0)
                power = _gamma_regression(logs[known] - centre, amount[known])
                powers[:, stake] = np.r_[-centre @ power, power]
        low, high = features[:, sizes].min(0), features[:, sizes].max(0)
        return cls({"sizes": sizes, "low": low, "high": high, "powers": powers})

    def coarsened(self) -> Self:
        """Its range is widened to powers of 2, so that it gives away no customer's size."""
        arrays = {name: each.numpy(force=True) for name, each in self.state_dict().items()}
        low, high = np.floor(np.log2(arrays["low"])), np.ceil(np.log2(arrays["high"]))
        return type(self)(arrays | {"low": 2**low, "high": 2**high})

    def forward(self, row: Tensor) -> Tensor:
        """[..., stakes]."""
        logs = row[..., self.sizes].clamp(self.low, self.high).log()
        return (self.powers[0] + logs @ self.powers[1:]).nan_to_num(0).clamp(-WIDEST, WIDEST).exp()


def _gamma_regression(x: np.ndarray, amount: np.ndarray) -> np.ndarray:
    """Fisher scoring, in half steps. With a log link every row has the same weight."""
    inverse = np.linalg.inv(x.T @ x / len(x) + RIDGE * np.eye(x.shape[1]))
    power = np.zeros(x.shape[1])
    for _ in range(ROUNDS):
        ratio = amount / np.exp((x @ power).clip(-WIDEST, WIDEST))
        power += inverse @ (x.T @ (ratio / ratio.mean() - 1)) / len(x) / 2
    return power
