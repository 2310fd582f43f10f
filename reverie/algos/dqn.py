"""Double DQN (van Hasselt, Guez and Silver 2016), batch-constrained and optionally conservative.

    a' = argmax over allowed a of Q(s', a)
    L  = huber(r + γ Q_target(s', a') − Q(s, a)) + w (log Σ exp Q(s, ·) − Q(s, a))

The batch says which actions are allowed: those that are legal and that BCQ keeps.
"""

import torch
from torch import Tensor

from reverie.algos.learner import Batch, Learner, Setup
from reverie.algos.losses import backup_action, log_loss, take, td_loss
from reverie.algos.models import ActionValues
from reverie.algos.settings import QSettings


class DQN(Learner[QSettings]):
    name = "dqn"
    Settings = QSettings
    recordable = True

    def __init__(self, setup: Setup[QSettings]) -> None:
        super().__init__(setup)
        self.critic = ActionValues(setup)
        self.cql_weight = setup.column_if_used("cql_weight")

    def update(self, batch: Batch) -> Tensor:
        return q_learning_step(self.critic, batch, self.settings.double, self.cql_weight)

    def prefer(self, state: Tensor, candidates: Tensor | None = None) -> Tensor:
        return q_values(self.critic, state, candidates) / self.setup.problem.reward_scale

    def value(self, state: Tensor, action: Tensor, candidates: Tensor | None = None) -> Tensor:
        return take(self.prefer(state, candidates), action)


def q_values(
    critic: ActionValues, state: Tensor, candidates: Tensor | None, target: bool = False
) -> Tensor:
    """[members, batch, actions]."""
    return critic.combine(critic.each(state, candidates, target).squeeze(-1))


def conservative(loss: Tensor, values: Tensor, batch: Batch, weight: Tensor | None) -> Tensor:
    """The loss with the CQL term added."""
    if weight is None:
        return loss
    return loss.addcmul(weight, log_loss(values, batch.action, batch.legal))


def q_learning_step(
    critic: ActionValues, batch: Batch, double: bool, cql_weight: Tensor | None
) -> Tensor:
    with torch.no_grad():
        next_values = q_values(critic, batch.next_state, batch.next_candidates, target=True)
        chooser = (
            q_values(critic, batch.next_state, batch.next_candidates) if double else next_values
        )
        next_value = take(
            next_values, backup_action(chooser, batch.next_allowed, batch.next_action)
        )

    values = critic.each(batch.state, batch.candidates).squeeze(-1)
    loss = td_loss(
        take(values, batch.action),
        reward=batch.reward,
        discount=batch.discount,
        next_value=next_value,
    )
    critic.minimise(conservative(loss, values, batch, cql_weight), batch.weight)
    return loss.detach()
