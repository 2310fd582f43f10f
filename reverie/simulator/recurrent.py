"""A population of small recurrent networks, computed in one batched pass.

    h_t = (1 − z_t) h_t−1 + z_t (c_t + tanh(U h_t−1)),    with z and c read off token t alone

Without U that is the minimal GRU of Feng et al. (2024), "Were RNNs All We Needed?": it holds and
averages. With U it can also pass a value from unit to unit, and so recall what came k steps ago.

The head is a linear model plus a perceptron, and the action rescales the perceptron's last layer
(Perez et al. 2018). The linear model gives main effects a way past the weight decay.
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

MEMORY, WIDTH = 24, 64
REPLAYED_LANES = 4096
LONGEST_SPAN, OPEN = 128, 6.0
"""Units start with time scales from one step to this many. The second number opens their gates on
an episode's first step, so that a slow unit starts from what it saw there."""


class Sizes(NamedTuple):
    """A part whose size is 0, or that is false, is left out."""

    token: int
    inputs: int
    """What the head reads beside the memory."""
    outputs: int
    smooth: bool = False
    """SiLU for ReLU. It is slower, and learns a mean better from noisy targets."""
    memory: int = MEMORY
    looped: bool = False
    """Whether it has U."""
    linear: bool = False
    action: tuple[int, int] = (0, 0)
    """Where the action starts and stops among the inputs."""

    @property
    def shapes(self) -> dict[str, tuple[int, int]]:
        """Of each matrix, in the order in which they are stored."""
        read, memory = self.inputs + self.memory, self.memory
        layers = {
            **{"gate": (self.token, memory), "candidate": (self.token, memory)},
            **{"first": (read, WIDTH), "second": (WIDTH, WIDTH), "last": (WIDTH, self.outputs)},
        }
        shapes: dict[str, tuple[int, int]] = {}
        for name, (into, out) in layers.items():
            shapes |= {name: (into, out), f"{name} bias": (1, out)}
        return shapes | {
            "loop": (memory * self.looped, memory),
            "linear": (read * self.linear, self.outputs),
            "rescale": (self.action[1] - self.action[0], WIDTH + read * self.linear),
        }

    @property
    def first(self) -> slice:
        """The token's flag for a first step, which comes just before the last action."""
        start, stop = self.action
        return (
            slice(self.token - 2 * (stop - start) - 1, self.token - 2 * (stop - start))
            if stop
            else slice(0)
        )

    @property
    def parameters(self) -> int:
        return sum(into * out for into, out in self.shapes.values())

    def split(self, weights: Tensor) -> dict[str, Tensor]:
        """Views of [members, parameters], each [members, into, out]."""
        parts = weights.split([into * out for into, out in self.shapes.values()], 1)
        pairs = zip(self.shapes.items(), parts, strict=True)
        return {name: part.unflatten(1, shape) for (name, shape), part in pairs}


class Recurrent:
    def __init__(self, sizes: Sizes, weights: Tensor) -> None:
        """`weights` is [members, parameters]."""
        self.sizes, self.weights, self._parts = sizes, weights, sizes.split(weights)

    @classmethod
    def untrained(cls, sizes: Sizes, seeds: Sequence[int]) -> Self:
        return cls(sizes, torch.from_numpy(np.stack([_initial(sizes, seed) for seed in seeds])))

    def to(self, device: torch.device) -> Self:
        return type(self)(self.sizes, self.weights.to(device))

    def ignoring(self, inputs: Tensor) -> Self:
        """With no weight on these inputs, which are given as a flag for each."""
        weights = self.weights.clone()
        parts, sizes = self.sizes.split(weights), self.sizes
        for name in ("gate", "candidate", "first", "linear"):
            rows = parts[name][:, : len(inputs)]
            rows.masked_fill_(inputs[: rows.shape[1], None], 0)
        parts["rescale"].masked_fill_(inputs[slice(*sizes.action), None], 0)
        return type(self)(sizes, weights)

    def step(self, memory: Tensor, token: Tensor) -> Tensor:
        """memory [members, lanes, units], after it takes in token [members, lanes, width]."""
        candidate = self._layer("candidate", token)
        if self.sizes.looped:
            candidate = candidate + (memory @ self._parts["loop"]).tanh()
        return memory.lerp(candidate, self._layer("gate", token).sigmoid_())

    def read(self, memory: Tensor, tokens: Tensor, first: Tensor) -> Tensor:
        """`step` along tokens [members, steps, lanes, width], forgetting where `first` is true."""
        gate, candidate = (
            self._layer(name, tokens.flatten(1, 2)).unflatten(1, tokens.shape[1:3])
            for name in ("gate", "candidate")
        )
        gate, going = gate.sigmoid(), (~first[..., None]).float()
        kept, added = going.addcmul(going, gate, value=-1), gate * candidate
        if not self.sizes.looped:
            return _Scan.apply(kept, added, memory)
        return _LoopedScan.apply(kept, added, memory, gate * going, self._parts["loop"])

    def replay(self, tokens: Callable[[Tensor], Tensor], episodes: Episodes) -> Tensor:
        """[members, positions, units], given the tokens at any positions [members, lanes]."""
        members = len(self.weights)
        memories = self.weights.new_zeros(members, len(episodes.reward), self.sizes.memory)
        for age in range(int(episodes.lengths.max()) + 1):
            at = torch.from_numpy(episodes.starts[episodes.lengths >= age] + age)
            for lanes in at.to(memories.device).split(REPLAYED_LANES):
                earlier = memories[:, lanes - 1] * (age > 0)
                memories[:, lanes] = self.step(earlier, tokens(lanes.expand(members, -1)))
        return memories

    def head(self, memory: Tensor, inputs: Tensor) -> Tensor:
        """[members, rows, outputs]."""
        sizes, parts = self.sizes, self._parts
        activate = nn.functional.silu if sizes.smooth else torch.relu_
        # Apart, so that no gradient is worked out for the inputs.
        of_inputs, of_memory = parts["first"].split_with_sizes([sizes.inputs, sizes.memory], 1)
        hidden = affine(inputs, of_inputs, parts["first bias"]).baddbmm_(memory, of_memory)
        hidden, matrix = activate(self._layer("second", activate(hidden))), parts["last"]
        if sizes.linear:
            hidden = torch.cat([hidden, inputs, memory], -1)
            matrix = torch.cat([matrix, parts["linear"]], 1)
        if sizes.action[1]:
            hidden = hidden * (inputs[..., slice(*sizes.action)] @ parts["rescale"]).add_(1)
        return affine(hidden, matrix, parts["last bias"])

    def _layer(self, name: str, x: Tensor) -> Tensor:
        return affine(x, self._parts[name], self._parts[f"{name} bias"])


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


class _LoopedScan(torch.autograd.Function):
    """`_Scan`, plus taken_t tanh(h_t−1 U) at each step. Inside it, steps are the first axis."""

    @staticmethod
    def forward(
        context: Any, kept: Tensor, added: Tensor, start: Tensor, taken: Tensor, loop: Tensor
    ) -> Tensor:
        kept, taken = kept.transpose(0, 1), taken.transpose(0, 1)
        memories, passed = torch.cat([start[None], added.transpose(0, 1)]), []
        for t in range(len(kept)):
            passed.append(torch.bmm(memories[t], loop).tanh_())
            memories[t + 1].addcmul_(kept[t], memories[t]).addcmul_(taken[t], passed[t])
        context.save_for_backward(kept, taken, loop, memories, torch.stack(passed))
        return memories[1:].transpose(0, 1)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        kept, taken, loop, memories, passed = context.saved_tensors
        total = gradient.transpose(0, 1).clone(memory_format=torch.contiguous_format)
        inner, back = (1 - passed.square()) * taken, loop.mT.contiguous()
        for t in reversed(range(len(kept))):
            inner[t].mul_(total[t])
            if t:
                total[t - 1].addcmul_(kept[t], total[t]).baddbmm_(inner[t], back)
        before, inner = (each.transpose(0, 1).flatten(1, 2) for each in (memories[:-1], inner))
        by_member = (
            each.transpose(0, 1) for each in (total * memories[:-1], total, total * passed)
        )
        of_kept, of_added, of_taken = by_member
        return of_kept, of_added, None, of_taken, before.mT @ inner


def _initial(sizes: Sizes, seed: int) -> np.ndarray:
    rng, parts = generator(seed, "recurrent"), {}
    for name, shape in sizes.shapes.items():
        into = sizes.shapes[name.removesuffix(" bias")][0]
        parts[name] = rng.uniform(-1, 1, shape) / math.sqrt(max(into, 1))
    for name, size in {
        "gate": 0.1,
        "last": 0.1,
        "last bias": 0.1,
        "linear": 0,
        "rescale": 0.3,
    }.items():
        parts[name] *= size
    parts["gate bias"][0] = np.linspace(2, -math.log(LONGEST_SPAN), sizes.memory)
    parts["gate"][sizes.first] = OPEN
    return np.concatenate([*parts.values()], axis=None, dtype=np.float32)
