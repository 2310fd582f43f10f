"""Behaviour cloning (Pomerleau 1989): predict the logged action, and ignore the rewards.

Discrete actions are fitted by cross-entropy over the legal ones, continuous ones by squared error.
A clone that sees its last action may learn to repeat it, and then misses the few rows at which the
logging policy changed course (de Haan, Jayaraman and Levine 2019). So it can be kept from the past.
"""

import torch
from torch import Tensor

from reverie.algos.learner import Batch, Learner, Setup
from reverie.algos.losses import log_loss
from reverie.algos.models import Model, pair_up
from reverie.algos.settings import ActingSettings, AlgoSettings


class BCSettings(AlgoSettings):
    remember: bool = True
    """false imitates from the current observation alone"""


class DiscreteBCSettings(BCSettings, ActingSettings):
    pass


class DiscreteBC(Learner[DiscreteBCSettings]):
    name = "bc"
    Settings = DiscreteBCSettings
    recordable = True

    def __init__(self, setup: Setup[DiscreteBCSettings]) -> None:
        super().__init__(setup)
        problem = setup.problem
        outputs = 1 if problem.action_features else problem.actions
        self.actor = Model(setup, "actor", problem.state_width + problem.action_features, outputs)
        self._seen = _seen(setup)

    def update(self, batch: Batch) -> Tensor:
        loss = log_loss(self.prefer(batch.state, batch.candidates), batch.action, batch.legal)
        self.actor.minimise(loss)
        return loss.detach()

    def prefer(self, state: Tensor, candidates: Tensor | None = None) -> Tensor:
        state = state if self._seen is None else state * self._seen
        if candidates is None:
            return self.actor(state)
        return self.actor(pair_up(state, candidates)).view(candidates.shape[:3])


class BC(Learner[BCSettings]):
    name = "bc"
    continuous = True
    Settings = BCSettings
    recordable = True

    def __init__(self, setup: Setup[BCSettings]) -> None:
        super().__init__(setup)
        self.actor = Model(setup, "actor", setup.problem.state_width, setup.problem.actions)
        self._seen = _seen(setup)

    def update(self, batch: Batch) -> Tensor:
        loss = (self.prefer(batch.state) - batch.action).square().mean(-1)
        self.actor.minimise(loss)
        return loss.detach()

    def prefer(self, state: Tensor, candidates: Tensor | None = None) -> Tensor:
        return self.actor(state if self._seen is None else state * self._seen).tanh()


def _seen(setup: Setup[BCSettings]) -> Tensor | None:
    """1 for each entry of the state that the clone may read, unless that is all of them."""
    if setup.settings.remember or not setup.problem.past:
        return None
    seen = torch.ones(setup.problem.state_width, device=setup.placement.device)
    seen[list(setup.problem.past)] = 0
    return seen
