"""The offline loop: race the candidates, then give the winner its full number of seeds."""

import logging
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from reverie.algos.learner import MEMBERS, Learner
from reverie.choosing.candidates import Candidate
from reverie.choosing.population import Population, Trainee
from reverie.choosing.ranking import Selection, choose, laggards, rank, standings
from reverie.choosing.validation import Score, Validator
from reverie.nets.cores import in_turn, side_by_side
from reverie.nets.network import Placement
from reverie.policy.advantages import Advantages
from reverie.policy.agent import Agent
from reverie.runtime.checkpoints import Checkpoints
from reverie.runtime.cluster import Cluster
from reverie.runtime.deadline import seconds_left, share_of_time
from reverie.runtime.errors import ReverieError
from reverie.runtime.progress import record
from reverie.runtime.seeding import derive
from reverie.training.experience import Embedded, Experience
from reverie.training.params import TrainParams

log = logging.getLogger(__name__)

TRAINING_SHARE = 0.8
"""Of the time that is left, under a deadline. The rest is for the scores."""


class Diverged(ReverieError):
    """The last candidate did."""

    def __init__(self, candidate: Candidate, epoch: int) -> None:
        super().__init__(
            f"Training diverged in epoch {epoch}: {candidate.algorithm.name} at a learning rate of "
            f"{candidate.settings.learning_rate} has values far beyond what the rewards allow. "
            "Lower algo.learning_rate or algo.gamma, or hold it closer to the logs with "
            "algo.support_penalty, algo.bcq_threshold, algo.cql_weight or algo.bc_weight."
        )


class Priced(NamedTuple):
    """One try at keeping to the limits, as estimated on validation episodes."""

    gain: float
    spent: dict[str, float]
    within: bool
    chosen: bool = False


@dataclass(frozen=True)
class Trained:
    kept: Learner
    """The winner's seeds, each at the epoch that was kept."""
    last: Learner
    entries: list[Trainee]
    shipped: int
    """The member that did best on validation."""
    choice: Selection
    table: dict[Candidate, Score]
    """Every candidate's last standing."""
    dropped: list[Candidate]
    diverged: list[Candidate]
    """The winner is among them if its later seeds did, which are then left out."""
    experience: Experience
    frontier: tuple[Priced, ...] = ()
    advantages: Advantages | None = None

    @property
    def agent(self) -> Agent:
        """The member that ships."""
        data = self.experience.data
        return Agent(data.memory, data.imitator, self.kept, self.advantages).only(self.shipped)


def train_offline(
    data: Embedded,
    candidates: Sequence[Candidate],
    validator: Validator,
    params: TrainParams,
    seed: int,
    placement: Placement,
    checkpoints: Checkpoints | None = None,
    cluster: Cluster | None = None,
) -> Trained:
    race = _Race(validator, checkpoints or Checkpoints(), cluster)
    if params.score_bar is not None and not validator.every_epoch:
        raise ReverieError("train.score_bar needs a simulator. Set env.id, or set it to null.")

    def start(entries: list[Trainee]) -> list[Population]:
        keys = dict.fromkeys(entry.candidate.population_key for entry in entries)
        groups = ([e for e in entries if e.candidate.population_key == key] for key in keys)
        return [Population.start(group, data, params, seed, placement) for group in groups]

    first_seeds = min(params.scouts, params.seeds) if len(candidates) > 1 else params.seeds
    entries = [Trainee(each, number) for each in candidates for number in range(first_seeds)]
    populations = start(entries)
    race.run(populations, params.epochs, params.score_bar)
    dropped, diverged = race.dropped, [*race.diverged]
    table = standings(entry for entry in entries if entry.candidate not in diverged)
    choice = choose({c: score for c, score in table.items() if c not in dropped})

    home = next(p for p in populations if any(e.candidate is choice.winner for e in p.entries))
    entries = [entry for entry in entries if entry.candidate is choice.winner]
    members = [home.learner.setup.members[home.entries.index(entry)] for entry in entries]
    if first_seeds < params.seeds:
        log.info("Chose %s: %s.", choice.winner.label, choice.reason)
        (rest,) = start([Trainee(choice.winner, n) for n in range(first_seeds, params.seeds)])
        rest.learner = type(rest.learner)(
            replace(rest.learner.setup, problem=home.learner.setup.problem)
        )
        try:
            race.run([rest], home.epoch)
        except Diverged:
            diverged.append(choice.winner)
        else:
            entries, members = entries + rest.entries, [*members, *rest.learner.setup.members]

    def assemble(states: Iterable[dict[str, Tensor]]) -> Learner:
        first, *others = states
        joined = {
            k: torch.cat([v, *(state[k] for state in others)], MEMBERS) for k, v in first.items()
        }
        return choice.winner.algorithm(replace(home.learner.setup, members=members)).load(joined)

    return Trained(
        kept=assemble(entry.kept for entry in entries),
        last=assemble(entry.last for entry in entries),
        entries=entries,
        shipped=max(range(len(entries)), key=lambda index: rank(entries[index].score)),
        choice=choice,
        table=table,
        dropped=dropped,
        diverged=diverged,
        experience=home.experience,
    )


@dataclass
class _Race:
    validator: Validator
    checkpoints: Checkpoints
    cluster: Cluster | None
    dropped: list[Candidate] = field(default_factory=list)
    """Half-way, for being far behind."""
    diverged: dict[Candidate, int] = field(default_factory=dict)
    """In which epoch."""

    def run(self, populations: list[Population], epochs: int, bar: float | None = None) -> None:
        validator, done = self.validator, 0
        while done < epochs:
            running = [population for population in populations if population.entries]
            first, done = done + 1, done + self._train(running, epochs - done)
            if not (entries := [entry for population in running for entry in population.entries]):
                raise Diverged(*self.diverged.popitem())
            if validator.every_epoch or done == epochs:
                self._validate([population for population in running if population.entries])
            for epoch in range(first, done + 1):
                _log_epoch(epoch, epochs, entries)
            if bar is not None and _leading_score(entries) >= bar:
                log.info("Stopping early: the validation return has reached train.score_bar.")
                break
            # An estimate costs more than the updates that dropping a candidate would save.
            if validator.every_epoch and done == (epochs + 1) // 2 < epochs:
                self._cull(running, entries)

    def _train(self, running: list[Population], most: int) -> int:
        """One epoch; or all, if nothing is decided between them and there is work to overlap."""
        # The slowest is listed last. It starts first, unless it is to get what time the rest leave.
        running = running[::-1] if math.isinf(seconds_left()) else running
        chores = self.validator.preparations()
        apart = all(population.learner.suits_one_core for population in running)
        epochs = (
            most
            if apart and len(chores) + len(running) > 1 and not self.validator.every_epoch
            else 1
        )
        works = chores + [partial(each.train, epochs, self.checkpoints) for each in running]
        with share_of_time(TRAINING_SHARE):
            results = side_by_side(works, self.cluster) if apart else in_turn(works)
        for population, trained in zip(running, results[len(chores) :], strict=True):
            for candidate, epoch in population.take_in(trained).items():
                log.warning(
                    "Warning: %s diverged in epoch %d, and is left out.", candidate.label, epoch
                )
                self.diverged[candidate] = epoch
        return epochs

    def _validate(self, running: list[Population]) -> None:
        validator = self.validator

        def scored() -> dict[str, Any]:
            scores = validator(*(population.agent for population in running))
            return {"scores": [x.packed() for x in scores], "steps": validator.simulator_steps}

        name = derive(*(population.checkpoint(population.epoch) for population in running))
        saved = self.checkpoints.remember(f"scores-{name:x}", scored)
        validator.simulator_steps, scores = saved["steps"], map(Score.unpacked, saved["scores"])
        for population in running:
            population.note_scores(
                [next(scores) for _ in population.entries], validator.every_epoch
            )

    def _cull(self, running: list[Population], entries: list[Trainee]) -> None:
        several = len({entry.candidate for entry in entries}) > 2
        if several and (behind := laggards(standings(entries))):
            log.info("Dropped: %s.", "; ".join(candidate.label for candidate in behind))
            self.dropped += behind
            for population in running:
                population.drop(behind)


def _leading_score(entries: list[Trainee]) -> float:
    return next(iter(standings(entries).values())).estimate.value


def _log_epoch(epoch: int, epochs: int, entries: list[Trainee]) -> None:
    for candidate in dict.fromkeys(entry.candidate for entry in entries):
        rows = [entry.curve[epoch - 1] for entry in entries if entry.candidate is candidate]
        means = {name: float(np.mean([row[name] for row in rows])) for name in rows[0]}
        record(candidate.label, epoch, means)
        shown = [name for name in ("td_loss", "mean_value", "validation_return") if name in means]
        figures = ", ".join(f"{name} {means[name]:.4g}" for name in shown)
        log.info("epoch %d of %d, %s: %s", epoch, epochs, candidate.label, figures)
