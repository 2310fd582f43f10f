"""The environment that `env` names."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from functools import reduce
from importlib import import_module
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode, SyncVectorEnv, VectorEnv

from reverie.dataset.spec import Spec
from reverie.envs.spaces import describe_actions, describe_features, describe_image
from reverie.runtime.cluster import Cluster
from reverie.runtime.errors import ReverieError
from reverie.runtime.settings import Count, Settings

STEP_CAP = 1000
SEEDS = 2**31
"""NumPy's RandomState takes 32 bits, and a vector environment may add a lane's number."""
OPTIONS = ("action_mask", "action_features")


class EnvParams(Settings):
    id: str | None = "reverie/BlindCartPole-v1"
    """a Gymnasium id, or module:Id; null when there is no simulator"""
    kwargs: dict[str, Any] | None = {}  # noqa: RUF012 (pydantic copies it)
    """passed to the environment"""
    max_steps: Count | None = None
    """step cap; null is the environment's own limit, or else 1000"""


class _OptionsOnly(gym.Wrapper):
    """Keeps only the part of `info` that says what can be done, since the rest may not stack."""

    def reset(self, **kwargs: Any) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(**kwargs)
        return observation, self._options(info)

    def step(self, action: Any) -> Any:
        *result, info = self.env.step(action)
        return *result, self._options(info)

    def _options(self, info: dict[str, Any]) -> dict[str, Any]:
        kept = {key: value for key, value in info.items() if key in OPTIONS}
        mask, is_grid = (
            kept.get("action_mask"),
            isinstance(self.action_space, gym.spaces.MultiDiscrete),
        )
        if is_grid and isinstance(mask, tuple):
            kept["action_mask"] = reduce(np.outer, mask).ravel()
        return kept


class Simulator:
    """Describes an environment, and opens vectors of it that reset on the step after an end.

    Given a `cluster`, collection, evaluation and Ape-X play on its workers.
    """

    def __init__(self, params: EnvParams, cluster: Cluster | None = None) -> None:
        if params.id is None:
            raise ReverieError(
                "env.id is null, so there is no simulator to play in. Name one, or learn from "
                "logs with collect.source: logs."
            )
        self.name, self.params, self.cluster = params.id, params, cluster
        with self._explained():
            self._registered = self._look_up()
            self.limit = params.max_steps or self._registered.max_episode_steps
            self.horizon = self.limit or STEP_CAP
            self.threshold = self._registered.reward_threshold
            self.native = self._native_vector_serves()
        with self.open(1) as envs:
            _, info = self.reset(envs, [0])
            # Some give a mask only after a step.
            self.masked = (
                "action_mask" in info or "action_mask" in envs.step(envs.action_space.sample())[-1]
            )
            self.metadata = envs.metadata
            self.observation_space = envs.single_observation_space
            self.action_space = envs.single_action_space
        image = describe_image(self.observation_space)
        self.spec = Spec(
            image=image,
            features=() if image else describe_features(self.observation_space, self.metadata),
            actions=describe_actions(self.action_space, self.metadata, info),
            horizon=self.horizon,
        )

    @contextmanager
    def open(self, lanes: int) -> Iterator[VectorEnv]:
        with self._explained():
            envs = self._make_native(lanes) if self.native else self._make_copies(lanes)
        with closing(envs):
            yield envs

    def reset(self, envs: VectorEnv, seeds: Sequence[int]) -> tuple[Any, dict[str, Any]]:
        """Start every lane. A native vector environment takes one seed for all of them."""
        short = [seed % SEEDS for seed in seeds]
        seed: Any = short[0] if self.native else short
        return envs.reset(seed=seed)

    def _look_up(self) -> gym.envs.registration.EnvSpec:
        module, _, name = self.name.rpartition(":")
        if module:
            import_module(module)
        return gym.spec(name)

    def _make_copies(self, lanes: int) -> VectorEnv:
        return SyncVectorEnv([self._make_one] * lanes, autoreset_mode=AutoresetMode.NEXT_STEP)

    def _make_one(self) -> gym.Env:
        kwargs = self.params.kwargs or {}
        return _OptionsOnly(
            gym.make(self._registered, self.horizon, disable_env_checker=True, **kwargs)
        )

    def _make_native(self, lanes: int) -> VectorEnv:
        kwargs = dict(self.params.kwargs or {})
        if self.params.max_steps:
            kwargs["max_episode_steps"] = self.params.max_steps
        envs = gym.make_vec(self._registered, lanes, "vector_entry_point", **kwargs)
        if envs.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP) != AutoresetMode.NEXT_STEP:
            raise ValueError("its vector environment must use AutoresetMode.NEXT_STEP")
        return envs

    def _native_vector_serves(self) -> bool:
        """Whether the environment has its own, faster vector form, and that is the same task."""
        if self._registered.entry_point is None:
            return True
        if self._registered.vector_entry_point is None:
            return False
        try:
            with closing(self._make_native(1)) as native, closing(self._make_one()) as single:
                return native.single_observation_space == single.observation_space
        except (TypeError, ValueError, gym.error.Error):
            return False

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except ImportError as error:
            raise ReverieError(
                f"env.id {self.name} needs a package: {error}. Install it."
            ) from None
        except gym.error.Error as error:
            raise ReverieError(f"env.id {self.name} cannot be made: {error}") from None
        except (TypeError, ValueError) as error:
            raise ReverieError(
                f"env.id {self.name} cannot be made with env.kwargs {self.params.kwargs}: {error}"
            ) from None
