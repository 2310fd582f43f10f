"""An actor's gain inside the worlds: its imagined return less the logging policy's.

Both start from the same states and meet the same luck, so most of a world's bias cancels.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from reverie.dataset.aim import Aim
from reverie.dataset.spec import ContinuousActions
from reverie.envs.rollout import Situation
from reverie.ope.intervals import Estimate, of_replicates
from reverie.ope.returns import Returns, Spread
from reverie.policy.actor import Actor
from reverie.runtime.seeding import generator
from reverie.simulator.rollouts import Act, Imagined, draw_starts, imagine
from reverie.simulator.worlds import Belief, Worlds

STEPS, FEWEST_LANES, MOST_LANES = 100_000, 32, 2000
"""Steps in all, were every episode to reach the horizon; lanes in each world."""


class RolloutGains(NamedTuple):
    gains: list[Estimate]
    """Of the reward, then of each outcome. Their bias is the charge for leaving the logs."""
    unsupported: float
    """The discounted share of the steps that lie outside the logs."""
    returns: Returns


@dataclass(frozen=True, eq=False)
class ModelRollouts:
    worlds: Worlds
    horizon: int
    aim: Aim
    seed: int
    effort: float = 1.0
    """Worlds that differ less must be played for longer, or luck would be taken for their error."""

    def __call__(self, actor: Actor) -> RolloutGains:
        worlds, theirs = self.worlds, self.logging
        act = acting_in(worlds, actor, self._starts.shape[:2], self.seed)
        ours = imagine(worlds, self._starts, act, self.horizon, self.aim, self.seed)
        each = (ours.signals - theirs.signals).T
        gains = map(of_replicates, each, self.charges(ours))
        starts, spreads = (
            self._starts.flatten(0, 1).numpy(),
            map(Spread.of, (ours.drawn, theirs.drawn)),
        )
        returns = Returns(starts, ours.expected - theirs.expected, *spreads)
        return RolloutGains([*gains], float(ours.unsupported.sum() / ours.steps.sum()), returns)

    def charges(self, played: Imagined) -> np.ndarray:
        """[signals]: for the steps that left the logs."""
        return played.novelty.mean() * self.worlds.facts.novelty_cost.numpy(force=True)

    @cached_property
    def logging(self) -> Imagined:
        """The logging policy's episodes."""
        return imagine(self.worlds, self._starts, None, self.horizon, self.aim, self.seed)

    @cached_property
    def _starts(self) -> Tensor:
        wanted = STEPS * self.effort**2 // self.horizon // len(self.worlds)
        lanes = np.clip(wanted, FEWEST_LANES * min(1, self.effort), MOST_LANES)
        return draw_starts(self.worlds, int(lanes), self.seed)


def acting_in(worlds: Worlds, actor: Actor, lanes: torch.Size, seed: int) -> Act:
    follower, actions = (
        actor.follow(lanes.numel(), generator(seed, "rehearsal")),
        worlds.spec.actions,
    )

    def act(belief: Belief) -> Tensor:
        reward = worlds.earned(belief.row)[..., 0, 0].nan_to_num(0)
        seen = worlds.observation(belief.row), reward, belief.age == 0, belief.legal
        now = Situation(*(each.flatten(0, 1).contiguous().numpy() for each in seen))
        action = follower(now if worlds.code.masked else now._replace(legal=None)).action
        if isinstance(actions, ContinuousActions):
            action = actions.to_unit(action, limit=5)  # past the logs' bounds, it must show
        return torch.from_numpy(action).unflatten(0, lanes)

    return act
