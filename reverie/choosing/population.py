"""One population in training: its updates, each member's history, and each member's best epoch."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import compress
from typing import Any, Self

import numpy as np
from torch import Tensor

from reverie.algos.imagine import Imaginer
from reverie.algos.learner import Learner, Member, Setup, select
from reverie.choosing.candidates import Candidate
from reverie.choosing.validation import Score
from reverie.nets.device import CPU
from reverie.nets.network import Placement
from reverie.policy.agent import Agent
from reverie.runtime.checkpoints import Checkpoints
from reverie.runtime.deadline import share_of_time
from reverie.runtime.progress import progress
from reverie.runtime.seeding import derive
from reverie.simulator.fitting import thrift
from reverie.training.epochs import imagine_epoch, train_epoch
from reverie.training.experience import Embedded, Experience
from reverie.training.params import TrainParams
from reverie.training.scorers import held_out_scores

log = logging.getLogger("reverie")

Advance = Callable[[float], None]
Epoch = dict[str, Any]
"""The learner's snapshot after one, and its members' figures."""


@dataclass(eq=False)
class Trainee:
    """One candidate with one seed."""

    candidate: Candidate
    number: int
    curve: list[dict[str, float]] = field(default_factory=list)
    score: Score | None = None
    """That of the kept epoch."""
    kept_epoch: int = 0
    kept: dict[str, Tensor] = field(default_factory=dict)
    last: dict[str, Tensor] = field(default_factory=dict)


@dataclass(eq=False)
class Population:
    entries: list[Trainee]
    learner: Learner
    experience: Experience
    params: TrainParams
    epoch: int = 0

    @classmethod
    def start(
        cls,
        entries: list[Trainee],
        data: Embedded,
        params: TrainParams,
        seed: int,
        placement: Placement,
    ) -> Self:
        candidate = entries[0].candidate
        experience = Experience(data, candidate.settings, placement.device)
        members = [Member(derive(seed, "learner", e.number), e.candidate.settings) for e in entries]
        penalty = max(getattr(member.settings, "support_penalty", 0) for member in members)
        imagination = data.imagination if candidate.algorithm.plans else None
        worlds = imagination.worlds.to(CPU).without_rows() if imagination else None
        learner = candidate.algorithm(
            Setup(experience.problem(penalty), members, placement, worlds)
        )
        if (seen := data.as_seen_by(learner)) is not data:
            experience = Experience(seen, candidate.settings, placement.device)
        return cls(entries, learner, experience, params)

    @property
    def agent(self) -> Agent:
        return Agent(self.experience.data.memory, self.experience.data.imitator, self.learner)

    def train(self, epochs: int, checkpoints: Checkpoints) -> list[Epoch]:
        """So many more. This may run on a copy, so `take_in` is what makes them count."""
        trained, total = [], self.params.epochs
        names = [self.learner.name, *[f"epoch {self.epoch + 1} of {total}"] * (epochs == 1)]
        with progress(", ".join(names), epochs, plain=epochs > 1) as advance:
            for epoch in range(self.epoch + 1, self.epoch + epochs + 1):
                with share_of_time(1 / (total + 1 - epoch)):
                    work = partial(self._update, epoch, checkpoints, advance)
                    trained.append(checkpoints.remember(self.checkpoint(epoch), work))
                self.learner.restore(trained[-1]["learner"])
        return trained

    def take_in(self, trained: list[Epoch]) -> dict[Candidate, int]:
        """Returns the candidates that diverged, which are dropped, and the epoch when they did."""
        diverged: dict[Candidate, int] = {}
        for epoch in trained:
            self.epoch += 1
            self.learner.restore(epoch["learner"])
            state, figures = self.learner.state(), epoch["figures"]
            for member, entry in enumerate(self.entries):
                entry.curve.append({name: float(each[member]) for name, each in figures.items()})
                entry.last = select(state, [member])
            finite = self.learner.finite().numpy() & np.isfinite([*figures.values()]).all(0)
            for entry in compress(self.entries, ~(finite & self._plausible(figures))):
                diverged.setdefault(entry.candidate, self.epoch)
        self.drop([*diverged])
        return diverged

    def note_scores(self, scores: Sequence[Score], played: bool) -> None:
        """Each member keeps this epoch, unless the best is wanted and that is earlier."""
        keeps_best = played and self.params.keep == "best"
        for entry, score in zip(self.entries, scores, strict=True):
            if played:
                entry.curve[-1]["validation_return"] = score.estimate.value
            if not (
                keeps_best and entry.score and score.estimate.value < entry.score.estimate.value
            ):
                entry.score, entry.kept_epoch, entry.kept = score, self.epoch, entry.last

    def drop(self, candidates: Sequence[Candidate]) -> None:
        staying = [i for i, entry in enumerate(self.entries) if entry.candidate not in candidates]
        if staying and len(staying) < len(self.entries):
            self.learner = self.learner.only(staying)
        self.entries = [self.entries[index] for index in staying]

    def _plausible(self, figures: dict[str, np.ndarray]) -> np.ndarray:
        """Whether each member's mean value is anywhere near what the rewards allow.

        Values start at zero, and penalties and bonuses move them a little beyond the range.
        """
        penalty = max(getattr(e.candidate.settings, "support_penalty", 0) for e in self.entries)
        ends = [0, *self.experience.possible(penalty), *self.experience.possible(0)]
        middle, width = (max(ends) + min(ends)) / 2, max(ends) - min(ends)
        values = figures.get("mean_value", np.zeros(len(self.entries)))
        return abs(values - middle) <= (width or np.inf)

    def checkpoint(self, epoch: int) -> str:
        """Its name."""
        members = derive(*(f"{entry.candidate.label} {entry.number}" for entry in self.entries))
        return f"epoch-{epoch}-{members:x}"

    def _update(self, epoch: int, checkpoints: Checkpoints, advance: Advance) -> Epoch:
        learner, experience = self.learner, self.experience
        sizes = len(experience.rows), learner.settings.batch_size
        share = thrift(experience.data.episodes)
        updates = self.params.updates(*sizes, learner.setup.problem.actions, share)
        if updates < self.params.updates(*sizes, thrift=share) and epoch == 1:
            log.info("So many actions get %d updates an epoch. See train.thrifty.", updates)
        if isinstance(learner, Imaginer):
            assert experience.data.imagination is not None
            run = partial(imagine_epoch, learner, experience.data.imagination)
        else:
            partway = f"{self.checkpoint(epoch)}-partway"
            run = partial(train_epoch, learner, experience, checkpoints=checkpoints, name=partway)
        loss = run(epoch=epoch - 1, epochs=self.params.epochs, updates=updates, advance=advance)
        with np.errstate(all="ignore"):
            figures = {"td_loss": loss} | held_out_scores(self.agent, experience)
        return {"figures": figures, "learner": learner.snapshot()}
