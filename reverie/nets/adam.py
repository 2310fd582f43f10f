"""AdamW on torch's fused kernel. `torch.optim` runs the same one, after seconds of imports."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

BETA1, BETA2, EPSILON = 0.9, 0.999, 1e-8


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
        if not hasattr(torch, "_fused_adamw_"):
            for weight, *rest in zip(
                self._weights, gradients, self.means, self.squares, strict=True
            ):
                weight *= 1 - learning_rate * self._weight_decay
                weight -= learning_rate * _direction(step, *rest)
            return
        torch._fused_adamw_(
            self._weights,
            list(gradients),
            self.means,
            self.squares,
            [],
            [step] * len(self._weights),
            lr=learning_rate,
            beta1=BETA1,
            beta2=BETA2,
            weight_decay=self._weight_decay,
            eps=EPSILON,
            amsgrad=False,
            maximize=False,
        )


def _direction(step: Tensor, gradient: Tensor, mean: Tensor, square: Tensor) -> Tensor:
    """For a torch without that kernel, which is a private part of it."""
    mean.lerp_(gradient, 1 - BETA1)
    square.lerp_(gradient.square(), 1 - BETA2)
    return mean / (1 - BETA1**step) / ((square / (1 - BETA2**step)).sqrt() + EPSILON)


def cosine_decay(done: float) -> float:
    """The share of the learning rate in force once this share of training is done."""
    return (1 + math.cos(math.pi * done)) / 2
