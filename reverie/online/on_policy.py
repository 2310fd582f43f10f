"""Rounds of on-policy updates, from the steps gathered since the last."""

import numpy as np
import torch
from torch import Tensor

from reverie.algos.learner import Batch, OnPolicy
from reverie.algos.ppo import OnPolicyLearner
from reverie.dataset.episodes import Episodes
from reverie.online.params import ReplayParams
from reverie.online.replay import NOWHERE
from reverie.online.trainer import OnlineTrainer
from reverie.training.rewards import accumulate


class OnPolicyTrainer(OnlineTrainer):
    """Feeds each step to the learner in one round of updates, and never again."""

    learner: OnPolicyLearner

    def preload(self, episodes: Episodes) -> None:
        """Another policy's episodes are of no use."""

    def learn(self, rng: np.random.Generator, at_most: float) -> list[Tensor]:
        settings = self.learner.settings
        if self._unlearned < settings.rollout_steps:
            return []
        at = np.flatnonzero(self.replay.usable)
        whole = next(self.transitions().batches(at[None, None], self.learner.setup))
        whole = whole._replace(on_policy=self._targets(whole, at))
        # The newest step of each lane goes too: the policy that drew it is about to change.
        self.replay.usable[at], self._before[:], self._unlearned = False, NOWHERE, 0

        pieces = max(1, len(at) // settings.batch_size)
        passes = [np.array_split(rng.permutation(len(at)), pieces) for _ in range(settings.passes)]
        batches = [torch.from_numpy(rows) for each in passes for rows in each]
        losses = []
        for rows in batches[: int(min(len(batches), at_most))]:
            losses.append(self.learner.step(whole.at(rows.to(whole.reward.device))))
        self.updates += len(losses)
        return losses

    @torch.no_grad()
    def _targets(self, whole: Batch, at: np.ndarray) -> OnPolicy:
        """Generalised advantage estimation (Schulman et al. 2016), as far as each lane got."""
        learner = self.learner
        value, next_value = learner.state_value(whole.state), learner.state_value(whole.next_state)
        surprise, carried = np.zeros((2, len(self.replay.usable)), np.float32)
        surprise[at] = (whole.reward + whole.discount * next_value - value)[0].cpu()
        carried[at] = whole.discount[0].cpu() * learner.settings.gae_lambda
        advantage = value.new_tensor(accumulate(surprise, carried, self.replay.following)[None, at])
        standardised = (advantage - advantage.mean()) / (advantage.std(correction=0) + 1e-8)
        return OnPolicy(learner.log_probability(whole)[0], standardised, value + advantage)

    def _replay_params(self) -> ReplayParams:
        # An episode of one step takes two positions.
        return ReplayParams(
            capacity=2 * self.learner.settings.rollout_steps + 8 * self.params.lanes
        )
