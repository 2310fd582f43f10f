"""The random numbers of imagined steps."""

import torch
from torch import Tensor


class Noise:
    """Shapes start [worlds, lanes]. Each run of `sharing` lanes has common random numbers."""

    def __init__(self, seed: int, sharing: int = 1) -> None:
        self.generator, self._sharing = torch.Generator().manual_seed(seed), sharing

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

    def _shared(self, drawn: Tensor) -> Tensor:
        return drawn if self._sharing == 1 else drawn.repeat_interleave(self._sharing, 1)


class NoLuck(Noise):
    """Every draw is the median."""

    def __init__(self) -> None:
        super().__init__(0)

    def uniform(self, worlds: int, lanes: int, *rest: int) -> Tensor:
        return torch.full((worlds, lanes, *rest), 0.5)

    def normal(self, worlds: int, lanes: int, *rest: int) -> Tensor:
        return torch.zeros(worlds, lanes, *rest)
