"""The episodes that actors are judged on, and all that is fitted to them once for every actor."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch

from reverie.dataset.aim import Aim
from reverie.dataset.episodes import Episodes
from reverie.dataset.spec import ContinuousActions
from reverie.dataset.split import Part
from reverie.imitator.forest import Forest
from reverie.memory.memories import Memory
from reverie.ope.horizon import Horizon
from reverie.ope.intervals import Estimate, of_replicates
from reverie.ope.one_step import CrossFit
from reverie.ope.rollouts import ModelRollouts
from reverie.policy.stand_in import StandIn
from reverie.runtime.seeding import generator
from reverie.simulator.ensembles import is_one_step
from reverie.simulator.fitting import effort
from reverie.simulator.rows import signals
from reverie.simulator.worlds import Worlds

TRAINING_STEPS, HELD_OUT_STEPS, ONE_STEP_ROWS = 30_000, 40_000, 400_000
LOGGED_STEPS = 400_000
SAMPLE_NUMBERS = 100_000_000
SMALLEST_PROPENSITY = 1e-3


@dataclass(frozen=True, eq=False)
class HeldOut:
    """No actor that is judged here may have learnt from `part`, which `worlds` were fitted on.

    `memory` gives the states that fitted Q works in, and the imitator reads those.
    """

    logs: Episodes
    part: Part
    memory: Memory
    imitator: Forest | None
    worlds: Worlds | None
    aim: Aim
    seed: int
    sample_share: float = 1.0
    """The share of the usual steps that a slow actor is asked about."""
    diligence: float = 1.0
    """The share of the usual work that the estimators do."""

    @property
    def gamma(self) -> float:
        """The discount for each step that `signals` are yet to be given."""
        return self.aim.gamma if self.aim.is_plain else 1.0

    def signals(self, episodes: Episodes) -> np.ndarray:
        """[positions, signals]. A horizon, or a discount by the time, is already in them."""
        if self.aim.is_plain:
            return signals(episodes)
        return signals(episodes) * self.aim.worth(self.aim.elapsed(episodes))[:, None]

    @cached_property
    def horizon(self) -> Horizon:
        return Horizon.of(self._training, self.population, self.gamma)

    @cached_property
    def population(self) -> Episodes:
        """The part, or as much of it as a mean needs."""
        return self._sample(self.part, LOGGED_STEPS)

    @cached_property
    def episodes(self) -> Episodes:
        """As much of the part as the estimators that read states can take."""
        most = ONE_STEP_ROWS if self.one_step else HELD_OUT_STEPS
        return self.horizon.close(self._sample(self.part, round(most * self.sample_share)))

    @cached_property
    def training(self) -> Episodes:
        """For fitted Q to learn its features on."""
        return self.horizon.close(self._training)

    @cached_property
    def one_step(self) -> bool:
        return is_one_step(self.logs)

    @cached_property
    def logged(self) -> list[Estimate]:
        """What the logging policy earned, of the reward and then of each outcome."""
        return self.earned(self.population)

    def earned(self, episodes: Episodes) -> list[Estimate]:
        return [
            self.horizon.logged(episodes, each, self.gamma) for each in self.signals(episodes).T
        ]

    @cached_property
    def spread(self) -> float:
        """The deviation of an episode's discounted return."""
        return float(self.aim.returns(self.population).std())

    @cached_property
    def size(self) -> float:
        """Of a return whose rewards are all of the usual size. One wild reward hardly moves it."""
        rewards = self.signals(self.population)[self.population.steps(), 0]
        return float(abs(rewards).mean()) * self.span(self.horizon.steps)

    @cached_property
    def possible(self) -> tuple[float, float]:
        """The range of discounted returns that the logged rewards allow."""
        rewards = np.concatenate(
            [self.signals(e)[e.steps(), 0] for e in (self.training, self.population)]
        )
        spans = [self.span(steps) for steps in (self.horizon.shortest, self.horizon.steps)]
        corners = np.outer([rewards.min(), rewards.max()], spans)
        return float(corners.min()), float(corners.max())

    def span(self, steps: int) -> float:
        """So many steps, discounted."""
        return float(np.sum(self.gamma ** np.arange(steps)))

    @cached_property
    def rollouts(self) -> ModelRollouts | None:
        if self.worlds is None:
            return None
        size = effort(self.population.transitions) if self.part == Part.TEST else 1
        size *= (self.sample_share * self.diligence) ** 0.5
        return ModelRollouts(self.worlds, self.horizon.steps, self.aim, self.seed, size)

    @cached_property
    def imagined(self) -> list[Estimate]:
        """What the logging policy earns in the worlds, as `logged` has it."""
        assert self.rollouts is not None
        return [*map(of_replicates, self.rollouts.logging.signals.T)]

    @cached_property
    def misfits(self) -> list[float]:
        """How much more that is than it really earned, beyond the worlds' own noise."""
        pairs = zip(self.imagined, self.logged, strict=True)
        excess, noise = np.array([(a.value - b.value, a.margin(0.68)) for a, b in pairs]).T
        return (excess - excess.clip(-noise, noise)).tolist()

    @property
    def explored(self) -> bool:
        return self.worlds is None or self.worlds.explored

    @cached_property
    def cross_fit(self) -> CrossFit:
        return CrossFit(self.episodes, self.states, self.memory.encoder, self.seed)

    @cached_property
    def states(self) -> np.ndarray:
        return self._embedded(self.episodes)

    @cached_property
    def training_states(self) -> np.ndarray:
        return self._embedded(self.training)

    @cached_property
    def imitated(self) -> np.ndarray | None:
        """[held-out positions, actions]: the logging policy's chances, as a model has them."""
        episodes = self.episodes
        if isinstance(episodes.spec.actions, ContinuousActions):
            return None
        if self.imitator is not None:
            return self.imitator.probabilities(self.states, episodes.legal, episodes.candidates)
        return None if self.worlds is None else StandIn(self.worlds).decisions(episodes)

    @cached_property
    def propensities(self) -> str:
        """Where importance sampling gets them: "logged", "imitator" or "none"."""
        episodes = self.episodes
        if isinstance(episodes.spec.actions, ContinuousActions):
            return "none"
        if episodes.propensity is not None and (episodes.propensity[episodes.steps()] > 0).all():
            return "logged"
        return "imitator" if self.one_step or self.imitated is not None else "none"

    @cached_property
    def propensity(self) -> np.ndarray | None:
        """Of each held-out step's action."""
        episodes, steps = self.episodes, self.episodes.steps()
        if self.propensities == "logged" and episodes.propensity is not None:
            return episodes.propensity[steps]
        if self.imitated is None:
            return None
        return self.imitated[steps, episodes.action[steps]].clip(SMALLEST_PROPENSITY)

    @cached_property
    def _training(self) -> Episodes:
        has_any = len(self.logs.members(Part.TRAINING)) > 0
        return self._sample(
            Part.TRAINING if has_any else self.part, round(TRAINING_STEPS * self.sample_share)
        )

    def _sample(self, part: Part, steps: int) -> Episodes:
        rng = generator(self.seed, "estimates", part.name)
        width = self.memory.width + 2 * self.logs.spec.actions.size
        return self.logs.sample(part, min(steps, SAMPLE_NUMBERS // width), rng)

    @torch.no_grad()
    def _embedded(self, episodes: Episodes) -> np.ndarray:
        """Condensed, if they are images."""
        chunks = episodes.chunks(self.memory.chunk_positions)
        return torch.cat([self.memory.condense(self.memory.embed(c)) for c in chunks]).numpy()
