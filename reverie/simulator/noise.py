"""The random numbers of imagined steps."""

import torch
from torch import Tensor

from reverie.nets.device import CPU


class Noise:
    """Shapes start [worlds, lanes]. Each run of `sharing` lanes has common random numbers.

    They are drawn on the CPU, so that one seed gives the same luck on every device.
    """

    def __init__(self, seed: int, sharing: int = 1, device: torch.device = CPU) -> None:
        self.generator, self._sharing = torch.Generator().manual_seed(seed), sharing
        self._device = device

    def uniform(self, worlds: int, lanes: int, *rest: int) -> Tensor:
        return self._shared(
            torch.rand(worlds, lanes // self._sharing, *rest, generator=self.generator)
        )

    def normal(self, worlds: int, lanes: int, *rest: int) -> Tensor:
        return self._shared(
            torch.randn(worlds, lanes // self._sharing, *rest, generator=self.generator)
        )

    def index(self, count: int, worlds: int, lanes: int) -> Tensor:
        shape = (worlds, lanes // self._sharing)
        return self._shared(torch.randint(count, shape, generator=self.generator))

    def weighted(self, weights: Tensor, worlds: int, lanes: int) -> Tensor:
        """An index into `weights`, which are on the CPU."""
        count = worlds * (lanes // self._sharing)
        drawn = torch.multinomial(weights, count, replacement=True, generator=self.generator)
        return self._shared(drawn.view(worlds, -1))

    def _shared(self, drawn: Tensor) -> Tensor:
        drawn = drawn.to(self._device)
        return drawn if self._sharing == 1 else drawn.repeat_interleave(self._sharing, 1)


class NoLuck(Noise):
    """Every draw is the median."""

    def __init__(self, device: torch.device = CPU) -> None:
        super().__init__(0, device=device)

    def uniform(self, worlds: int, lanes: int, *rest: int) -> Tensor:
        return torch.full((worlds, lanes, *rest), 0.5, device=self._device)

    def normal(self, worlds: int, lanes: int, *rest: int) -> Tensor:
        return torch.zeros(worlds, lanes, *rest, device=self._device)
