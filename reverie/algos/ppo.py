"""Proximal policy optimisation (Schulman et al. 2017), the on-policy learner.

    actor:  maximise min(ρ A, clip(ρ, 1 − ε, 1 + ε) A) + c · entropy,  ρ = π(a | s) / π_old(a | s)
    critic: regress V(s) on V_old(s) + A

A is the generalised advantage estimate, which the online loop puts in each batch.
"""

from abc import abstractmethod

from torch import Tensor

from reverie.algos.actors import GaussianActor
from reverie.algos.learner import Batch, Learner, Setup
from reverie.algos.losses import clipped_surrogate, gaussian_log_density, masked, take
from reverie.algos.models import Model, pair_up
from reverie.algos.settings import ActingSettings, CriticSettings
from reverie.runtime.settings import Count, NonNegative, Positive, Share


class PPOSettings(CriticSettings):
    rollout_steps: Count = 1024
    """steps gathered before each round of updates"""
    passes: Count = 10
    """over those steps"""
    gae_lambda: Share = 0.95
    """0 trusts the critic, and 1 the rewards"""
    clip_ratio: Positive = 0.2
    """how far one round may move an action's probability"""
    entropy_bonus: NonNegative = 0.0
    """keeps the policy exploring"""
    learning_rate: Positive = 1e-3
    clip_gradient: Positive | None = 0.5


class DiscretePPOSettings(PPOSettings, ActingSettings):
    pass


class OnPolicyLearner(Learner[PPOSettings]):
    """All of PPO but the form of its policy."""

    actor: Model

    def __init__(self, setup: Setup[PPOSettings]) -> None:
        super().__init__(setup)
        self.critic = Model(setup, "critic", setup.problem.state_width, 1)

    @abstractmethod
    def log_probability(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """Of the batch's actions, up to a term that the weights do not affect; and the entropy."""

    def state_value(self, state: Tensor) -> Tensor:
        return self.critic(state).squeeze(-1)

    def update(self, batch: Batch) -> Tensor:
        assert batch.on_policy is not None
        old, advantage, target, *_ = batch.on_policy
        log_probability, entropy = self.log_probability(batch)
        surrogate = clipped_surrogate(log_probability - old, advantage, self.settings.clip_ratio)
        self.actor.minimise(surrogate - self.settings.entropy_bonus * entropy)

        loss = (self.state_value(batch.state) - target).square()
        self.critic.minimise(loss)
        return loss.detach()


class DiscretePPO(OnPolicyLearner):
    name = "ppo"
    Settings = DiscretePPOSettings
    recordable = True

    def __init__(self, setup: Setup[PPOSettings]) -> None:
        super().__init__(setup)
        problem = setup.problem
        outputs = 1 if problem.action_features else problem.actions
        self.actor = Model(setup, "actor", problem.state_width + problem.action_features, outputs)

    def log_probability(self, batch: Batch) -> tuple[Tensor, Tensor]:
        logs = masked(self.prefer(batch.state, batch.candidates), batch.legal).log_softmax(-1)
        return take(logs, batch.action), -(logs.exp() * logs.clamp(min=-1e9)).sum(-1)

    def prefer(self, state: Tensor, candidates: Tensor | None = None) -> Tensor:
        if candidates is None:
            return self.actor(state)
        return self.actor(pair_up(state, candidates)).view(candidates.shape[:3])


class PPO(OnPolicyLearner):
    name = "ppo"
    continuous = True
    Settings = PPOSettings
    recordable = True
    actor: GaussianActor

    def __init__(self, setup: Setup[PPOSettings]) -> None:
        super().__init__(setup)
        self.actor = GaussianActor(setup)

    def log_probability(self, batch: Batch) -> tuple[Tensor, Tensor]:
        mean, log_sigma = self.actor.distribution(batch.state)
        deviations = (batch.action.clamp(-1 + 1e-6, 1 - 1e-6).atanh() - mean) * (-log_sigma).exp()
        return gaussian_log_density(deviations, log_sigma), log_sigma.sum(-1)

    def prefer(self, state: Tensor, candidates: Tensor | None = None) -> Tensor:
        return self.actor.mode(state)
