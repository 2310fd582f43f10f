"""A small causal transformer for each member, over tokens of several kinds."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from reverie.nets.affine import affine
from reverie.nets.network import Layer, Network

EXPANSION = 2


class Transformer(Network):
    """[members, batch, steps, inputs] to [members, batch, steps, outputs].

    A step's inputs are cut into tokens of the given widths, and its outputs are read at the last of
    them. Each hidden size stands for one block, and the first gives the width of them all.
    """

    def __init__(self, tokens: Sequence[int], steps: int, *arguments: Any) -> None:
        self._tokens, self._steps = list(tokens), steps
        super().__init__(*arguments)

    def _layout(self, sizes: Sequence[int]) -> list[tuple[int, int]]:
        _, *blocks, outputs = sizes
        width, wide = blocks[0], EXPANSION * blocks[0]
        block = [(width, 3 * width), (width, width), (width, wide), (wide, width)]
        embeddings = [(inputs, width) for inputs in (self._steps, *self._tokens)]
        return [*embeddings, *block * len(blocks), (width, outputs)]

    def _forward(self, x: Tensor, layers: list[Layer]) -> Tensor:
        places, *layers, last = layers
        kinds, (batch, steps) = len(self._tokens), x.shape[1:3]
        inputs = x.flatten(1, 2).split_with_sizes(self._tokens, -1)
        tokens = [affine(each, *layer) for each, layer in zip(inputs, layers, strict=False)]
        x = (
            torch.stack(tokens, 2).unflatten(1, (batch, steps))
            + torch.add(*places)[:, None, :, None]
        )
        x = x.flatten(1, 3)  # [members, batch × steps × kinds, width]
        for first in range(kinds, len(layers), 4):
            into, out, widen, narrow = layers[first : first + 4]
            x = x + affine(self._attend(affine(_normalised(x), *into)), *out)
            x = x + affine(affine(_normalised(x), *widen).relu_(), *narrow)
        read = x.unflatten(1, (-1, kinds))[:, :, -1]
        return affine(_normalised(read), *last).unflatten(1, (batch, steps))

    def _attend(self, projected: Tensor) -> Tensor:
        """With one head, as Chen et al. (2021) have it."""
        sequences = projected.unflatten(1, (-1, self._steps * len(self._tokens)))
        query, key, value = sequences.chunk(3, -1)
        mixed = nn.functional.scaled_dot_product_attention(query, key, value, is_causal=True)
        return mixed.flatten(1, 2)


def _normalised(x: Tensor) -> Tensor:
    return torch.layer_norm(x, x.shape[-1:])
