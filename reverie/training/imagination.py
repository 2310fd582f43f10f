"""Batches for `imagine`: short rollouts in the worlds, branching off logged positions."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import NamedTuple

import torch
from torch import Tensor

from reverie.algos.imagine import Imaginer
from reverie.algos.learner import Batch, OnPolicy
from reverie.dataset.aim import Aim
from reverie.memory.memories import Memory
from reverie.policy.guardrails import Guard
from reverie.runtime.errors import ReverieError
from reverie.simulator.ensembles import Ensembles
from reverie.simulator.noise import Noise
from reverie.simulator.worlds import Worlds
from reverie.training.branching import Branching, Lanes

LANES, STEPS, PASSES = 256, 16, 2
"""A round plays so many lanes for so many steps, and the learner goes over them so many times."""
GROUP_SIZE = 8
"""So many lanes share a start and its luck, and differ by their actions alone. Their mean advantage
is then a baseline that cancels most of the noise (the vine of Schulman et al. 2015)."""
STAYING = 0.6
"""The chance that a lane goes on into the next round, if its episode has not ended."""
GAE_LAMBDA, CONTINUOUS_LAMBDA, CONTINUOUS_STEPS = 0.75, 1.0, 32
"""Lanes that differ by small amounts stay close, so their shared luck cancels for longer. They need
to lean less on the critic, whose slopes are too rough to weigh an order against its later sale."""
WARM_UP = 0.08
"""For this share of training the policy only imitates, while its critic learns."""
EARLY_PULL, THIN_PULL = 8.0, 10.0
"""How much harder the policy is held to the logs at first, lest it give up an action before its
critic knows what that is worth; and where the logs are thin."""
NARROWEST, LEAST_LOG_CHANCE = 0.05, -12.0
"""Limits on how sure of itself the logging policy is taken to be."""


class ImaginedSteps(NamedTuple):
    """Each is [members, lanes, ...] for one step, or [steps, members, lanes, ...]."""

    state: Tensor
    legal: Tensor
    action: Tensor
    log_probability: Tensor
    anchor: Tensor
    novelty: Tensor
    reward: Tensor
    going: Tensor  # the chance that the episode does not end
    age: Tensor
    elapsed: Tensor
    stake: Tensor


@dataclass(frozen=True, eq=False)
class Imagination:
    ensembles: Ensembles
    memory: Memory
    prices: Mapping[str, float] = field(default_factory=dict)
    """What the reward is charged for each unit of an outcome."""
    aim: Aim | None = None
    """Without one, a learner discounts each step by its own gamma."""
    guard: Guard | None = None

    @cached_property
    def _branching(self) -> Branching:
        return Branching(
            self.worlds, self.memory, self.ensembles.logs, self.aim or Aim(), self.guard
        )

    @cached_property
    def _worth(self) -> Tensor:
        """Of each signal."""
        prices = (self.prices.get(name, 0.0) for name in self.worlds.outcomes)
        return torch.tensor([1.0, *(-each for each in prices)], device=self.worlds.device)

    @cached_property
    def worlds(self) -> Worlds:
        if (worlds := self.ensembles.simulator) is None:
            raise ReverieError(
                "imagine and cem need a learned simulator, and there is none for images, "
                "lists of candidates or so many actions or features. Change algo.name."
            )
        return worlds.to(self.ensembles.device)

    def batches(
        self, learner: Imaginer, updates: int, done: float, share: float, seed: int
    ) -> Iterator[Batch]:
        """So many, each round's imagined by the learner as it then is.

        They take training from the share `done` to `done + share`.
        """
        noise, worlds = Noise(seed, GROUP_SIZE, self.worlds.device), len(self.worlds)
        members, size = len(learner.setup.members), learner.settings.batch_size
        shape = (worlds, members * GROUP_SIZE * -(-LANES // worlds // GROUP_SIZE))
        leader = torch.arange(shape[1], device=self.worlds.device) // GROUP_SIZE * GROUP_SIZE
        leader = leader.expand(shape)
        draw = partial(self._branching.draw, shape, noise, self._length(learner) / (1 - STAYING))
        lanes, given = draw(), 0
        while given < updates:
            with torch.no_grad():
                lanes, whole, staying = self._round(learner, lanes, noise)
                stays = noise.uniform(*shape) < staying.gather(1, leader)
                lanes = lanes.at(leader).where(stays, draw())
            assert whole.on_policy is not None and whole.on_policy.pull is not None
            progress = done + share * given / updates
            whole.on_policy.advantage.mul_(progress >= WARM_UP)
            whole.on_policy.pull.mul_(1 + EARLY_PULL * (1 - progress) ** 3)
            count = whole.reward.shape[1]
            order = torch.cat(
                [torch.randperm(count, generator=noise.generator) for _ in range(PASSES)]
            )
            order = order.repeat(size // len(order) + 1).to(whole.reward.device)
            for rows in order[: len(order) // size * size].split(size)[: updates - given]:
                given += 1
                yield whole.at(rows)

    def _round(self, learner: Imaginer, lanes: Lanes, noise: Noise) -> tuple[Lanes, Batch, Tensor]:
        """The lanes afterwards, their steps as one batch, and each one's chance of going on."""
        steps = []
        for _ in range(self._length(learner)):
            lanes, step = self._step(learner, lanes, noise)
            steps.append(step)
        played = ImaginedSteps._make(map(torch.stack, zip(*steps, strict=True)))
        now = lanes.state, lanes.belief.age, lanes.elapsed[..., 0], self.worlds.stake(lanes.belief)
        states, age, elapsed, stake = (
            torch.cat([before, self._by_member(last, learner)[None]])
            for before, last in zip((played.state, *played[-3:]), now, strict=True)
        )
        aim, limit = self.aim or Aim(learner.settings.gamma), int(self.worlds.facts.limit)
        ahead, within = self._ahead(age, elapsed, aim), ((age < limit) & aim.counts(elapsed))[1:]
        # The critic and the actor learn in shares of the stake, so that each customer counts alike.
        value = stake * ahead * torch.stack([*map(learner.state_value, states)])
        # No step leaves a state at the limit, so the critic's guess there would feed on itself.
        following, stake = value[1:].where(within, value[:-1] * ahead[1:]), stake[:-1]
        charge = learner.setup.column("support_penalty") * float(self.worlds.facts.novelty_cost[0])
        reward = (
            played.reward - charge * stake * played.novelty
        ) * learner.setup.problem.reward_scale
        discount, onward = aim.gamma ** elapsed.diff(dim=0) * played.going, played.going * within
        advantage = reward + discount * following - value[:-1]
        fading = CONTINUOUS_LAMBDA if learner.continuous else GAE_LAMBDA
        for t in reversed(range(len(steps) - 1)):
            advantage[t] += fading * discount[t] * within[t] * advantage[t + 1]
        # An episode is never ended by a draw: its later steps count by its chance of lasting.
        alive = torch.cat([torch.ones_like(onward[:1]), onward]).cumprod(0)
        weight = alive[:-1] / alive[:-1].mean((0, 2), keepdim=True)
        groups = (advantage / stake).unflatten(2, (-1, GROUP_SIZE))
        centred = (groups - groups.mean(-1, keepdim=True)).flatten(2)
        deviation = (weight * centred.square()).mean((0, 2), keepdim=True).sqrt()

        def flat(column: Tensor) -> Tensor:
            return column.transpose(0, 1).flatten(1, 2)

        targets = (
            played.log_probability,
            centred / (deviation + 1e-8),
            (value[:-1] + advantage) / stake,
            played.anchor,
            1 + THIN_PULL * played.novelty.clamp(max=1),
            ahead[:-1],
        )
        state = flat(played.state)
        whole = Batch(
            *(state, flat(played.action), flat(reward), flat(discount), state[..., :0]),
            legal=flat(played.legal),
            weight=flat(weight),
            on_policy=OnPolicy(*map(flat, targets)),
        )
        return lanes, whole, STAYING * self._by_world(alive[-1])

    def _length(self, learner: Imaginer) -> int:
        """Of a round."""
        return min(CONTINUOUS_STEPS if learner.continuous else STEPS, int(self.worlds.facts.limit))

    def _ahead(self, age: Tensor, elapsed: Tensor, aim: Aim) -> Tensor:
        """The discounted share of an episode that the time limit and the horizon leave."""
        limit, gamma = int(self.worlds.facts.limit), aim.gamma if aim.per == "step" else 1
        left = (limit - age).clamp(min=0)
        ahead = (1 - gamma**left) / (1 - gamma**limit) if gamma < 1 else left / limit
        if self.ensembles.logs.continuing:
            ahead = torch.ones_like(ahead)
        return ahead.minimum((1 - elapsed / (aim.horizon or math.inf)).clamp(min=0))

    def _step(self, learner: Imaginer, lanes: Lanes, noise: Noise) -> tuple[Lanes, ImaginedSteps]:
        worlds, belief, logging_policy = (
            self.worlds,
            lanes.belief,
            self.worlds.logging_policy(lanes.belief),
        )
        allowed = self._branching.allowed(lanes)
        state, legal = (self._by_member(each, learner) for each in (lanes.state, allowed))
        drawn, log_probability = learner.explore(state, legal)
        action = self._by_world(drawn)
        if learner.continuous:
            action, (mean, deviation) = worlds.code.nearest(action), logging_policy.moments()
            anchor = torch.cat([mean, deviation.clamp(min=NARROWEST).log()], -1)
        else:
            anchor = logging_policy.log_chances().clamp(min=LEAST_LOG_CHANCE)
        forecast = worlds.forecast(belief, action, noise)
        following = self._branching.advance(lanes, action, forecast.row, noise)
        found = (
            anchor,
            worlds.novelty(belief, action),
            forecast.signals @ self._worth,
            1 - forecast.end,
            belief.age,
            lanes.elapsed[..., 0],
            worlds.stake(belief),
        )
        by_member = (self._by_member(each, learner) for each in found)
        return following, ImaginedSteps(state, legal, drawn, log_probability, *by_member)

    def _by_member(self, values: Tensor, learner: Imaginer) -> Tensor:
        """[worlds, members × lanes, ...] to [members, worlds × lanes, ...]."""
        apart = values.unflatten(1, (len(learner.setup.members), -1))
        return apart.transpose(0, 1).flatten(1, 2)

    def _by_world(self, values: Tensor) -> Tensor:
        return values.unflatten(1, (len(self.worlds), -1)).transpose(0, 1).flatten(1, 2)
