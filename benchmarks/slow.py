"""A simulator whose steps take time, and no processor."""

import time

import gymnasium as gym
from gymnasium.envs.classic_control import CartPoleEnv

STEP_SECONDS = 0.01


class SlowCartPole(CartPoleEnv):
    def step(self, action):
        time.sleep(STEP_SECONDS)
        return super().step(action)


gym.register("SlowCartPole-v0", SlowCartPole, max_episode_steps=20)
