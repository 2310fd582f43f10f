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
from reverie.policy.actor import Actor
from reverie.runtime.seeding import generator
from reverie.simulator.rollouts import Act, Imagined, draw_starts, imagine
from reverie.simulator.worlds import Belief, Worlds

STEPS, FEWEST_LANES, MOST_LANES = 100_000, 32, 2000
"""Steps in all, were every episode to reach the horizon; lanes in each world."""


class RolloutGains(NamedTuple):
    gains: np.ndarray  # [signals, worlds]
    charges: np.ndarray  # [signals]: for the steps that left the logs
    unsupported: float
    """The discounted share of those steps."""
    by_lane: np.ndarray  # [worlds, lanes]: the gain in the reward, from each start
    spread_ratio: float
    """The deviation of the actor's returns over that of the logging policy's."""
    uses: np.ndarray  # [actions]: in an episode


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
        act = acting_in(worlds, actor, self.starts.shape[:2], self.seed)
        ours = imagine(worlds, self.starts, act, self.horizon, self.aim, self.seed)
        return RolloutGains(
            gains=(ours.signals - theirs.signals).T,
            charges=self.charges(ours),
            unsupported=float(ours.unsupported.sum() / ours.steps.sum()),
            by_lane=(ours.expected - theirs.expected).reshape(len(worlds), -1),
            spread_ratio=float(ours.drawn.std() / theirs.drawn.std()) if theirs.drawn.std() else 1,
            uses=ours.uses,
        )

    def charges(self, played: Imagined) -> np.ndarray:
        """[signals]: for the steps that left the logs."""
        return played.novelty.mean() * self.worlds.facts.novelty_cost.numpy(force=True)

    @cached_property
    def logging(self) -> Imagined:
        """The logging policy's episodes."""
        return imagine(self.worlds, self.starts, None, self.horizon, self.aim, self.seed)

    @cached_property
    def starts(self) -> Tensor:
        wanted = STEPS * self.effort**2 // self.horizon // len(self.worlds)
        lanes = np.clip(
            wanted, FEWEST_LANES * min(1, self.effort), MOST_LANES * max(1, self.effort)
        )
        return draw_starts(self.worlds, int(lanes), self.seed)


def acting_in(worlds: Worlds, actor: Actor, lanes: torch.Size, seed: int) -> Act:
    follower, actions = (
        actor.follow(lanes.numel(), generator(seed, "rehearsal")),
        worlds.spec.actions,
    )

    def act(belief: Belief) -> Tensor:
        reward = worlds.earned(belief.row)[..., 0, 0].nan_to_num(0)
        seen = worlds.observation(belief.row), reward, belief.age == 0, belief.legal
        now = Situation(*(each.flatten(0, 1).contiguous().numpy(force=True) for each in seen))
        now = now._replace(gap=worlds.gap(belief.row).flatten().numpy(force=True))
        action = follower(now if worlds.code.masked else now._replace(legal=None)).action
        if isinstance(actions, ContinuousActions):
            action = actions.to_unit(action, limit=5)  # past the logs' bounds, it must show
        return torch.from_numpy(action).unflatten(0, lanes).to(worlds.device)

    return act
