"""One observation as a user has it, turned into a row of the observation matrix."""

import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set, Sized
from datetime import timedelta
from difflib import SequenceMatcher
from typing import Any

import numpy as np

from reverie.dataset.images import channels_first
from reverie.dataset.spec import Feature, Label, Spec
from reverie.dataset.values import (
    NO_NUMBER,
    Labels,
    digest,
    name_key,
    plain,
    to_label,
    to_number,
    unpack,
)
from reverie.runtime.errors import ReverieError

RENAMED = 0.82
"""An unknown key this similar to an absent one is taken for a misspelling of it."""


class RowReader:
    """Reads an array, an environment's own value, or a mapping of column names to raw values."""

    def __init__(self, spec: Spec) -> None:
        self._spec = spec
        self._no_categories = all(feature.kind != "categorical" for feature in spec.features)
        self._levels = [Labels(_spelt_out(feature)) for feature in spec.features]
        offsets = np.array([feature.offset for feature in spec.features])
        self._offsets = offsets if offsets.any() else None
        roots = {feature.path[:1] for feature in spec.features}
        self._columns = {name_key(str(key)) for f in spec.features for key in (f.name, *f.path)}
        self._one_column = len(roots) == 1 and all(len(f.path) > 1 for f in spec.features)

    def __call__(self, observation: Any) -> np.ndarray:
        """float32 [features], or uint8 [pixels]."""
        if self._spec.image is not None:
            return self._image(np.asarray(observation))
        if not self._spec.features:
            return np.empty(0, np.float32)
        values = self.values(observation)
        if not (
            self._no_categories and isinstance(values, np.ndarray) and values.dtype.kind == "f"
        ):
            values = [self._number(index, plain(value)) for index, value in enumerate(values)]
        row = np.array(values if self._offsets is None else values - self._offsets, np.float32)
        if np.count_nonzero(np.isinf(row)):
            name = self._spec.features[np.isinf(row).argmax()].name
            raise ReverieError(f"The feature {name} is infinite. Pass NaN for a missing value.")
        return row

    def tidied(self, observation: Any) -> list[Label | None]:
        """Each feature in one spelling, however it came: a number, a level, or None if missing."""
        tidied = []
        for index, value in enumerate(self.values(observation) if self._spec.features else ()):
            is_number = self._spec.features[index].kind != "categorical"
            tidied.append(
                to_label(self._number(index, value) if is_number else value, self._spec.decimal)
            )
        return tidied

    def require(self, columns: Iterable[Any]) -> None:
        """A table must have every feature's column, even of one that may be blank."""
        present = {name_key(name) for name in columns if isinstance(name, str)}
        for feature in self._spec.features if present else ():
            names = feature.name, *feature.path[: 1 + self._one_column]
            if not any(name_key(str(name)) in present for name in names):
                raise ReverieError(
                    f"The table has no column {feature.name}, which the policy learnt from. "
                    "Rename it back, or add it with blanks if its values are missing."
                )

    def _image(self, image: np.ndarray) -> np.ndarray:
        if image.dtype == np.uint8 and image.ndim in (2, 3):
            image = channels_first(image[None])[0]
        if image.dtype != np.uint8 or image.shape != self._spec.image:
            raise ReverieError(
                f"The observation must be a uint8 image of shape {self._spec.image}."
            )
        return image.flatten()

    def values(self, observation: Any) -> Any:
        """The raw value of each feature."""
        if isinstance(observation, np.ndarray) and not observation.dtype.names:
            return self._observed(observation.ravel())
        if hasattr(observation, "iloc"):
            self.require(getattr(observation, "columns", observation.index))
        observation = _as_mapping(observation)
        if isinstance(observation, str) and observation.lstrip().startswith(("[", "{")):
            observation = _unpacked(observation, "The observation")
        if observation is None or isinstance(observation, Set | bytes | Iterator):
            kind = type(observation).__name__
            raise ReverieError(f"The observation must be a row or an array, not a {kind}.")
        if not _holds_mapping(observation):
            return self._observed(_leaves(observation))
        row = _Row(observation)
        return [self._look_up(row, feature) for feature in self._spec.features]

    def _observed(self, values: Any) -> Any:
        spec = self._spec
        if len(values) == len(spec.features):
            return values
        if spec.observed is not None and len(values) == spec.full_width:
            return [values[index] for index in spec.observed]
        names = ", ".join(feature.name for feature in spec.features)
        raise ReverieError(
            f"The observation has {len(values)} values, but the policy was trained on "
            f"{len(spec.features)}: {names}."
        )

    def _look_up(self, row: "_Row", feature: Feature) -> Any:
        """By its path, by its name, or in the bare value of the one column that held them all."""
        paths = [feature.path, (feature.name,), *[feature.path[1:]] * self._one_column]
        for path in paths:
            try:
                return row.at(path)
            except LookupError:
                continue
        unknown = (key for key in row.names() if name_key(key) not in self._columns)
        alike = [key for key in unknown if _misspells(key, feature.name)]
        if feature.optional and not alike:
            return None
        advice = f"Is it {alike[0]}? " if alike else ""
        raise ReverieError(
            f"The observation has no {feature.name}. {advice}Pass None for a missing value."
        )

    def _number(self, index: int, value: Any) -> float:
        feature, decimal = self._spec.features[index], self._spec.decimal
        try:
            if isinstance(value, timedelta) and feature.kind == "numeric" and not feature.duration:
                raise ValueError("is a duration, where the logs had a plain number")
            if feature.duration and isinstance(value, str):
                value = re.sub(r"^(?=\d+:)", "0 days ", value)  # Python prints no 0 days.
            if feature.kind != "categorical":
                return to_number(value, decimal)
            if isinstance(value, Sized) and not isinstance(value, str):
                raise ValueError("should be a single value")
            label = to_label(value, decimal)
        except ValueError as error:
            raise ReverieError(f"The feature {feature.name} is {value!r}, which {error}.") from None
        if label is None:
            return math.nan
        place = self._levels[index].find(label)
        return len(feature.levels) if place is None else place % len(feature.levels)


def cell(row: Mapping[str, Any], name: str) -> Any:
    """The value of a column, which a dotted name may find inside a map. Else a LookupError."""
    try:
        return plain(_Row(row).at((name,)))
    except LookupError:
        return plain(_Row(row).at(tuple(name.split("."))))


def _misspells(key: str, name: str) -> bool:
    """Other digits make another name: spend_90d is no slip for spend_30d."""
    ours, theirs = (name_key(each).replace("_", "") for each in (key, name))
    alike = sorted(ours) == sorted(theirs) or SequenceMatcher(None, ours, theirs).ratio() >= RENAMED
    return alike and re.findall(r"\d+", ours) == re.findall(r"\d+", theirs)


def _spelt_out(feature: Feature) -> list[Label]:
    """The levels, and then each again: a simulator's may come as its number or as its name."""
    others: dict[str, Label] = {}
    for number, name in enumerate(feature.names):
        others |= {digest(number): name, digest(name): number}
    return [*feature.levels, *(others.get(digest(x), x) for x in feature.levels if others)]


class _Row:
    """A nested value. A list or map that it holds as text is unpacked only once."""

    def __init__(self, value: Any) -> None:
        self._parts: dict[Sequence[int | str], Any] = {(): value}

    def names(self) -> list[str]:
        top = self._parts[()]
        return [*map(str, top)] if isinstance(top, Mapping) else []

    def at(self, path: tuple[int | str, ...]) -> Any:
        """A LookupError if there is no such part. Inside a missing list or map, all is missing."""
        value = self._parts[()]
        for depth, key in enumerate(path):
            if isinstance(value, np.ndarray) and value.ndim > len(path) - depth:
                value = value.ravel()  # An environment's features number a Box's cells in a row.
            elif isinstance(value, str):
                if path[:depth] not in self._parts:
                    self._parts[path[:depth]] = _unpacked(value, f"The column {path[0]}")
                value = self._parts[path[:depth]]
            value = _child(value, key)
        return value


def _child(holder: Any, key: int | str) -> Any:
    if isinstance(holder, list) and isinstance(key, str):  # pandas holds a map as pairs.
        holder = dict(pair for pair in holder if isinstance(pair, tuple))
    if isinstance(holder, Mapping):
        if key in holder:
            return holder[key]
        wanted = name_key(str(key))
        for name in holder:
            if name_key(str(name)) == wanted:
                return holder[name]
    elif isinstance(holder, list | tuple | np.ndarray) and isinstance(key, int):
        return holder[key] if len(holder) else None
    elif plain(holder) is None:
        return None
    elif key == 0:
        return holder
    raise KeyError(key)


def _unpacked(text: str, what: str) -> Any:
    try:
        return None if text.strip().lower() in NO_NUMBER else unpack(text)
    except ValueError as error:
        raise ReverieError(f"{what} is {text!r}, which {error}.") from None


def _as_mapping(value: Any) -> Any:
    """A row of pandas or NumPy as a dict, if it names its values. pandas is never imported."""
    if hasattr(value, "columns") and len(value) == 1:
        value = value.astype(object).iloc[0]
    if hasattr(value, "iloc"):
        named = value.ndim == 1 and any(isinstance(name, str) for name in value.index)
        return value.to_dict() if named else value.to_numpy()
    if isinstance(value, np.ndarray | np.void) and value.dtype.names:
        return {name: value[name] for name in value.dtype.names}
    return value._asdict() if hasattr(value, "_asdict") else value


def _holds_mapping(value: Any) -> bool:
    return isinstance(value, Mapping) or (
        isinstance(value, tuple) and any(map(_holds_mapping, value))
    )


def _leaves(value: Any) -> list[Any]:
    if isinstance(value, tuple | list):
        return [leaf for item in value for leaf in _leaves(item)]
    return np.asarray(value).ravel().tolist()
