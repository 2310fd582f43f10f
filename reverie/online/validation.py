"""The score by which an online run keeps its best policy, and knows when it is done."""

import numpy as np

from reverie.envs.adapter import EnvAdapter
from reverie.online.params import LoopParams
from reverie.policy.agent import Agent, Tracker
from reverie.policy.playing import play_episodes


def validation_score(
    agent: Agent, view: EnvAdapter, params: LoopParams, seed: int, step: int
) -> float:
    """The mean return on episodes that are played at this step alone."""
    probe, returns, steps = params.evaluation, list[float](), 0

    def make_actor(lanes: int, rng: np.random.Generator) -> Tracker:
        return agent.follow(lanes, rng, probe.epsilon)

    while not returns or steps < (probe.steps or 0):
        episodes = params.lanes if probe.steps else probe.episodes
        purpose = f"validation {step} {len(returns)}"
        played = play_episodes(agent, view, episodes, seed, purpose, make_actor)
        returns += played.returns()[0].tolist()
        steps += played.transitions
    return float(np.mean(returns))
