"""Planning by the cross-entropy method (Rubinstein 1999; Chua et al. 2018), as ReAgent does it.

    score(a_1 ... a_H) = mean over worlds of  Σ γ^t (r_t − charge for leaving the logs) + γ^H V(s_H)
    draw plans, refit their distribution to the best quarter, and repeat; take the first action

All that is trained is V, the logging policy's value, so that a short plan can see far. Plans are
drawn with the same numbers at every step and meet median luck, so the same history gives the same
action.
"""

from abc import abstractmethod

import torch
from torch import Tensor

from reverie.algos.learner import Batch, Learner, Setup
from reverie.algos.losses import td_loss
from reverie.algos.models import Model
from reverie.algos.settings import ActingSettings, CriticSettings
from reverie.memory.memories import Memory
from reverie.runtime.errors import ReverieError
from reverie.runtime.seeding import derive
from reverie.runtime.settings import Count, NonNegative
from reverie.simulator.following import BeliefMemory, Packing
from reverie.simulator.noise import NoLuck
from reverie.simulator.worlds import Belief

ELITE_SHARE, FIRST_DEVIATION = 0.25, 0.5
LANES = 2048
"""Played at once, in each world."""
BLUR = 0.3
"""The deviation of the noise on each unit of memory, which lies within [-1, 1], as V is trained."""


class CEMSettings(CriticSettings):
    plans: Count = 16
    """drawn in each round of planning"""
    plan_steps: Count = 4
    """how far a plan goes before the critic takes over"""
    plan_rounds: Count = 2
    """of drawing plans and keeping the best"""
    n_step: Count = 4
    support_penalty: NonNegative = 1.0


class DiscreteCEMSettings(CEMSettings, ActingSettings):
    pass


class Planner(Learner[CEMSettings]):
    """All of it but the distribution of plans."""

    plans = True

    def __init__(self, setup: Setup[CEMSettings]) -> None:
        super().__init__(setup)
        assert setup.worlds is not None
        if setup.placement.device.type != "cpu":
            raise ReverieError("algo.name cem plans on the CPU, as the worlds do. Set device: cpu.")
        self._worlds, self._packing = setup.worlds, Packing(setup.worlds)
        self.critic = Model(setup, "critic", self._features(self._packing.blank).shape[-1], 1)
        self._charge = setup.column("support_penalty") * self._worlds.facts.novelty_cost[0]

    @abstractmethod
    def plan(self, belief: Belief, dice: torch.Generator) -> Tensor:
        """[lanes, actions], as `prefer` gives them."""

    def own_memory(self, memory: Memory) -> Memory:
        return BeliefMemory(memory, self._worlds)

    def update(self, batch: Batch) -> Tensor:
        with torch.no_grad():
            next_value = self.state_value(self._belief(batch.next_state)).mean(0)
        value = self.state_value(self._blurred(self._belief(batch.state)))
        loss = td_loss(value, reward=batch.reward, discount=batch.discount, next_value=next_value)
        self.critic.minimise(loss.mean(0))
        return loss.detach()

    @torch.no_grad()
    def prefer(self, state: Tensor, candidates: Tensor | None = None) -> Tensor:
        def block(states: Tensor) -> Tensor:
            dice = torch.Generator().manual_seed(derive("plans"))
            return self.plan(self._belief(states), dice).unflatten(0, states.shape[:2])

        rows = max(1, LANES // self.settings.plans // len(state))
        return torch.cat([*map(block, state.split(rows, 1))], 1)

    def scores(self, belief: Belief, plans: Tensor) -> Tensor:
        """[lanes, plans], of plans [lanes, plans, steps, ...]. Lanes lie in a block per member."""
        worlds, members, luck = self._worlds, len(self.setup.members), NoLuck()
        belief = Belief._make(each.repeat_interleave(plans.shape[1], 1) for each in belief)
        total, worth = torch.zeros(belief.age.shape), torch.ones(belief.age.shape)
        charge = self._charge.repeat_interleave(total.shape[1] // members)
        for step in plans.flatten(0, 1).unbind(1):
            action = step.expand(len(worlds), *step.shape)
            forecast = worlds.forecast(belief, action, luck)
            total += worth * (forecast.signals[..., 0] - charge * worlds.novelty(belief, action))
            worth *= self.settings.gamma * (1 - forecast.end)
            belief = worlds.advance(belief, action, forecast.row, luck)
        total += worth * self.state_value(belief).flatten(1) / self.setup.problem.reward_scale
        return total.mean(0).view(plans.shape[:2])

    def elites(self, plans: Tensor, scores: Tensor) -> Tensor:
        best = scores.topk(max(1, round(ELITE_SHARE * scores.shape[1]))).indices
        return plans[torch.arange(len(plans))[:, None], best]

    def state_value(self, belief: Belief) -> Tensor:
        """[worlds, members, lanes of each]."""
        features = self._features(belief).unflatten(1, (len(self.setup.members), -1))
        values = self.critic(features.transpose(0, 1).flatten(1, 2))[..., 0]
        return values.unflatten(1, (len(features), -1)).transpose(0, 1)

    def _belief(self, state: Tensor) -> Belief:
        return self._packing.unpack(state.flatten(0, 1)[:, -self._packing.width :])

    def _blurred(self, belief: Belief) -> Belief:
        """Slow units hardly move in short logged episodes, but drift far in a long one. Noise keeps
        V from leaning on them, which could make a healthy state look worse than the end."""
        worlds, lanes, *units = belief.memories.shape
        noise = self.noise(lanes // len(self.setup.members), worlds, *units)
        return belief._replace(
            memories=belief.memories + BLUR * noise.flatten(0, 1).transpose(0, 1)
        )

    def _features(self, belief: Belief) -> Tensor:
        which = torch.eye(len(self._worlds))[:, None].expand(*belief.age.shape, -1)
        return torch.cat([belief.encoded, belief.memories.flatten(2), which], -1)


class DiscreteCEM(Planner):
    """Every action opens some of the plans, and scores as the best of those."""

    name = "cem"
    Settings = DiscreteCEMSettings

    def plan(self, belief: Belief, dice: torch.Generator) -> Tensor:
        settings, actions = self.settings, self.setup.problem.actions
        count, lanes = -(-settings.plans // actions) * actions, belief.age.shape[1]
        chances = torch.full((lanes, settings.plan_steps, actions), 1 / actions)
        best = torch.full((lanes, actions), -torch.inf)
        for _ in range(settings.plan_rounds):
            # Plans that differ in their first action share the rest, so that luck favours none.
            draws = torch.rand(count // actions, settings.plan_steps, 1, generator=dice)
            rests = (chances.cumsum(-1)[:, None, :, :-1] < draws).sum(-1)
            plans = rests.repeat_interleave(actions, 1)
            plans[:, :, 0] = torch.arange(count) % actions
            scores = self.scores(belief, plans)
            best = best.maximum(scores.unflatten(1, (-1, actions)).amax(1))
            shares = torch.eye(actions)[self.elites(plans, scores)].mean(1)
            chances = (chances + shares) / 2
        return best


class CEM(Planner):
    """The first plans are drawn around what the logging policy would do."""

    name = "cem"
    continuous = True
    Settings = CEMSettings

    def plan(self, belief: Belief, dice: torch.Generator) -> Tensor:
        settings, worlds = self.settings, self._worlds
        shape = settings.plans, settings.plan_steps, self.setup.problem.actions
        mean = worlds.logging_policy(belief).moments()[0][0, :, None, None]
        deviation = torch.tensor(FIRST_DEVIATION)
        for _ in range(settings.plan_rounds):
            draws = torch.randn(shape, generator=dice)
            plans = worlds.code.nearest(mean + deviation * (draws - draws.mean(0)))
            elites = self.elites(plans, self.scores(belief, plans))
            mean, deviation = elites.mean(1, True), elites.std(1, correction=0, keepdim=True)
        return mean[:, 0, 0]
