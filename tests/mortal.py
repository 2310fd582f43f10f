"""A user's own simulator, to be copied into a workspace. It can kill the worker that plays it."""

import os
import signal
from contextlib import suppress
from pathlib import Path

import gymnasium as gym
import numpy as np
from gymnasium import spaces

import reverie

SHIPPED = "runtime_resources" in __file__ and "runtime_resources" in reverie.__file__


class Mortal(gym.Env):
    """Shows the step and a tag that is unique to the episode, and gives a mask on odd steps.

    Each worker signs `folder` with its process id. The first to reach the number of steps that
    the file `doom` there holds removes that file, and dies.
    """

    observation_space = spaces.Dict(step=spaces.Box(0, 9, ()), tag=spaces.Box(0, 1, (2,)))
    action_space = spaces.Discrete(3)

    def __init__(self, folder):
        self.folder, self.steps = Path(folder), 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t, self.tag = 0, self.np_random.random(2, np.float32)
        return self.observe(), {}

    def step(self, action):
        self.t, self.steps = self.t + 1, self.steps + 1
        if SHIPPED and self.steps > 1:
            self.sign_or_die()
        info = {"action_mask": np.int8([1, 1, 0])} if self.t % 2 else {}
        return (
            self.observe(),
            float(action * self.tag[0]),
            self.t > 3 + 5 * self.tag[1],
            False,
            info,
        )

    def observe(self):
        return {"step": np.float32(self.t), "tag": self.tag}

    def sign_or_die(self):
        if self.steps == 2:
            (self.folder / f"{os.getpid()}.pid").touch()
        if (self.folder / "broken").exists():
            raise reverie.ReverieError("it broke")
        if (self.folder / "plague").exists():
            os.kill(os.getpid(), signal.SIGKILL)
        with suppress(FileNotFoundError):
            if self.steps == int((self.folder / "doom").read_text()):
                (self.folder / "doom").unlink()
                os.kill(os.getpid(), signal.SIGKILL)


gym.register("Mortal-v0", Mortal, max_episode_steps=10)
