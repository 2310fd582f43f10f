"""Gymnasium spaces as features and actions."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from reverie.dataset.images import channels_first
from reverie.dataset.spec import (
    ActionPart,
    Actions,
    ContinuousActions,
    DiscreteActions,
    Feature,
    ParametricActions,
)
from reverie.runtime.errors import ReverieError

MAX_GRID_CELLS = 10_000

Path = tuple[int | str, ...]


def describe_features(space: spaces.Space, metadata: Mapping[str, Any]) -> tuple[Feature, ...]:
    """One feature for each number in an observation. `metadata["feature_names"]` may name them."""
    features = tuple(_features(space, ()))
    names = metadata.get("feature_names", ())
    if len(names) != len(features):
        names = [feature.name for feature in features]
    level_names = metadata.get("level_names", {})
    return tuple(
        feature.model_copy(update={"name": name, "names": tuple(level_names.get(name, ()))})
        for feature, name in zip(features, names, strict=True)
    )


def describe_image(space: spaces.Space) -> tuple[int, int, int] | None:
    """A Box of bytes with two or three axes is an image."""
    if not isinstance(space, spaces.Box) or space.dtype != np.uint8 or space.low.ndim not in (2, 3):
        return None
    _, channels, height, width = channels_first(space.low[None]).shape
    return channels, height, width


def describe_actions(
    space: spaces.Space, metadata: Mapping[str, Any], info: Mapping[str, Any]
) -> Actions:
    """The actions of a space. They are parametric when `info` has `action_features`."""
    if isinstance(space, spaces.Discrete) and "action_features" in info:
        width = np.shape(info["action_features"][0])[-1]
        names = metadata.get("action_feature_names") or [f"action[{i}]" for i in range(width)]
        return ParametricActions(features=tuple(names), size=int(space.n))
    if isinstance(space, spaces.Discrete):
        names = tuple(metadata.get("action_names", ()))
        return DiscreteActions(labels=_levels(space.start, space.n), names=names)
    if isinstance(space, spaces.MultiDiscrete) and not space.start.any() and space.nvec.ndim == 1:
        cells = space.nvec.prod(dtype=float)
        if cells <= MAX_GRID_CELLS:
            grid, dtype = tuple(space.nvec.tolist()), str(space.dtype) * (space.dtype != np.int64)
            return DiscreteActions(labels=_levels(0, cells), grid=grid, dtype=dtype)
    if isinstance(space, spaces.Box) and space.is_bounded():
        low, high = (tuple(bound.ravel().tolist()) for bound in (space.low, space.high))
        whole = range(len(low) * np.issubdtype(space.dtype, np.integer))
        parts = tuple(ActionPart(name=f"action[{index}]", whole=True) for index in whole)
        dtype = str(space.dtype) * (space.dtype != np.float32)
        return ContinuousActions(low=low, high=high, parts=parts, dtype=dtype)
    raise ReverieError(
        f"env.id has the action space {space}. Wrap it as a Discrete, a bounded Box, or a flat "
        f"MultiDiscrete of at most {MAX_GRID_CELLS:,} combinations that starts at zero."
    )


def flatten(space: spaces.Space, batch: Any) -> np.ndarray:
    """A vector environment's observations as a new float64 [lanes, features] of raw values."""
    if isinstance(space, spaces.Dict):
        return np.hstack([flatten(part, batch[key]) for key, part in space.items()])
    if isinstance(space, spaces.Tuple):
        return np.hstack([flatten(part, batch[index]) for index, part in enumerate(space)])
    return np.array(batch, np.float64).reshape(len(batch), -1)


def _features(space: spaces.Space, path: Path) -> Iterator[Feature]:
    match space:
        case spaces.Dict():
            for key, part in space.items():
                yield from _features(part, (*path, key))
        case spaces.Tuple():
            for index, part in enumerate(space):
                yield from _features(part, (*path, index))
        case spaces.Discrete():
            yield _feature(path, kind="categorical", levels=_levels(space.start, space.n))
        case spaces.MultiDiscrete():
            for index, span in enumerate(zip(space.start.flat, space.nvec.flat, strict=True)):
                yield _feature((*path, index), kind="categorical", levels=_levels(*span))
        case spaces.Box() | spaces.MultiBinary():
            flags = isinstance(space, spaces.MultiBinary) or space.dtype == bool
            paths = [(*path, i) for i in range(np.prod(space.shape))] if space.shape else [path]
            yield from (_feature(leaf, kind="boolean" if flags else "numeric") for leaf in paths)
        case _:
            raise ReverieError(
                f"env.id observes a {type(space).__name__} space. Wrap it as Box, Discrete, "
                "MultiDiscrete, MultiBinary, or a Tuple or Dict of those."
            )


def _feature(path: Path, **details: Any) -> Feature:
    name = "".join(f".{key}" if isinstance(key, str) else f"[{key}]" for key in path)
    name = name[1:] if name.startswith(".") else f"observation{name}"
    return Feature(name=name, path=path, **details)


def _levels(start: Any, count: Any) -> tuple[int, ...]:
    return tuple(range(int(start), int(start + count)))
