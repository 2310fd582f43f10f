"""What happens between steps: experience goes into a buffer, and the learner is updated from it."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from reverie.agent import Agent
from reverie.algos.learner import MEMBERS, Batch, OnPolicy
from reverie.algos.ppo import OnPolicyLearner
from reverie.dataset.episodes import Episodes
from reverie.envs.rollout import Step
from reverie.evaluation.support import Support
from reverie.online.params import LoopParams, ReplayParams
from reverie.online.replay import NOWHERE, Replay
from reverie.runtime.errors import ReverieError
from reverie.training.batches import Transitions, bootstrap_shares
from reverie.training.rewards import accumulate, shaped


class Teacher:
    """Feeds an off-policy learner from a replay buffer.

    Given a `support`, steps are penalised as they were offline, in units of `reward_size`.
    """

    def __init__(
        self,
        agent: Agent,
        params: LoopParams,
        support: Support | None = None,
        reward_size: float = 0.0,
    ) -> None:
        self.agent, self.params, self.learner = agent, params, agent.learner
        self._support, self._reward_size = support, reward_size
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
            rows = self._rows(
                chunk.observation,
                chunk.action,
                chunk.reward,
                chunk.terminals(),
                closing,
                chunk.legal,
                chunk.candidates,
            )
            rows["signals"][:, 1] = np.roll(self._straying(chunk.observation), -1)
            self.replay.add_episodes(rows, complete)

    def observe(self, state: Tensor, step: Step) -> None:
        now, states, linked = (
            step.situation,
            self.agent.memory.for_storage(state),
            self._before != NOWHERE,
        )
        if self._support is not None and linked.any():
            self.replay.columns["signals"][self._before[linked], 1] = self._straying(states[linked])
        rows = self._rows(
            states,
            step.choice.action,
            step.reward,
            step.terminated,
            step.closing,
            now.legal,
            now.candidates,
        )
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
        batches = self._transitions().batches(at, self.learner.setup, weight)
        losses = [self.learner.update(batch) for batch in batches]
        if weight is not None:
            for rows, loss in zip(at, losses, strict=True):
                by_row = loss.squeeze(MEMBERS).reshape(-1, rows.size).mean(0)
                self.replay.reprioritise(rows[0], by_row.numpy(force=True))
        return losses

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
        terminated: np.ndarray,
        closing: np.ndarray,
        legal: np.ndarray | None,
        candidates: np.ndarray | None,
    ) -> dict[str, np.ndarray]:
        settings, imitator = self.learner.settings, self.agent.imitator
        signals = np.zeros((len(reward), 2), np.float32)
        signals[:, 0] = (
            shaped(reward, action, self.agent.spec.actions, settings)
            * self.learner.setup.problem.reward_scale
        )
        rows = {
            "state": states,
            "action": action,
            "signals": signals,
            "discounts": np.where(terminated, 0, settings.gamma).astype(np.float32),
            "closing": closing,
            "legal": legal,
            "candidates": candidates,
            "imitated": None
            if imitator is None
            else imitator.probabilities(states, legal, candidates),
        }
        return {name: column for name, column in rows.items() if column is not None}

    def _straying(self, states: np.ndarray) -> np.ndarray:
        if self._support is None:
            return np.zeros(len(states))
        return (
            self._support.penalty(states)
            * self._reward_size
            * self.learner.setup.problem.reward_scale
        )

    def _transitions(self) -> Transitions:
        replay, columns, device = (
            self.replay,
            self.replay.columns,
            self.learner.setup.placement.device,
        )
        states = torch.from_numpy(columns["state"])
        return Transitions(
            encoder=self.agent.memory.encoder,
            states=lambda at: self.agent.memory.recall(states, replay.previous, at.cpu()).to(
                device
            ),
            **{name: columns[name] for name in ("action", "signals", "discounts", "closing")},
            **{name: columns.get(name) for name in ("legal", "candidates", "imitated")},
            usable=replay.usable,
            shares=self._shares,
            following=replay.following,
        )


class OnPolicyTeacher(Teacher):
    """Feeds each step to the learner in one round of updates, and never again."""

    learner: OnPolicyLearner

    def preload(self, episodes: Episodes) -> None:
        """Another policy's episodes are of no use."""

    def learn(self, rng: np.random.Generator, at_most: float) -> list[Tensor]:
        learner, replay, settings = self.learner, self.replay, self.learner.settings
        if self._unlearned < settings.rollout_steps:
            return []
        at, self._unlearned = np.flatnonzero(replay.usable), 0
        whole = next(self._transitions().batches(at[None, None], learner.setup))
        with torch.no_grad():
            value, (old, _) = learner.state_value(whole.state), learner.log_probability(whole)
            surprise = whole.reward + whole.discount * learner.state_value(whole.next_state) - value
        # Generalised advantage estimation (Schulman et al. 2016), up to where each lane has got.
        surprises, carried = np.zeros((2, len(replay.usable)), np.float32)
        surprises[at], carried[at] = (
            surprise[0].cpu(),
            whole.discount[0].cpu() * settings.gae_lambda,
        )
        advantage = value.new_tensor(accumulate(surprises, carried, replay.following)[None, at])
        standardised = (advantage - advantage.mean()) / (advantage.std(correction=0) + 1e-8)
        on_policy = OnPolicy(old, standardised, value + advantage)
        replay.usable[at] = False
        # The newest step of each lane was drawn from the policy that is about to change.
        self._before[:] = NOWHERE

        pieces = max(1, len(at) // settings.batch_size)
        orders = [
            rows
            for _ in range(settings.passes)
            for rows in np.array_split(rng.permutation(len(at)), pieces)
        ]
        orders = orders[: int(min(len(orders), at_most))]
        self.updates += len(orders)
        return [
            learner.update(
                Batch(*_pick(whole, rows))._replace(on_policy=OnPolicy(*_pick(on_policy, rows)))
            )
            for rows in map(torch.from_numpy, orders)
        ]

    def _replay_params(self) -> ReplayParams:
        # An episode of one step takes two positions.
        return ReplayParams(
            capacity=2 * self.learner.settings.rollout_steps + 8 * self.params.lanes
        )


def _pick(columns: tuple[Any, ...], rows: Tensor) -> list[Any]:
    return [
        None if each is None else each.index_select(1, rows.to(each.device)) for each in columns
    ]
