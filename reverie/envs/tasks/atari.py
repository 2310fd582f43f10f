"""Atari games with the usual preprocessing (Mnih et al. 2015): 84×84 grey, every fourth frame."""

from typing import Any

import gymnasium as gym
import numpy as np


def make_atari(
    game: str = "Breakout", clip_rewards: bool = True, life_loss_ends: bool = False, **kwargs: Any
) -> gym.Env:
    import ale_py

    ale_py.ALEInterface.setLoggerMode(ale_py.LoggerMode.Error)
    env = gym.make(f"ALE/{game}-v5", frameskip=1, **kwargs)
    env = gym.wrappers.AtariPreprocessing(env, terminal_on_life_loss=life_loss_ends)
    return gym.wrappers.TransformReward(env, lambda r: np.sign(float(r))) if clip_rewards else env
