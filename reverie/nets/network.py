"""Many independent networks, computed in one batched pass."""

import copy
import logging
from collections.abc import Sequence
from functools import reduce
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from reverie.nets.affine import affine
from reverie.nets.convolutions import Front
from reverie.nets.device import CPU, DeviceName, emulates_bfloat16, prepare_device
from reverie.runtime.seeding import generator

log = logging.getLogger("reverie")

Layer = tuple[Tensor, Tensor]
"""The matrices and the biases of one layer, [networks, ...]."""


class Placement(NamedTuple):
    device: torch.device = CPU
    precision: torch.dtype = torch.float32
    """Of the matrix products. Weights, outputs and the optimiser stay in float32."""

    @classmethod
    def named(cls, name: DeviceName, precision: str = "float32") -> Self:
        device = prepare_device(name)
        if precision == "bfloat16" and emulates_bfloat16(device):
            log.warning("Warning: this processor only emulates bfloat16. float32 is faster.")
        return cls(device, getattr(torch, precision))


class Network:
    """A ReLU perceptron for each member, or `copies` of them for each member.

    All weights live in one buffer, [members, parameters] or [copies, members, parameters], so that
    an optimiser step, a target update or a member's snapshot is a single operation.
    """

    def __init__(
        self,
        sizes: Sequence[int],
        seeds: Sequence[int],
        placement: Placement,
        copies: int | None = None,
        image: Sequence[int] | None = None,
        normalised: bool = False,
    ) -> None:
        """With an `image` shape, the inputs start with its pixels, which convolutions read.

        `normalised` puts a LayerNorm, with no weights of its own, before each ReLU.
        """
        self._front, self._precision = None if image is None else Front(image), placement.precision
        self._normalised, self._shapes = normalised, self._layout(sizes)
        drawn = [[_initial(self._shapes, s, c) for s in seeds] for c in range(copies or 1)]
        weights = torch.from_numpy(np.array(drawn if copies else drawn[0]))
        self._adopt(weights.to(placement.device), trainable=True)

    def __call__(self, inputs: Tensor) -> Tensor:
        """[members, batch, inputs] to [members, batch, outputs], after any axis of copies."""
        has_copies = self.weights.ndim == 3
        x = inputs.expand(len(self.weights), -1, -1, -1).flatten(0, 1) if has_copies else inputs
        layers = self.layers
        if self._precision != x.dtype:
            x, *layers = (tensor.to(self._precision) for tensor in (x, *layers))
        x = self._forward(x, [*zip(layers[::2], layers[1::2], strict=True)])
        return x.float().unflatten(0, self.weights.shape[:2]) if has_copies else x.float()

    def _layout(self, sizes: Sequence[int]) -> list[tuple[int, int]]:
        """Each layer's inputs and outputs. Another architecture overrides this and `_forward`."""
        shapes = list(pairwise(sizes))
        if front := self._front:
            shapes[:1] = [*front.shapes, (sizes[0] - front.pixels + front.outputs, sizes[1])]
        return shapes

    def _forward(self, x: Tensor, layers: list[Layer]) -> Tensor:
        x, (*hidden, last) = self._seen(x, layers)
        return affine(reduce(self._activate, hidden, x), *last)

    def _seen(self, x: Tensor, layers: list[Layer]) -> tuple[Tensor, list[Layer]]:
        """The inputs after any convolutions, and the layers that are left."""
        depth = len(self._front.shapes) if self._front else 0
        return self._front(x, layers[:depth]) if self._front else x, layers[depth:]

    def _activate(self, x: Tensor, layer: Layer) -> Tensor:
        x = affine(x, *layer)
        return (torch.layer_norm(x, x.shape[-1:]) if self._normalised else x).relu_()

    def gradient(self, loss: Tensor) -> Tensor:
        """The gradient of a scalar, laid out as `weights` is."""
        parts = torch.autograd.grad(loss, self.layers)
        return torch.cat([part.flatten(1) for part in parts], 1).view_as(self.weights)

    def frozen_copy(self) -> Self:
        clone = copy.copy(self)
        clone._adopt(self.weights.clone(), trainable=False)
        return clone

    def _adopt(self, weights: Tensor, trainable: bool) -> None:
        shapes = [(rows, out) for into, out in self._shapes for rows in (into, 1)]
        parts = weights.flatten(0, -2).split([rows * out for rows, out in shapes], 1)
        self.weights = weights
        # Matrix, bias, matrix, bias...: leaves for autograd that share the buffer's memory.
        self.layers = [
            part.unflatten(1, shape).detach().requires_grad_(trainable)
            for part, shape in zip(parts, shapes, strict=True)
        ]


def _initial(shapes: Sequence[tuple[int, int]], seed: int, copy_number: int) -> np.ndarray:
    """The distribution that `torch.nn.Linear` starts from."""
    rng = generator(seed, copy_number)
    layers = [rng.uniform(-1, 1, (into + 1) * out) / into**0.5 for into, out in shapes]
    return np.concatenate(layers, dtype=np.float32)
