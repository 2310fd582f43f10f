"""A task that is wide and cheap: 32 features drift, and each of four actions pushes one."""

from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
import pyarrow as pa
import pyarrow.csv
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

ENV_ID = "benchmarks.drift:Drift-v0"
FEATURES, ACTIONS, STEPS = 32, 4, 50
PERSISTENCE, NOISE, PUSH = 0.9, 0.4, 0.5
BLOCK_ROWS = 100_000


class Drift(VectorEnv):
    """The reward is the first feature less the second. Lanes start and end together."""

    metadata = {"autoreset_mode": AutoresetMode.NEXT_STEP}  # noqa: RUF012 (Gymnasium's own form)

    def __init__(self, num_envs: int, max_episode_steps: int = STEPS) -> None:
        self.num_envs, self._limit = num_envs, max_episode_steps
        self.single_observation_space = gym.spaces.Box(-np.inf, np.inf, (FEATURES,))
        self.single_action_space = gym.spaces.Discrete(ACTIONS)
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        self._age, self._state = 0, self._noise()
        return self._state, {}

    def step(self, actions: np.ndarray) -> tuple:
        if self._age == self._limit:
            self.reset()
        else:
            self._age, self._state = (
                self._age + 1,
                PERSISTENCE * self._state + NOISE * self._noise(),
            )
            self._state[np.arange(self.num_envs), actions] += PUSH
        reward = self._state[:, 0] - self._state[:, 1]
        over = np.full(self.num_envs, self._age == self._limit)
        return self._state, reward, np.zeros_like(over), over, {}

    def _noise(self) -> np.ndarray:
        return self.np_random.standard_normal((self.num_envs, FEATURES), np.float32)


gym.register("Drift-v0", vector_entry_point=Drift, max_episode_steps=STEPS)


def write_logs(path: Path, rows: int, steps: int = STEPS, waiting: bool = False) -> None:
    """A CSV from a policy that heeds its features, so that the imitator has trees to grow.

    With `waiting`, each episode's last row has yet to get its action.
    """
    lanes, rng = min(rows, BLOCK_ROWS) // steps or 1, np.random.default_rng(0)
    envs, step = Drift(lanes, steps), np.tile(np.arange(steps), lanes)
    last = step == steps - 1
    with path.open("wb") as file:
        for first in range(0, rows // steps, lanes):
            played, (state, _) = [], envs.reset(seed=first + 1)
            for _ in range(steps):
                action = (state[:, -ACTIONS:] + rng.gumbel(size=(lanes, ACTIONS))).argmax(1)
                following, reward, *_ = envs.step(action)
                played.append((state, action, reward))
                state = following
            states, actions, rewards = (np.stack(part, 1) for part in zip(*played, strict=True))
            columns = {
                "episode": first + np.arange(lanes).repeat(steps),
                "step": step,
                **{f"x{i}": states[..., i].ravel().round(6) for i in range(FEATURES)},
                "action": pa.array(actions.ravel(), mask=last & waiting),
                "reward": pa.array(rewards.ravel().round(3), mask=last & waiting),
                "terminated": last & (not waiting),
            }
            options = pyarrow.csv.WriteOptions(include_header=first == 0)
            pyarrow.csv.write_csv(pa.table(columns), file, options)
