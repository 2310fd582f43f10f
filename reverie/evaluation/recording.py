"""A moving picture of one episode."""

from pathlib import Path

import gymnasium as gym
import numpy as np
from PIL import Image

from reverie.envs.adapter import EnvAdapter
from reverie.envs.rollout import play
from reverie.envs.simulator import EnvParams, Simulator
from reverie.policy.agent import Agent
from reverie.runtime.errors import ReverieError
from reverie.runtime.seeding import derive, generator

MOST_FRAMES, LONGEST_SIDE = 500, 320


def record_gif(path: Path, agent: Agent, env: EnvParams, seed: int) -> None:
    kwargs = (env.kwargs or {}) | {"render_mode": "rgb_array"}
    view = EnvAdapter(Simulator(env.model_copy(update={"kwargs": kwargs})), agent.spec)
    frames = []
    with view.simulator.open(1) as envs:
        for step in play(
            envs, view, agent.follow(1, generator(seed, "gif")), [derive(seed, "gif")]
        ):
            try:
                (picture,) = envs.render() or [None]
            except (gym.error.Error, NotImplementedError) as error:
                raise ReverieError(f"evaluate.gif: {env.id} cannot be drawn: {error}") from None
            frames.append(Image.fromarray(np.asarray(picture)))
            frames[-1].thumbnail((LONGEST_SIDE, LONGEST_SIDE))
            if step.terminated[0] or step.truncated[0] or len(frames) == MOST_FRAMES:
                break
    duration = 1000 / view.simulator.metadata.get("render_fps", 30)
    frames[0].save(path, save_all=True, append_images=frames[1:], duration=duration, loop=0)
