"""Conservative Q-learning, CQL(H) (Kumar, Zhou, Tucker and Levine 2020).

    L = TD loss + w (log Σ_a exp Q(s, a) − Q(s, logged a))

With discrete actions the sum is exact, on top of double DQN. With continuous ones it is an
importance-sampled integral over uniform and policy actions, on top of SAC with no entropy in the
backup.
"""

import math

import torch
from torch import Tensor

from reverie.algos.actors import GaussianActor
from reverie.algos.dqn import q_learning_step, q_values
from reverie.algos.learner import Batch, Learner, Setup
from reverie.algos.losses import take, td_loss
from reverie.algos.models import ActionValues, Critics, pair_up
from reverie.algos.sac import SACSettings, Temperature, soft_actor_step
from reverie.algos.settings import QSettings
from reverie.runtime.settings import Count, NonNegative


class DiscreteCQLSettings(QSettings):
    cql_weight: NonNegative = 0.1


class DiscreteCQL(Learner[DiscreteCQLSettings]):
    name = "cql"
    Settings = DiscreteCQLSettings
    recordable = True

    def __init__(self, setup: Setup[DiscreteCQLSettings]) -> None:
        super().__init__(setup)
        self.critic = ActionValues(setup)
        self.cql_weight = setup.column("cql_weight")

    def update(self, batch: Batch) -> Tensor:
        return q_learning_step(self.critic, batch, self.settings.double, self.cql_weight)

    def prefer(self, state: Tensor, candidates: Tensor | None = None) -> Tensor:
        return q_values(self.critic, state, candidates) / self.setup.problem.reward_scale

    def value(self, state: Tensor, action: Tensor, candidates: Tensor | None = None) -> Tensor:
        return take(self.prefer(state, candidates), action)


class CQLSettings(SACSettings):
    cql_weight: NonNegative = 0.05
    cql_samples: Count = 2
    """uniform actions, and as many of the policy's, for each state"""


class CQL(Learner[CQLSettings]):
    name = "cql"
    continuous = True
    Settings = CQLSettings
    recordable = True

    def __init__(self, setup: Setup[CQLSettings]) -> None:
        super().__init__(setup)
        self.actor = GaussianActor(setup)
        self.critic = Critics(setup)
        self.alpha = Temperature(setup)
        self.cql_weight = setup.column("cql_weight")

    def update(self, batch: Batch) -> Tensor:
        next_noise, noise = self.noise(2, *batch.action.shape[1:]).unbind(1)
        with torch.no_grad():
            next_action, _ = self.actor.sample_squashed(batch.next_state, next_noise)
            next_value = self.critic.joint(batch.next_state, next_action, target=True)
            proposals, log_density = self._propose(batch.state)

        actions = torch.cat([batch.action[:, :, None], proposals], 2)
        values = self.critic.outputs(pair_up(batch.state, actions), target=False)
        values = values.reshape(-1, *actions.shape[:3])  # [critics, members, batch, 1 + proposals]
        logged, proposed = values[..., 0], values[..., 1:]
        loss = td_loss(logged, reward=batch.reward, discount=batch.discount, next_value=next_value)
        conservatism = (proposed - log_density).logsumexp(-1) - logged
        self.critic.minimise(loss + self.cql_weight * conservatism, batch.weight)

        soft_actor_step(self.actor, self.critic, self.alpha, batch.state, noise)
        return loss.detach()

    def prefer(self, state: Tensor, candidates: Tensor | None = None) -> Tensor:
        return self.actor.mode(state)

    def value(self, state: Tensor, action: Tensor, candidates: Tensor | None = None) -> Tensor:
        return self.critic.unscaled(state, action)

    def _propose(self, state: Tensor) -> tuple[Tensor, Tensor]:
        """Actions [members, batch, proposals, size], and the log density each was drawn with."""
        size = self.setup.problem.actions
        noise = self.noise(2, self.settings.cql_samples, state.shape[1], size).movedim(0, 2)
        drawn, log_density = self.actor.sample_squashed(state, noise[0])
        uniform = torch.erf(noise[1] / math.sqrt(2))
        flat = torch.full_like(log_density, -size * math.log(2))
        return torch.cat([drawn, uniform]).movedim(0, 2), torch.cat([log_density, flat]).movedim(
            0, 2
        )
