"""Gradient steps on one buffer of weights, in which no member affects another."""

import numpy as np
import torch
from torch import Tensor

from reverie.algos.learner import MEMBERS
from reverie.algos.settings import AlgoSettings
from reverie.nets.adam import Adam
from reverie.nets.recording import from_host

MOMENTUM, SQUARE_DECAY, EPSILON = 0.9, 0.99, 1e-8


class Optimiser:
    def __init__(self, weights: Tensor, settings: AlgoSettings) -> None:
        self.weights, self._settings, self._rate = weights, settings, settings.learning_rate
        self._adam = Adam([weights], settings.weight_decay)
        self._pending = torch.zeros_like(weights) if settings.accumulate > 1 else None
        # How often `step` was called. It is a tensor so that it is saved with the rest.
        self._calls = torch.zeros(weights.shape[MEMBERS], 1, dtype=torch.int64)
        self._call_count = self._calls.numpy()

    @property
    def steps(self) -> int:
        """How often the weights have moved."""
        return int(self._call_count[0, 0]) // self._settings.accumulate

    def step(self, gradient: Tensor) -> bool:
        """Returns whether the weights moved, which they do not while gradients accumulate."""
        settings, before = self._settings, self.steps
        number, rate = from_host(self._count_call, gradient.device)
        if self._pending is not None:
            self._pending.add_(gradient, alpha=1 / settings.accumulate)
            if self.steps == before:
                return False
            gradient = self._pending.clone()
            self._pending.zero_()
        if settings.clip_gradient:
            gradient = clip(gradient, settings.clip_gradient)
        if settings.optimiser == "adam":
            self._adam.step([gradient], rate, number)
            return True
        if settings.optimiser == "sgd":
            direction = self._adam.means[0].mul_(MOMENTUM).add_(gradient)
        else:
            squares = self._adam.squares[0].lerp_(gradient.square(), 1 - SQUARE_DECAY)
            direction = gradient / (squares.sqrt() + EPSILON)
        self.weights.mul_(1 - rate * settings.weight_decay).sub_(rate * direction)
        return True

    def _count_call(self) -> Tensor:
        self._call_count += 1
        return torch.from_numpy(np.array([self.steps, self._rate], np.float32))

    def anneal(self, share: float) -> None:
        self._rate = share * self._settings.learning_rate

    def tensors(self) -> dict[str, Tensor]:
        tensors = {
            "weights": self.weights,
            "optimiser.means": self._adam.means[0],
            "optimiser.squares": self._adam.squares[0],
            "optimiser.calls": self._calls,
        }
        return tensors if self._pending is None else tensors | {"optimiser.pending": self._pending}


def clip(gradient: Tensor, longest: float) -> Tensor:
    """Shorten each member's gradient, [..., members, parameters], to at most this length."""
    length = gradient.movedim(MEMBERS, 0).flatten(1).norm(dim=1, keepdim=True)
    return gradient * (longest / length.clamp(min=longest))
