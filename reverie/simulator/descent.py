"""Fitting a population of recurrent networks, each on its own draw of the episodes."""

import math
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
from reverie.simulator.recurrent import Recurrent, Sizes

LANES, SEQUENCE = 32, 16
CHECKED_STEPS = 192
ROUNDS, PATIENCE = 8, 3
LEARNING_RATE, WEIGHT_DECAY, LONGEST_GRADIENT = 2e-2, 0.15, 1.0
USUAL_WEIGHTS = 24_000
"""A larger network gets fewer updates, so that time grows only as the root of its size."""
AVERAGED = 0.03
"""The running mean of the weights spans this share of the updates."""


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


class Lesson(NamedTuple):
    """A task on as many of the episodes as fit in memory at once."""

    task: Task
    episodes: Episodes
    bags: Sequence[Bag]
    first: Tensor  # [positions]: whether an episode starts there

    def losses(self, weights: Tensor, at: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        """Each member's mean over [members, steps, lanes], and its memory after them."""
        network, (tokens, inputs) = Recurrent(self.task.sizes, weights), self.task.inputs(at)
        memories = network.read(memory, tokens, self.first[at])
        outputs = network.head(memories.flatten(1, 2), inputs.flatten(1, 2))
        return self.task.loss(outputs, at.flatten(1)).mean(1), memories[:, -1].detach()

    def mean_loss(self, weights: Tensor, batches: Sequence[Tensor]) -> Tensor:
        total, memory = torch.zeros_like(weights[:, 0]), self.blank(weights)
        for at in batches:
            loss, memory = self.losses(weights, at, memory)
            total += loss
        return total / len(batches)

    def blank(self, weights: Tensor) -> Tensor:
        return weights.new_zeros(len(weights), LANES, self.task.sizes.memory)

    def lanes(self, steps: int, rng: np.random.Generator, spare: bool = False) -> list[Tensor]:
        """Positions of steps, [members, SEQUENCE, LANES] at a time."""
        members = [_lanes(self.episodes, bag[spare], steps, rng) for bag in self.bags]
        return [*torch.from_numpy(np.stack(members)).to(self.first.device).split(SEQUENCE, 1)]


class Fitted(NamedTuple):
    network: Recurrent
    loss: float
    """On the episodes that each member was not dealt."""


def descend(
    lessons: Sequence[Callable[[], Lesson]],
    updates: float,
    effort: float,
    seed: int,
    advance: Callable[[float], None],
    caution: float = 1.0,
) -> Fitted:
    """Truncated backpropagation. Each member keeps the best running mean of its weights.

    With `effort` times the updates it takes smaller steps, and leans less on weight decay.
    `caution` multiplies that decay.
    """
    lesson = opening = lessons[0]()
    sizes, device, rng = lesson.task.sizes, lesson.first.device, generator(seed, "lanes")
    total = math.ceil(updates * effort * min(1, USUAL_WEIGHTS / sizes.parameters) ** 0.5)
    seeds = [derive(seed, member) for member in range(len(lesson.bags))]
    weights = Recurrent.untrained(sizes, seeds).weights.to(device)
    optimiser, decay = Adam([weights]), _decay(sizes).to(device) * caution / effort
    mean, best, least = weights.clone(), weights.clone(), torch.full_like(weights[:, 0], torch.inf)
    checked = lesson.lanes(round(CHECKED_STEPS * min(effort, 3) ** 2), rng, spare=True)
    shares = np.array_split(np.arange(total), min(max(ROUNDS, len(lessons)), total))
    slope, current, stale, taken, pace = _slope(lesson, weights), 0, 0, 0, Pace()
    for number, share in enumerate(shares):
        advance(len(share) / total)
        if stale >= PATIENCE or (taken and pace.is_behind((share[-1] + 1) / total)):
            continue
        if (due := number * len(lessons) // len(shares)) != current:
            del lesson, slope  # or three shards would be in memory at once
            lesson, current = lessons[due](), due
            slope = _slope(lesson, weights)
        memory = lesson.blank(weights)
        for done, at in zip(share.tolist(), lesson.lanes(len(share) * SEQUENCE, rng), strict=True):
            if taken and pace.is_behind((done + 1) / total):
                continue
            gradient, memory = slope(at, memory)
            rate = LEARNING_RATE / effort**0.5 * cosine_decay(done / total)
            optimiser.step([gradient], rate, taken := taken + 1)
            weights.addcmul_(weights, decay, value=-rate)
            mean.lerp_(weights, min(1, 1 / (AVERAGED * total)))
        better = (loss := opening.mean_loss(mean, checked)) < least
        best, least = mean.where(better[:, None], best), loss.where(better, least)
        stale = 0 if len(lessons) > 1 or better.any() else stale + 1
    return Fitted(Recurrent(sizes, best), float(least.mean()))


def _decay(sizes: Sizes) -> Tensor:
    """[1, parameters]. Weight decay shrinks most what the logs seldom show, so the main effects of
    the actions have none. Nor do those of their chances, or the actions would stand in for them."""
    decay = torch.full((1, sizes.parameters), WEIGHT_DECAY)
    parts, (start, stop) = sizes.split(decay), sizes.action
    parts["linear"][:, start : 2 * stop - start] = 0
    for free in (parts["last bias"], parts["gate bias"], parts["gate"][:, sizes.first]):
        free.zero_()  # a gate that decayed would forget
    return decay


def _slope(lesson: Lesson, weights: Tensor) -> Recorded:
    """Gives each member's clipped gradient, and its memory."""

    @Recorded
    @torch.enable_grad()
    def slope(at: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        live = weights.detach().requires_grad_()
        loss, memory = lesson.losses(live, at, memory)
        (gradient,) = torch.autograd.grad(loss.sum(), live)
        length = gradient.norm(dim=1, keepdim=True) / LONGEST_GRADIENT
        return gradient / length.clamp(min=1), memory

    return slope


def _lanes(episodes: Episodes, bag: np.ndarray, steps: int, rng: np.random.Generator) -> np.ndarray:
    """[steps, LANES]: positions of steps, with the bag's episodes laid end to end."""
    wanted = steps * LANES
    passes = -(-wanted // int(episodes.lengths[bag].sum()))
    order = np.concatenate([rng.permutation(bag) for _ in range(passes)])
    order = order[: np.searchsorted(episodes.lengths[order].cumsum(), wanted) + 1]
    lengths = episodes.lengths[order]
    shift = episodes.starts[order] - (lengths.cumsum() - lengths)
    at = np.arange(lengths.sum()) + shift.repeat(lengths)
    start = rng.integers(len(at) - wanted + 1)
    return at[start : start + wanted].reshape(LANES, steps).T
