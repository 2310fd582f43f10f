"""One epoch of updates, which a checkpoint can break off and take up again."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from reverie.algos.imagine import Imaginer
from reverie.algos.learner import MEMBERS, Learner
from reverie.dataset.spec import MANY_ACTIONS
from reverie.nets.adam import cosine_decay
from reverie.nets.device import one_thread
from reverie.runtime.checkpoints import Checkpoints
from reverie.runtime.deadline import Pace
from reverie.runtime.seeding import derive, generator
from reverie.training.experience import Experience
from reverie.training.imagination import Imagination

BLOCK = 32


def train_epoch(
    learner: Learner,
    experience: Experience,
    *,
    epoch: int,
    epochs: int,
    updates: int,
    checkpoints: Checkpoints,
    name: str,
    advance: Callable[[float], None],
) -> np.ndarray:
    """Returns each member's mean loss. `advance` is told of each share of the epoch done."""
    setup, rows = learner.setup, experience.rows
    # Each member draws rows from a stream of its own, so that none depends on the others.
    streams = [generator(seed) for seed in setup.seeds("batches", epoch)]
    learner.reseed(epoch)
    batches, losses = experience.transitions.source(setup), list[Tensor]()
    size = BLOCK if setup.problem.actions <= MANY_ACTIONS else 1  # a block holds BCQ's masks
    if saved := checkpoints.load(name):
        learner.restore(saved["learner"])
        losses = list(torch.tensor(saved["losses"], device=setup.placement.device))
    pace = Pace()
    with one_thread(learner.is_small):
        for block, done in enumerate(range(0, updates, size)):
            shape = (min(size, updates - done), learner.settings.batch_size)
            at = rows[np.stack([rng.integers(len(rows), size=shape) for rng in streams], 1)]
            advance(len(at) / updates)
            if block < len(losses) or (losses and pace.is_behind((done + size) / updates)):
                continue
            learner.anneal(cosine_decay((epoch + done / updates) / epochs))
            first, *_ = map(learner.step, batches(at))
            losses.append(first.movedim(MEMBERS, 0).flatten(1).mean(1))
            if checkpoints.due():
                checkpoints.save(name, {"learner": learner.snapshot(), "losses": _fetch(losses)})
    return _fetch(losses).mean(0)


def imagine_epoch(
    learner: Imaginer,
    imagination: Imagination,
    *,
    epoch: int,
    epochs: int,
    updates: int,
    advance: Callable[[float], None],
) -> np.ndarray:
    """As `train_epoch`, on imagined steps. A checkpoint takes it up only from its start."""
    learner.reseed(epoch)
    seed, losses = derive(*learner.setup.seeds("imagination", epoch)), list[Tensor]()
    batches = imagination.batches(learner, updates, epoch / epochs, 1 / epochs, seed)
    pace = Pace()
    with one_thread(learner.is_small):
        for done, batch in enumerate(batches):
            if losses and pace.is_behind(1):
                break
            share = max(done / updates, min(pace.spent, 1))
            learner.anneal(cosine_decay((epoch + share) / epochs))
            losses.append(learner.step(batch).mean(-1))
            advance(1 / updates)
    return _fetch(losses).mean(0)


def _fetch(losses: list[Tensor]) -> np.ndarray:
    """Seldom, since it makes the host wait for a GPU."""
    return torch.stack(losses).numpy(force=True)
