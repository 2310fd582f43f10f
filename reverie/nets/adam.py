"""AdamW on torch's fused kernel. `torch.optim` runs the same one, after seconds of imports."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor


class Adam:
    def __init__(self, weights: Sequence[Tensor], weight_decay: float = 0.0) -> None:
        self._weights, self._weight_decay = [tensor.detach() for tensor in weights], weight_decay
        self.means = [torch.zeros_like(tensor) for tensor in self._weights]
        self.squares = [torch.zeros_like(tensor) for tensor in self._weights]
        self._step = torch.zeros((), device=weights[0].device)

    def step(
        self, gradients: Sequence[Tensor], learning_rate: float | Tensor, number: int | Tensor
    ) -> None:
        """Take the step with this number, counted from 1."""
        step = number if isinstance(number, Tensor) else self._step.fill_(number)
        torch._fused_adamw_(
            self._weights,
            list(gradients),
            self.means,
            self.squares,
            [],
            [step] * len(self._weights),
            lr=learning_rate,
            beta1=0.9,
            beta2=0.999,
            weight_decay=self._weight_decay,
            eps=1e-8,
            amsgrad=False,
            maximize=False,
        )


def cosine_decay(done: float) -> float:
    """The share of the learning rate in force once this share of training is done."""
    return (1 + math.cos(math.pi * done)) / 2
