"""`x @ matrix + bias` for each member, in whichever form the processor is quick at."""

from typing import Any

import torch
from torch import Tensor

from reverie.nets.device import emulates_bfloat16

NARROW = 23
"""BLAS is up to ten times slower on a result with this few columns than on its transpose."""


def affine(x: Tensor, matrix: Tensor, bias: Tensor) -> Tensor:
    """[members, batch, inputs], [members, inputs, outputs] and [members, 1, outputs]."""
    if x.dtype == torch.bfloat16 and emulates_bfloat16(x.device):
        # Real instructions also sum in float32. Torch's own emulation is up to 40 times slower.
        return affine(x.float(), matrix.float(), bias.float()).bfloat16()
    if x.is_cpu and matrix.shape[-1] <= NARROW:
        return _Transposed.apply(x, matrix, bias).mT
    return torch.baddbmm(bias, x, matrix)


class _Transposed(torch.autograd.Function):
    """[members, outputs, batch]. Autograd alone would transpose the gradient of `x` too: slow."""

    @staticmethod
    def forward(context: Any, x: Tensor, matrix: Tensor, bias: Tensor) -> Tensor:
        context.save_for_backward(x, matrix)
        return torch.baddbmm(bias.mT, matrix.mT, x.mT)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        x, matrix = context.saved_tensors
        onward = gradient.mT * matrix.mT if matrix.shape[-1] == 1 else gradient.mT @ matrix.mT
        return onward, (gradient @ x).mT, gradient.sum(2).unsqueeze(1)
