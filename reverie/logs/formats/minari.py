"""Minari's datasets: a group or a folder for each episode, and what their metadata says."""

import json
import math
from collections.abc import Iterator, Mapping
from functools import reduce
from pathlib import PurePosixPath
from typing import Any

import numpy as np
import pyarrow as pa

from reverie.logs import limits
from reverie.logs.formats.files import Source
from reverie.logs.formats.folders import natural
from reverie.logs.formats.nested import from_numpy
from reverie.logs.formats.pictures import are_pictures, from_minari
from reverie.logs.params import LogsParams
from reverie.runtime.errors import ReverieError

COLUMNS = ("observations", "actions", "rewards", "terminations", "truncations")


def folder_number(source: Source, names: list[str]) -> str | None:
    """The episode's number, if this is one of the files that Minari keeps a folder each for."""
    folder = PurePosixPath(source.member or source.path.absolute().as_posix()).parent.name
    return folder if set(COLUMNS) <= set(names) and folder.isdigit() else None


def images(column: Any, stated: Mapping[str, Any], params: LogsParams) -> dict[str, np.ndarray]:
    """The observations, if they are images."""
    shape = stated.get("bytes") or getattr(column, "shape", ())[1:]
    dtype = np.uint8 if stated.get("bytes") else getattr(column, "dtype", object)
    if column is None or not are_pictures(shape, dtype, params):
        return {}
    return {"observations": from_minari(column[:], shape)}


def episode(
    columns: Mapping[str, pa.Array],
    images: Mapping[str, np.ndarray],
    stated: dict[str, Any],
    place: str,
) -> tuple[dict[str, pa.Array], dict[str, Any]]:
    """The closing row has only an observation and a mask. In Arrow files the rest is padding."""
    rows = len(images.get("observations", columns.get("observations", ())))
    if not rows or any(len(columns.get(name, ())) not in (rows - 1, rows) for name in COLUMNS[1:]):
        raise ReverieError(f"{place} needs T + 1 observations and T {', '.join(COLUMNS[1:])}.")
    steps = pa.array(np.arange(rows), mask=np.arange(rows) == rows - 1)
    kept = {name: columns[name].take(steps) for name in COLUMNS[1:]}
    for holder in (columns.get("observations"), columns.get("infos")):
        if isinstance(holder, pa.StructArray) and "action_mask" in holder.type.names:
            mask = holder.field("action_mask")
            if isinstance(mask, pa.StructArray):
                mask, stated = _over_the_grid(mask, stated, place), stated | {"actions": "discrete"}
            kept["action_mask"] = mask if len(mask) == rows else mask.take(steps)
    return kept if images else {"observations": columns["observations"], **kept}, stated


def _over_the_grid(masks: pa.StructArray, stated: Mapping[str, Any], place: str) -> pa.Array:
    """Gymnasium has a mask for each part of an action. A combination needs all its parts legal."""
    fields = (masks.field(name) for name in sorted(masks.type.names, key=natural))
    parts = [np.array(field.to_pylist(), bool) for field in fields]
    sizes = tuple(part.shape[-1] for part in parts)
    if sizes != stated.get("grid") or math.prod(sizes) > limits.ACTIONS:
        raise ReverieError(
            f"{place} has an action_mask of several parts. Reverie reads that only where Minari's "
            f"metadata.json gives Discrete parts, with at most {limits.ACTIONS:,} combinations."
        )
    joint = reduce(lambda a, b: (a[:, :, None] & b[:, None]).reshape(len(a), -1), parts)
    return from_numpy(joint)


def stated(source: Source, levels_up: int = 0, older: Mapping[str, Any] = {}) -> dict[str, Any]:
    """The settings that metadata.json gives. Before 0.5 the HDF5 file's attributes held it."""
    stored = source.beside("../" * levels_up + "metadata.json")
    metadata = json.loads(stored) if stored else older
    limit, observation, action = (
        json.loads(metadata.get(key) or "{}")
        for key in ("env_spec", "observation_space", "action_space")
    )
    settings = {"limit": limit.get("max_episode_steps")}
    if observation.get("type") == "Box" and observation.get("dtype") == "uint8":
        settings["bytes"] = observation["shape"]
    levels = {
        name: int(np.max(space.get("n") or space["nvec"]))
        for name, space in _leaves(observation, "observations")
        if space.get("type") in ("Discrete", "MultiDiscrete")
    }
    if levels:
        settings |= {
            "categorical": (*levels,),
            "max_levels": max(levels.values()),
            "min_level_count": 1,
        }
    return settings | (_actions(action, source.name) if action else {})


def _actions(action: dict[str, Any], file: str) -> dict[str, Any]:
    spaces = [space for _, space in _leaves(action, "")]
    kinds = {space["type"] for space in spaces}
    if kinds == {"Box"}:
        low, high = (
            np.hstack([np.ravel(s[end]) for s in spaces]).astype(float) for end in ("low", "high")
        )
        bounds = {"action_low": tuple(low), "action_high": tuple(high)}
        return {"actions": "continuous"} | (bounds if np.isfinite([low, high]).all() else {})
    if action["type"] == "Discrete":
        start = action.get("start", 0)
        return {"actions": "discrete", "labels": range(start, start + action["n"])}
    if action["type"] == "Text":
        return {"actions": "discrete"}
    grid = tuple(int(size) for space in spaces for size in _sizes(space))
    # A few named choices are read as they would be in a table, and keep their names.
    named = (
        action["type"] == "Dict"
        and kinds <= {"Discrete", "Box"}
        and max(grid) <= limits.FEW_NUMBERS
    )
    from_zero = not any(np.any(space.get("start", 0)) for space in spaces)
    if kinds <= {"Discrete", "MultiDiscrete", "MultiBinary"} and from_zero:
        return {"grid": grid} | ({} if named else {"actions": "discrete"})
    if not named:
        raise ReverieError(
            f"{file}: Reverie does not read Minari's actions of a {action['type']} space with "
            f"{' and '.join(sorted(kinds))} parts{'' if from_zero else ' that do not start at 0'}. "
            "Save the steps as a table, with a named column for each part."
        )
    return {}


def _sizes(space: dict[str, Any]) -> np.ndarray:
    if space["type"] == "MultiBinary":
        return np.full(np.prod(space["n"]), 2)
    return np.ravel(space.get("nvec", space.get("n", ())))


def _leaves(space: dict[str, Any], name: str) -> Iterator[tuple[str, dict[str, Any]]]:
    """In the order that the columns are read in."""
    parts = space.get("subspaces")
    if parts is None:
        yield name, space
    elif isinstance(parts, list):
        for index, part in enumerate(parts):
            yield from _leaves(part, f"{name}.{index}")
    else:
        for key in sorted(parts, key=natural):
            yield from _leaves(parts[key], f"{name}.{key}")
