"""A population of small recurrent networks, computed in one batched pass.

The recurrence is the minimal GRU of Feng et al. (2024), "Were RNNs All We Needed?":

    h_t = (1 − z_t) h_t−1 + z_t c_t,    with the gate z and the candidate c read off token t alone

No matrix multiplies h, so training on a whole sequence costs one product and a cheap scan.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor, nn

from reverie.dataset.episodes import Episodes
from reverie.nets.affine import affine
from reverie.runtime.seeding import generator

MEMORY, WIDTH = 16, 64
REPLAYED_LANES = 4096
LONGEST_SPAN = 32
"""Units start with time scales from one step to this many."""


class Sizes(NamedTuple):
    token: int
    inputs: int
    """What the head reads beside the memory."""
    outputs: int
    smooth: bool = False
    """SiLU for ReLU. It is slower, and learns a mean better from noisy targets."""

    @property
    def layers(self) -> list[tuple[int, int]]:
        head = [(self.inputs + MEMORY, WIDTH), (WIDTH, WIDTH), (WIDTH, self.outputs)]
        return [(self.token, MEMORY), (self.token, MEMORY), *head]


class Recurrent:
    def __init__(self, sizes: Sizes, weights: Tensor) -> None:
        """`weights` is [members, parameters]."""
        self.sizes, self.weights = sizes, weights
        shapes = [(rows, out) for into, out in sizes.layers for rows in (into, 1)]
        parts = weights.split([rows * out for rows, out in shapes], 1)
        parts = [part.unflatten(1, shape) for part, shape in zip(parts, shapes, strict=True)]
        layers = zip(parts[::2], parts[1::2], strict=True)
        self._gate, self._candidate, *self._hidden, self._last = layers

    @classmethod
    def untrained(cls, sizes: Sizes, seeds: Sequence[int]) -> Self:
        return cls(sizes, torch.from_numpy(np.stack([_initial(sizes, seed) for seed in seeds])))

    def step(self, memory: Tensor, token: Tensor) -> Tensor:
        """memory [members, lanes, MEMORY], after it takes in token [members, lanes, width]."""
        return memory.lerp(affine(token, *self._candidate), affine(token, *self._gate).sigmoid_())

    def read(self, memory: Tensor, tokens: Tensor, first: Tensor) -> Tensor:
        """`step` along tokens [members, steps, lanes, width], forgetting where `first` is true."""
        gate, candidate = (
            affine(tokens.flatten(1, 2), *layer).unflatten(1, tokens.shape[1:3])
            for layer in (self._gate, self._candidate)
        )
        gate, going = gate.sigmoid(), (~first[..., None]).float()
        return _Scan.apply(going.addcmul(going, gate, value=-1), gate * candidate, memory)

    def replay(self, tokens: Callable[[Tensor], Tensor], episodes: Episodes) -> Tensor:
        """[members, positions, MEMORY], given the tokens at any positions [members, lanes]."""
        members = len(self.weights)
        memories = torch.zeros(members, len(episodes.reward), MEMORY)
        for age in range(int(episodes.lengths.max()) + 1):
            at = torch.from_numpy(episodes.starts[episodes.lengths >= age] + age)
            for lanes in at.split(REPLAYED_LANES):
                earlier = memories[:, lanes - 1] * (age > 0)
                memories[:, lanes] = self.step(earlier, tokens(lanes.expand(members, -1)))
        return memories

    def head(self, memory: Tensor, inputs: Tensor) -> Tensor:
        """[members, rows, outputs]."""
        x = torch.cat([inputs, memory], -1)
        for matrix, bias in self._hidden:
            x = affine(x, matrix, bias)
            x = nn.functional.silu(x) if self.sizes.smooth else x.relu_()
        return affine(x, *self._last)


class _Scan(torch.autograd.Function):
    """h_t = kept_t h_t−1 + added_t along axis 1. Autograd would take five times as long."""

    @staticmethod
    def forward(context: Any, kept: Tensor, added: Tensor, start: Tensor) -> Tensor:
        memories = torch.cat([start[:, None], added], 1)
        steps = memories.unbind(1)
        for before, share, after in zip(steps, kept.unbind(1), steps[1:], strict=False):
            after.addcmul_(share, before)
        context.save_for_backward(kept, memories)
        return memories[:, 1:]

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor, None]:
        kept, memories = context.saved_tensors
        total = gradient.clone(memory_format=torch.contiguous_format)
        steps = total.unbind(1)[::-1]
        for later, share, earlier in zip(steps, kept.unbind(1)[::-1], steps[1:], strict=False):
            earlier.addcmul_(share, later)
        return total * memories[:, :-1], total, None


def _initial(sizes: Sizes, seed: int) -> np.ndarray:
    rng = generator(seed, "recurrent")
    gate, *others, last = (
        rng.uniform(-1, 1, (into + 1, out)) / math.sqrt(into) for into, out in sizes.layers
    )
    gate *= 0.1
    gate[-1] = np.linspace(1, -math.log(LONGEST_SPAN), MEMORY)
    return np.concatenate([gate, *others, 0.1 * last], axis=None, dtype=np.float32)
