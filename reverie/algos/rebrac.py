"""ReBRAC (Tarasov, Kurenkov, Nikulin and Kolesnikov 2023): TD3+BC, with the pull in both parts.

    critic: r + γ (Q_target(s', a') − β₂ (a' − logged a')²),  a' = π_target(s') + clipped noise
    actor:  minimise −Q(s, π(s)) / mean |Q| + β₁ (π(s) − logged a)²,  every second update

Its networks are deeper than TD3+BC's, and its critics have LayerNorm.
"""

import torch
from torch import Tensor

from reverie.algos.learner import Batch, Learner, Setup
from reverie.algos.losses import td_loss
from reverie.algos.models import Critics, TargetedModel
from reverie.algos.td3_bc import ACTOR_DELAY, TD3BCSettings, cloning_actor_step, smoothed_action
from reverie.runtime.settings import Count, NonNegative


class ReBRACSettings(TD3BCSettings):
    critic_bc_weight: NonNegative = 0.001
    """charge in the critic's target for leaving the next logged action"""
    bc_weight: NonNegative = 0.04
    hidden: tuple[Count, ...] = (64, 64, 64)
    layer_norm: bool = True


class ReBRAC(Learner[ReBRACSettings]):
    name = "rebrac"
    continuous = True
    Settings = ReBRACSettings
    recordable = True

    def __init__(self, setup: Setup[ReBRACSettings]) -> None:
        super().__init__(setup)
        self.actor = TargetedModel(setup, "actor", setup.problem.state_width, setup.problem.actions)
        self.critic = Critics(setup)
        self.bc_weight = setup.column("bc_weight")
        self.critic_bc_weight = setup.column("critic_bc_weight")

    def update(self, batch: Batch) -> Tensor:
        assert batch.next_action is not None
        with torch.no_grad():
            noise = self.noise(*batch.action.shape[1:])
            next_action = smoothed_action(self.actor, batch.next_state, noise)
            departure = (next_action - batch.next_action).nan_to_num(0).square().mean(-1)
            next_value = self.critic.joint(batch.next_state, next_action, target=True)
            next_value -= self.critic_bc_weight * departure

        values = self.critic.each(batch.state, batch.action)
        loss = td_loss(values, reward=batch.reward, discount=batch.discount, next_value=next_value)
        self.critic.minimise(loss, batch.weight)

        if self.phase() == 0:
            cloning_actor_step(self.actor, self.critic, batch, self.bc_weight)
        return loss.detach()

    def phase(self) -> int:
        return self.critic.optimiser.steps % ACTOR_DELAY

    def prefer(self, state: Tensor, candidates: Tensor | None = None) -> Tensor:
        return self.actor(state).tanh()

    def value(self, state: Tensor, action: Tensor, candidates: Tensor | None = None) -> Tensor:
        return self.critic.unscaled(state, action)
