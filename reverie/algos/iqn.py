"""Implicit quantile networks (Dabney, Ostrovski, Silver and Munos 2018): Z_τ at any level τ.

    Z_τ(s, ·) = f(ψ(s) ⊙ φ(τ)),  φ(τ) = relu(linear(cos π i τ))
    a' = argmax over allowed a of the mean of Z_τ(s', a) over τ < η
    L  = quantile Huber loss of Z_τ(s, a) against r + γ Z_target,τ'(s', a'),  τ, τ' ~ U(0, 1)

With η below 1 it acts on the worst returns alone (CVaR). The CQL term applies to the means.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Annotated, Any

import torch
from pydantic import Field
from torch import Tensor

from reverie.algos.learner import Batch, Learner, Setup
from reverie.algos.losses import (
    backup_action,
    log_loss,
    midpoints,
    quantile_loss,
    take,
    take_distribution,
)
from reverie.algos.models import ActionValues
from reverie.algos.qr_dqn import QRDQNSettings
from reverie.nets.affine import affine
from reverie.nets.network import Layer, Network
from reverie.runtime.settings import Count, Share

COSINES = 16


class IQNSettings(QRDQNSettings):
    worst_share: Annotated[Share, Field(gt=0)] = 1.0
    """act on the mean of this worst share of the returns; 0.1 is the worst tenth"""
    hidden: Annotated[tuple[Count, ...], Field(min_length=1)] = (64, 64)


class QuantileNetwork(Network):
    """Its inputs start with so many levels, and each output comes once for each of them."""

    def __init__(self, levels: int, *arguments: Any) -> None:
        self._levels = levels
        super().__init__(*arguments)

    def _layout(self, sizes: Sequence[int]) -> list[tuple[int, int]]:
        return [*super()._layout([*sizes[:-1], sizes[-1] // self._levels]), (COSINES, sizes[1])]

    def _forward(self, x: Tensor, layers: list[Layer]) -> Tensor:
        levels, state = x.tensor_split([self._levels], -1)
        state, (psi, *hidden, last, phi) = self._seen(state, layers)
        frequencies = math.pi * torch.arange(COSINES, device=x.device, dtype=x.dtype)
        embedded = affine((levels.flatten(1)[..., None] * frequencies).cos(), *phi).relu_()
        joined = self._activate(state, psi)[:, :, None] * embedded.unflatten(1, (-1, self._levels))
        outputs = affine(reduce(self._activate, hidden, joined.flatten(1, 2)), *last)
        return outputs.unflatten(1, (-1, self._levels)).mT.flatten(2)


class Quantiles(ActionValues):
    def architecture(self, setup: Setup) -> Callable[..., Network]:
        return partial(QuantileNetwork, setup.settings.quantiles)

    def at(
        self, levels: Tensor, state: Tensor, candidates: Tensor | None, target: bool = False
    ) -> Tensor:
        """[critics, members, batch, actions, levels]."""
        levels = levels.expand(*state.shape[:2], -1)
        return self.each(torch.cat([levels, state], -1), candidates, target)


class IQN(Learner[IQNSettings]):
    name = "iqn"
    Settings = IQNSettings
    recordable = True

    def __init__(self, setup: Setup[IQNSettings]) -> None:
        super().__init__(setup)
        self.critic = Quantiles(setup, self.settings.quantiles)
        self.cql_weight = setup.column("cql_weight")
        self._even = midpoints(self.settings.quantiles, setup.placement.device)
        self._worst = self.settings.worst_share * self._even

    def update(self, batch: Batch) -> Tensor:
        critic, shape = self.critic, (batch.state.shape[1], self.settings.quantiles)
        levels, next_levels = torch.special.ndtr(self.noise(2, *shape)).unbind(1)
        with torch.no_grad():
            onward = batch.next_state, batch.next_candidates
            chooser = self._mean(self._worst, *onward, target=not self.settings.double)
            next_action = backup_action(chooser, batch.next_allowed, batch.next_action)
            following = take_distribution(critic.at(next_levels, *onward, target=True), next_action)
            following = critic.combine_distributions(following, following.mean(-1))
            targets = batch.reward[..., None] + batch.discount[..., None] * following

        quantiles = critic.at(levels, batch.state, batch.candidates)
        loss = quantile_loss(take_distribution(quantiles, batch.action), targets, levels)
        conservatism = log_loss(quantiles.mean(-1), batch.action, batch.legal)
        critic.minimise(loss.addcmul(self.cql_weight, conservatism), batch.weight)
        return loss.detach()

    def prefer(self, state: Tensor, candidates: Tensor | None = None) -> Tensor:
        return self._mean(self._worst, state, candidates) / self.setup.problem.reward_scale

    def value(self, state: Tensor, action: Tensor, candidates: Tensor | None = None) -> Tensor:
        means = self._mean(self._even, state, candidates)
        return take(means, action) / self.setup.problem.reward_scale

    def _mean(
        self, levels: Tensor, state: Tensor, candidates: Tensor | None, target: bool = False
    ) -> Tensor:
        return self.critic.combine(self.critic.at(levels, state, candidates, target).mean(-1))
