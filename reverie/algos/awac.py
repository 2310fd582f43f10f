"""Advantage-weighted actor-critic (Nair, Gupta, Dalal and Levine 2020).

    critic: r + γ Q_target(s', π(s'))
    actor:  maximise exp(A / λ) log π(logged a | s),  A = Q(s, logged a) − Q(s, π(s))

The critic values the actor's mode, since that is what is deployed.
"""

import torch
from torch import Tensor

from reverie.algos.actors import GaussianActor
from reverie.algos.learner import Batch, Learner, Setup
from reverie.algos.losses import advantage_weights, td_loss
from reverie.algos.models import Critics
from reverie.algos.settings import WeightedActorSettings


class AWAC(Learner[WeightedActorSettings]):
    name = "awac"
    continuous = True
    Settings = WeightedActorSettings
    recordable = True

    def __init__(self, setup: Setup[WeightedActorSettings]) -> None:
        super().__init__(setup)
        self.actor, self.critic = GaussianActor(setup), Critics(setup)
        self.temperature = setup.column("advantage_temperature")

    def update(self, batch: Batch) -> Tensor:
        with torch.no_grad():
            next_action = self.actor.mode(batch.next_state)
            next_value = self.critic.joint(batch.next_state, next_action, target=True)
            baseline = self.critic.joint(batch.state, self.actor.mode(batch.state))

        values = self.critic.each(batch.state, batch.action)
        loss = td_loss(values, reward=batch.reward, discount=batch.discount, next_value=next_value)
        self.critic.minimise(loss, batch.weight)

        weights = advantage_weights(
            self.critic.combine(values.detach()) - baseline, self.temperature
        )
        self.actor.minimise(-self.actor.log_density(batch.state, batch.action), weights)
        return loss.detach()

    def prefer(self, state: Tensor, candidates: Tensor | None = None) -> Tensor:
        return self.actor.mode(state)

    def value(self, state: Tensor, action: Tensor, candidates: Tensor | None = None) -> Tensor:
        return self.critic.unscaled(state, action)
