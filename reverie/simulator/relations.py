"""Finding a column as an exact sum of a few terms, or as the larger or smaller of two such sums."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np

MOST_TERMS, ROWS_PER_TERM = 24, 10
FITTED_ROWS, RETRIES, BENDS = 3000, 2, 100
CREASED_ROWS, STARTS, ALTERNATIONS = 1500, 3, 20
TELLING = 0.3


class Relation(NamedTuple):
    weights: np.ndarray  # [terms, 2]
    sign: int = 1
    """1 for the larger of the two sums, and −1 for the smaller."""

    @classmethod
    def of(cls, weights: np.ndarray) -> "Relation":
        return cls(np.c_[weights, weights])

    @property
    def used(self) -> np.ndarray:
        return np.flatnonzero(self.weights.any(1))


class Wanted(NamedTuple):
    """A column, at each of the rows."""

    values: np.ndarray  # NaN where unknown
    tolerance: float
    low: float = -np.inf
    high: float = np.inf
    """A relation is cut off at these, so the rows that lie on them say little about it."""

    def cut_off(self, ties: int) -> "Wanted":
        """At each end of its range that so many rows lie on."""
        values = self.values[~np.isnan(self.values)]
        low, high = float(values.min(initial=np.inf)), float(values.max(initial=-np.inf))
        return self._replace(
            low=low if (values == low).sum() >= ties else -np.inf,
            high=high if (values == high).sum() >= ties else np.inf,
        )


@dataclass(frozen=True, eq=False)
class Search:
    sources: np.ndarray  # [rows, sources], in no order. The first is 1.
    terms: np.ndarray  # [terms, 2]: each is the product of two sources; the simplest come first

    def exact(self, wanted: Wanted, tiers: Sequence[np.ndarray]) -> Relation | None:
        """From the first of these sets of terms that gives one.

        It is fitted on some rows and checked on all. Those that break it are then fitted too.
        """
        inside = (wanted.values > wanted.low) & (wanted.values < wanted.high)
        for allowed in tiers:
            rows = np.flatnonzero(inside)[:FITTED_ROWS]
            for _ in range(1 + RETRIES):
                if (weights := self._sparse(rows, wanted, allowed)) is None:
                    break
                if not len(broken := self._broken(Relation.of(weights), wanted)):
                    return Relation.of(weights)
                rows = np.union1d(rows, broken[inside[broken]][:FITTED_ROWS])
        return None

    def piecewise(self, wanted: Wanted, allowed: np.ndarray) -> Relation | None:
        """As in `exact`, the rows that break one are then fitted too."""
        inside = (wanted.values > wanted.low) & (wanted.values < wanted.high)
        rows = np.flatnonzero(inside)[:CREASED_ROWS]
        if len(rows) < ROWS_PER_TERM * allowed.sum():
            return None
        for _ in range(1 + RETRIES):
            before = len(rows)
            for relation in self._creased(rows, wanted, allowed):
                if not len(broken := self._broken(relation, wanted)):
                    return relation
                rows = np.union1d(rows, broken[inside[broken]][:CREASED_ROWS])
            if len(rows) == before:
                break
        return None

    def regress(self, values: np.ndarray, allowed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The weights of least squares, and each row's residual."""
        known = ~np.isnan(values)
        x, weights = self.products(slice(None), allowed), np.zeros(len(self.terms))
        weights[allowed] = _solved(x[known], values[known])
        return weights, values - x @ weights[allowed]

    def telling(self, values: np.ndarray, allowed: np.ndarray) -> tuple[np.ndarray, float]:
        """The weights of the few terms that each tell much, and the variance that they leave."""
        rows, weights = np.flatnonzero(~np.isnan(values))[:FITTED_ROWS], np.zeros(len(self.terms))
        x, y = self.products(rows, allowed), values[rows]
        picked = select(x.T @ x, x.T @ y, y @ y, adds_little)
        weights[np.flatnonzero(allowed)[picked]] = _solved(x[:, picked], y)
        return weights, float(np.var(y - x @ weights[allowed]))

    def curved_variance(self, values: np.ndarray, allowed: np.ndarray) -> float:
        """What is left of a column's variance by a model that can bend: random ReLU features."""
        rows, rng = np.flatnonzero(~np.isnan(values))[:FITTED_ROWS], np.random.default_rng(0)
        x = _whitened(self.products(rows, allowed))
        x = np.hstack([x, (x @ rng.normal(size=(x.shape[1], BENDS))).clip(0)])
        left = values[rows] - x @ _solved(x, values[rows])
        return float(left @ left / (len(x) - x.shape[1])) if len(x) > 2 * x.shape[1] else 0.0

    def products(self, rows: np.ndarray | slice, terms: np.ndarray | slice) -> np.ndarray:
        sources, (one, other) = self.sources[rows], self.terms[terms].T
        return sources[:, one] * sources[:, other]

    def _creased(self, rows: np.ndarray, wanted: Wanted, allowed: np.ndarray) -> Iterator[Relation]:
        """Pairs of sums that leave nothing of these rows unexplained."""
        x, y = _whitened(self.products(rows, allowed)), wanted.values[rows]
        for sign, lead in _creases(x, y, wanted.tolerance):
            sides = lead > wanted.tolerance, lead < -wanted.tolerance
            first, second = (self._sparse(rows[side], wanted, allowed) for side in sides)
            if first is not None and second is not None:
                yield Relation(np.c_[first, second], sign)

    def _sparse(self, rows: np.ndarray, wanted: Wanted, allowed: np.ndarray) -> np.ndarray | None:
        """The weights of a few terms that leave nothing of these rows unexplained."""
        if len(rows) < ROWS_PER_TERM:
            return None
        x, y = self.products(rows, allowed), wanted.values[rows]
        enough = len(rows) * wanted.tolerance**2

        def only_rounding_is_left(gain: float, total: float) -> bool:
            return total < enough / 100 or (total < enough and gain < 0.1 * total)

        picked = select(x.T @ x, x.T @ y, y @ y, only_rounding_is_left)
        for _ in range(2):  # a term that led to the true ones ends with no weight
            solution = np.linalg.lstsq(x[:, picked], y)[0]
            reach = abs(solution) * (np.ptp(x[:, picked], axis=0) + (picked == 0))
            kept = reach > wanted.tolerance / 4
            picked, solution = picked[kept], solution[kept]
        weights = np.zeros(len(self.terms))
        weights[np.flatnonzero(allowed)[picked]] = solution
        exact = np.square(y - x[:, picked] @ solution).sum() <= enough
        return weights if exact and len(rows) >= ROWS_PER_TERM * len(picked) else None

    def _broken(self, relation: Relation, wanted: Wanted) -> np.ndarray:
        sums = self.products(slice(None), relation.used) @ relation.weights[relation.used]
        found = (relation.sign * (relation.sign * sums).max(1)).clip(wanted.low, wanted.high)
        return np.flatnonzero(abs(found - wanted.values) > wanted.tolerance)


def adds_little(gain: float, total: float) -> bool:
    """Stops `select` at the terms that tell much, and are so unlikely to be mere correlates."""
    return gain < TELLING * total


def select(
    gram: np.ndarray, along: np.ndarray, total: float, stop: Callable[[float, float], bool]
) -> np.ndarray:
    """Forward selection, from XᵀX, Xᵀy and yᵀy: the first column, then whichever explains most.

    `stop` is told what the next one would explain, and the sum of squares that is left.
    """
    left, directions, chosen = gram.diagonal().copy(), np.zeros((0, len(gram))), list[int]()
    earlier = np.linspace(1, 0.999, len(gram))  # settles a tie
    while len(chosen) < MOST_TERMS and (free := left > 1e-10 * gram.diagonal()).any():
        gains = np.where(free, along**2 / left.clip(1e-300), 0)
        best = int((gains * earlier).argmax()) if chosen else 0
        if chosen and (not gains[best] or stop(gains[best], total)):
            break
        direction = (gram[best] - directions[:, best] @ directions) / np.sqrt(left[best])
        share = along[best] / np.sqrt(left[best])
        left, along, total = left - direction**2, along - share * direction, total - share**2
        chosen, directions = [*chosen, best], np.vstack([directions, direction])
    return np.array(chosen, int)


def _creases(x: np.ndarray, y: np.ndarray, tolerance: float) -> Iterator[tuple[int, np.ndarray]]:
    """Ways in which y is the larger (1) or the smaller (−1) of two planes: that sign, and how far
    the first plane leads at each row.

    Fit a plane to each side of a crease, move the crease to where they meet, and repeat (Magnani
    and Boyd 2009). The first creases lie across the directions in which y bends most (Li 1992).
    """
    straight = y - x @ (x.T @ y) / len(x)
    _, directions = np.linalg.eigh(x.T * straight @ x)
    for rank, sign in product(range(min(STARTS, x.shape[1])), (1, -1)):
        lead = x @ directions[:, ::-sign][:, rank]
        for done in range(ALTERNATIONS):
            one, other = (x @ _solved(x[side], y[side]) for side in (lead > 0, lead <= 0))
            sides, lead = lead > 0, sign * (one - other)
            error = np.std(y - np.where(lead > 0, one, other))
            if exact := error < tolerance / 4:
                yield sign, lead
            hopeless = done >= 2 and error > 0.9 * straight.std()
            if exact or hopeless or np.array_equal(sides, lead > 0):
                break


def _solved(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Least squares, with only enough of a ridge to part columns that are the same."""
    gram = x.T @ x
    return np.linalg.solve(gram + np.diag(1e-9 * gram.diagonal() + 1e-30), x.T @ y)


def _whitened(x: np.ndarray) -> np.ndarray:
    """Columns that span the same space, are at right angles, and have a mean square of 1."""
    x = x / (np.sqrt(np.square(x).sum(0)) + 1e-30)
    sizes, directions = np.linalg.eigh(x.T @ x)
    kept = sizes > 1e-9
    return x @ (directions[:, kept] * np.sqrt(len(x) / sizes[kept]))
