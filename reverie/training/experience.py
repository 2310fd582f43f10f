"""The logs as a learner sees them. What depends only on the data is computed once."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Self

import numpy as np
import torch
from torch import Tensor

from reverie.algos.learner import Learner, Problem
from reverie.algos.settings import AlgoSettings
from reverie.dataset.columns import in_chunks, spilled
from reverie.dataset.episodes import Episodes, concatenate
from reverie.dataset.parquet import read_episodes
from reverie.dataset.spec import ParametricActions
from reverie.dataset.split import Part
from reverie.imitator.forest import PROBABILITIES, Forest
from reverie.imitator.groups import Imitated, at_positions
from reverie.memory.embedding import embed
from reverie.memory.memories import Memory
from reverie.memory.storage import EMBEDDED_MEMORY, load_memory
from reverie.policy.guardrails import Guard
from reverie.runtime.errors import ReverieError
from reverie.runtime.seeding import generator
from reverie.training.batches import Transitions, bootstrap_shares
from reverie.training.imagination import Imagination
from reverie.training.rewards import SCALED_SIZE, returns_to_go, shaped, span
from reverie.training.support_penalty import SupportPenalty

SAMPLE_STEPS = 100_000


@dataclass(frozen=True, eq=False)
class Embedded:
    """What the earlier stages made of the logs."""

    episodes: Episodes
    """With states for observations."""
    memory: Memory
    imitator: Forest | None
    probabilities: np.ndarray | None
    """As `fit_imitator` gave them."""
    imagination: Imagination | None = None
    guard: Guard | None = None
    guarded: np.ndarray | None = None
    """What its guardrails allow at each position."""

    @classmethod
    def load(cls, states: Path, imitator: Path) -> Self:
        forest, file = Forest.load(imitator), imitator / PROBABILITIES
        chances = None if forest is None else spilled(np.load(file, mmap_mode="r"))
        return cls(read_episodes(states), load_memory(states / EMBEDDED_MEMORY), forest, chances)

    @property
    def imitated(self) -> Imitated | None:
        """The imitator's probabilities at every position."""
        if self.imitator is None or self.probabilities is None:
            return self.probabilities
        return at_positions(self.imitator, self.probabilities, self.episodes.legal)

    @cached_property
    def sample(self) -> np.ndarray:
        """Training episodes that stand for all of them in statistics."""
        return self.episodes.draw(Part.TRAINING, SAMPLE_STEPS, generator("statistics"))

    @cached_property
    def sample_episodes(self) -> Episodes:
        """With only the part of each state that has a distance."""
        measured = self.episodes.observation[:, : self.memory.numbers]
        return replace(self.episodes, observation=measured).take(self.sample)

    def as_seen_by(self, learner: Learner) -> "Embedded":
        """With the states of its own memory, if it has one."""
        if (memory := learner.own_memory(self.memory)) is self.memory:
            return self
        assert self.imagination is not None
        if self.imagination.prices:
            raise ReverieError(f"{learner.name} cannot be trained to limits. Change algo.name.")
        states = concatenate(embed(memory, self.imagination.ensembles.logs))
        return replace(self, episodes=states, memory=memory, imitator=None, probabilities=None)

    def reader(self, device: torch.device) -> Callable[[Tensor], Tensor]:
        """The function from positions to their states."""
        stored = torch.from_numpy(self.episodes.observation).to(device)
        return partial(self.memory.recall, stored, self.episodes.previous)

    @cached_property
    def support_penalty(self) -> np.ndarray:
        """The support penalty for arriving where each step led."""
        episodes, states, sample = self.episodes, self.episodes.observation, self.sample_episodes
        support = SupportPenalty(sample.observation[sample.steps()], self.memory.numbers)
        cost = in_chunks(lambda rows: support.penalty(states[rows]).astype(np.float32), len(states))
        unknown = episodes.ends[~episodes.final_known]
        cost[unknown] = cost[unknown - 1]
        return spilled(np.roll(cost, -1))


class Experience:
    """The training transitions, as the settings that a population shares shape them.

    Several populations may be training at once, so no large column stays in memory.
    """

    def __init__(self, data: Embedded, settings: AlgoSettings, device: torch.device) -> None:
        self.data, self._settings = data, settings
        episodes = data.episodes
        learns_values = hasattr(settings, "n_step")
        steps = episodes.complete_steps if learns_values else episodes.steps
        self.rows = spilled(episodes.repeated(steps(Part.TRAINING)))
        if len(self.rows) < settings.batch_size:
            raise ReverieError(
                f"Too little data for a batch: {len(self.rows)} training transitions say what "
                f"followed them, and algo.batch_size is {settings.batch_size}. Lower it, bring "
                "more data, or set logs.ends: terminal if the logged episodes truly end."
            )
        self.reward = spilled(
            shaped(episodes.reward, episodes.action, episodes.spec.actions, settings)
        )
        self.reward_size = float(np.abs(self.reward[self.rows]).mean()) or 1.0
        self.scale = getattr(settings, "reward_scale", None) or SCALED_SIZE / self.reward_size
        by_gap = getattr(settings, "discount_by_gap", False)
        self.discounts = spilled(episodes.discounts(settings.gamma, by_gap))
        self._signals = spilled(np.stack([self.reward, self.reward_size * data.support_penalty], 1))
        self._signals *= np.float32(self.scale)
        usable, closing = np.zeros((2, len(self.reward)), bool)
        usable[episodes.complete_steps()], closing[episodes.ends] = True, True
        shares = bootstrap_shares(settings, len(usable))
        self.transitions = Transitions(
            encoder=data.memory.encoder,
            states=data.reader(device),
            action=episodes.action,
            signals=self._signals,
            discounts=self.discounts,
            usable=usable,
            closing=closing,
            legal=episodes.legal,
            candidates=episodes.candidates,
            imitated=data.imitated,
            shares=None if shares is None else spilled(shares),
            guarded=data.guarded,
        )

    @property
    def unused_reward(self) -> float:
        """The share of the rewards' size that falls on time-outs with no final observation."""
        sizes = np.abs(self.reward)
        episodes = self.data.episodes
        total = sizes[episodes.repeated(episodes.steps(Part.TRAINING))].sum()
        return float(1 - sizes[self.rows].sum() / total) if total else 0.0

    def problem(self, penalty: float, open_ended: bool = False) -> Problem:
        """`penalty` is the members' largest. An `open_ended` learner may far outdo these logs."""
        episodes, actions = self.data.episodes, self.data.episodes.spec.actions
        reward = self._signals[episodes.positions(self.data.sample)] @ [1, -penalty]
        logged = returns_to_go(self.data.sample_episodes, reward, self._settings.gamma)
        low, high = logged.min(), logged.max()
        spread = max(high - low, SCALED_SIZE)
        # A good policy may beat every logged episode, but not what the rewards allow.
        ceiling = self.possible(0)[1] * self.scale
        high = max(high, ceiling if open_ended else min(high + 2 * spread, ceiling))
        returns = self.data.sample_episodes.returns()
        return Problem(
            state_width=self.data.memory.width,
            image=self.data.memory.image,
            past=() if getattr(self._settings, "remember", True) else self.data.memory.past,
            actions=actions.size,
            action_features=len(actions.features) if isinstance(actions, ParametricActions) else 0,
            masked=actions.kind == "discrete" and self.data.episodes.legal is not None,
            guardrails=self.data.guard.stored if self.data.guard else {},
            reward_scale=self.scale,
            value_range=(float(low - spread / 20), float(high + spread / 20)),
            good_return=float(returns.max()),
            return_deviation=float(max(returns.std(), abs(returns.mean()) / 4)) or 1.0,
        )

    def possible(self, penalty: float) -> tuple[float, float]:
        """The range of values that the training rewards allow, in the user's units."""
        reward = self._signals[self.rows] @ np.array([1, -penalty], np.float32) / self.scale
        episodes = self.data.episodes
        longest = max(int(episodes.lengths.max()), episodes.spec.horizon or 0)
        steps = span(self._settings.gamma, longest)
        corners = np.outer([reward.min(), reward.max()], [1, steps])
        return float(corners.min()), float(corners.max())
