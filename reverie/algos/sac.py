"""Soft actor-critic with a learned temperature α (Haarnoja et al. 2018).

    critic: r + γ (Q_target(s', a') − α log π(a' | s')),  a' ~ π
    actor:  minimise α log π(a | s) − Q(s, a),            a ~ π
    α:      moves until the entropy is −(action size)

Nothing holds it to the logged actions, so offline it suits logs that cover them all.
"""

import math

import torch
from torch import Tensor

from reverie.algos.actors import GaussianActor
from reverie.algos.learner import Batch, Learner, Setup
from reverie.algos.losses import td_loss
from reverie.algos.models import Critics
from reverie.algos.optimiser import Optimiser
from reverie.algos.settings import ValueSettings
from reverie.runtime.settings import Positive


class SACSettings(ValueSettings):
    entropy_weight: Positive = 0.02
    """where the learned weight of the entropy starts"""


class Temperature(Optimiser):
    def __init__(self, setup: Setup[SACSettings]) -> None:
        shape, start = (len(setup.members), 1), math.log(setup.settings.entropy_weight)
        settings = setup.settings.model_copy(update={"weight_decay": 0.0})
        super().__init__(torch.full(shape, start, device=setup.placement.device), settings)
        self._wanted_entropy = -setup.problem.actions

    def __call__(self) -> Tensor:
        return self.weights.exp()

    def adapt(self, log_density: Tensor) -> None:
        entropy = -log_density.detach().mean(-1, keepdim=True)
        self.step(entropy - self._wanted_entropy)


class SAC(Learner[SACSettings]):
    name = "sac"
    continuous = True
    Settings = SACSettings
    recordable = True

    def __init__(self, setup: Setup[SACSettings]) -> None:
        super().__init__(setup)
        self.actor = GaussianActor(setup)
        self.critic = Critics(setup)
        self.alpha = Temperature(setup)

    def update(self, batch: Batch) -> Tensor:
        next_noise, noise = self.noise(2, *batch.action.shape[1:]).unbind(1)
        with torch.no_grad():
            action, log_density = self.actor.sample_squashed(batch.next_state, next_noise)
            next_value = self.critic.joint(batch.next_state, action, target=True)
            next_value -= self.alpha() * log_density

        values = self.critic.each(batch.state, batch.action)
        loss = td_loss(values, reward=batch.reward, discount=batch.discount, next_value=next_value)
        self.critic.minimise(loss, batch.weight)

        soft_actor_step(self.actor, self.critic, self.alpha, batch.state, noise)
        return loss.detach()

    def prefer(self, state: Tensor, candidates: Tensor | None = None) -> Tensor:
        return self.actor.mode(state)

    def value(self, state: Tensor, action: Tensor, candidates: Tensor | None = None) -> Tensor:
        return self.critic.unscaled(state, action)


def soft_actor_step(
    actor: GaussianActor, critic: Critics, alpha: Temperature, state: Tensor, noise: Tensor
) -> None:
    action, log_density = actor.sample_squashed(state, noise)
    actor.minimise(alpha() * log_density - critic.joint(state, action))
    alpha.adapt(log_density)
