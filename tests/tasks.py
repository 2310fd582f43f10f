"""Tiny environments whose right answers are known. Importing this registers them."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces


class Task(gym.Env):
    """Subclasses give `observe`, and `advance`, which returns the reward and whether it ended."""

    observation_space = spaces.Box(-10, 10, (1,))

    def __init__(self, continuous=False):
        self.continuous = continuous
        self.action_space = spaces.Box(10, 30, (1,)) if continuous else spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t, self.cue = 0, self.sign()
        return self.observe(), self.info()

    def step(self, action):
        self.t += 1
        reward, ended = self.advance(action)
        return self.observe(), reward, ended, False, self.info()

    def sign(self):
        return 2 * int(self.np_random.integers(2)) - 1

    def match(self, action):
        """1 for the action on the cue's side, -1 for the other."""
        return float((action[0] - 20) / 10 if self.continuous else 2 * action - 1) * self.cue

    def observe(self):
        return np.float32([self.cue])

    def info(self):
        return {}


class Echo(Task):
    def advance(self, action):
        reward, self.cue = self.match(action), self.sign()
        return reward, self.t == 4


class Delayed(Task):
    """The first action is paid for two steps later."""

    observation_space = spaces.Box(-10, 10, (3,))

    def observe(self):
        return np.float32([self.cue * (self.t == 0), self.t, self.owed if self.t else 0])

    def advance(self, action):
        if self.t == 1:
            self.owed = self.match(action)
        return self.owed * (self.t == 3), self.t == 3


class Forever(Task):
    def advance(self, action):
        return 1.0, False


class Recall(Task):
    """The reward depends on the first observation alone, among noise and a predictable drift."""

    observation_space = spaces.Box(-10, 10, (3,))

    def observe(self):
        self.drift = self.drift if self.t else 0.0
        return np.float32([self.cue * (self.t == 0), self.drift, self.np_random.normal()])

    def advance(self, action):
        self.drift = 0.9 * self.drift + action - 0.5
        return self.match(action) * (self.t == 6), self.t == 6


class Counting(Task):
    """Step t shows t and pays 100 + t, through one array and one mask that it keeps overwriting."""

    def __init__(self):
        self.action_space = spaces.Discrete(3)
        self.shown, self.mask = np.zeros(1, np.float32), np.zeros(3, np.int8)

    def observe(self):
        self.shown[0] = self.t
        return self.shown

    def info(self):
        self.mask[:] = np.arange(3) != self.t % 3
        return {"action_mask": self.mask}

    def advance(self, action):
        return 99.0 + self.t, self.cue > 0 and self.t == 2


class Masked(Task):
    """The dearest action pays best, but is legal only when the cue is up."""

    def __init__(self):
        self.action_space = spaces.Discrete(3)

    def info(self):
        self.open = self.np_random.random() < 0.5
        return {"action_mask": np.int8([1, 1, self.open])}

    def advance(self, action):
        assert action < 2 or self.open, "an illegal action was taken"
        return float(action), self.t == 3


class Menu(Task):
    """Two to four candidates, each paying its first feature."""

    def __init__(self):
        self.action_space = spaces.Discrete(4)

    def info(self):
        self.mask = np.arange(4) < self.np_random.integers(2, 5)
        self.menu = np.float32(self.np_random.uniform(-1, 1, (4, 2)) * self.mask[:, None])
        return {"action_mask": self.mask, "action_features": self.menu}

    def advance(self, action):
        assert self.mask[action], "an illegal action was taken"
        return float(self.menu[action, 0] - self.menu[self.mask, 0].max()), self.t == 2


class Anything(Task):
    def __init__(self, observation_space, action_space=None):
        self.observation_space = observation_space
        self.action_space = action_space or spaces.Discrete(2)

    def observe(self):
        self.observation_space.seed(int(self.np_random.integers(2**31)))
        return self.observation_space.sample()

    def advance(self, action):
        assert self.action_space.contains(action)
        return float(np.sum(action)), self.t == 3


for task in (Echo, Delayed, Recall, Masked, Menu, Anything):
    gym.register(f"test/{task.__name__}-v0", task)
gym.register("test/Forever-v0", Forever, max_episode_steps=3)
gym.register("test/Counting-v0", Counting, max_episode_steps=4)
