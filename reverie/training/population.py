"""One population in training: its updates, each member's history, and each member's best epoch."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Self

import torch
from torch import Tensor

from reverie.agent import Agent
from reverie.algos.learner import MEMBERS, Learner, Member, Setup, select
from reverie.nets.adam import cosine_decay
from reverie.nets.network import Placement
from reverie.runtime.errors import ReverieError
from reverie.runtime.seeding import derive
from reverie.training.candidates import Candidate
from reverie.training.experience import BLOCK, Embedded, Experience
from reverie.training.judges import Judge, Score
from reverie.training.params import TrainParams
from reverie.training.scorers import held_out_scores


@dataclass(eq=False)
class Entry:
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
    entries: list[Entry]
    learner: Learner
    experience: Experience
    params: TrainParams
    epoch: int = 0

    @classmethod
    def start(
        cls,
        entries: list[Entry],
        data: Embedded,
        params: TrainParams,
        seed: int,
        placement: Placement,
    ) -> Self:
        candidate = entries[0].candidate
        experience = Experience(data, candidate.settings, placement.device)
        members = [Member(derive(seed, "learner", e.number), e.candidate.settings) for e in entries]
        penalty = max(getattr(member.settings, "support_penalty", 0) for member in members)
        setup = Setup(experience.problem(penalty), members, placement)
        return cls(entries, candidate.algorithm(setup), experience, params)

    @property
    def updates_per_epoch(self) -> int:
        return self.params.updates(len(self.experience.rows), self.learner.settings.batch_size)

    @property
    def agent(self) -> Agent:
        return Agent(self.experience.data.memory, self.experience.data.imitator, self.learner)

    def train_epoch(self, advance: Callable[[float], None]) -> None:
        """`advance` is told of each share of an epoch that is done."""
        learner, updates, losses = self.learner, self.updates_per_epoch, []
        learner.reseed(self.epoch)
        for number, batch in enumerate(self.experience.batches(learner.setup, self.epoch, updates)):
            starts_block = number % BLOCK == 0
            if starts_block:
                learner.anneal(cosine_decay((self.epoch + number / updates) / self.params.epochs))
                advance(min(BLOCK, updates - number) / updates)
            loss = learner.update(batch)
            if starts_block:
                losses.append(loss.movedim(MEMBERS, 0).flatten(1).mean(1))
        self.epoch += 1
        mean_loss, state = torch.stack(losses).mean(0), learner.state()
        if not all(tensor.isfinite().all() for tensor in (mean_loss, *state.values())):
            raise ReverieError(
                f"Training diverged in epoch {self.epoch}: the weights are no longer finite. "
                "Lower algo.learning_rate or algo.reward_scale, or set algo.clip_gradient."
            )
        scores = {"td_loss": mean_loss.numpy(force=True)} | held_out_scores(
            self.agent, self.experience
        )
        for index, entry in enumerate(self.entries):
            entry.curve.append({name: float(values[index]) for name, values in scores.items()})
            entry.last = select(state, [index])

    def judge(self, judge: Judge) -> None:
        """Score this epoch, and keep it unless an earlier one did better and the best is wanted."""
        keep_best = self.params.keep == "best" and judge.every_epoch
        for entry, score in zip(self.entries, judge(self.agent), strict=True):
            if judge.every_epoch:
                entry.curve[-1]["validation_return"] = score.estimate.value
            if not (
                keep_best and entry.score and entry.score.estimate.value > score.estimate.value
            ):
                entry.score, entry.kept_epoch, entry.kept = score, self.epoch, entry.last

    def drop(self, candidates: Sequence[Candidate]) -> None:
        staying = [i for i, entry in enumerate(self.entries) if entry.candidate not in candidates]
        if staying and len(staying) < len(self.entries):
            self.learner = self.learner.only(staying)
        self.entries = [self.entries[index] for index in staying]
