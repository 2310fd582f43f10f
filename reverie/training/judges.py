"""Scoring learners on validation: by playing when there is a simulator, else by the estimates."""

from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from reverie.agent import Agent
from reverie.envs.translation import Translation
from reverie.evaluation.estimator import Estimator
from reverie.evaluation.headline import MOST_UNSUPPORTED, headline
from reverie.evaluation.intervals import Estimate, mean_of
from reverie.evaluation.returns import play_episodes


class Score(NamedTuple):
    estimate: Estimate
    trusted: bool = True


class Judge(Protocol):
    method: str
    every_epoch: bool
    simulator_steps: int

    def __call__(self, agent: Agent) -> list[Score]:
        """A score for each member. Every call uses the same episodes, so differences are paired."""


@dataclass
class SimulatorJudge:
    view: Translation
    episodes: int
    seed: int
    method: str = field(default="return on validation episodes in the simulator", init=False)
    every_epoch: bool = field(default=True, init=False)
    simulator_steps: int = field(default=0, init=False)

    def __call__(self, agent: Agent) -> list[Score]:
        played = play_episodes(agent, self.view, self.episodes, self.seed, "validation")
        self.simulator_steps += played.steps
        return [Score(mean_of(returns)) for returns in played.returns()]


@dataclass
class EstimateJudge:
    """Takes the lower of the headline and the cautious rollouts: a policy must convince both."""

    estimator: Estimator
    method: str = field(default="estimated value on validation episodes of the logs", init=False)
    every_epoch: bool = field(default=False, init=False)
    simulator_steps: int = field(default=0, init=False)

    def __call__(self, agent: Agent) -> list[Score]:
        return [self._score(agent.only(member)) for member in range(agent.members)]

    def _score(self, agent: Agent) -> Score:
        findings = self.estimator.examine(agent)
        blended = headline(self.estimator, findings).estimate
        possible = Estimate(blended.figures.clip(*self.estimator.possible), blended.doubt)
        views = [possible, findings.cautious_rollouts]
        lowest = min((view for view in views if view is not None), key=lambda view: view.value)
        return Score(lowest, findings.unsupported_actions <= MOST_UNSUPPORTED)
