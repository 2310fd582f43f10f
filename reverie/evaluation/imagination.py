"""Episodes played inside the world model."""

from typing import NamedTuple

import numpy as np
import torch

from reverie.agent import Agent
from reverie.evaluation.support import Support
from reverie.memory.world_model import WorldModel

NEGLIGIBLE = 1e-3


class Imagined(NamedTuple):
    """Each is [starts]."""

    returns: np.ndarray
    supported_returns: np.ndarray
    """Counting rewards only until the episode first leaves the logged states."""
    unsupported_steps: np.ndarray
    """The discounted number of steps from then until the horizon."""
    steps: np.ndarray
    """The discounted number of steps that the episode lasts."""


@torch.inference_mode()
def imagine(
    agent: Agent,
    model: WorldModel,
    starts: np.ndarray,
    horizon: int,
    gamma: float,
    support: Support,
    reward_range: tuple[float, float],
    rng: np.random.Generator,
) -> Imagined:
    """Play from each first observation. An episode fades by its chance of having ended."""
    memory, lanes = model.memory, len(starts)
    observation = torch.from_numpy(starts)
    carry, reward = torch.zeros(lanes, memory.carry_width), torch.zeros(lanes)
    action = torch.zeros(lanes, memory.encoder.action_width)
    alive, strayed = np.ones(lanes), np.zeros(lanes)
    inside = np.ones(lanes, bool)
    totals = np.zeros((4, lanes))
    for step in range(horizon):
        state, carry = memory.step(carry, observation, action, reward)
        leaves = inside & support.outside(state.numpy())
        strayed, inside = np.where(leaves, alive, strayed), inside & ~leaves
        action = agent.encode(agent.choose(state, None, None, rng).action, None)
        prediction = model.predict(state, action)
        earned = alive * model.expected_reward(prediction).numpy().clip(*reward_range)
        totals += gamma**step * np.stack([earned, earned * inside, strayed, alive])
        alive = alive * (-prediction.end_logit).sigmoid().numpy()
        if gamma**step * max(alive.max(), strayed.max()) < NEGLIGIBLE:
            break
        observation, reward = model.sample(prediction, observation, rng)
        reward = reward.clamp(*reward_range)
    return Imagined(*totals)
