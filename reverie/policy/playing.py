"""Episodes played by every member of an agent, in a simulator."""

from functools import partial
from typing import NamedTuple

import numpy as np
from gymnasium.vector import VectorEnv

from reverie.envs.adapter import EnvAdapter
from reverie.envs.collection import FollowerFactory
from reverie.envs.rollout import play
from reverie.envs.spread import on_lanes
from reverie.nets.device import one_thread
from reverie.policy.agent import Agent
from reverie.runtime.seeding import derive, generator

EPISODES_PER_CHUNK = 100


class Played(NamedTuple):
    rewards: np.ndarray  # [members, episodes, steps], zero after an episode's end
    steps: int
    """How many the simulator was asked for, those of lanes that had finished included."""
    one_action: np.ndarray  # [members]: whether it took the same action throughout
    transitions: int = 0
    """How many steps the episodes took."""

    def returns(self, gamma: float = 1.0, horizon: int | None = None) -> np.ndarray:
        """[members, episodes]."""
        rewards = self.rewards[..., :horizon]
        return rewards @ gamma ** np.arange(rewards.shape[-1])


def play_episodes(
    agent: Agent,
    view: EnvAdapter,
    episodes: int,
    seed: int,
    purpose: str,
    make_actor: FollowerFactory | None = None,
) -> Played:
    """Each purpose has episodes of its own. Members share them, where the simulator allows."""
    chunks = []
    for first in range(0, episodes, EPISODES_PER_CHUNK):
        count, key = min(EPISODES_PER_CHUNK, episodes - first), derive(seed, purpose, first)
        work = partial(_play_chunk, make_actor or agent.follow, view, agent.members, key)
        with one_thread(agent.memory.image is None):
            chunks.append(on_lanes(view.simulator, agent.members * count, work))
    longest = max(chunk.rewards.shape[-1] for chunk in chunks)
    padded = [
        np.pad(c.rewards, [(0, 0), (0, 0), (0, longest - c.rewards.shape[-1])]) for c in chunks
    ]
    return Played(
        np.concatenate(padded, 1),
        sum(chunk.steps for chunk in chunks),
        np.all([chunk.one_action for chunk in chunks], 0),
        sum(chunk.transitions for chunk in chunks),
    )


def _play_chunk(
    make_actor: FollowerFactory, view: EnvAdapter, members: int, seed: int, envs: VectorEnv
) -> Played:
    """One episode in each lane, so that short episodes are not counted more often."""
    lanes, episodes, transitions = envs.num_envs, envs.num_envs // members, 0
    seeds = [derive(seed, episode) for episode in range(episodes)] * members
    playing, varied, rewards, opening = np.ones(lanes, bool), np.zeros(lanes, bool), [], None
    for step in play(envs, view, make_actor(lanes, generator(seed, "acting")), seeds):
        action = step.choice.action.reshape(lanes, -1)
        opening = action[::episodes].repeat(episodes, 0) if opening is None else opening
        varied |= playing & (action != opening).any(1)
        rewards.append(step.reward * playing)
        transitions += int(playing.sum())
        playing &= ~(step.terminated | step.truncated)
        if not playing.any():
            break
    by_member = np.stack(rewards, 1).reshape(members, episodes, -1)
    return Played(
        by_member, lanes * len(rewards), varied.reshape(members, -1).sum(1) == 0, transitions
    )
