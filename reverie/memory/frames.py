"""The memory for images: the last few frames, stored once and stacked when they are needed."""

import math

import numpy as np
import torch
from torch import Tensor, nn

from reverie.dataset.episodes import Episodes
from reverie.memory.encoder import Encoder
from reverie.memory.memories import DEFAULT_STACK, Memory, recent

THUMBNAIL = (10, 10)


class FrameMemory(Memory):
    """A state is the frames, newest first, from 0 to 255. The first stands in for any before it."""

    image: tuple[int, int, int]
    recordable = False

    def __init__(self, encoder: Encoder, window: int | None) -> None:
        super().__init__(encoder)
        assert encoder.spec.image is not None
        channels, height, width = encoder.spec.image
        self.window, self._frame = window or DEFAULT_STACK, channels * height * width
        self.image = (self.window * channels, height, width)
        self.numbers, self.width = 0, math.prod(self.image)
        self.carry_width = 1 + self.width - self._frame

    def embed(self, episodes: Episodes) -> Tensor:
        frames = torch.from_numpy(episodes.observation)
        return self.recall(frames, episodes.previous, torch.arange(len(frames)))

    def step(
        self, carry: Tensor, observation: Tensor, action: Tensor, reward: Tensor
    ) -> tuple[Tensor, Tensor]:
        frame, started = observation.float(), carry[:, :1]
        earlier = torch.where(started > 0, carry[:, 1:], frame.repeat(1, self.window - 1))
        state = torch.cat([frame, earlier], 1)
        return state, torch.cat([torch.ones_like(started), state[:, : earlier.shape[1]]], 1)

    def embed_for_storage(self, episodes: Episodes) -> np.ndarray:
        return episodes.observation

    def for_storage(self, state: Tensor) -> np.ndarray:
        return state[:, : self._frame].to(torch.uint8).numpy()

    def recall(self, stored: Tensor, previous: np.ndarray, at: Tensor) -> Tensor:
        return recent(stored, previous, at, self.window).flatten(-2).float()

    def condense(self, state: Tensor) -> Tensor:
        size = np.minimum(THUMBNAIL, self.image[1:]).tolist()
        return (
            nn.functional.adaptive_avg_pool2d(state.unflatten(1, self.image), size).flatten(1) / 64
        )
