"""The convolutional front of a network whose input starts with an image."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn


class Convolution(NamedTuple):
    channels: int
    size: int
    stride: int


LARGE = (Convolution(32, 8, 4), Convolution(64, 4, 2), Convolution(64, 3, 1))  # Mnih et al. 2015
MEDIUM = (Convolution(16, 4, 2), Convolution(32, 3, 2))
SMALL = (Convolution(16, 3, 2),)


class Front:
    """Its weights are laid out as those of dense layers are, each over one patch."""

    def __init__(self, image: Sequence[int]) -> None:
        self._image = tuple(image)
        channels, height, width = image
        side = min(height, width)
        self._layers = LARGE if side >= 64 else MEDIUM if side >= 20 else SMALL if side >= 3 else ()
        self.pixels, self.shapes = channels * height * width, []
        for layer in self._layers:
            self.shapes.append((channels * layer.size**2, layer.channels))
            height, width = ((each - layer.size) // layer.stride + 1 for each in (height, width))
            channels = layer.channels
        self.outputs = channels * height * width

    def __call__(self, inputs: Tensor, weights: Sequence[tuple[Tensor, Tensor]]) -> Tensor:
        """[networks, batch, pixels + others] to [networks, batch, outputs + others]."""
        images, others = inputs.tensor_split([self.pixels], -1)
        features = []
        for index, batch in enumerate(images):
            x = batch.unflatten(1, self._image) / 255
            for (channels, size, stride), (matrix, bias) in zip(self._layers, weights, strict=True):
                kernel = matrix[index].T.reshape(channels, -1, size, size)
                x = nn.functional.conv2d(x, kernel, bias[index, 0], stride).relu_()
            features.append(x.flatten(1))
        return torch.cat([torch.stack(features), others], -1)
