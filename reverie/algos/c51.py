"""C51 (Bellemare, Dabney and Munos 2017): a distribution of returns over fixed atoms z.

    a' = argmax over allowed a of Σ z p(z | s', a)
    L  = cross-entropy of p(· | s, a) against p_target(· | s', a'), moved to r + γ z and projected

The CQL term applies to the distributions' means.
"""

from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor

from reverie.algos.learner import Batch, Learner, Setup
from reverie.algos.losses import backup_action, log_loss, project, take, take_distribution
from reverie.algos.models import ActionValues
from reverie.algos.settings import QSettings
from reverie.runtime.errors import ReverieError
from reverie.runtime.settings import Count, Positive, Real, Share


class C51Settings(QSettings):
    atoms: Annotated[Count, Field(ge=2)] = 51
    """points in the distribution of returns"""
    value_min: Real | None = None
    """the lowest atom, as a discounted return; by default from the logs"""
    value_max: Real | None = None
    """the highest atom"""
    learning_rate: Positive = 5e-3
    tau: Annotated[Share, Field(gt=0)] = 0.1


class C51(Learner[C51Settings]):
    name = "c51"
    Settings = C51Settings
    recordable = True

    def __init__(self, setup: Setup[C51Settings]) -> None:
        super().__init__(setup)
        settings, problem = self.settings, setup.problem
        low, high = problem.value_range
        low = low if settings.value_min is None else settings.value_min * problem.reward_scale
        high = high if settings.value_max is None else settings.value_max * problem.reward_scale
        if low >= high:
            raise ReverieError("algo.value_min must be below algo.value_max. Set both, or neither.")
        self.support = torch.linspace(low, high, settings.atoms, device=setup.placement.device)
        self.critic = ActionValues(setup, settings.atoms)
        self.cql_weight = setup.column("cql_weight")

    def update(self, batch: Batch) -> Tensor:
        critic, support = self.critic, self.support
        with torch.no_grad():
            following = critic.each(batch.next_state, batch.next_candidates, target=True).softmax(
                -1
            )
            chooser = (
                self.prefer(batch.next_state, batch.next_candidates)
                if self.settings.double
                else critic.combine(following @ support)
            )
            next_action = backup_action(chooser, batch.next_allowed, batch.next_action)
            following = take_distribution(following, next_action)
            following = critic.combine_distributions(following, following @ support)
            moved = batch.reward[..., None] + batch.discount[..., None] * support
            target = project(moved, following, support)

        log_probabilities = critic.each(batch.state, batch.candidates).log_softmax(-1)
        loss = -(target * take_distribution(log_probabilities, batch.action)).sum(-1)
        conservatism = log_loss(log_probabilities.exp() @ support, batch.action, batch.legal)
        critic.minimise(loss.addcmul(self.cql_weight, conservatism), batch.weight)
        return loss.detach()

    def prefer(self, state: Tensor, candidates: Tensor | None = None) -> Tensor:
        means = self.critic.each(state, candidates).softmax(-1) @ self.support
        return self.critic.combine(means) / self.setup.problem.reward_scale

    def value(self, state: Tensor, action: Tensor, candidates: Tensor | None = None) -> Tensor:
        return take(self.prefer(state, candidates), action)
