"""An ensemble of MDN-RNNs (Ha and Schmidhuber 2018), stepped on tensors.

Each *world* is fitted on its own bootstrap of the episodes, and has two recurrent networks. One
draws the next row. The other gives the mean of the reward and the outcomes, and the chance of an
end. It reads the first one's memory, but has its own too: in shared weights the likelihood of a
nearly certain feature would drown its gradients.

A memory of past actions can mistake them for the hidden state that prompted them. So among worlds
that judge, every second one reads an action as its departure from what the logging policy was
expected to do (Robinson 1988). The two kinds err differently, and their spread shows it. The second
kind underrates slow effects, and teaches a worse policy, so worlds to learn in are of the first.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import torch
from torch import Tensor, nn

from reverie.dataset.spec import Spec
from reverie.simulator.behaviour import ActionCode, LoggingPolicy
from reverie.simulator.columns import Columns
from reverie.simulator.noise import Noise
from reverie.simulator.recurrent import MEMORY, Recurrent
from reverie.simulator.support import Support

LEAST_VARIATION = 0.06
NEVER = -30.0
"""The log odds of an end where the logs have none."""
UNTRIED, NARROWEST = 4.0, 0.1
"""A continuous action is unsupported this many of the logging policy's deviations from its mean.
That deviation is at least this share of the one over all the logs."""
RARE = 0.05
"""A discrete action is unsupported below this share of an even chance."""


class Belief(NamedTuple):
    """All that the worlds know of their lanes. Each is [worlds, lanes, ...]."""

    row: Tensor
    encoded: Tensor
    recalled: Tensor  # the action before, as this world reads one
    memories: Tensor  # [..., 3, MEMORY]: of the logging policy, the rows and the payoffs
    logging_policy: Tensor  # the outputs of the logging policy's model
    legal: Tensor
    age: Tensor

    def where(self, kept: Tensor, other: "Belief") -> "Belief":
        """This in the lanes that are kept, and the other in the rest."""
        return Belief._make(
            ours.where(kept.view(*kept.shape, *[1] * (ours.ndim - 2)), theirs)
            for ours, theirs in zip(self, other, strict=True)
        )

    def at(self, lanes: Tensor) -> "Belief":
        """These lanes, [worlds, count], of each world."""
        worlds = torch.arange(len(lanes))[:, None]
        return Belief._make(each[worlds, lanes] for each in self)


class Forecast(NamedTuple):
    """What follows an action."""

    row: Tensor
    end: Tensor  # the chance that the episode truly ends
    signals: Tensor  # [..., signals]: the mean reward and outcomes, whether it ends or not


class Facts(NamedTuple):
    """What the worlds take from the logs as it is."""

    starts: Tensor  # [episodes, features]: first observations
    mean: Tensor  # [2, signals]: when an episode goes on, and when it ends
    scale: Tensor
    low: Tensor
    high: Tensor
    end_odds: Tensor  # the log odds that a step ends its episode
    kinds: Tensor  # of world: 1 or 2
    limit: Tensor  # the time limit, or the longest episode
    clock: Tensor  # the length of most episodes, if they share one; else 0
    novelty_cost: Tensor  # [signals]: a step's possible error for each unit of novelty


@dataclass(frozen=True, eq=False)
class Worlds:
    spec: Spec
    outcomes: tuple[str, ...]
    columns: Columns
    code: ActionCode
    support: Support
    facts: Facts
    variation: Tensor
    """How far one logged action in four lies from the expected one, in deviations of them all."""
    behaviour: Recurrent
    rows: Recurrent
    payoffs: Recurrent

    def __len__(self) -> int:
        return len(self.rows.weights)

    def without_rows(self) -> Self:
        """For a planner, which ships with them: no logged first rows, and no exact logged steps."""
        facts = self.facts._replace(starts=self.facts.starts[:0])
        return replace(self, facts=facts, support=self.support.coarsened())

    def start(self, observation: Tensor, noise: Noise, legal: Tensor | None = None) -> Belief:
        """From first observations, [worlds, lanes, features]."""
        lanes, row = observation.shape[:2], self.blank_row(observation)
        nothing = torch.zeros(*lanes, self.code.size)
        blank = torch.zeros(*lanes, 3, MEMORY), torch.zeros(lanes, dtype=torch.int64)
        return self._arrive(row, row, nothing, nothing.repeat(1, 1, 2), *blank, legal, noise)

    def forecast(self, belief: Belief, action: Tensor, noise: Noise) -> Forecast:
        """`action` is an index, or a vector within [-1, 1]."""
        facts, timing = self.facts, clock(belief.age, int(self.facts.clock))
        inputs = torch.cat(
            [belief.encoded, belief.recalled, self._read(belief, action), timing], -1
        )
        _, of_rows, of_payoffs = belief.memories.unbind(2)
        row = self.columns.draw(self.rows.head(of_rows, inputs), belief.row, belief.encoded, noise)
        payoffs = self.payoffs.head(of_payoffs, torch.cat([inputs, of_rows], -1))
        end = (payoffs[..., 0] + facts.end_odds).sigmoid() * (facts.end_odds > NEVER)
        means = payoffs[..., 1:].unflatten(-1, (2, -1)) * facts.scale + facts.mean
        going_on, ending = means.clamp(facts.low, facts.high).unbind(-2)
        return Forecast(row, end, going_on.lerp(ending, end[..., None]))

    def advance(
        self,
        belief: Belief,
        action: Tensor,
        row: Tensor,
        noise: Noise,
        legal: Tensor | None = None,
    ) -> Belief:
        """Take in the row that followed an action, imagined or logged."""
        taken, recalled = self.code.encode(action), self._read(belief, action)
        return self._arrive(
            row, belief.row, taken, recalled, belief.memories, belief.age + 1, legal, noise
        )

    def logging_policy(self, belief: Belief) -> LoggingPolicy:
        return LoggingPolicy(self.code, belief.logging_policy, belief.legal)

    def novelty(self, belief: Belief, action: Tensor) -> Tensor:
        """[worlds, lanes]: 0 for a step like logged ones, and about 1 for each deviation beyond."""
        encoded = self.code.encode(action)
        excess = self.support.excess(point(self.columns, self.code, belief.encoded, encoded))
        if self.code.continuous:
            mean, deviation = self.logging_policy(belief).moments()
            apart = (action - mean).abs() / deviation.maximum(NARROWEST * self.code.scale)
            return excess + (apart.amax(-1) / UNTRIED).clamp(min=1).log2()
        chance = (self.logging_policy(belief).expected() * encoded).sum(-1)
        return excess + (1 - chance * belief.legal.sum(-1) / RARE).clamp(min=0)

    def observation(self, row: Tensor) -> Tensor:
        return row[..., : len(self.spec.features)]

    def blank_row(self, observation: Tensor) -> Tensor:
        """A row with nothing earned yet."""
        return nn.functional.pad(observation, (0, 2 + 2 * len(self.outcomes)), value=torch.nan)

    def earned(self, row: Tensor) -> Tensor:
        """[..., 2, signals]: what led to a row, if its episode goes on and if it ends."""
        return row[..., len(self.spec.features) :].unflatten(-1, (2, -1))

    @property
    def explored(self) -> bool:
        """Whether the logging policy ever varied its action, in a given state, enough to show what
        another would do. For discrete actions `novelty` says so state by state."""
        return not self.code.continuous or float(self.variation) >= LEAST_VARIATION

    def _read(self, belief: Belief, action: Tensor) -> Tensor:
        return as_read(
            self.code.encode(action), self.logging_policy(belief).expected(), int(self.facts.kinds)
        )

    def _arrive(
        self,
        row: Tensor,
        earlier: Tensor,
        taken: Tensor,
        recalled: Tensor,
        memories: Tensor,
        age: Tensor,
        legal: Tensor | None,
        noise: Noise,
    ) -> Belief:
        encoded = self.columns.encode(row, earlier, age == 0)
        of_logging, of_rows, of_payoffs = memories.unbind(2)
        seen = torch.cat([encoded, taken], -1).flatten(0, 1)[None]
        of_logging = self.behaviour.step(of_logging.flatten(0, 1)[None], seen)
        logging_policy, of_logging = (
            each[0].unflatten(0, age.shape)
            for each in (self.behaviour.head(of_logging, seen), of_logging)
        )
        token = torch.cat([encoded, recalled], -1)
        memories = torch.stack(
            [of_logging, self.rows.step(of_rows, token), self.payoffs.step(of_payoffs, token)], 2
        )
        legal = self.code.draw_legal(logging_policy, noise) if legal is None else legal
        return Belief(row, encoded, recalled, memories, logging_policy, legal, age)


def as_read(action: Tensor, expected: Tensor, kinds: int) -> Tensor:
    """[worlds, ..., 2 × size]: the action, or for the second kind its departure and mean."""
    centred = (torch.arange(len(action)) % kinds).view(-1, *[1] * (action.ndim - 1))
    return torch.cat([action - centred * expected, centred * expected], -1)


def clock(age: Tensor, length: int) -> Tensor:
    """[..., 2]: how far along an episode of fixed length is, and whether this is its last step."""
    if not length:
        return torch.zeros(*age.shape, 2)
    return torch.stack([(2 * age / length - 1).clamp(max=1), 2.0 * (age >= length - 1)], -1)


def point(columns: Columns, code: ActionCode, encoded: Tensor, action: Tensor) -> Tensor:
    """What `Support` measures of an encoded row and action."""
    return torch.cat(
        [encoded[..., columns.observed], action[..., : code.size * code.continuous]], -1
    )
