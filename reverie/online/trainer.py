"""What happens between steps: experience goes into a buffer, and the learner is updated from it."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from reverie.algos.learner import MEMBERS
from reverie.dataset.episodes import Episodes
from reverie.envs.rollout import Step
from reverie.online.params import LoopParams, ReplayParams
from reverie.online.replay import NOWHERE, Replay
from reverie.policy.agent import Agent
from reverie.runtime.errors import ReverieError
from reverie.training.batches import Transitions, bootstrap_shares
from reverie.training.rewards import shaped
from reverie.training.support_penalty import SupportPenalty


class OnlineTrainer:
    """Feeds an off-policy learner from a replay buffer.

    Given a `support`, steps are penalised as they were offline, in units of `reward_size`.
    """

    def __init__(
        self,
        agent: Agent,
        params: LoopParams,
        support: SupportPenalty | None = None,
        reward_size: float = 0.0,
    ) -> None:
        self.agent, self.params, self.learner = agent, params, agent.learner
        self.support, self.reward_size = support, reward_size
        self.replay = Replay(self._replay_params())
        self._shares = bootstrap_shares(self.learner.settings, len(self.replay.usable))
        self._before = np.full(params.lanes, NOWHERE)
        self.updates = self._unlearned = 0
        self._owed = 0.0

    def preload(self, episodes: Episodes) -> None:
        """Episodes with states for observations."""
        for chunk in episodes.chunks():
            closing, complete = np.zeros((2, len(chunk.reward)), bool)
            closing[chunk.ends], complete[chunk.complete_steps()] = True, True
            options = chunk.options(slice(None))
            rows = self._rows(chunk.observation, chunk.action, chunk.reward, *options)
            rows |= {"discounts": chunk.discounts(self.learner.settings.gamma), "closing": closing}
            rows["signals"][:, 1] = np.roll(self._support_penalty(chunk.observation), -1)
            self.replay.add_episodes(rows, complete)

    def observe(self, state: Tensor, step: Step) -> None:
        states, linked = self.agent.memory.for_storage(state), self._before != NOWHERE
        if self.support is not None and linked.any():
            self.replay.columns["signals"][self._before[linked], 1] = self._support_penalty(
                states[linked]
            )
        now, discounts = step.situation, np.where(step.terminated, 0, self.learner.settings.gamma)
        rows = self._rows(states, step.choice.action, step.reward, now.legal, now.candidates)
        rows |= {"discounts": discounts.astype(np.float32), "closing": step.closing}
        self._before = self.replay.add_step(rows, self._before)
        self._unlearned += int(linked.sum())

    def learn(self, rng: np.random.Generator, at_most: float) -> list[Tensor]:
        """Make the updates that are due, if any. Returns their losses."""
        if self._unlearned < self.params.update_interval:
            return []
        self._owed += self._unlearned * self.params.updates_per_step
        count, self._unlearned = int(min(self._owed, at_most)), 0
        self._owed -= count
        self.updates += count
        at, weight = self.replay.draw((count, 1, self.learner.settings.batch_size), rng)
        batches = self.transitions().batches(at, self.learner.setup, weight)
        losses = [self.learner.step(batch) for batch in batches]
        if weight is not None:
            for rows, loss in zip(at, losses, strict=True):
                by_row = loss.squeeze(MEMBERS).reshape(-1, rows.size).mean(0)
                self.replay.reprioritise(rows[0], by_row.numpy(force=True))
        return losses

    def transitions(self) -> Transitions:
        replay, columns, memory = self.replay, self.replay.columns, self.agent.memory
        states, device = torch.from_numpy(columns["state"]), self.learner.setup.placement.device
        return Transitions(
            encoder=memory.encoder,
            states=lambda at: memory.recall(states, replay.previous, at.cpu()).to(device),
            action=columns["action"],
            signals=columns["signals"],
            discounts=columns["discounts"],
            usable=replay.usable,
            closing=columns["closing"],
            legal=columns.get("legal"),
            candidates=columns.get("candidates"),
            imitated=columns.get("imitated"),
            shares=self._shares,
            following=replay.following,
        )

    def snapshot(self) -> dict[str, Any]:
        counters = [self.updates, self._unlearned, self._owed]
        return {
            "learner": self.learner.snapshot(),
            "replay": self.replay.snapshot(),
            "counters": counters,
        }

    def restore(self, saved: dict[str, Any]) -> None:
        """The simulators start anew, so the episodes that were under way are left as they stand."""
        self.learner.restore(saved["learner"])
        self.replay.restore(saved["replay"])
        self.updates, self._unlearned, self._owed = saved["counters"]

    def _replay_params(self) -> ReplayParams:
        if self.params.replay.capacity < 4 * self.params.lanes:
            raise ReverieError("replay.capacity must be at least four times the number of lanes.")
        return self.params.replay

    def _rows(
        self,
        states: np.ndarray,
        action: np.ndarray,
        reward: np.ndarray,
        legal: np.ndarray | None,
        candidates: np.ndarray | None,
    ) -> dict[str, np.ndarray]:
        reward = shaped(reward, action, self.agent.spec.actions, self.learner.settings)
        signals = np.zeros((len(reward), 2), np.float32)
        signals[:, 0] = reward * self.learner.setup.problem.reward_scale
        optional = {"legal": legal, "candidates": candidates}
        if self.agent.imitator is not None:
            optional["imitated"] = self.agent.imitator.probabilities(states, legal, candidates)
        rows = {"state": states, "action": action, "signals": signals}
        return rows | {name: column for name, column in optional.items() if column is not None}

    def _support_penalty(self, states: np.ndarray) -> np.ndarray:
        if self.support is None:
            return np.zeros(len(states))
        unit = self.reward_size * self.learner.setup.problem.reward_scale
        return unit * self.support.penalty(states)
