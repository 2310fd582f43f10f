"""The worlds as a memory: they follow a real episode, so that a planner can play on from it."""

import torch
from torch import Tensor

from reverie.dataset.episodes import Episodes
from reverie.memory.memories import Memory
from reverie.simulator.noise import NoLuck
from reverie.simulator.statistics import LARGEST
from reverie.simulator.worlds import Belief, Worlds


class Packing:
    """Every world's belief about a lane as one row of finite numbers, and back."""

    def __init__(self, worlds: Worlds) -> None:
        nothing = torch.zeros(len(worlds), 1, len(worlds.spec.features))
        self.blank = worlds.start(nothing, NoLuck())
        self._widths = [each[0, 0].numel() for each in self.blank]
        self.width = len(worlds) * sum(self._widths)

    def pack(self, belief: Belief) -> Tensor:
        parts = (each[..., None].flatten(2).float() for each in belief)
        return torch.cat([*parts], -1).transpose(0, 1).flatten(1).nan_to_num(LARGEST)

    def unpack(self, rows: Tensor) -> Belief:
        rows = rows.masked_fill(rows == LARGEST, torch.nan)
        parts = rows.unflatten(1, (-1, sum(self._widths))).transpose(0, 1).split(self._widths, -1)
        return Belief._make(
            part.reshape(*part.shape[:2], *like.shape[2:]).to(like.dtype)
            for part, like in zip(parts, self.blank, strict=True)
        )


class BeliefMemory(Memory):
    """A state is the numbers and their changes, and then the packed belief.

    Outcomes are not told to a live policy, and read as unknown. Nor is the time, so each gap
    is taken to be the usual one.
    """

    recordable = False

    def __init__(self, inner: Memory, worlds: Worlds) -> None:
        super().__init__(inner.encoder)
        self.inner, self._worlds, self._packing = inner, worlds, Packing(worlds)
        self.numbers = worlds.encoding.linear - 1 + len(worlds.encoding.moving)
        self.width, self.carry_width = self.numbers + self._packing.width, 1 + self._packing.width

    @property
    def shared(self) -> Memory:
        return self.inner

    @property
    def needs_reward(self) -> bool:
        return True

    def embed(self, episodes: Episodes) -> Tensor:
        return self.embed_by_steps(episodes)

    def step(
        self, carry: Tensor, observation: Tensor, action: Tensor, reward: Tensor
    ) -> tuple[Tensor, Tensor]:
        worlds, action = self._worlds, self.encoder.as_learnt(action)
        action = action if worlds.code.continuous else action.argmax(-1)
        observation, action, started = (
            each.expand(len(worlds), *each.shape)
            for each in (self.encoder.screened(observation), action, carry[:, 0] > 0)
        )
        row = worlds.blank_row(observation)
        worlds.earned(row)[..., 0, 0] = reward
        if worlds.layout.timed:
            row[..., -1] = worlds.encoding.restore(torch.zeros(1), torch.tensor([-1]))
        belief = worlds.advance(self._packing.unpack(carry[:, 1:]), action, row, NoLuck())
        belief = belief.where(started, worlds.start(observation, NoLuck()))
        packed, measured = self._packing.pack(belief), belief.encoded[0, :, 1 : 1 + self.numbers]
        return torch.cat([measured, packed], 1), torch.cat([torch.ones(len(packed), 1), packed], 1)
