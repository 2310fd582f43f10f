"""Between a simulator's values and the spec that an agent was trained on."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from reverie.dataset.images import channels_first
from reverie.dataset.spec import (
    ContinuousActions,
    DiscreteActions,
    Label,
    ParametricActions,
    Spec,
    position,
)
from reverie.envs.simulator import Simulator
from reverie.envs.spaces import flatten
from reverie.runtime.errors import ReverieError


class EnvAdapter:
    """Features match by name, or else by position. Levels and actions match by value.

    Where logs hold names for what the simulator numbers, the simulator lists them in
    `metadata["level_names"][feature]` and `metadata["action_names"]`.
    """

    def __init__(self, simulator: Simulator, spec: Spec) -> None:
        self.simulator, self.spec = simulator, spec
        self._columns = self._match_features()
        self._levels = {
            index: _numbers(feature.levels, simulator.spec.features[column].names)
            for index, (feature, column) in enumerate(
                zip(spec.features, self._columns, strict=True)
            )
            if feature.kind == "categorical"
        }
        for index, levels in self._levels.items():
            if len(levels) and np.isnan(levels).all():
                raise self._misfit(f"it has none of the levels of {spec.features[index].name}")
        self._offsets = np.array([feature.offset for feature in spec.features])
        self._actions = self._match_actions()

    def observation(self, batch: Any) -> np.ndarray:
        """float32 [lanes, features], or uint8 [lanes, pixels]."""
        if self.spec.image is not None:
            return channels_first(batch).reshape(len(batch), -1).copy()
        matrix = flatten(self.simulator.observation_space, batch)[:, self._columns]
        if np.isinf(matrix).any():
            raise ReverieError(f"env.id {self.simulator.name} gave an infinite observation.")
        for index, levels in self._levels.items():
            matches = np.c_[matrix[:, [index]] == levels, np.ones(len(matrix), bool)]
            matrix[:, index] = np.where(np.isnan(matrix[:, index]), np.nan, matches.argmax(1))
        return (matrix - self._offsets).astype(np.float32)

    def legal(self, info: Mapping[str, Any], closing: np.ndarray) -> np.ndarray | None:
        """bool [lanes, actions], if the simulator masks. A lane that gave no mask allows all."""
        if not self.simulator.masked or self._actions is None:
            return None
        legal = self._from_info(
            info, "action_mask", np.ones(self.simulator.spec.actions.size, bool)
        )
        if legal.shape[-1] != self.simulator.spec.actions.size or legal.ndim > 2:
            raise ReverieError(
                f"env.id {self.simulator.name} must give one action_mask entry for each action."
            )
        legal = np.broadcast_to(legal, (len(closing), legal.shape[-1]))[:, self._actions]
        stuck = legal.sum(1) == 0
        if (stuck & ~closing).any():
            raise ReverieError(
                f"env.id {self.simulator.name} reached a state in which its action_mask allows "
                "none of the policy's actions."
            )
        return legal | stuck[:, None]

    def candidates(self, info: Mapping[str, Any], lanes: int) -> np.ndarray | None:
        """float32 [lanes, actions, action features], when actions are parametric."""
        actions = self.simulator.spec.actions
        if not isinstance(actions, ParametricActions):
            return None
        blank = np.zeros((actions.size, len(actions.features)), np.float32)
        found = self._from_info(info, "action_features", blank)
        return np.broadcast_to(found, (lanes, *blank.shape)).copy()

    def action(self, action: np.ndarray) -> np.ndarray:
        """A batch of the agent's actions, as the simulator takes them."""
        space = self.simulator.action_space
        if self._actions is None:
            assert isinstance(space, spaces.Box)
            shaped = action.reshape(len(action), *space.shape)
            shaped = shaped.round() if np.issubdtype(space.dtype, np.integer) else shaped
            return shaped.clip(space.low, space.high).astype(space.dtype)
        if isinstance(space, spaces.MultiDiscrete):
            cells = np.unravel_index(self._actions[action], space.nvec)
            return np.stack(cells, axis=1).astype(space.dtype)
        assert isinstance(space, spaces.Discrete)
        return (self._actions[action] + space.start).astype(space.dtype)

    @staticmethod
    def _from_info(info: Mapping[str, Any], key: str, default: np.ndarray) -> np.ndarray:
        if key not in info:
            return default
        values, given = info[key], info.get(f"_{key}", np.True_)
        if values.dtype == object or not given.all():
            values = [v if has else default for v, has in zip(values, given, strict=True)]
        return np.array(values, default.dtype)

    def _match_features(self) -> list[int]:
        spec, own = self.spec, [feature.name for feature in self.simulator.spec.features]
        if spec.image != self.simulator.spec.image:
            raise self._misfit(
                f"its images are {self.simulator.spec.image}, and the logs' {spec.image}"
            )
        if all(feature.name in own for feature in spec.features):
            return [own.index(feature.name) for feature in spec.features]
        width = spec.full_width or len(spec.features)
        if width != len(own):
            raise self._misfit(
                f"it observes {len(own)} features ({', '.join(own)}) and the logs {width} "
                f"({', '.join(feature.name for feature in spec.features)})"
            )
        return list(spec.observed or range(width))

    def _match_actions(self) -> np.ndarray | None:
        """For each of the agent's discrete actions, its position among the simulator's."""
        own, logged = self.simulator.spec.actions, self.spec.actions
        match own, logged:
            case ContinuousActions(), ContinuousActions() if own.size == logged.size:
                return None
            case ParametricActions(), ParametricActions():
                if len(own.features) == len(logged.features):
                    return np.arange(own.size)
            case DiscreteActions(), DiscreteActions():
                values = _numbers(logged.labels, own.names)
                unknown = ~np.isin(values, own.labels)
                if unknown.any():
                    label = logged.labels[unknown.argmax()]
                    raise self._misfit(f"it has no action {label!r}, only {list(own.labels)}")
                return np.searchsorted(own.labels, values)
        raise self._misfit(
            f"its actions are {own.kind} of size {own.size}, and the logs' are {logged.kind} of "
            f"size {logged.size}"
        )

    def _misfit(self, reason: str) -> ReverieError:
        return ReverieError(
            f"The logs do not fit env.id {self.simulator.name}: {reason}. Correct logs.columns or "
            "env.id, or set env.id to null."
        )


def _numbers(labels: Sequence[Label], names: tuple[str, ...]) -> np.ndarray:
    """The simulator's number for each label, or NaN where it has none."""

    def number(label: Label) -> float:
        try:
            return float(label) if (place := position(names, label)) is None else place
        except ValueError:
            return math.nan

    return np.array([number(label) for label in labels], float)
