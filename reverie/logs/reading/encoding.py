"""The values that were read, as the observation holds them, and those that it loses."""

from collections.abc import Iterator, Sequence

import numpy as np

from reverie.dataset.columns import spilled
from reverie.dataset.originals import recoded, widened
from reverie.dataset.spec import Feature, Label
from reverie.logs.reading.features import Scalar
from reverie.logs.reading.layout import Layout
from reverie.logs.reading.table import Table
from reverie.runtime.errors import ReverieError

SAMPLE = 5000
LARGE, FAR_FROM_ZERO, CLOSE_TOGETHER = 2**20, 20, 1e5
"""Readings get an offset if they are large and lie so many deviations from zero, or if they are of
any size and lie the greater number from it."""


class Encoding:
    """Turns rows of the matrix that was read into rows of the observation."""

    def __init__(self, kept: Sequence[tuple[Scalar, Feature]]) -> None:
        self.features = tuple(feature for _, feature in kept)
        self._kept = kept
        self._columns = np.array([leaf.index for leaf, _ in kept], np.intp)
        self._offsets = np.array([feature.offset for feature in self.features])
        self._tables = {
            column: _recoding(leaf, feature)
            for column, (leaf, feature) in enumerate(kept)
            if leaf.holds == "labels" or feature.kind == "categorical"
        }

    def __call__(self, raw: np.ndarray) -> np.ndarray:
        observation = raw.take(self._columns, axis=1)
        for column, (keys, values) in self._tables.items():
            read = observation[:, column]
            found = np.searchsorted(keys, read).clip(max=len(keys) - 1)
            other = np.where(np.isnan(read), np.nan, len(self.features[column].levels))
            observation[:, column] = np.where(keys[found] == read, values[found], other)
        return (observation - self._offsets).astype(np.float32)

    def originals(
        self, table: Table, layout: Layout
    ) -> tuple[dict[str, np.ndarray], dict[str, tuple[Label, ...]]]:
        """`Episodes.originals` and `Episodes.spellings`."""
        originals, spellings = {}, dict[str, tuple[Label, ...]]()
        for leaf, feature in self._kept:
            column = table.now[:, leaf.index]
            if leaf.holds == "numbers":
                lost = bool(feature.offset) or _loses_digits(_sample(column))
                spellings |= {leaf.name: ()} if leaf.numerals else {}
            else:
                printed = not table.features.typed and str not in map(type, leaf.labels)
                written = [x for x in (leaf.labels if printed else leaf.codes) if x is not None]
                lost = feature.kind != "numeric" and not set(written) <= set(feature.levels)
                spellings |= {leaf.name: tuple(written)} if lost else {}
            if lost:
                originals[leaf.name] = spilled(layout.place(column[layout.steps]))
        return originals, spellings

    def hidden(self, table: Table, rows: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
        """For each column of labels, the code at each of these rows if it is of no kept level."""
        features = {leaf.path: feature for leaf, feature in self._kept}
        for path, leaf in table.features.leaves.items():
            feature = features.get(path) or Feature(name=leaf.name, path=path, kind="categorical")
            if leaf.holds == "labels" and feature.kind == "categorical":
                pooled = np.flatnonzero(
                    np.equal(recoded(feature, leaf.labels), len(feature.levels))
                )
                codes = table.now[rows, leaf.index]
                yield leaf.name, np.where(np.isin(codes, pooled), codes, np.nan)


def _sample(column: np.ndarray) -> np.ndarray:
    sample = column[:: len(column) // SAMPLE + 1]
    return sample[~np.isnan(sample)]


def offset_of(column: np.ndarray) -> float:
    """A round number near the middle, where float32 would blur what tells the values apart."""
    values = _sample(column)
    middle = float(np.median(values)) if len(values) else 0.0
    apart = abs(values - middle)[values != middle]
    deviation = float(np.median(apart)) if len(apart) else np.inf
    if abs(middle) < (FAR_FROM_ZERO if abs(middle) > LARGE else CLOSE_TOGETHER) * deviation:
        return 0.0
    return round(middle, min(0, -int(np.log10(deviation)) - 1))


def _loses_digits(values: np.ndarray) -> bool:
    """Whether float32 rounds values that a rule could name: amounts, keys, or ones that recur. The
    last digits of a measurement are only noise."""
    single = values.astype(np.float32)
    lost = values[single != values]
    lost = lost[widened(single[single != values]) != lost]
    return 2 * max((lost.round(4) == lost).sum(), len(lost) - len(np.unique(lost))) > len(lost)


def _recoding(leaf: Scalar, feature: Feature) -> tuple[np.ndarray, np.ndarray]:
    """What the matrix holds, in order, and what the observation holds for each."""
    if leaf.holds == "numbers":
        pairs = [(x, code) for code, x in enumerate(feature.levels) if not isinstance(x, str)]
        keys, values = np.array([*sorted(pairs), (np.nan, np.nan)], float).T
        return keys, values
    try:
        return np.arange(len(leaf.labels) + 1), np.array([*recoded(feature, leaf.labels), np.nan])
    except ValueError:
        raise ReverieError(
            f"The feature {feature.name} must be {feature.kind}, but some of its values are text."
        ) from None
