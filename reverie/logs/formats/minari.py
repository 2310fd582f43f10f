"""Minari's datasets: a group or a folder for each episode, and what their metadata says."""

import json
from collections.abc import Iterator, Mapping
from pathlib import PurePosixPath
from typing import Any

import numpy as np
import pyarrow as pa

from reverie.logs.formats.files import Source, natural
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
    columns: Mapping[str, pa.Array], images: Mapping[str, np.ndarray], place: str
) -> dict[str, pa.Array]:
    """The closing row has only an observation and a mask. In Arrow files the rest is padding."""
    rows = len(images.get("observations", columns.get("observations", ())))
    if not rows or any(len(columns.get(name, ())) not in (rows - 1, rows) for name in COLUMNS[1:]):
        raise ReverieError(f"{place} needs T + 1 observations and T {', '.join(COLUMNS[1:])}.")
    steps = pa.array(np.arange(rows), mask=np.arange(rows) == rows - 1)
    kept = {name: columns[name].take(steps) for name in COLUMNS[1:]}
    infos = columns.get("infos")
    if isinstance(infos, pa.StructArray) and "action_mask" in infos.type.names:
        mask = infos.field("action_mask")
        kept["action_mask"] = mask if len(mask) == rows else mask.take(steps)
    return kept if images else {"observations": columns["observations"], **kept}


def stated(source: Source, levels_up: int = 0, older: Mapping[str, Any] = {}) -> dict[str, Any]:
    """The settings that metadata.json gives. Before 0.5 the HDF5 file's attributes held it."""
    file = source.path.parents[levels_up] / "metadata.json"
    metadata = json.loads(file.read_bytes()) if file.exists() else older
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
    spaces = [space for _, space in _leaves(action, "")]
    if {space.get("type") for space in spaces} == {"Box"}:
        low, high = (
            np.hstack([np.ravel(s[end]) for s in spaces]).astype(float) for end in ("low", "high")
        )
        bounds = {"action_low": tuple(low), "action_high": tuple(high)}
        return (
            settings
            | {"actions": "continuous"}
            | (bounds if np.isfinite([low, high]).all() else {})
        )
    if action.get("type") == "Discrete":
        start = action.get("start", 0)
        settings["labels"] = range(start, start + action["n"])
    return settings | ({"actions": "discrete"} if action and "subspaces" not in action else {})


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
