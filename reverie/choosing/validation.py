"""Scoring learners on validation: by playing when there is a simulator, else by the estimates."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, NamedTuple, Protocol

import numpy as np

from reverie.algos.registry import MODEL_BASED
from reverie.envs.adapter import EnvAdapter
from reverie.nets.cores import Work, side_by_side
from reverie.nets.device import one_thread
from reverie.ope.checks import MOST_UNSUPPORTED
from reverie.ope.evaluator import Evaluator
from reverie.ope.held_out import HeldOut
from reverie.ope.rollouts import ModelRollouts
from reverie.ope.scores import Scores
from reverie.policy.agent import Agent
from reverie.policy.playing import play_episodes
from reverie.simulator.worlds import Worlds

CAUTION = 0.125
"""Without worlds, a score is this many standard errors below its estimate. More caution would
trade a likely large gain for a small one."""
ONE_DEVIATION = 0.6
"""The level at which the interval over a few worlds reaches about as far as they lie apart."""
CLOSE_ENOUGH = 0.15
"""An error of imitation, in deviations of the logged actions, under which the first clone wins."""


class Score(NamedTuple):
    estimate: Scores
    trusted: bool = True
    """Whether it stays within the logs' support."""
    gains: bool = True
    """Whether it is ahead of the logs."""

    def packed(self) -> list[Any]:
        """As a checkpoint can hold it."""
        return [self.estimate.values, bool(self.trusted), bool(self.gains)]

    @classmethod
    def unpacked(cls, packed: list[Any]) -> "Score":
        return cls(Scores(packed[0]), *packed[1:])


class Validator(Protocol):
    method: str
    every_epoch: bool
    simulator_steps: int

    def preparations(self) -> list[Work]:
        """What it has yet to do before any score, and can do while the learners train."""

    def __call__(self, *agents: Agent) -> list[Score]:
        """A score for each of their members. All rest on the same episodes, and so are paired."""


@dataclass
class PlayedValidator:
    view: EnvAdapter
    episodes: int
    seed: int
    method: str = field(default="return on validation episodes in the simulator", init=False)
    every_epoch: bool = field(default=True, init=False)
    simulator_steps: int = field(default=0, init=False)

    def preparations(self) -> list[Work]:
        return []

    def __call__(self, *agents: Agent) -> list[Score]:
        scores = []
        for agent in agents:
            played = play_episodes(agent, self.view, self.episodes, self.seed, "validation")
            self.simulator_steps += played.steps
            scores += [Score(Scores(returns)) for returns in played.returns()]
        return scores


@dataclass
class EstimatedValidator:
    """A cautious value: the estimate less part of its noise, and a charge for what flatters it."""

    prepare: Callable[[], HeldOut]
    simulator: Worlds | None = None
    """The worlds that some of the candidates learn in."""
    hurried: bool = False
    """Worlds that were fitted against the clock may have learnt little of what actions do."""
    method: str = field(default="estimated value on validation episodes of the logs", init=False)
    every_epoch: bool = field(default=False, init=False)
    simulator_steps: int = field(default=0, init=False)

    @cached_property
    def held_out(self) -> HeldOut:
        held_out = self.prepare()
        held_out.prepare()
        return held_out

    def preparations(self) -> list[Work]:
        return [] if "held_out" in vars(self) else [lambda: self.held_out]

    def __call__(self, *agents: Agent) -> list[Score]:
        works = []
        for agent in agents:
            own = self._own_rollouts if type(agent.learner) in MODEL_BASED else None
            score = partial(_score, evaluator=self._evaluator, own=own, hurried=self.hurried)
            works += [partial(score, agent.only(member)) for member in range(agent.members)]
        return side_by_side(works[::-1])[::-1]  # the slowest is listed last

    @cached_property
    def _own_rollouts(self) -> ModelRollouts | None:
        if self.simulator is None or self.held_out.rollouts is None:
            return None
        return replace(self.held_out.rollouts, worlds=self.simulator.to(self.held_out.device))

    @cached_property
    def _evaluator(self) -> Evaluator:
        return Evaluator(self.held_out)


def _score(
    agent: Agent, evaluator: Evaluator, own: ModelRollouts | None, hurried: bool = False
) -> Score:
    """`own` plays in the worlds that the agent learnt in.

    It has fitted their errors. The choosers saw the same episodes and others, and share about half
    of those. So what it loses between the two, it loses once more on the way to the truth.
    """
    held_out = evaluator.held_out
    if not held_out.explored:
        return _likeness(agent, held_out)
    if held_out.rollouts is None:
        evidence = evaluator.evidence(agent)
        gain, unsupported = evidence.gains[0].real, evidence.unsupported
        caution = unsupported * held_out.spread + CAUTION * np.nan_to_num(gain.error, posinf=0)
    else:
        with one_thread():
            played = held_out.rollouts(agent)
            gain, unsupported = Scores.of_replicates(played.gains[0]), played.unsupported
            flattery = own(agent).gains[0].mean() - gain.value if own else 0.0
        novelty = played.charges[0] - held_out.rollouts.charges(held_out.rollouts.logging)[0]
        # Each is a sign of leaning on what the logs do not show, so only the largest is charged.
        caution = max(novelty, flattery, gain.margin(ONE_DEVIATION))
        if hurried and not held_out.one_step:
            gain = gain.shifted(evaluator.evidence(agent).gains[0].value - gain.value)
    cautious = gain.shifted(held_out.logged[0].value - caution)
    return Score(cautious, unsupported <= MOST_UNSUPPORTED, gain.value > caution)


def _likeness(agent: Agent, held_out: HeldOut) -> Score:
    """Logs that tried nothing else cannot rank policies. What acts as they did ranks first."""
    episodes, steps = held_out.episodes, held_out.episodes.steps()
    logged, ours = episodes.action[steps], agent.decisions(episodes)[steps]
    error = np.mean(abs(ours - logged).mean(0) / (logged.std(0) + 1e-12))
    shortfall = max(0.0, float(error) - CLOSE_ENOUGH) * held_out.spread
    return Score(held_out.logged[0].shifted(-shortfall), trusted=False)
