"""States with memory, live, for use with other libraries."""

from pathlib import Path
from typing import Any, SupportsFloat

import gymnasium as gym
import numpy as np
import torch
from torch import Tensor

from reverie.dataset.rows import RowReader
from reverie.dataset.spec import ContinuousActions, DiscreteActions
from reverie.memory.storage import EMBEDDED_MEMORY, load_memory
from reverie.nets.guest import as_guest


class WithMemory(gym.Wrapper, gym.utils.RecordConstructorArgs):
    """Observes the states that the embed stage stores for the same history.

    `path` is `data/embed` or a saved policy.
    """

    def __init__(self, env: gym.Env, path: str | Path = "data/embed") -> None:
        gym.utils.RecordConstructorArgs.__init__(self, path=path)
        gym.Wrapper.__init__(self, env)
        inner = Path(path, EMBEDDED_MEMORY)
        with as_guest():
            self._memory = load_memory(inner if inner.exists() else Path(path))
        spec, names = self._memory.encoder.spec, env.metadata.get("level_names", {})
        features = [
            f.model_copy(update={"names": names.get(f.name, f.names)}) for f in spec.features
        ]
        self._read = RowReader(spec.model_copy(update={"features": features}))
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, (self._memory.width,))

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        observation, self._info = self.env.reset(seed=seed, options=options)
        with as_guest():
            self._carry = torch.zeros(1, self._memory.carry_width)
            nothing = torch.zeros(1, self._memory.encoder.action_width)
        return self._state(observation, nothing, 0.0), self._info

    def step(self, action: Any) -> tuple[np.ndarray, SupportsFloat, bool, bool, dict]:
        taken = self._encode(action)
        observation, reward, terminated, truncated, self._info = self.env.step(action)
        return self._state(observation, taken, reward), reward, terminated, truncated, self._info

    @as_guest()
    def _encode(self, action: Any) -> Tensor:
        encoder = self._memory.encoder
        actions = encoder.spec.actions
        if isinstance(actions, DiscreteActions):
            names = self.metadata.get("action_names", ())
            named = bool(names) and names[action] in actions.labels
            return encoder.action(torch.tensor([actions.index(names[action] if named else action)]))
        if not isinstance(actions, ContinuousActions):
            action = self._info["action_features"][action]
        return encoder.action_features(torch.tensor(np.ravel(action), dtype=torch.float32)[None])

    @as_guest()
    def _state(self, observation: Any, action: Tensor, reward: SupportsFloat) -> np.ndarray:
        row = torch.from_numpy(self._read(observation))[None]
        state, self._carry = self._memory.step(
            self._carry, row, action, torch.tensor([float(reward)])
        )
        return state[0].numpy()
