"""The distributions that a world's heads give: mixtures of Gaussians, choices and flags."""

from typing import NamedTuple, Self

import torch
from torch import Tensor, nn

from reverie.simulator.noise import Noise

GAUSSIANS = 3
SHORT_AXIS = 64
"""Torch's softmax is slow over a last axis up to this long, and quickest over a longer one."""
LOG_SIGMA_RANGE = (-4.0, 2.0)


class Mixture(NamedTuple):
    """Of diagonal Gaussians (Bishop 1994). Rows lie last, where torch's CPU kernels are quick."""

    log_weights: Tensor  # [members, gaussians, rows]
    means: Tensor  # [members, gaussians, numbers, rows]
    log_sigmas: Tensor

    @staticmethod
    def width(numbers: int) -> int:
        return GAUSSIANS * (1 + 2 * numbers)

    @classmethod
    def of(cls, outputs: Tensor) -> Self:
        """From [members, rows, width]."""
        parts = outputs.mT.contiguous().unflatten(1, (GAUSSIANS, -1))
        means, log_sigmas = parts[:, :, 1:].tensor_split(2, 2)
        floor, ceiling = LOG_SIGMA_RANGE
        log_sigmas = floor + (ceiling - floor) * (log_sigmas + 0.5).sigmoid()
        return cls(parts[:, :, 0].log_softmax(1), means, log_sigmas)

    def loss(self, target: Tensor) -> Tensor:
        """[members, rows], up to a constant. NaN in target [members, rows, numbers] is left out."""
        target = target.mT.contiguous()[:, None]
        deviations = (target.nan_to_num(0) - self.means) * (-self.log_sigmas).exp()
        surprise = self.log_sigmas.addcmul(deviations, deviations, value=0.5)
        return -(self.log_weights - (surprise * (~target.isnan()).float()).sum(2)).logsumexp(1)

    def tempered(self, which: Tensor) -> Self:
        """The same mixture, in which these [numbers] pull on the network no harder for being sharp
        (Seitzer et al. 2022), and about a third as hard as the others."""
        share = self.log_sigmas.detach().clamp(max=0).sub(1).mul(which[:, None]).exp()
        means, log_sigmas = (each.detach().lerp(each, share) for each in self[1:])
        return self._replace(means=means, log_sigmas=log_sigmas)

    def moments(self) -> tuple[Tensor, Tensor]:
        """The mean and the deviation, each [members, rows, numbers]."""
        weights = self.log_weights.exp()[:, :, None]
        mean = (weights * self.means).sum(1)
        variance = (2 * self.log_sigmas).exp() + (self.means - mean[:, None]).square()
        return mean.mT, (weights * variance).sum(1).sqrt().mT

    def draw(self, noise: Noise) -> Tensor:
        """[members, rows, numbers]."""
        which = choose(self.log_weights.mT, noise)[:, None, None].expand_as(self.means[:, :1])
        mean, log_sigma = (each.gather(1, which)[:, 0] for each in (self.means, self.log_sigmas))
        return mean.mT.addcmul(log_sigma.exp().mT, noise.normal(*mean.mT.shape))


def choose(logits: Tensor, noise: Noise) -> Tensor:
    """An index into the last axis, from one uniform number, so that paired rollouts stay close."""
    if logits.shape[-1] > SHORT_AXIS:
        running = logits.softmax(-1).cumsum_(-1)
        drawn = noise.uniform(*logits.shape[:-1], 1) * running[..., -1:]
        return torch.searchsorted(running, drawn)[..., 0]
    running = logits.movedim(-1, 0).softmax(0).cumsum(0)
    return (running < noise.uniform(*running.shape[1:]) * running[-1]).sum(0)


def flag_loss(logits: Tensor, flags: Tensor) -> Tensor:
    """Cross-entropy, and 0 where the flag is NaN."""
    loss = nn.functional.binary_cross_entropy_with_logits(
        logits, flags.nan_to_num(0), reduction="none"
    )
    return loss * ~flags.isnan()
