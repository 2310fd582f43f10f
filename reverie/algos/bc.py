"""Behaviour cloning (Pomerleau 1989): predict the logged action, and ignore the rewards.

Discrete actions are fitted by cross-entropy over the legal ones, continuous ones by squared error.
"""

from torch import Tensor

from reverie.algos.learner import Batch, Learner, Setup
from reverie.algos.losses import log_loss
from reverie.algos.models import Model, pair_up
from reverie.algos.settings import ActingSettings, AlgoSettings


class DiscreteBCSettings(AlgoSettings, ActingSettings):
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

    def update(self, batch: Batch) -> Tensor:
        loss = log_loss(self.prefer(batch.state, batch.candidates), batch.action, batch.legal)
        self.actor.minimise(loss)
        return loss.detach()

    def prefer(self, state: Tensor, candidates: Tensor | None = None) -> Tensor:
        if candidates is None:
            return self.actor(state)
        return self.actor(pair_up(state, candidates)).view(candidates.shape[:3])


class BC(Learner[AlgoSettings]):
    name = "bc"
    continuous = True
    Settings = AlgoSettings
    recordable = True

    def __init__(self, setup: Setup[AlgoSettings]) -> None:
        super().__init__(setup)
        self.actor = Model(setup, "actor", setup.problem.state_width, setup.problem.actions)

    def update(self, batch: Batch) -> Tensor:
        loss = (self.prefer(batch.state) - batch.action).square().mean(-1)
        self.actor.minimise(loss)
        return loss.detach()

    def prefer(self, state: Tensor, candidates: Tensor | None = None) -> Tensor:
        return self.actor(state).tanh()
