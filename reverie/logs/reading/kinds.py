"""From all that was seen of each feature: its kind, its levels, and whether it is kept."""

import re
from collections.abc import Sequence
from itertools import product

import numpy as np

from reverie.dataset.spec import Feature, Label, Spec
from reverie.dataset.values import FLAGS, name_key, to_number
from reverie.logs.checks.report import Report, listed
from reverie.logs.formats.folders import natural
from reverie.logs.names import matching
from reverie.logs.params import LogsParams
from reverie.logs.reading.cells import Path, path_name
from reverie.logs.reading.features import FeatureLog, Scalar
from reverie.runtime.errors import ReverieError, suggestion

LOOKS_LIKE_AN_ID = re.compile(r".*[_.](id|code)|zip|sku")


class Encoding:
    """Turns rows of the matrix that was read into rows of the observation."""

    def __init__(self, kept: Sequence[tuple[Scalar, Feature]]) -> None:
        self.features = tuple(feature for _, feature in kept)
        self._columns = np.array([leaf.index for leaf, _ in kept], np.intp)
        self._tables = {
            column: _recoding(leaf, feature)
            for column, (leaf, feature) in enumerate(kept)
            if leaf.holds == "labels" or feature.kind == "categorical"
        }

    def __call__(self, raw: np.ndarray) -> np.ndarray:
        """May overwrite `raw`."""
        in_place = np.array_equal(self._columns, np.arange(raw.shape[1]))
        observation = raw if in_place else raw.take(self._columns, axis=1)
        for column, (keys, values) in self._tables.items():
            read = observation[:, column]
            found = np.searchsorted(keys, read).clip(max=len(keys) - 1)
            other = np.where(np.isnan(read), np.nan, len(self.features[column].levels))
            observation[:, column] = np.where(keys[found] == read, values[found], other)
        return observation


def encode_features(
    log: FeatureLog,
    columns: list[str],
    rows: int,
    params: LogsParams,
    simulator: Spec | None,
    report: Report,
) -> Encoding:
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
            continue
        feature = _describe(leaf, rows, params)
        if feature.kind == "categorical" and not (feature.levels or leaf.declared):
            report.left_out[leaf.name] = "no value is as common as logs.min_level_count"
        elif (
            feature.kind == "categorical"
            and len(leaf.codes) == 1
            and not (feature.optional or leaf.declared)
        ):
            report.left_out[leaf.name] = "the same text in every row"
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


def label_order(label: Label) -> tuple[bool, float, list[int | str]]:
    """Numbers by size, then names. It does not depend on the order of the rows."""
    return (True, 0, [*natural(label), label]) if isinstance(label, str) else (False, label, [])


def _check_declared(log: FeatureLog, params: LogsParams) -> None:
    if not (params.categorical or params.numeric):
        return
    names = sorted({path_name(p[: depth + 1]) for p in log.seen for depth in range(len(p))})
    for setting in ("categorical", "numeric"):
        for pattern in getattr(params, setting):
            if not matching([pattern], names):
                hint = suggestion(pattern, names[:50])
                raise ReverieError(f"logs.{setting} names {pattern}, which is no feature. {hint}")


def _describe(leaf: Scalar, rows: int, params: LogsParams) -> Feature:
    feature = Feature(name=leaf.name, path=leaf.path, optional=leaf.present < rows)
    if leaf.holds == "numbers":
        boolean = leaf.binary and not leaf.declared
        return feature.model_copy(update={"kind": "boolean"}) if boolean else feature
    if not leaf.declared and all(x in (0, 1) or str(x).lower() in FLAGS for x in leaf.codes):
        return feature.model_copy(update={"kind": "boolean"})
    by_count = sorted(leaf.codes, key=lambda label: (-leaf.counts[label], label_order(label)))
    common = [x for x in by_count[: params.max_levels] if leaf.counts[x] >= params.min_level_count]
    levels = tuple(sorted(common, key=label_order))
    return feature.model_copy(update={"kind": "categorical", "levels": levels})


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
            feature = feature.model_copy(update={"kind": model.kind, "levels": model.levels})
        elif feature.kind == "categorical" and set(leaf.codes) <= set(model.levels):
            feature = feature.model_copy(update={"levels": model.levels})
        matched.append((leaf, feature.model_copy(update={"names": model.names})))
    return matched


def _recoding(leaf: Scalar, feature: Feature) -> tuple[np.ndarray, np.ndarray]:
    """What the matrix holds, in order, and what the observation holds for each."""
    codes = {level: code for code, level in enumerate(feature.levels)}
    table: dict[float, float]
    if leaf.holds == "numbers":
        table = {level: code for level, code in codes.items() if not isinstance(level, str)}
    elif feature.kind == "categorical":
        table = {read: codes.get(label, len(codes)) for label, read in leaf.codes.items()}
    else:
        table = {read: to_number(label) for label, read in leaf.codes.items()}
    keys, values = np.array(sorted(table.items()) or [(np.nan, np.nan)], np.float32).T
    return keys, values


def _tell(kept: list[tuple[Scalar, Feature]], report: Report) -> None:
    kinds: dict[str, list[str]] = {"numeric": [], "boolean": [], "categorical": []}
    for leaf, feature in kept:
        detail = ""
        if feature.kind == "categorical":
            pooled = len(leaf.codes.keys() - set(feature.levels))
            detail = f" ({len(feature.levels)} levels{f', {pooled} rare pooled' * (pooled > 0)})"
            warn_of_lookalikes(feature.name, list(leaf.codes), report)
        elif not leaf.declared and LOOKS_LIKE_AN_ID.fullmatch(name_key(feature.name)):
            report.warnings.append(
                f"{feature.name} is read as a quantity. If it is an id, list it in "
                "logs.categorical or logs.ignore."
            )
        kinds[feature.kind].append(feature.name + detail)
    report.found |= {f"{kind} features": listed(names) for kind, names in kinds.items() if names}
    if gappy := [feature.name for _, feature in kept if feature.optional]:
        report.found["sometimes missing"] = listed(gappy)


def warn_of_lookalikes(name: str, labels: Sequence[Label], report: Report) -> None:
    spellings: dict[str, str] = {}
    for label in (label for label in labels if isinstance(label, str)):
        first = spellings.setdefault(name_key(label).rstrip("."), label)
        if first != label:
            report.warnings.append(
                f"{name} has both {first!r} and {label!r}, which are kept apart. If they are one "
                "thing, spell it one way."
            )
            return
