"""An ensemble of MDN-RNNs (Ha and Schmidhuber 2018), stepped on tensors.

Each *world* is fitted on its own sample of the episodes, and has two recurrent networks. One
draws what the books leave of the next row. The other gives the mean of the reward and the outcomes,
and the chance of an end. It reads the first one's memory, but has its own too: in shared weights
the likelihood of a nearly certain feature would drown its gradients.

A memory of past actions can mistake them for the hidden state that prompted them. So an action is
always read beside the chances that the logging policy gave it (Hahn, Murray and Carvalho 2020).
"""

import copy
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor, nn

from reverie.dataset.spec import Spec
from reverie.simulator.behaviour import ActionCode, LoggingPolicy
from reverie.simulator.books import Books, Step
from reverie.simulator.columns import Columns
from reverie.simulator.deadline import Deadline
from reverie.simulator.encoding import Encoding
from reverie.simulator.legality import Legality
from reverie.simulator.noise import Noise
from reverie.simulator.payoffs import Payoffs
from reverie.simulator.recurrent import Recurrent
from reverie.simulator.rows import Layout
from reverie.simulator.stakes import Stakes
from reverie.simulator.statistics import Statistics
from reverie.simulator.support import Support

LEAST_VARIATION = 0.06
NEVER = -30.0
"""The log odds of an end where the logs have none."""
UNTRIED, NARROWEST = 4.0, 0.1
"""A continuous action is unsupported this many of the logging policy's deviations from its mean.
That deviation is at least this share of the one over all the logs."""


class Belief(NamedTuple):
    """All that the worlds know of their lanes. Each is [worlds, lanes, ...]."""

    row: Tensor
    encoded: Tensor
    recalled: Tensor  # the action before, and the logging policy's chances of it
    memories: Tensor  # [..., 3, units]: of the logging policy, the rows and the payoffs
    logging_policy: Tensor  # the outputs of the logging policy's model
    legal: Tensor
    age: Tensor
    traces: Tensor  # [..., rates, 2 × actions]: running means of `recalled`
    recent: Tensor  # what the books' windows hold
    past: Tensor  # and those of the tallies

    def where(self, kept: Tensor, other: "Belief") -> "Belief":
        """This in the lanes that are kept, and the other in the rest."""
        return Belief._make(
            ours.where(kept.view(*kept.shape, *[1] * (ours.ndim - 2)), theirs)
            for ours, theirs in zip(self, other, strict=True)
        )

    def at(self, lanes: Tensor) -> "Belief":
        """These lanes, [worlds, count], of each world."""
        worlds = torch.arange(len(lanes), device=lanes.device)[:, None]
        return Belief._make(each[worlds, lanes] for each in self)


class Forecast(NamedTuple):
    """What follows an action."""

    row: Tensor
    end: Tensor  # the chance that the episode truly ends
    signals: Tensor  # [..., signals]: the mean reward and outcomes, whether it ends or not
    gap: Tensor  # the time until the next step


class Facts(Statistics):
    """What the worlds take from the logs as it is."""

    starts: Tensor  # [episodes, features]: first observations
    mean: (
        Tensor  # [2, signals]: of a remainder over its stake, if the episode goes on and if it ends
    )
    scale: Tensor
    low: Tensor  # of the signal itself
    high: Tensor
    end_odds: Tensor  # the log odds that a step ends its episode
    limit: Tensor  # the time limit, or the longest episode
    calendar: Tensor  # [ages, 2 + seasons]: what the worlds are told of the time. See `facts.py`.
    novelty_cost: Tensor  # [signals]: a step's possible error for each unit of novelty
    rare: Tensor  # the share of an even chance below which a discrete action counts as untried
    rates: Tensor  # [traces, 1]: how much of a trace each step replaces
    plateau: Tensor  # [traces, 2 × actions]: where each levels off; empty for amounts
    variation: Tensor  # how far one logged action in four lies from the expected one, in deviations

    def timing(self, age: Tensor) -> Tensor:
        return self.calendar[age.clamp(max=len(self.calendar) - 1)]

    def levelled(self, traces: Tensor) -> Tensor:
        """As the networks read them. An action that is repeated more than it ever was in the logs
        then adds less each time, where a straight line would promise ever more."""
        if len(self.plateau):
            traces = (traces / self.plateau).tanh() * self.plateau
        return traces.flatten(-2)


@dataclass(frozen=True, eq=False)
class Worlds:
    spec: Spec
    outcomes: tuple[str, ...]
    encoding: Encoding
    books: Books
    deadline: Deadline
    columns: Columns
    stakes: Stakes
    """Of each signal if the episode goes on, of each if it ends, and of the return from here."""
    code: ActionCode
    legality: Legality
    support: Support
    facts: Facts
    behaviour: Recurrent
    rows: Recurrent
    payoffs: Recurrent

    def __len__(self) -> int:
        return len(self.rows.weights)

    @cached_property
    def layout(self) -> Layout:
        return Layout(len(self.spec.features), 1 + len(self.outcomes), len(self.books.gap) > 0)

    @property
    def device(self) -> torch.device:
        return self.rows.weights.device

    def to(self, device: torch.device) -> Self:
        if device == self.device:
            return self
        parts = {each.name: getattr(self, each.name) for each in fields(self)}
        moved: dict[str, Any] = {
            name: copy.deepcopy(x).to(device) for name, x in parts.items() if hasattr(x, "to")
        }
        return replace(self, **moved)

    def without_rows(self) -> Self:
        """For a planner, which ships with them: no logged first rows, and no exact logged steps."""
        facts = copy.deepcopy(self.facts)
        facts.starts = facts.starts[:0]
        stakes, support = self.stakes.coarsened(), self.support.coarsened()
        return replace(self, facts=facts, stakes=stakes, support=support)

    def start(self, observation: Tensor, noise: Noise, legal: Tensor | None = None) -> Belief:
        """From first observations, [worlds, lanes, features]."""
        lanes, row, size = observation.shape[:2], self.blank_row(observation), self.code.size
        shapes = [(2 * size,), (3, self.rows.sizes.memory), (len(self.facts.rates), 2 * size)]
        shapes += self.books.recent_shape, self.books.past_shape
        recalled, memories, traces, *windows = (row.new_zeros(*lanes, *each) for each in shapes)
        age = row.new_zeros(lanes, dtype=torch.int64)
        return self._arrive(row, row, recalled, memories, age, traces, windows, legal, noise)

    def forecast(self, belief: Belief, action: Tensor, noise: Noise) -> Forecast:
        """`action` is an index, or a vector within [-1, 1]."""
        read, timing = self._read(belief, action), self.facts.timing(belief.age)
        known = belief.encoded, belief.recalled, read, timing, self.facts.levelled(belief.traces)
        inputs, (_, of_rows, of_payoffs) = torch.cat(known, -1), belief.memories.unbind(2)
        drawing = self.rows.head(of_rows, inputs)
        remainder, luck = self.columns.draw(drawing, belief.encoded, noise)
        remainder = remainder.where(self.books.optional, remainder.nan_to_num(0))
        step = Step(belief.row, read[..., : self.code.size], belief.recent)
        row, sums = self.books.settle(step, remainder)
        settled = torch.zeros_like(belief.age, dtype=torch.bool)
        if tallies := self.books.tallies:
            row = tallies.settle(step.row, step.action, self.gap(row), belief.past, row, remainder)
            usual = tallies.expected(step.row, row, remainder, luck)
            excess, settled = self.books.overpaid(step.row, row)
            row, sums = self.books.paid(step, row - excess, usual - excess, remainder, sums)
            paid, at_end = self.earned(row).unbind(-2)
            at_end[:] = paid.where(settled[..., None], at_end)

        outputs = self.payoffs.head(of_payoffs, torch.cat([inputs, of_rows], -1))
        stakes, passed = self.stakes(belief.row)[..., :-1], self.deadline.is_passed(row)
        if (overdue := self.deadline.chance(step.row, step.action)) is not None:
            overdue = overdue.masked_fill(passed, 1)
        odds, shares = Payoffs.of(outputs, stakes, self.facts.end_odds, overdue)
        end = (odds.sigmoid() * (self.facts.end_odds > NEVER)).masked_fill(passed, 1)
        means = self._means(shares, stakes, belief.row, sums)
        going_on, ending = (means - self.earned(self.books.owed_to(step, luck))).unbind(-2)
        observation, over = self.observation(row), passed | settled
        observation[:] = self.observation(belief.row).where(over[..., None], observation)
        signals = going_on.lerp(ending, end[..., None])
        return Forecast(row, end.masked_fill(over, 1), signals, self.gap(row))

    def advance(
        self,
        belief: Belief,
        action: Tensor,
        row: Tensor,
        noise: Noise,
        legal: Tensor | None = None,
    ) -> Belief:
        """Take in the row that followed an action, imagined or logged."""
        read = self._read(belief, action)
        traces = belief.traces.lerp(read[..., None, :], self.facts.rates)
        step = Step(belief.row, read[..., : self.code.size], belief.recent)
        past = self.books.tallies.remember(belief.row, self.gap(row), belief.past, row)
        carried = belief.memories, belief.age + 1, traces, [self.books.remember(step, row), past]
        return self._arrive(row, belief.row, read, *carried, legal, noise)

    def logging_policy(self, belief: Belief) -> LoggingPolicy:
        return LoggingPolicy(self.code, belief.logging_policy, belief.legal)

    def novelty(self, belief: Belief, action: Tensor) -> Tensor:
        """[worlds, lanes]: 0 for a step like logged ones, and about 1 for each deviation beyond."""
        encoded = self.code.encode(action)
        excess = self.support.excess(
            point(self.encoding, self.code, belief.encoded, encoded, belief.traces)
        )
        if self.code.continuous:
            mean, deviation = self.logging_policy(belief).moments()
            apart = (action - mean).abs() / deviation.maximum(NARROWEST * self.code.scale)
            return excess + (apart.amax(-1) / UNTRIED).clamp(min=1).log2()
        chance = (self.logging_policy(belief).expected() * encoded).sum(-1)
        return excess + (1 - chance * belief.legal.sum(-1) / self.facts.rare).clamp(min=0)

    def stake(self, belief: Belief) -> Tensor:
        """[worlds, lanes]: the size of the return from here, as a multiple of the usual one."""
        return self.stakes(belief.row)[..., -1]

    def gap(self, row: Tensor) -> Tensor:
        """The time since the step before."""
        return row[..., -1] if self.layout.timed else torch.ones_like(row[..., -1])

    def observation(self, row: Tensor) -> Tensor:
        return row[..., : self.layout.features]

    def blank_row(self, observation: Tensor) -> Tensor:
        """A row with nothing earned yet."""
        blanks = self.layout.width - self.layout.features
        return nn.functional.pad(observation, (0, blanks), value=torch.nan)

    def earned(self, row: Tensor) -> Tensor:
        """[..., 2, signals]: what led to a row, if its episode goes on and if it ends."""
        return row[..., self.layout.earned].unflatten(-1, (2, -1))

    @property
    def explored(self) -> bool:
        """Whether the logging policy ever varied its action, in a given state, enough to show what
        another would do. For discrete actions `novelty` says so state by state."""
        return not self.code.continuous or float(self.facts.variation) >= LEAST_VARIATION

    def _read(self, belief: Belief, action: Tensor) -> Tensor:
        return torch.cat([self.code.encode(action), self.logging_policy(belief).expected()], -1)

    def _means(self, shares: Tensor, stakes: Tensor, before: Tensor, sums: Tensor) -> Tensor:
        """[..., 2, signals]: what the books say of each, plus the mean of its remainder.

        That mean knows nothing of the next row's luck, so only the present row may bound it.
        """
        facts, shares, stakes = self.facts, *(x.unflatten(-1, (2, -1)) for x in (shares, stakes))
        means = (shares * facts.scale + facts.mean) * stakes + self.earned(sums)
        exact = means.clamp(self.earned(self.books.low), self.earned(self.books.high))
        self.earned(sums)[:] = exact.where(facts.scale == 0, means).clamp(facts.low, facts.high)
        return self.earned(self.books.bounded(before, None, sums))

    def _arrive(
        self,
        row: Tensor,
        earlier: Tensor,
        recalled: Tensor,
        memories: Tensor,
        age: Tensor,
        traces: Tensor,
        windows: list[Tensor],
        legal: Tensor | None,
        noise: Noise,
    ) -> Belief:
        encoded = self.encoding.encode(row, earlier, age == 0)
        token = torch.cat([encoded, recalled], -1)
        of_logging, of_rows, of_payoffs = memories.unbind(2)
        seen = token[..., : self.behaviour.sizes.token].flatten(0, 1)[None]
        of_logging = self.behaviour.step(of_logging.flatten(0, 1)[None], seen)
        logging_policy, of_logging = (
            each[0].unflatten(0, age.shape)
            for each in (self.behaviour.head(of_logging, seen), of_logging)
        )
        memories = torch.stack(
            [of_logging, self.rows.step(of_rows, token), self.payoffs.step(of_payoffs, token)], 2
        )
        if legal is None:
            legal = self.legality(row, self.code.draw_legal(logging_policy, noise))
        return Belief(
            row, encoded, recalled, memories, logging_policy, legal, age, traces, *windows
        )


def point(
    encoding: Encoding, code: ActionCode, encoded: Tensor, action: Tensor, traces: Tensor
) -> Tensor:
    """What `Support` measures of a step: the state, and the amount or the recent choices."""
    acted = action if code.continuous else traces[..., 1:2, : code.size].flatten(-2)
    return torch.cat([encoded[..., encoding.observed], acted], -1)
