"""TD3+BC (Fujimoto and Gu 2021).

    critic: r + γ Q_target(s', π_target(s') + clipped noise)
    actor:  minimise −Q(s, π(s)) / mean |Q| + w (π(s) − logged a)²,  every second update

The paper's α is 1 / w. At w = 0 this is TD3, which suits logs that cover every action.
"""

import torch
from torch import Tensor

from reverie.algos.learner import Batch, Learner, Setup
from reverie.algos.losses import td_loss
from reverie.algos.models import Critics, TargetedModel
from reverie.algos.settings import ValueSettings
from reverie.runtime.settings import NonNegative

SMOOTHING, SMOOTHING_CLIP, ACTOR_DELAY = 0.2, 0.5, 2


class TD3BCSettings(ValueSettings):
    bc_weight: NonNegative = 0.4
    """pull towards the logged action; 0 is plain TD3"""


class TD3BC(Learner[TD3BCSettings]):
    name = "td3_bc"
    continuous = True
    Settings = TD3BCSettings
    recordable = True

    def __init__(self, setup: Setup[TD3BCSettings]) -> None:
        super().__init__(setup)
        self.actor = TargetedModel(setup, "actor", setup.problem.state_width, setup.problem.actions)
        self.critic = Critics(setup)
        self.bc_weight = setup.column("bc_weight")

    def update(self, batch: Batch) -> Tensor:
        with torch.no_grad():
            noise = self.noise(*batch.action.shape[1:])
            next_action = smoothed_action(self.actor, batch.next_state, noise)
            next_value = self.critic.joint(batch.next_state, next_action, target=True)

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


def smoothed_action(actor: TargetedModel, state: Tensor, noise: Tensor) -> Tensor:
    jitter = (SMOOTHING * noise).clamp(-SMOOTHING_CLIP, SMOOTHING_CLIP)
    return (actor.target(state).tanh() + jitter).clamp(-1, 1)


def cloning_actor_step(actor: TargetedModel, critic: Critics, batch: Batch, weight: Tensor) -> None:
    action = actor(batch.state).tanh()
    value = critic.joint(batch.state, action)
    size = value.detach().abs().mean(-1, keepdim=True) + 1e-8
    cloning = (action - batch.action).square().mean(-1)
    actor.minimise(weight * cloning - value / size)
