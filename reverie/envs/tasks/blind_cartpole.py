"""CartPole-v1 showing only the cart's position and the pole's angle."""

from typing import Any

import gymnasium as gym
from gymnasium.envs.classic_control.cartpole import CartPoleEnv, CartPoleVectorEnv
from gymnasium.vector import VectorObservationWrapper
from gymnasium.vector.utils import batch_space

VISIBLE = [0, 2]
NAMES = {"feature_names": ("position", "angle")}


class BlindCartPole(gym.ObservationWrapper):
    metadata = CartPoleEnv.metadata | NAMES

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(CartPoleEnv(**kwargs))
        self.observation_space = _visible(self.env.observation_space)

    def observation(self, observation: Any) -> Any:
        return observation[VISIBLE]


class BlindCartPoles(VectorObservationWrapper):
    """The same task over Gymnasium's array form of CartPole, which is many times faster."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(CartPoleVectorEnv(**kwargs))
        self.metadata = self.env.metadata | NAMES
        self.single_observation_space = _visible(self.env.single_observation_space)
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)

    def observations(self, observations: Any) -> Any:
        return observations[:, VISIBLE]


def _visible(space: Any) -> gym.spaces.Box:
    return gym.spaces.Box(space.low[VISIBLE], space.high[VISIBLE])
