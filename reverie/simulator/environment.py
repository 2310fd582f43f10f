"""The worlds as a Gymnasium vector environment."""

from contextlib import suppress
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from reverie.dataset.spec import ContinuousActions, DiscreteActions
from reverie.nets.guest import as_guest
from reverie.runtime.errors import ReverieError
from reverie.simulator.noise import Noise
from reverie.simulator.storage import SIMULATOR, load_worlds
from reverie.simulator.worlds import Belief, Worlds


class LearnedSimulator(VectorEnv):
    """Lane i lives in world i modulo their number, and starts where logged episodes did.

    An observation holds the features in their own units, a category as its position among the
    levels, and NaN where a value is missing. A discrete action is a position among the labels.
    `info` has each of the logs' outcomes, `action_mask` if the logs had legal actions, and
    `novelty`: 0 where the logs support a step, and more the further it lies outside them. Where
    the logs' steps are uneven, `gap` is the time that a step took.
    """

    def __init__(self, worlds: Worlds, num_envs: int = 1, max_episode_steps: int | None = None):
        spec, self.worlds, self.num_envs = worlds.spec, worlds, num_envs
        self.limit = max_episode_steps or int(worlds.facts.limit)
        self.metadata = {
            "autoreset_mode": AutoresetMode.NEXT_STEP,
            "feature_names": tuple(feature.name for feature in spec.features),
            "level_names": {f.name: tuple(map(str, f.levels)) for f in spec.features if f.levels},
        }
        offsets = np.array([feature.offset for feature in spec.features])
        self._offsets = offsets if offsets.any() else offsets.astype(np.float32)
        self.single_observation_space = spaces.Box(
            -np.inf, np.inf, offsets.shape, self._offsets.dtype.type
        )
        if isinstance(spec.actions, ContinuousActions):
            self.single_action_space = spaces.Box(
                *np.array([spec.actions.low, spec.actions.high], np.float32)
            )
        else:
            assert isinstance(spec.actions, DiscreteActions)
            self.single_action_space = spaces.Discrete(spec.actions.size)
            self.metadata["action_names"] = tuple(map(str, spec.actions.labels))
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)
        self._depth = -(-num_envs // len(worlds))
        self._over: torch.Tensor | None = None

    @classmethod
    @as_guest()
    def load(cls, path: str | Path = "data/world_model", num_envs: int = 1, **kwargs: Any) -> Self:
        return cls(load_worlds(Path(path), SIMULATOR), num_envs, **kwargs)

    @as_guest()
    @torch.no_grad()
    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        self._luck = Noise(int(self.np_random.integers(2**63)))
        self._belief = self._fresh()
        self._over = torch.zeros(self._belief.age.shape, dtype=torch.bool)
        return self._shown()

    @as_guest()
    @torch.no_grad()
    def step(self, actions: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, dict]:
        if self._over is None:
            raise ReverieError("Call reset before the first step.")
        worlds, belief, going = self.worlds, self._belief, ~self._over
        action = self._by_world(self._checked(actions))
        forecast = worlds.forecast(belief, action, self._luck)
        ended = (self._luck.uniform(*going.shape) < forecast.end) & going
        going_on, ending = worlds.earned(forecast.row).unbind(-2)
        earned = ending.where(ended[..., None], going_on) * going[..., None]
        self._belief = worlds.advance(belief, action, forecast.row, self._luck)
        if not going.all():
            self._belief = self._belief.where(going, self._fresh())
        cut = (self._belief.age >= self.limit) & ~ended
        self._over = ended | cut
        observation, info = self._shown()
        reward, *outcomes = self._by_lane(earned).astype(np.float64).T
        info |= dict(zip(worlds.outcomes, outcomes, strict=True))
        if worlds.layout.timed:
            info["gap"] = self._by_lane(forecast.gap * going)
        info["novelty"] = self._by_lane(worlds.novelty(belief, action) * going)
        return observation, reward, self._by_lane(ended), self._by_lane(cut), info

    def _checked(self, given: Any) -> np.ndarray:
        actions = self.worlds.spec.actions
        with suppress(TypeError, ValueError):
            if isinstance(actions, ContinuousActions):
                amounts = np.asarray_chkfinite(given, float).reshape(self.num_envs, actions.size)
                return actions.to_unit(amounts)
            if self.action_space.contains(np.asarray(given)):
                return np.asarray(given, np.int64)
        wanted = f"a number from 0 to {actions.size - 1}"
        wanted = f"{actions.size} finite number(s)" if actions.kind == "continuous" else wanted
        raise ReverieError(f"Give each of the {self.num_envs} lanes {wanted}.")

    def _fresh(self) -> Belief:
        starts, lanes = self.worlds.facts.starts, (len(self.worlds), self._depth)
        drawn = starts[self._luck.index(len(starts), *lanes)]
        return self.worlds.start(drawn, self._luck)

    def _shown(self) -> tuple[np.ndarray, dict[str, Any]]:
        info = {}
        if self.worlds.code.masked:
            info = {"action_mask": self._by_lane(self._belief.legal)}
            info["_action_mask"] = np.ones(self.num_envs, bool)
        return self._by_lane(self.worlds.observation(self._belief.row)) + self._offsets, info

    def _by_world(self, values: np.ndarray) -> torch.Tensor:
        padded = np.resize(values, (self._depth, len(self.worlds), *values.shape[1:]))
        return torch.from_numpy(padded).transpose(0, 1)

    def _by_lane(self, values: torch.Tensor) -> np.ndarray:
        return values.transpose(0, 1).flatten(0, 1)[: self.num_envs].numpy().copy()


load_simulator = LearnedSimulator.load
"""The entry point of reverie/Learned-v0."""
