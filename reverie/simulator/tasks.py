"""What a world's two networks are taught, on the logs as `Worlds.forecast` would read them."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from reverie.dataset.episodes import Episodes
from reverie.simulator.behaviour import before, traces_of
from reverie.simulator.columns import Columns, Targets
from reverie.simulator.mixture import flag_loss
from reverie.simulator.payoffs import Payoffs
from reverie.simulator.recurrent import Sizes
from reverie.simulator.worlds import Facts

LEAST_CHANCE = 0.02
MOST_LINEAR = 200
"""With more outputs, as for a table of states, a linear model has too many weights to go free."""


@dataclass(frozen=True, eq=False)
class Inputs:
    table: Tensor  # [positions, width]: the token, the action and its chances, the time, the traces
    token: int
    actions: int
    traces: int
    hints: Tensor | None = None  # [worlds, positions, ...]: more for the head to read

    @classmethod
    def of(cls, encoded: Tensor, read: Tensor, episodes: Episodes, facts: Facts) -> Self:
        age, recalled = torch.from_numpy(episodes.step_numbers()), before(read, episodes)
        traces = facts.levelled(traces_of(read, episodes, facts.rates))
        parts = encoded, recalled, read, facts.timing(age.to(read.device)), traces
        token = encoded.shape[1] + read.shape[1]
        return cls(torch.cat(parts, 1), token, read.shape[1] // 2, traces.shape[1])

    @property
    def read(self) -> tuple[Tensor, ...]:
        """The action at each position, and the logging policy's chances there."""
        return self.table[:, self.token :][:, : 2 * self.actions].chunk(2, 1)

    @property
    def acted(self) -> np.ndarray:
        """[width]: whether each input is an action, its chances or their trace."""
        place, width = np.arange(self.table.shape[1]), self.table.shape[1]
        recent = (place >= self.token - 2 * self.actions) & (place < self.token + 2 * self.actions)
        return recent | (place >= width - self.traces)

    def sizes(self, outputs: int) -> Sizes:
        width = self.table.shape[1] + (0 if self.hints is None else self.hints.shape[2])
        action = self.token, self.token + self.actions
        linear = outputs <= MOST_LINEAR
        return Sizes(self.token, width, outputs, looped=True, linear=linear, action=action)

    def __call__(self, at: Tensor) -> tuple[Tensor, Tensor]:
        inputs = torch.embedding(self.table, at)
        if self.hints is not None:
            world = torch.arange(len(at), device=at.device).view(-1, *[1] * (at.ndim - 1))
            hints = torch.embedding(self.hints.flatten(0, 1), at + world * len(self.table))
            inputs = torch.cat([inputs, hints], -1)
        return inputs[..., : self.token], inputs


def emphasis_on_rare(action: Tensor, chances: Tensor) -> Tensor:
    """[positions]: the root of a discrete action's inverse propensity (Shimodaira 2000).

    Where a rule made most decisions, the few others are all that shows what an action does in a
    new place. With even weights, they would hardly move a network against its weight decay.
    """
    weight = (action * chances).sum(1).clamp(min=LEAST_CHANCE).rsqrt()
    return weight / weight.mean()


@dataclass(frozen=True, eq=False)
class Drawing:
    """The likelihood of the next row's remainders."""

    inputs: Inputs
    columns: Columns
    targets: Targets
    features: int
    emphasis: Tensor  # [positions]

    @property
    def sizes(self) -> Sizes:
        return self.inputs.sizes(self.columns.outputs)

    def loss(self, outputs: Tensor, at: Tensor) -> Tensor:
        targets = Targets._make(each[at] for each in self.targets)
        return self.columns.loss(outputs, targets, self.features) * self.emphasis[at]


@dataclass(frozen=True, eq=False)
class Paying:
    """Squared error, which finds a mean however heavy the tail around it."""

    inputs: Inputs
    shares: Tensor  # [positions, 2 × signals]: remainders over their stakes, standardised
    counted: Tensor  # the same: whether each is known
    stakes: Tensor
    ended: Tensor
    end_odds: Tensor
    overdue: Tensor | None  # [positions]: the chance that a deadline passes

    @classmethod
    def of(
        cls,
        inputs: Inputs,
        remainders: Tensor,
        stakes: Tensor,
        ended: Tensor,
        facts: Facts,
        overdue: Tensor | None,
    ) -> Self:
        """`remainders` are NaN where unknown."""
        shares = (remainders / stakes - facts.mean.flatten()) / facts.scale.flatten()
        counted = shares.isfinite()
        shares = shares.where(counted, 0)
        return cls(inputs, shares, counted.float(), stakes, ended, facts.end_odds, overdue)

    @property
    def sizes(self) -> Sizes:
        outputs = Payoffs.width(self.shares.shape[1] // 2, self.overdue is not None)
        return self.inputs.sizes(outputs)._replace(smooth=True)

    def loss(self, outputs: Tensor, at: Tensor) -> Tensor:
        overdue = None if self.overdue is None else self.overdue[at]
        end, shares = Payoffs.of(outputs, self.stakes[at], self.end_odds, overdue)
        error = (shares - self.shares[at]) * self.counted[at]
        return error.square().sum(-1) / 2 + flag_loss(end, self.ended[at])
