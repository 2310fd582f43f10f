"""The episodes that actors are evaluated on, and what the logging policy earned in them."""

from dataclasses import KW_ONLY, dataclass
from functools import cached_property

import numpy as np
import torch

from reverie.dataset.aim import Aim
from reverie.dataset.episodes import Episodes
from reverie.dataset.spec import ContinuousActions
from reverie.dataset.split import Part
from reverie.memory.memories import Memory
from reverie.nets.device import CPU, one_thread
from reverie.ope.correction import beyond_noise
from reverie.ope.horizon import Horizon
from reverie.ope.rollouts import ModelRollouts
from reverie.ope.scores import Scores
from reverie.ope.trees import Habits
from reverie.runtime.seeding import generator
from reverie.simulator.ensembles import is_one_step
from reverie.simulator.fitting import effort, thrift
from reverie.simulator.rows import signals
from reverie.simulator.worlds import Worlds

TRAINING_STEPS, EMBEDDED_STEPS, LOGGED_STEPS = 30_000, 100_000, 400_000
SAMPLE_NUMBERS = 40_000_000


@dataclass(frozen=True, eq=False)
class HeldOut:
    """No actor that is evaluated here may have learnt from `part`, which `worlds` were fitted on.

    Where there are no worlds, the estimators work in the states of `memory`.
    """

    logs: Episodes
    part: Part
    memory: Memory
    worlds: Worlds | None
    aim: Aim
    seed: int
    _: KW_ONLY
    sample_share: float = 1.0
    """The share of the usual steps that a slow actor is asked about."""
    diligence: float = 1.0
    """The share of the usual work that the estimators do."""
    device: torch.device = CPU
    """Where the worlds are played."""

    def prepare(self) -> None:
        """Do here what every actor needs, so that other processes need not."""
        with one_thread(self.memory.image is None):
            if self.rollouts is not None:
                _ = self.explored and self.rollouts.logging
            elif not (self.one_step and self.propensities == "logged"):
                _ = self.habits

    @cached_property
    def horizon(self) -> Horizon:
        return Horizon.of(self._training, self.population, self.aim)

    @cached_property
    def population(self) -> Episodes:
        """The part, or as much of it as a mean needs."""
        return self.logs.take(self._drawn(self.part, LOGGED_STEPS))

    @cached_property
    def drawn(self) -> np.ndarray:
        """The members of the part that the estimators' models are fitted on."""
        steps = LOGGED_STEPS if self.worlds or self.one_step else EMBEDDED_STEPS
        return self._drawn(self.part, round(steps * self.sample_share**2))

    @cached_property
    def episodes(self) -> Episodes:
        return self.horizon.close(self.logs.take(self.drawn))

    @cached_property
    def training(self) -> Episodes:
        """A sample of the episodes that a policy learnt from."""
        return self.horizon.close(self._training)

    @cached_property
    def one_step(self) -> bool:
        return is_one_step(self.logs)

    @cached_property
    def logged(self) -> list[Scores]:
        """What the logging policy earned, of the reward and then of each outcome."""
        return self.earned(self.population)

    def earned(self, episodes: Episodes) -> list[Scores]:
        worth = self.aim.worth(self.aim.elapsed(episodes))
        return [self.horizon.logged(episodes, each * worth) for each in signals(episodes).T]

    @cached_property
    def spread(self) -> float:
        """The deviation of an episode's discounted return."""
        returns, weights = self.aim.returns(self.population), self.population.weights
        return float(
            np.average((returns - weights @ returns / len(returns)) ** 2, 0, weights) ** 0.5
        )

    @cached_property
    def rollouts(self) -> ModelRollouts | None:
        if self.worlds is None:
            return None
        size = 1.0
        if self.part == Part.TEST:
            size = 2**0.5 * effort(int(self.logs.lengths[self.logs.members(self.part)].sum()))
        size *= (self.sample_share * self.diligence * thrift(self.logs)) ** 0.5
        worlds = self.worlds.to(self.device)
        return ModelRollouts(worlds, self.horizon.steps, self.aim, self.seed, size)

    @cached_property
    def imagined(self) -> list[Scores]:
        """What the logging policy earns in the worlds, as `logged` has it."""
        assert self.rollouts is not None
        return [*map(Scores.of_replicates, self.rollouts.logging.signals.T)]

    @cached_property
    def misfits(self) -> list[float]:
        """By how much those two differ, beyond noise."""
        pairs = zip(self.imagined, self.logged, strict=True)
        return [beyond_noise(a.value - b.value, max(a.error, b.error)) for a, b in pairs]

    @property
    def explored(self) -> bool:
        return self.worlds is None or self.worlds.explored

    @cached_property
    def propensities(self) -> str:
        """Whether they are "logged", left to an "imitator", or "none". Only single decisions are
        weighted by logged ones."""
        logs = self.logs
        if isinstance(logs.spec.actions, ContinuousActions):
            return "none"
        known = logs.propensity is not None and (logs.propensity[logs.steps(self.part)] > 0).all()
        return "logged" if known else "imitator"

    @cached_property
    def states(self) -> np.ndarray:
        return self.embedded(self.episodes)

    @cached_property
    def habits(self) -> Habits:
        return Habits.fit(self.episodes, self.states, self.seed)

    @torch.no_grad()
    def embedded(self, episodes: Episodes) -> np.ndarray:
        """Condensed, if they are images."""
        chunks = episodes.chunks(self.memory.chunk_positions)
        return torch.cat([self.memory.condense(self.memory.embed(c)) for c in chunks]).numpy()

    @cached_property
    def _training(self) -> Episodes:
        part = Part.TRAINING if len(self.logs.members(Part.TRAINING)) else self.part
        return self.logs.take(self._drawn(part, round(TRAINING_STEPS * self.sample_share)))

    def _drawn(self, part: Part, steps: int) -> np.ndarray:
        rng = generator(self.seed, "estimates", part.name)
        width = self.memory.width + 2 * self.logs.spec.actions.size
        return self.logs.draw(part, min(steps, SAMPLE_NUMBERS // width), rng)
