"""One observation as a user has it, turned into a row of the observation matrix."""

import json
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from reverie.dataset.spec import Feature, Spec
from reverie.runtime.errors import ReverieError


class RowReader:
    """Reads an array, an environment's own value, or a mapping of column names to raw values."""

    def __init__(self, spec: Spec) -> None:
        self._spec = spec
        self._all_numeric = all(feature.kind == "numeric" for feature in spec.features)
        self._codes = [
            {level: code for code, level in enumerate(feature.levels)} for feature in spec.features
        ]

    def __call__(self, observation: Any) -> np.ndarray:
        """float32 [features]."""
        if _holds_mapping(observation):
            values: Any = [_look_up(observation, feature) for feature in self._spec.features]
        elif isinstance(observation, np.ndarray):
            values = self._observed(observation.ravel())
        else:
            values = self._observed(_leaves(observation))
        if not (self._all_numeric and isinstance(values, np.ndarray) and values.dtype.kind == "f"):
            values = [self._number(index, value) for index, value in enumerate(values)]
        row = np.array(values, np.float32)
        if np.isinf(row).any():
            name = self._spec.features[np.isinf(row).argmax()].name
            raise ReverieError(f"The feature {name} is infinite. Pass NaN for a missing value.")
        return row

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

    def _number(self, index: int, value: Any) -> float:
        feature = self._spec.features[index]
        if value is None or value != value:
            return math.nan
        if feature.kind == "categorical":
            return self._codes[index].get(value, len(feature.levels))
        try:
            return float(value)
        except (TypeError, ValueError):
            raise ReverieError(f"The feature {feature.name} is {value!r}, not a number.") from None


def _holds_mapping(value: Any) -> bool:
    return isinstance(value, Mapping) or (
        isinstance(value, tuple) and any(map(_holds_mapping, value))
    )


def _leaves(value: Any) -> list[Any]:
    if isinstance(value, tuple | list):
        return [leaf for item in value for leaf in _leaves(item)]
    return [] if value is None else np.ravel(value).tolist()


def _look_up(value: Any, feature: Feature) -> Any:
    try:
        for key in feature.path:
            if isinstance(value, str):
                value = json.loads(value)
            value = value.ravel()[key] if isinstance(value, np.ndarray) else value[key]
    except (LookupError, TypeError, ValueError):
        if feature.optional:
            return None
        raise ReverieError(
            f"The observation has no {feature.name}. Pass None for a missing value."
        ) from None
    return value.item() if isinstance(value, np.ndarray | np.generic) else value
