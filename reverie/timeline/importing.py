"""Any source as episodes. A warehouse is first made into flat logs, and then read as those are."""

import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from reverie.dataset.arithmetic import operands
from reverie.dataset.spec import Made, Spec
from reverie.logs.checks.report import Report, listed
from reverie.logs.formats.files import frame_source
from reverie.logs.importing import Imported, import_logs
from reverie.logs.names import fits
from reverie.logs.params import ColumnsParams, LogsParams
from reverie.runtime.errors import ReverieError
from reverie.timeline.cleaning import is_banded
from reverie.timeline.snapshot import Asked, Timeline
from reverie.timeline.sources import is_database, open_engine

NAME = "The timeline"
NEED_TABLES = ("features", "windows", "until", "follow_up")
FLAT = {
    *("max_steps", "ends", "current", "outcomes", "min_level_count", "max_levels", "actions"),
    *("action_low", "action_high", "empty_action", "fallback_action", "time_unit"),
}
"""The settings that mean the same for the flat logs."""


def has_timeline(params: LogsParams) -> bool:
    return bool(params.tables or params.every)


def import_source(source: Any, params: LogsParams, simulator: Spec | None = None) -> Imported:
    """A path, a URL, a DataFrame, a dict of them, or a Spark session."""
    if has_timeline(params) or params.query or is_database(source):
        return import_timeline(take_timeline(source, params), simulator)
    _refuse_idle_settings(params)
    is_path = isinstance(source, str | os.PathLike)
    return import_logs(params, simulator, None if is_path else [frame_source(source)])


def take_timeline(source: Any, params: LogsParams) -> Timeline:
    from reverie.timeline.building import build
    from reverie.timeline.proposal import refuse_without_roles

    with open_engine(source, params) as engine:
        if has_timeline(params):
            return build(engine, params)
        if not params.query and len(engine.catalogue()) != 1:
            refuse_without_roles(engine, params)
        _refuse_idle_settings(params)
        table = engine.whole(
            "logs.query" if params.query else min(engine.catalogue()), params.query
        )
        return Timeline(table, None, params, Report())


def import_timeline(timeline: Timeline, simulator: Spec | None = None) -> Imported:
    params, features = timeline.params, timeline.features
    if features is None:
        params = params.model_copy(update={"url": None})
        return import_logs(params, simulator, [frame_source(timeline.table)])
    flat = flat_params(params, features, timeline.says_ends)
    bands = (x for x in features if x not in flat.numeric and is_banded(timeline.table[x]))
    flat = flat.model_copy(update={"categorical": (*flat.categorical, *bands)})
    imported = import_logs(flat, simulator, [frame_source(timeline.table, NAME)])
    episodes, own = imported.episodes, timeline.report
    made = tuple(x.model_copy(update={"made": features[x.name]}) for x in episodes.spec.features)
    for feature in made:
        _check_operands(feature.name, features, [each.name for each in made])
    kept = params.model_dump(mode="json", exclude_defaults=True)
    kept = {k: x for k, x in kept.items() if k not in ("path", "url", "until", "columns")}
    reading = {k: x for k, x in episodes.reading.items() if k in (*FLAT, "columns")} | kept
    episodes = replace(
        episodes,
        spec=episodes.spec.model_copy(update={"features": made}),
        reading=reading,
        doubts=(*own.doubts, *episodes.doubts),
    )
    return replace(imported, episodes=episodes, report=_joined(own, imported.report), params=params)


def as_of(source: Any, params: LogsParams, spec: Spec, asked: Asked) -> Timeline:
    """A policy's own timeline of these tables."""
    from reverie.timeline.building import rebuild

    features = {each.name: each.made for each in spec.features if each.made}
    with open_engine(source, params) as engine:
        timeline, deciding = rebuild(engine, params, features, asked), asked.since is None
    for each in spec.features:
        is_own = each.made and each.made.of_actions and each.made.how == "fact"
        if deciding and is_own and not each.optional and timeline.table[each.name].null_count:
            raise ReverieError(
                f"This policy goes by {each.name}, a column of each decision's own row. Give each "
                "episode to decide a row that has it, with a blank action."
            )
    return timeline


def flat_params(params: LogsParams, features: Mapping[str, Made], says_ends: bool) -> LogsParams:
    """Those that read the timeline's table. What it computes itself needs no screening."""

    def among(patterns: tuple[str, ...]) -> list[str]:
        return [
            name
            for name, made in features.items()
            if made.how in ("fact", "last")
            and any(fits(patterns, x) for x in (name, made.column, f"{made.table}.{made.column}"))
        ]

    computed = [name for name, made in features.items() if made.how != "fact"]
    tallied = [name for name in computed if features[name].how != "last"]
    columns: dict[str, Any] = dict.fromkeys(ColumnsParams.model_fields, "")
    columns["next_observation"] = ()
    columns |= params.columns.model_dump(exclude_none=True) | {
        "observation": ["*"] * bool(features)
    }
    columns |= {"terminated": "terminated", "truncated": "", "done": ""} if says_ends else {}
    return LogsParams(
        **params.model_dump(include=FLAT),
        path=NAME,
        columns=ColumnsParams(**columns),
        empty_reward="unknown",
        known_before=(*computed, *among(params.known_before)),
        categorical=tuple(among(params.categorical)),
        numeric=(*tallied, *among(params.numeric)),
    )


def _check_operands(name: str, features: Mapping[str, Made], kept: list[str]) -> None:
    if features[name].how == "formula" and (lost := {*operands(features[name].column)} - {*kept}):
        raise ReverieError(f"logs.features.{name} needs {min(lost)}. List that in logs.numeric.")


def _refuse_idle_settings(params: LogsParams) -> None:
    if given := [name for name in NEED_TABLES if getattr(params, name) not in (None, {})]:
        raise ReverieError(
            f"logs.{listed(given)} is for a warehouse's tables. Set logs.tables, or leave it out."
        )


def _joined(own: Report, flat: Report) -> Report:
    return replace(
        flat,
        columns=own.columns,
        found=own.found | flat.found,
        left_out=own.left_out | flat.left_out,
        notes=own.notes + flat.notes,
        warnings=[*own.warnings, *(f"{x[0].upper()}{x[1:]}." for x in own.doubts), *flat.warnings],
        doubts=own.doubts + flat.doubts,
    )
