"""One population in training: its updates, each member's history, and each member's best epoch."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Self

from torch import Tensor

from reverie.algos.imagine import Imaginer
from reverie.algos.learner import Learner, Member, Setup, select
from reverie.nets.network import Placement
from reverie.ope.intervals import Estimate
from reverie.policy.agent import Agent
from reverie.runtime.checkpoints import Checkpoints
from reverie.runtime.seeding import derive
from reverie.training.candidates import Candidate
from reverie.training.epochs import imagine_epoch, train_epoch
from reverie.training.experience import Embedded, Experience
from reverie.training.judges import Judge, Score
from reverie.training.params import TrainParams
from reverie.training.scorers import held_out_scores

log = logging.getLogger("reverie")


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
    def agent(self) -> Agent:
        return Agent(self.experience.data.memory, self.experience.data.imitator, self.learner)

    def advance(
        self, judge: Judge | None, checkpoints: Checkpoints, advance: Callable[[float], None]
    ) -> None:
        """Train an epoch and let any judge score it; or take all that from a checkpoint."""
        members = derive(*(f"{entry.candidate.label} {entry.number}" for entry in self.entries))
        name = f"epoch-{self.epoch + 1}-{members:x}"
        if result := checkpoints.load(name):
            self.learner.restore(result["learner"])
        else:
            result = self._run_epoch(judge, checkpoints, f"{name}-partway", advance)
            checkpoints.save(name, result)
        self.epoch += 1
        state = self.learner.state()
        for index, entry in enumerate(self.entries):
            entry.curve.append({key: values[index] for key, values in result["figures"].items()})
            entry.last = select(state, [index])
        if judge is not None:
            judge.simulator_steps = result["simulator_steps"]
            scores = [Score(Estimate(*each[:2]), *each[2:]) for each in result["scores"]]
            for entry, score in zip(self.entries, scores, strict=True):
                self._consider(entry, score, judge.every_epoch)

    def _run_epoch(
        self,
        judge: Judge | None,
        checkpoints: Checkpoints,
        name: str,
        advance: Callable[[float], None],
    ) -> dict[str, Any]:
        learner, imagination = self.learner, self.experience.data.imagination
        if isinstance(learner, Imaginer):
            assert imagination is not None
            run = partial(imagine_epoch, learner, imagination)
        else:
            run = partial(train_epoch, learner, self.experience, checkpoints=checkpoints, name=name)
        sizes = len(self.experience.rows), learner.settings.batch_size
        updates = self.params.updates(*sizes, learner.setup.problem.actions)
        if updates < self.params.updates(*sizes) and not self.epoch:
            log.info("So many actions get %d updates an epoch. See train.thrifty.", updates)
        loss = run(epoch=self.epoch, epochs=self.params.epochs, updates=updates, advance=advance)
        figures = {"td_loss": loss} | held_out_scores(self.agent, self.experience)
        scores = [] if judge is None else judge(self.agent)
        return {
            "learner": self.learner.snapshot(),
            "figures": {key: values.tolist() for key, values in figures.items()},
            "scores": [(s.estimate.figures, s.estimate.doubt, *s[1:]) for s in scores],
            "simulator_steps": None if judge is None else judge.simulator_steps,
        }

    def _consider(self, entry: Entry, score: Score, played: bool) -> None:
        """Keep this epoch, unless an earlier one played better and the best is wanted."""
        if played:
            entry.curve[-1]["validation_return"] = score.estimate.value
        worse = entry.score is not None and score.estimate.value < entry.score.estimate.value
        if not (worse and played and self.params.keep == "best"):
            entry.score, entry.kept_epoch, entry.kept = score, self.epoch, entry.last

    def drop(self, candidates: Sequence[Candidate]) -> None:
        staying = [i for i, entry in enumerate(self.entries) if entry.candidate not in candidates]
        if staying and len(staying) < len(self.entries):
            self.learner = self.learner.only(staying)
        self.entries = [self.entries[index] for index in staying]
