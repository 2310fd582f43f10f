"""QR-DQN (Dabney, Rowland, Bellemare and Munos 2018): quantiles θ of the return.

    a' = argmax over allowed a of mean θ(s', a)
    L  = quantile Huber loss of θ(s, a) against r + γ θ_target(s', a')

The CQL term applies to the quantiles' means.
"""

import torch
from torch import Tensor

from reverie.algos.learner import Batch, Learner, Setup
from reverie.algos.losses import backup_action, log_loss, quantile_loss, take, take_distribution
from reverie.algos.models import ActionValues
from reverie.algos.settings import QSettings
from reverie.runtime.settings import Count, NonNegative


class QRDQNSettings(QSettings):
    quantiles: Count = 8
    """how many describe the distribution of returns"""
    cql_weight: NonNegative = 0.01


class QRDQN(Learner[QRDQNSettings]):
    name = "qr_dqn"
    Settings = QRDQNSettings
    recordable = True

    def __init__(self, setup: Setup[QRDQNSettings]) -> None:
        super().__init__(setup)
        self.critic = ActionValues(setup, self.settings.quantiles)
        self.cql_weight = setup.column("cql_weight")

    def update(self, batch: Batch) -> Tensor:
        critic = self.critic
        with torch.no_grad():
            following = critic.each(batch.next_state, batch.next_candidates, target=True)
            chooser = (
                self.prefer(batch.next_state, batch.next_candidates)
                if self.settings.double
                else critic.combine(following.mean(-1))
            )
            next_action = backup_action(chooser, batch.next_allowed, batch.next_action)
            following = take_distribution(following, next_action)
            following = critic.combine_distributions(following, following.mean(-1))
            targets = batch.reward[..., None] + batch.discount[..., None] * following

        quantiles = critic.each(batch.state, batch.candidates)
        loss = quantile_loss(take_distribution(quantiles, batch.action), targets)
        conservatism = log_loss(quantiles.mean(-1), batch.action, batch.legal)
        critic.minimise(loss.addcmul(self.cql_weight, conservatism), batch.weight)
        return loss.detach()

    def prefer(self, state: Tensor, candidates: Tensor | None = None) -> Tensor:
        means = self.critic.each(state, candidates).mean(-1)
        return self.critic.combine(means) / self.setup.problem.reward_scale

    def value(self, state: Tensor, action: Tensor, candidates: Tensor | None = None) -> Tensor:
        return take(self.prefer(state, candidates), action)
