"""Implicit Q-learning (Kostrikov, Nair and Levine 2022). It never values an unlogged action.

V:      an upper expectile of Q_target(s, logged a)
critic: r + γ V(s')
actor:  maximise exp(A / λ) log π(logged a | s),  A = Q_target(s, logged a) − V(s)
"""

from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor

from reverie.algos.actors import GaussianActor
from reverie.algos.learner import Batch, Learner, Setup
from reverie.algos.losses import advantage_weights, expectile_loss, td_loss
from reverie.algos.models import Critics, Model
from reverie.algos.settings import WeightedActorSettings
from reverie.runtime.settings import Positive, Real


class IQLSettings(WeightedActorSettings):
    expectile: Annotated[Real, Field(gt=0, lt=1)] = 0.8
    """0.5 values the logging policy; near 1, the best logged actions"""
    advantage_temperature: Positive = 1.5


class IQL(Learner[IQLSettings]):
    name = "iql"
    continuous = True
    Settings = IQLSettings
    recordable = True

    def __init__(self, setup: Setup[IQLSettings]) -> None:
        super().__init__(setup)
        self.actor, self.critic = GaussianActor(setup), Critics(setup)
        self.state_value = Model(setup, "state value", setup.problem.state_width, 1)
        self.expectile = setup.column("expectile")
        self.temperature = setup.column("advantage_temperature")

    def update(self, batch: Batch) -> Tensor:
        with torch.no_grad():
            logged_value = self.critic.joint(batch.state, batch.action, target=True)
            next_value = self.state_value(batch.next_state).squeeze(-1)

        state_value = self.state_value(batch.state).squeeze(-1)
        self.state_value.minimise(expectile_loss(state_value, logged_value, self.expectile))

        values = self.critic.each(batch.state, batch.action)
        loss = td_loss(values, reward=batch.reward, discount=batch.discount, next_value=next_value)
        self.critic.minimise(loss, batch.weight)

        weights = advantage_weights(logged_value - state_value.detach(), self.temperature)
        self.actor.minimise(-self.actor.log_density(batch.state, batch.action), weights)
        return loss.detach()

    def prefer(self, state: Tensor, candidates: Tensor | None = None) -> Tensor:
        return self.actor.mode(state)

    def value(self, state: Tensor, action: Tensor, candidates: Tensor | None = None) -> Tensor:
        return self.critic.unscaled(state, action)
