"""Imagined episodes that branch off logged positions, as the worlds and a policy see them."""

import copy
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from reverie.dataset.aim import Aim
from reverie.dataset.episodes import Episodes
from reverie.dataset.spec import ContinuousActions
from reverie.dataset.split import Part
from reverie.memory.memories import Memory
from reverie.nets.device import CPU
from reverie.policy.guardrails import Guard
from reverie.runtime.seeding import generator
from reverie.simulator.behaviour import logged_actions, logged_legal
from reverie.simulator.noise import Noise
from reverie.simulator.rows import Rows
from reverie.simulator.worlds import Belief, Worlds

REPLAYED_STEPS, BRANCHES, BRANCH_NUMBERS = 100_000, 20_000, 10_000_000


class Lanes(NamedTuple):
    """What the worlds and the policy's memory know. Each is [worlds, lanes, ...]."""

    belief: Belief
    state: Tensor
    carry: Tensor
    elapsed: Tensor  # [..., 1]
    waits: Tensor  # of the guardrails

    def at(self, lanes: Tensor) -> "Lanes":
        worlds = torch.arange(len(lanes), device=lanes.device)[:, None]
        return Lanes(self.belief.at(lanes), *(each[worlds, lanes] for each in self[1:]))

    def where(self, kept: Tensor, other: "Lanes") -> "Lanes":
        others = (a.where(kept[..., None], b) for a, b in zip(self[1:], other[1:], strict=True))
        return Lanes(self.belief.where(kept, other.belief), *others)


@dataclass(frozen=True, eq=False)
class Branching:
    worlds: Worlds
    memory: Memory
    logs: Episodes
    aim: Aim
    guard: Guard | None = None

    def draw(self, shape: tuple[int, int], noise: Noise, span: float = 0) -> Lanes:
        """For lanes that will go on for about `span` steps.

        A late step is reached from any of so many positions before it, and a first step from none.
        So an episode's start is drawn that much more often, and all ages get the same practice.
        """
        age = self.branches.belief.age[0].cpu()
        return self.branches.at(noise.weighted(1.0 + span * (age == 0), *shape))

    def allowed(self, lanes: Lanes) -> Tensor:
        """[worlds, lanes, actions]: legal, and within the guardrails if any is."""
        legal = lanes.belief.legal
        if self.guard is None:
            return legal
        allowed = legal & self.guard.allowed(lanes.waits, self.worlds.observation(lanes.belief.row))
        return allowed.where(allowed.any(-1, keepdim=True), legal)

    def advance(
        self, lanes: Lanes, action: Tensor, row: Tensor, noise: Noise, legal: Tensor | None = None
    ) -> Lanes:
        taken, actions, gap = action.flatten(0, 1), self.worlds.spec.actions, self.worlds.gap(row)
        if isinstance(actions, ContinuousActions):
            taken = self._tensor(actions.from_unit(taken.numpy(force=True)))
        belief, waits = self.worlds.advance(lanes.belief, action, row, noise, legal), lanes.waits
        if self.guard:
            waits = self.guard.waited(self.guard.used(waits, action), gap.nan_to_num(1))
        known = self._remember(
            belief, lanes.carry.flatten(0, 1), self._memory.encoder.action(taken)
        )
        elapsed = lanes.elapsed + self.aim.duration(gap)[..., None]
        return Lanes._make([belief, *known, elapsed, waits])

    def _remember(self, belief: Belief, carry: Tensor, action: Tensor) -> list[Tensor]:
        row = belief.row.flatten(0, 1)
        reward = self.worlds.earned(row)[:, 0, 0].nan_to_num(0)
        remembered = self._memory.step(carry, self.worlds.observation(row), action, reward)
        return [each.unflatten(0, belief.age.shape) for each in remembered]

    def _tensor(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(array).to(self.worlds.device)

    @cached_property
    def _memory(self) -> Memory:
        device = self.worlds.device
        return self.memory if device == CPU else copy.deepcopy(self.memory).to(device)

    @cached_property
    @torch.no_grad()
    def branches(self) -> Lanes:
        """Logged positions, reached by taking the worlds and the memory through their episodes."""
        worlds, memory, noise = self.worlds, self.memory, Noise(0, device=self.worlds.device)
        logs = self.logs.sample(Part.TRAINING, REPLAYED_STEPS, generator("branches"))
        rows = self._tensor(Rows.of(logs, worlds.layout).values)
        action, legal = logged_actions(logs).to(rows.device), logged_legal(logs).to(rows.device)
        kept = min(BRANCHES, BRANCH_NUMBERS // worlds.rows.sizes.inputs) / logs.transitions
        at, found = self._tensor(logs.starts).expand(len(worlds), -1), []
        belief = worlds.start(worlds.observation(rows[at]), noise, legal[at])
        widths = memory.carry_width, memory.encoder.action_width
        known = self._remember(belief, *(rows.new_zeros(at.numel(), x) for x in widths))
        blanks = (rows.new_zeros(*at.shape, x) for x in (1, self.guard.width if self.guard else 0))
        lanes, left = Lanes._make([belief, *known, *blanks]), self._tensor(logs.lengths)
        while True:
            counted = self.aim.counts(lanes.elapsed[0, :, 0])
            chosen = ((noise.uniform(1, len(left))[0] < kept) & counted).nonzero().T
            found.append(lanes.at(chosen.expand(len(worlds), -1)))
            going = (left > 1).nonzero()[:, 0]
            if not len(going):
                break
            lanes, at = lanes.at(going.expand(len(worlds), -1)), at[:, going] + 1
            lanes, left = (
                self.advance(lanes, action[at - 1], rows[at], noise, legal[at]),
                left[going] - 1,
            )
        beliefs, *others = zip(*found, strict=True)
        belief = Belief._make(torch.cat(each, 1) for each in zip(*beliefs, strict=True))
        return Lanes(belief, *(torch.cat(each, 1) for each in others))
