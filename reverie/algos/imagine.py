"""Learning inside the worlds: PPO (Schulman et al. 2017), held near the logging policy β.

    actor:  maximise min(ρ A, clip(ρ, 1 − ε, 1 + ε) A) − w · KL(π ‖ β),  ρ = π(a | s) / π_old(a | s)
    critic: regress h · V(s) on h · V_old(s) + A

A is the advantage of imagined steps, less a charge for those outside the logs (Yu et al. 2020).
The weight w grows where the logs are thin, so that the policy falls back to what they did there.
h is the discounted share of an episode that the time limit leaves, which a state need not show.
`training/imagination.py` makes the batches.
"""

from abc import abstractmethod

import torch
from torch import Tensor

from reverie.algos.actors import GaussianActor
from reverie.algos.learner import Batch, Learner, Setup
from reverie.algos.losses import (
    clipped_surrogate,
    gaussian_divergence,
    gaussian_log_density,
    masked,
    take,
)
from reverie.algos.models import Model
from reverie.algos.settings import ActingSettings, CriticSettings
from reverie.runtime.settings import NonNegative, Positive

CLIP_RATIO = 0.2


class ImagineSettings(CriticSettings):
    kl_weight: NonNegative = 0.04
    """pull towards the logging policy, in deviations of the advantage"""
    support_penalty: NonNegative = 1.0
    learning_rate: Positive = 3.5e-3
    clip_gradient: Positive | None = 1.0


class DiscreteImagineSettings(ImagineSettings, ActingSettings):
    pass


class Imaginer(Learner[ImagineSettings]):
    """All of it but the form of its policy."""

    actor: Model

    def __init__(self, setup: Setup[ImagineSettings]) -> None:
        super().__init__(setup)
        self.critic = Model(setup, "critic", setup.problem.state_width, 1)
        self.kl_weight = setup.column("kl_weight")

    @abstractmethod
    def explore(self, state: Tensor, legal: Tensor) -> tuple[Tensor, Tensor]:
        """A draw from the policy, and its log probability."""

    @abstractmethod
    def assess(self, batch: Batch, anchor: Tensor) -> tuple[Tensor, Tensor]:
        """The log probability of the batch's actions, and KL(π ‖ β)."""

    def state_value(self, state: Tensor) -> Tensor:
        return self.critic(state).squeeze(-1)

    def update(self, batch: Batch) -> Tensor:
        assert batch.on_policy is not None
        old, advantage, target, anchor, pull, ahead = batch.on_policy
        assert anchor is not None and pull is not None and ahead is not None
        log_probability, divergence = self.assess(batch, anchor)
        surrogate = clipped_surrogate(log_probability - old, advantage, CLIP_RATIO)
        self.actor.minimise(surrogate + self.kl_weight * pull * divergence, batch.weight)

        loss = (ahead * self.state_value(batch.state) - target).square()
        self.critic.minimise(loss, batch.weight)
        return loss.detach()


class DiscreteImagine(Imaginer):
    """The anchor is log β(· | s)."""

    name = "imagine"
    Settings = DiscreteImagineSettings
    recordable = True

    def __init__(self, setup: Setup[ImagineSettings]) -> None:
        super().__init__(setup)
        self.actor = Model(setup, "actor", setup.problem.state_width, setup.problem.actions)

    def explore(self, state: Tensor, legal: Tensor) -> tuple[Tensor, Tensor]:
        logs = self._log_chances(state, legal)
        running, uniform = logs.exp().cumsum(-1), torch.special.ndtr(self.noise(state.shape[1], 1))
        action = (running < uniform.clamp(min=1e-7) * running[..., -1:]).sum(-1)
        return action, take(logs, action)

    def assess(self, batch: Batch, anchor: Tensor) -> tuple[Tensor, Tensor]:
        logs = self._log_chances(batch.state, batch.legal)
        return take(logs, batch.action), (logs.exp() * (logs.clamp(min=-1e9) - anchor)).sum(-1)

    def prefer(self, state: Tensor, candidates: Tensor | None = None) -> Tensor:
        return self.actor(state)

    def _log_chances(self, state: Tensor, legal: Tensor | None) -> Tensor:
        # Along a leading axis, since torch's CPU softmax is slow over a short last one.
        return masked(self.actor(state), legal).movedim(-1, 0).log_softmax(0).movedim(0, -1)


class Imagine(Imaginer):
    """The anchor is β's mean, and then its log deviation."""

    name = "imagine"
    continuous = True
    Settings = ImagineSettings
    recordable = True
    actor: GaussianActor

    def __init__(self, setup: Setup[ImagineSettings]) -> None:
        super().__init__(setup)
        self.actor = GaussianActor(setup)

    def explore(self, state: Tensor, legal: Tensor) -> tuple[Tensor, Tensor]:
        mean, log_sigma = self.actor.distribution(state)
        noise = self.noise(*mean.shape[1:])
        return mean.tanh() + log_sigma.exp() * noise, gaussian_log_density(noise, log_sigma)

    def assess(self, batch: Batch, anchor: Tensor) -> tuple[Tensor, Tensor]:
        mean, log_sigma = self.actor.distribution(batch.state)
        deviations = (batch.action - mean.tanh()) * (-log_sigma).exp()
        divergence = gaussian_divergence(mean.tanh(), log_sigma, *anchor.chunk(2, -1))
        return gaussian_log_density(deviations, log_sigma), divergence

    def prefer(self, state: Tensor, candidates: Tensor | None = None) -> Tensor:
        return self.actor.mode(state)
