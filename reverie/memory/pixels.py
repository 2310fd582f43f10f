"""An encoder in front of the MDN-RNN, as the "V" stands before the "M" in Ha and Schmidhuber.

An autoencoder turns each frame into a few numbers, and the world model takes those for features.
"""

import math
from dataclasses import replace

import torch
from torch import Tensor, nn

from reverie.dataset.columns import in_chunks
from reverie.dataset.episodes import Episodes
from reverie.dataset.spec import Feature, Spec
from reverie.memory.encoder import Encoder
from reverie.memory.memories import Memory, RecurrentMemory
from reverie.nets.adam import Adam, cosine_decay
from reverie.nets.device import CPU
from reverie.nets.network import Network, Placement
from reverie.runtime.deadline import Pace
from reverie.runtime.progress import progress
from reverie.runtime.seeding import derive

CODES, WIDTH, REDRAWN_SIDE = 24, 128, 42
BATCH, LEARNING_RATE, FRAMES_AT_ONCE = 128, 4e-3, 1024
NOISE = 0.1
"""Added to the codes in training, so that frames that are alike get codes that are."""


class FrameEncoder(nn.Module):
    """[frames, pixels] to [frames, CODES], each within [-1, 1]."""

    def __init__(self, spec: Spec, seed: int = 0, device: torch.device = CPU) -> None:
        super().__init__()
        assert spec.image is not None
        sizes = [math.prod(spec.image), WIDTH, CODES]
        self.network = Network(sizes, [seed], Placement(device), image=spec.image)
        self.register_buffer("weights", self.network.weights)
        codes = tuple(Feature(name=f"code {index}", path=(index,)) for index in range(CODES))
        self.coded = spec.model_copy(update={"image": None, "features": codes})

    def forward(self, frames: Tensor) -> Tensor:
        return self.network(frames.float()[None])[0].tanh()

    @torch.no_grad()
    def encode(self, episodes: Episodes) -> Episodes:
        frames = episodes.observation
        codes = in_chunks(
            lambda rows: self(torch.tensor(frames[rows])).numpy(), len(frames), FRAMES_AT_ONCE
        )
        return replace(episodes, spec=self.coded, observation=codes)


def fit_frame_encoder(
    training: Episodes, updates: int, seed: int, device: torch.device
) -> FrameEncoder:
    """It learns to redraw how a frame differs from the mean one, so a still background is free."""
    image = training.spec.image
    assert image is not None
    frames = torch.from_numpy(training.observation[training.steps()]).to(device)
    size = min(image[1], REDRAWN_SIDE), min(image[2], REDRAWN_SIDE)

    def small(batch: Tensor) -> Tensor:
        return nn.functional.adaptive_avg_pool2d(batch.float().unflatten(1, image), size).flatten(1)

    dice = torch.Generator().manual_seed(derive(seed, "frames"))
    sample = small(frames[torch.randint(len(frames), [FRAMES_AT_ONCE], generator=dice)])
    mean, scale = sample.mean(0), sample.var(0).mean().sqrt().clamp(min=1)
    encoder = FrameEncoder(training.spec, derive(seed, "encoder"), device)
    decoder = Network([CODES, WIDTH, len(mean)], [derive(seed, "decoder")], Placement(device))
    weights, pace, taken = [*encoder.network.layers, *decoder.layers], Pace(), 0
    optimiser = Adam([encoder.network.weights, decoder.weights])
    with progress("frame encoder", updates) as advance:
        for done in range(updates):
            advance(1)
            if taken and pace.is_behind((done + 1) / updates):
                continue
            batch = frames[torch.randint(len(frames), [BATCH], generator=dice)]
            codes = encoder(batch) + NOISE * torch.randn(BATCH, CODES, generator=dice).to(device)
            loss = nn.functional.mse_loss(decoder(codes[None])[0], (small(batch) - mean) / scale)
            parts = [each.flatten(1) for each in torch.autograd.grad(loss, weights)]
            split = len(encoder.network.layers)
            gradients = [torch.cat(parts[:split], 1), torch.cat(parts[split:], 1)]
            optimiser.step(
                gradients, LEARNING_RATE * cosine_decay(done / updates), taken := taken + 1
            )
    fitted = FrameEncoder(training.spec)
    fitted.load_state_dict(encoder.state_dict())
    return fitted


class PixelMemory(Memory):
    """The MDN-RNN's memory of the frames' codes."""

    def __init__(self, spec: Spec, frames: FrameEncoder, inner: RecurrentMemory) -> None:
        statistics = {name: each.numpy() for name, each in inner.encoder.state_dict().items()}
        super().__init__(Encoder(spec, inner.encoder.uses_reward, statistics))
        self.frames, self.inner = frames, inner
        self.numbers, self.width, self.carry_width = inner.numbers, inner.width, inner.carry_width

    @property
    def past(self) -> tuple[int, ...]:
        return self.inner.past

    def embed(self, episodes: Episodes) -> Tensor:
        return self.inner.embed(self.frames.encode(episodes))

    def step(
        self, carry: Tensor, observation: Tensor, action: Tensor, reward: Tensor
    ) -> tuple[Tensor, Tensor]:
        return self.inner.step(carry, self.frames(observation).detach(), action, reward)
