"""From all that was seen of each feature: its kind, its levels, and whether it is kept."""

import re
from collections.abc import Iterator, Sequence
from itertools import product

import numpy as np

from reverie.dataset.columns import spilled
from reverie.dataset.originals import recoded, widened
from reverie.dataset.spec import Feature, Label, Spec
from reverie.dataset.values import FLAGS, name_key
from reverie.logs.checks.report import Report, listed
from reverie.logs.formats.folders import natural
from reverie.logs.names import matching
from reverie.logs.params import LogsParams
from reverie.logs.reading.cells import Path, path_name
from reverie.logs.reading.features import FeatureLog, Scalar
from reverie.logs.reading.labels import warn_of_lookalikes
from reverie.logs.reading.layout import Layout
from reverie.logs.reading.levels import Census, is_private_key
from reverie.logs.reading.table import Table
from reverie.runtime.errors import ReverieError, suggestion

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


def encode_features(table: Table, layout: Layout, simulator: Spec | None) -> Encoding:
    log, params, report, columns = (
        table.features,
        table.params,
        table.report,
        table.roles.observation,
    )
    _check_declared(log, params)
    places = {name: place for place, name in enumerate(columns)}

    def position(path: Path) -> tuple[int, list[int | str]]:
        column = next(n for i in range(len(path)) if (n := path_name(path[: i + 1])) in places)
        return places[column], natural(path_name(path))

    parents = {path[:depth] for path in log.seen for depth in range(len(path))}
    kept = []
    for path in sorted(log.seen - parents, key=position):
        leaf = log.leaves.get(path)
        if path in log.left_out or not (leaf and leaf.present):
            report.left_out[path_name(path)] = log.left_out.get(path, "no values")
        elif isinstance(feature := _describe(leaf, table, layout, simulator), str):
            report.left_out[leaf.name] = feature
        else:
            kept.append((leaf, feature))
    for path in log.leaves.keys() & parents:
        if log.leaves[path].present:
            raise ReverieError(
                f"{params.path}, column {path_name(path)}: some rows hold a single value and "
                "others a list or a map. Log it in one way."
            )
    if simulator and len(simulator.features) == len(kept):
        kept = _as_in_simulator(kept, simulator.features)
    if columns and not kept:
        report.warnings.append(f"No feature is left of {listed(columns)}: only history is seen.")
    _tell(kept, report)
    return Encoding(kept)


def _check_declared(log: FeatureLog, params: LogsParams) -> None:
    if not (params.categorical or params.numeric):
        return
    names = sorted({path_name(p[: depth + 1]) for p in log.seen for depth in range(len(p))})
    for setting in ("categorical", "numeric"):
        for pattern in getattr(params, setting):
            if not matching([pattern], names):
                hint = suggestion(pattern, names[:50])
                raise ReverieError(f"logs.{setting} names {pattern}, which is no feature. {hint}")


def _describe(leaf: Scalar, table: Table, layout: Layout, simulator: Spec | None) -> Feature | str:
    """Or why it is left out."""
    feature = Feature(name=leaf.name, path=leaf.path, optional=leaf.present < len(table))
    column, labels = table.now[:, leaf.index], set(leaf.labels) - {None}
    if not (leaf.listed or simulator) and is_private_key(leaf, column, layout):
        return "a key that few episodes have, or an address"
    if leaf.holds == "numbers":
        if leaf.binary and not (leaf.declared or leaf.is_duration):
            return feature.model_copy(update={"kind": "boolean"})
        offset = _offset(_sample(column))
        return feature.model_copy(update={"offset": offset, "duration": leaf.is_duration})
    if not leaf.declared and all(x in (0, 1) or str(x).lower() in FLAGS for x in labels):
        return feature.model_copy(update={"kind": "boolean"})
    if simulator and not leaf.is_category and str not in map(type, labels):
        return feature  # Only its name says that it is an id, and the simulator knows better.
    census = Census.of(leaf, column, layout)
    public = (
        {x for each in simulator.features for x in (*each.levels, *each.names)} if simulator else ()
    )
    levels = census.levels(table.params, public)
    if not leaf.listed and census.is_personal():
        return "an address or an id"
    if not (leaf.listed or levels):
        return "no value is as common as logs.min_level_count"
    if len(labels) == 1 and not (leaf.listed or feature.optional):
        return "the same text in every row"
    return feature.model_copy(update={"kind": "categorical", "levels": levels})


def _sample(column: np.ndarray) -> np.ndarray:
    sample = column[:: len(column) // SAMPLE + 1]
    return sample[~np.isnan(sample)]


def _offset(values: np.ndarray) -> float:
    """A round number near the middle, where float32 would blur what tells the values apart."""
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


def _as_in_simulator(
    kept: list[tuple[Scalar, Feature]], theirs: Sequence[Feature]
) -> list[tuple[Scalar, Feature]]:
    """The simulator's order if the names match, and its kind for what the logs leave open."""
    for words, skipped in product((r"[^\W_]+", r"[^\W\d_]+"), range(3)):
        # The logs may hold them all under one name, and may number a Box's cells in another way.
        ours = [re.findall(words, name_key(feature.name))[skipped:] for _, feature in kept]
        wanted = [re.findall(words, name_key(feature.name)) for feature in theirs]
        if sorted(ours) == sorted(wanted):
            places, their_places = (
                sorted(range(len(x)), key=x.__getitem__) for x in (ours, wanted)
            )
            kept = [kept[place] for _, place in sorted(zip(their_places, places, strict=True))]
            break
    matched = []
    for (leaf, feature), model in zip(kept, theirs, strict=True):
        if feature.kind != "categorical" and not leaf.declared:
            offset = feature.offset * (model.kind == "numeric")
            changes = {"kind": model.kind, "levels": model.levels, "offset": offset}
            feature = feature.model_copy(update=changes)
        elif feature.kind == "categorical" and set(leaf.labels) <= {*model.levels, None}:
            feature = feature.model_copy(update={"levels": model.levels})
        matched.append((leaf, feature.model_copy(update={"names": model.names})))
    return matched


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


def _tell(kept: list[tuple[Scalar, Feature]], report: Report) -> None:
    kinds: dict[str, list[str]] = {"numeric": [], "boolean": [], "categorical": []}
    for leaf, feature in kept:
        detail = " (in seconds)" * feature.duration
        if feature.kind == "categorical":
            pooled = recoded(feature, [*set(leaf.labels)]).count(len(feature.levels))
            detail = f" ({len(feature.levels)} levels{f', {pooled} rare pooled' * (pooled > 0)})"
            warn_of_lookalikes(feature.name, feature.levels, report)
        kinds[feature.kind].append(feature.name + detail)
    report.found |= {f"{kind} features": listed(names) for kind, names in kinds.items() if names}
    if gappy := [feature.name for _, feature in kept if feature.optional]:
        report.found["sometimes missing"] = listed(gappy)
