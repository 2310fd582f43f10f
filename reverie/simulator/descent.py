"""Fitting a population of recurrent networks, each on its own draw of the episodes."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor

from reverie.dataset.episodes import Episodes
from reverie.nets.adam import Adam, cosine_decay
from reverie.nets.recording import Recorded
from reverie.runtime.deadline import Pace
from reverie.runtime.seeding import derive, generator
from reverie.simulator.recurrent import MEMORY, Recurrent, Sizes

LANES, SEQUENCE = 32, 16
CHECKED_STEPS = 192
ROUNDS, LEARNING_RATE, WEIGHT_DECAY = 12, 2e-2, 0.15
LONGEST_GRADIENT = 1.0
PATIENCE = 3


class Task(Protocol):
    """What to learn. Each method takes positions, [members, ...]."""

    @property
    def sizes(self) -> Sizes: ...

    @property
    def inputs(self) -> Callable[[Tensor], tuple[Tensor, Tensor]]:
        """Gives the tokens, and what the head reads."""

    def loss(self, outputs: Tensor, at: Tensor) -> Tensor:
        """One for each position."""


class Bag(NamedTuple):
    """One member's episodes."""

    drawn: np.ndarray
    spare: np.ndarray
    """Those that it was not dealt, on which its best weights are chosen."""

    @classmethod
    def of(cls, drawn: np.ndarray, episodes: int) -> "Bag":
        spare = np.setdiff1d(np.arange(episodes), drawn)
        return cls(drawn, spare if len(spare) else drawn)


def descend(
    task: Task,
    episodes: Episodes,
    bags: Sequence[Bag],
    updates: int,
    seed: int,
    advance: Callable[[float], None],
    effort: float = 1.0,
) -> Recurrent:
    """Truncated backpropagation. Each member keeps the best running mean of its weights.

    With `effort` times the usual data it takes as many times the updates, and leans less on weight
    decay, which shrinks the effects of the actions that the logs seldom try.
    """
    updates, rate = round(updates * effort), LEARNING_RATE / effort**0.5
    sizes, members, rng = task.sizes, len(bags), generator(seed, "lanes")
    weights = Recurrent.untrained(sizes, [derive(seed, m) for m in range(members)]).weights
    optimiser, first = (
        Adam([weights], WEIGHT_DECAY / effort**1.5),
        torch.from_numpy(episodes.step_numbers() == 0),
    )
    mean, best, least = weights.clone(), weights.clone(), torch.full((members,), torch.inf)
    checked = _lanes(
        episodes, [bag.spare for bag in bags], round(CHECKED_STEPS * effort**2), LANES, rng
    )

    def losses(weights: Tensor, at: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        network, (tokens, inputs) = Recurrent(sizes, weights), task.inputs(at)
        memories = network.read(memory, tokens, first[at])
        outputs = network.head(memories.flatten(1, 2), inputs.flatten(1, 2))
        return task.loss(outputs, at.flatten(1)).mean(1), memories[:, -1].detach()

    @Recorded
    @torch.enable_grad()
    def slope(at: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        live = weights.detach().requires_grad_()
        loss, memory = losses(live, at, memory)
        (gradient,) = torch.autograd.grad(loss.sum(), live)
        return gradient / (gradient.norm(dim=1, keepdim=True) / LONGEST_GRADIENT).clamp(
            min=1
        ), memory

    stale, taken, pace = 0, 0, Pace()
    for share in np.array_split(np.arange(updates), min(ROUNDS, updates)):
        advance(len(share) / updates)
        if stale >= PATIENCE or (taken and pace.is_behind((share[-1] + 1) / updates)):
            continue
        memory = torch.zeros(members, LANES, MEMORY)
        stream = _lanes(episodes, [bag.drawn for bag in bags], len(share) * SEQUENCE, LANES, rng)
        for done, at in zip(share.tolist(), stream.split(SEQUENCE, 1), strict=True):
            if taken and pace.is_behind((done + 1) / updates):
                continue
            gradient, memory = slope(at, memory)
            optimiser.step([gradient], rate * cosine_decay(done / updates), taken := taken + 1)
            mean.lerp_(weights, min(1, 3 / len(share)))
        loss, memory = torch.zeros(members), torch.zeros_like(memory)
        for at in checked.split(SEQUENCE, 1):
            part, memory = losses(mean, at, memory)
            loss += part
        better = loss < least
        best[better], least[better] = mean[better], loss[better]
        stale = 0 if better.any() else stale + 1
    return Recurrent(sizes, best)


def _lanes(
    episodes: Episodes, bags: Sequence[np.ndarray], steps: int, lanes: int, rng: np.random.Generator
) -> Tensor:
    """[members, steps, lanes]: positions of steps, with each bag's episodes laid end to end."""
    members = []
    for bag in bags:
        passes = -(-steps * lanes // int(episodes.lengths[bag].sum()))
        order = np.concatenate([rng.permutation(bag) for _ in range(passes)])
        order = order[: np.searchsorted(episodes.lengths[order].cumsum(), steps * lanes) + 1]
        lengths = episodes.lengths[order]
        shift = episodes.starts[order] - (lengths.cumsum() - lengths)
        at = np.arange(lengths.sum()) + shift.repeat(lengths)
        start = rng.integers(len(at) - steps * lanes + 1)
        members.append(at[start : start + steps * lanes].reshape(lanes, steps).T)
    return torch.from_numpy(np.stack(members))
