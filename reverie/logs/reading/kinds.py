"""From all that was seen of each feature: its kind, its levels, and whether it is kept."""

import re
from collections.abc import Sequence
from itertools import product

from reverie.dataset.originals import recoded
from reverie.dataset.spec import Feature, Spec
from reverie.dataset.values import FLAGS, name_key
from reverie.logs.checks.report import Report, listed
from reverie.logs.formats.folders import natural
from reverie.logs.reading.cells import Path, path_name
from reverie.logs.reading.encoding import Encoding, offset_of
from reverie.logs.reading.features import Scalar
from reverie.logs.reading.labels import warn_of_lookalikes
from reverie.logs.reading.layout import Layout
from reverie.logs.reading.levels import Census, is_private_key
from reverie.logs.reading.table import Table
from reverie.runtime.errors import ReverieError


def encode_features(table: Table, layout: Layout, simulator: Spec | None) -> Encoding:
    log, params, report = table.features, table.params, table.report
    columns = table.roles.observation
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


def _describe(leaf: Scalar, table: Table, layout: Layout, simulator: Spec | None) -> Feature | str:
    """Or why it is left out."""
    feature = Feature(name=leaf.name, path=leaf.path, optional=leaf.present < len(table))
    column, labels = table.now[:, leaf.index], set(leaf.labels) - {None}
    if not (leaf.listed or simulator) and is_private_key(leaf, column, layout):
        return "a key that few episodes have, or an address"
    if leaf.holds == "numbers":
        if leaf.binary and not (leaf.declared or leaf.is_duration):
            return feature.model_copy(update={"kind": "boolean"})
        offset = offset_of(column)
        return feature.model_copy(update={"offset": offset, "duration": leaf.is_duration})
    if not leaf.declared and all(x in (0, 1) or str(x).lower() in FLAGS for x in labels):
        return feature.model_copy(update={"kind": "boolean"})
    if simulator and not leaf.is_category and str not in map(type, labels):
        return feature  # Only its name says that it is an id, and the simulator knows better.
    census = Census.of(leaf, column, layout)
    theirs = simulator.features if simulator else ()
    public = {label for each in theirs for label in (*each.levels, *each.names)}
    levels = census.levels(table.params, public)
    if not leaf.listed and census.is_personal():
        return "an address or an id"
    if not (leaf.listed or levels):
        return "no value is as common as logs.min_level_count"
    if len(labels) == 1 and not (leaf.listed or feature.optional):
        return "the same text in every row"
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
            offset = feature.offset * (model.kind == "numeric")
            changes = {"kind": model.kind, "levels": model.levels, "offset": offset}
            feature = feature.model_copy(update=changes)
        elif feature.kind == "categorical" and set(leaf.labels) <= {*model.levels, None}:
            feature = feature.model_copy(update={"levels": model.levels})
        matched.append((leaf, feature.model_copy(update={"names": model.names})))
    return matched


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
