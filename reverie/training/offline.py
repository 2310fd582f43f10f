"""The offline loop: race the candidates, then give the winner its full number of seeds."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from reverie.algos.learner import MEMBERS, Learner
from reverie.nets.network import Placement
from reverie.runtime.checkpoints import Checkpoints
from reverie.runtime.errors import ReverieError
from reverie.runtime.progress import progress, record
from reverie.training.candidates import Candidate
from reverie.training.choosing import Choice, choose, laggards, rank, standings
from reverie.training.experience import Embedded, Experience
from reverie.training.judges import Judge, Score
from reverie.training.params import TrainParams
from reverie.training.population import Entry, Population

log = logging.getLogger(__name__)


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
    entries: list[Entry]
    shipped: int
    """The member that did best on validation."""
    choice: Choice
    table: dict[Candidate, Score]
    """Every candidate's last standing."""
    dropped: list[Candidate]
    experience: Experience
    frontier: tuple[Priced, ...] = ()


def train_offline(
    data: Embedded,
    candidates: Sequence[Candidate],
    judge: Judge,
    params: TrainParams,
    seed: int,
    placement: Placement,
    checkpoints: Checkpoints | None = None,
) -> Trained:
    checkpoints = checkpoints or Checkpoints()
    if params.score_bar is not None and not judge.every_epoch:
        raise ReverieError("train.score_bar needs a simulator. Set env.id, or set it to null.")

    def start(entries: list[Entry]) -> list[Population]:
        kins = dict.fromkeys(entry.candidate.kin for entry in entries)
        groups = ([entry for entry in entries if entry.candidate.kin == kin] for kin in kins)
        return [Population.start(group, data, params, seed, placement) for group in groups]

    scouts = min(params.scouts, params.seeds) if len(candidates) > 1 else params.seeds
    entries = [Entry(candidate, number) for candidate in candidates for number in range(scouts)]
    populations = start(entries)
    dropped = _race(populations, judge, params, params.epochs, checkpoints)
    table = standings(entries)
    choice = choose({c: score for c, score in table.items() if c not in dropped})
    home = next(p for p in populations if any(e.candidate is choice.winner for e in p.entries))
    entries = [entry for entry in entries if entry.candidate is choice.winner]
    members = [home.learner.setup.members[home.entries.index(entry)] for entry in entries]
    if scouts < params.seeds:
        log.info("Chose %s: %s.", choice.winner.label, choice.reason)
        (rest,) = start([Entry(choice.winner, number) for number in range(scouts, params.seeds)])
        rest.learner = type(rest.learner)(
            replace(rest.learner.setup, problem=home.learner.setup.problem)
        )
        _race([rest], judge, params.model_copy(update={"score_bar": None}), home.epoch, checkpoints)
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
        experience=home.experience,
    )


def _race(
    populations: list[Population],
    judge: Judge,
    params: TrainParams,
    epochs: int,
    checkpoints: Checkpoints,
) -> list[Candidate]:
    """Train the populations side by side. Returns the candidates that were dropped half-way."""
    dropped: list[Candidate] = []
    for epoch in range(1, epochs + 1):
        running = [population for population in populations if population.entries]
        entries = [entry for population in running for entry in population.entries]
        # An estimate costs more than the updates that dropping a candidate would save.
        halfway = judge.every_epoch and epoch == (epochs + 1) // 2 < epochs
        culling = halfway and len({entry.candidate for entry in entries}) > 2
        judged = judge.every_epoch or epoch == epochs
        with progress(f"epoch {epoch} of {epochs}", len(running), plain=False) as advance:
            for population in running:
                population.advance(judge if judged else None, checkpoints, advance)
        _log_epoch(epoch, epochs, entries)
        if params.score_bar is not None and _leading_score(entries) >= params.score_bar:
            log.info("Stopping early: the validation return has reached train.score_bar.")
            break
        if culling and (dropped := laggards(standings(entries))):
            log.info("Dropped: %s.", "; ".join(candidate.label for candidate in dropped))
            for population in running:
                population.drop(dropped)
    return dropped


def _leading_score(entries: list[Entry]) -> float:
    return next(iter(standings(entries).values())).estimate.value


def _log_epoch(epoch: int, epochs: int, entries: list[Entry]) -> None:
    for candidate in dict.fromkeys(entry.candidate for entry in entries):
        rows = [entry.curve[-1] for entry in entries if entry.candidate is candidate]
        means = {name: float(np.mean([row[name] for row in rows])) for name in rows[0]}
        record(candidate.label, epoch, means)
        shown = [name for name in ("td_loss", "mean_value", "validation_return") if name in means]
        figures = ", ".join(f"{name} {means[name]:.4g}" for name in shown)
        log.info("epoch %d of %d, %s: %s", epoch, epochs, candidate.label, figures)
