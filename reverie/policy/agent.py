"""A memory, an imitator and a population of learners, acting together."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from reverie.algos.learner import Learner
from reverie.algos.settings import ActingSettings
from reverie.dataset.episodes import Episodes
from reverie.dataset.spec import ContinuousActions, Spec
from reverie.envs.rollout import Choice, Situation
from reverie.imitator.forest import Forest
from reverie.memory.memories import Memory
from reverie.nets.recording import Recorded
from reverie.policy import acting
from reverie.policy.advantages import Advantages, Scarcity
from reverie.policy.guardrails import Guard, narrowed

PLANNERS_SHARE = 0.1


@dataclass(frozen=True, eq=False)
class Agent:
    """Its methods take rows in equal blocks, one block for each member of the learner."""

    memory: Memory
    imitator: Forest | None
    learner: Learner
    advantages: Advantages | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "memory", self.learner.own_memory(self.memory.shared))

    def for_rollouts(self) -> "Agent":
        """The same agent, quicker for one thread that asks about the same lanes again and again."""
        return (
            _RecordedAgent(self.memory, self.imitator, self.learner, self.advantages)
            if self.learner.records
            else self
        )

    @cached_property
    def spec(self) -> Spec:
        return self.memory.encoder.spec

    @cached_property
    def guard(self) -> Guard | None:
        return Guard.restored(self.learner.setup.problem.guardrails, self.spec)

    @property
    def scarce(self) -> dict[Any, Scarcity]:
        """By each action's label."""
        actions, scarce = self.spec.actions, self.advantages.scarce if self.advantages else {}
        return {actions.labels[x]: each for x, each in scarce.items() if actions.kind == "discrete"}

    @property
    def is_priced(self) -> bool:
        return self.advantages is not None and bool(self.advantages.prices.any())

    @property
    def members(self) -> int:
        return len(self.learner.setup.members)

    @property
    def sample_share(self) -> float:
        """The share of the usual samples that it is asked about."""
        return PLANNERS_SHARE if self.learner.plans else 1.0

    def only(self, member: int) -> Self:
        return replace(self, learner=self.learner.only([member]))

    def prefer(self, state: Tensor, candidates: np.ndarray | None = None) -> np.ndarray:
        """[rows, actions]: the learner's scores, or its continuous action within [-1, 1]."""
        with torch.no_grad():
            (scores,) = self._prefer(*self._by_member(state, candidates))
        return scores.flatten(0, 1).cpu().numpy()

    def value(
        self, state: Tensor, action: np.ndarray, candidates: np.ndarray | None
    ) -> np.ndarray | None:
        """[rows]: what the learner thinks that each action is worth, if it learns values."""
        if isinstance(self.spec.actions, ContinuousActions):
            action = self.spec.actions.to_unit(action)
        with torch.inference_mode():
            state, features = self._by_member(state, candidates)
            taken = torch.as_tensor(action, device=state.device).unflatten(0, (self.members, -1))
            value = self.learner.value(state, taken, features)
        return None if value is None else value.flatten().cpu().numpy()

    def preferences(
        self,
        state: Tensor,
        legal: np.ndarray | None = None,
        candidates: np.ndarray | None = None,
        imitated: np.ndarray | None = None,
    ) -> acting.Preferences:
        """For discrete actions. `imitated` spares asking the imitator again."""
        scores, settings = self.prefer(state, candidates), self.learner.settings
        assert isinstance(settings, ActingSettings)
        thresholds = [getattr(m.settings, "bcq_threshold", 0) for m in self.learner.setup.members]
        if self.imitator is None or not any(thresholds):
            return acting.Preferences(np, scores, settings)
        if imitated is None:
            imitated = self.imitator.probabilities(state.numpy(), legal, candidates)
        threshold = np.repeat(np.array(thresholds, np.float32), len(scores) // self.members)
        with np.errstate(divide="ignore"):
            return acting.Preferences(
                np, scores, settings, np.log(imitated), np.log(threshold)[:, None]
            )

    def probabilities(
        self,
        state: Tensor,
        legal: np.ndarray | None = None,
        candidates: np.ndarray | None = None,
        imitated: np.ndarray | None = None,
    ) -> np.ndarray:
        """[rows, actions], with each scarce one at its price."""
        liked = self.preferences(state, legal, candidates, imitated)
        everything = np.ones(liked.scores.shape, bool)
        legal = everything if legal is None else legal | ~legal.any(1, keepdims=True)
        return liked.chances(self.affordable(state, liked, legal))

    def affordable(self, state: Tensor, liked: acting.Preferences, legal: np.ndarray) -> np.ndarray:
        if not (self.advantages and self.is_priced):
            return legal
        worth, prices = self.advantages.worth(state).numpy(), self.advantages.prices.numpy()
        return liked.affordable(legal, worth, prices)

    def choose(
        self,
        state: Tensor,
        legal: np.ndarray | None,
        candidates: np.ndarray | None,
        rng: np.random.Generator,
        explore: float = 0.0,
    ) -> Choice:
        """An action for each row, with its propensity.

        `explore` is the chance of a uniform draw among the legal actions; for continuous ones, the
        deviation of Gaussian noise, as a share of half their range.
        """
        actions = self.spec.actions
        if isinstance(actions, ContinuousActions):
            return acting.jitter(self.prefer(state), actions, explore, rng)
        probabilities = self.probabilities(state, legal, candidates)
        if explore:
            options = np.ones(probabilities.shape, bool) if legal is None else legal
            probabilities = acting.mix(probabilities, options, explore)
        return acting.draw(probabilities, rng)

    def encode(self, action: np.ndarray, candidates: np.ndarray | None) -> Tensor:
        """The actions as the memory takes them at the next step."""
        features = None if candidates is None else torch.from_numpy(candidates)
        return self.memory.encoder.action(torch.from_numpy(action), features)

    def follow(self, lanes: int, rng: np.random.Generator, explore: float = 0.0) -> "Tracker":
        agent = self.for_rollouts()

        def choose(state: Tensor, now: Situation) -> Choice:
            return agent.choose(state, now.legal, now.candidates, rng, explore)

        return Tracker(self, lanes, choose)

    @torch.no_grad()
    def decisions(self, episodes: Episodes) -> np.ndarray:
        """For an agent of one member."""
        actions = self.spec.actions

        def decide(chunk: Episodes) -> np.ndarray:
            states = self.memory.embed(chunk)
            if isinstance(actions, ContinuousActions):
                return actions.from_unit(self.prefer(states))
            return self.probabilities(states, self.allowed(chunk), chunk.candidates).astype(
                np.float32
            )

        return np.concatenate([*map(decide, episodes.chunks(self.memory.chunk_positions))])

    def allowed(self, episodes: Episodes) -> np.ndarray | None:
        """At each logged position: the legal actions that its guardrails allow."""
        if self.guard is None:
            return episodes.legal
        return narrowed(episodes.legal, self.guard.logged(episodes))

    def _prefer(self, state: Tensor, candidates: Tensor | None) -> Sequence[Tensor]:
        return [self.learner.prefer(state, candidates)]

    def _by_member(
        self, state: Tensor, candidates: np.ndarray | None
    ) -> tuple[Tensor, Tensor | None]:
        device, blocks = self.learner.setup.placement.device, (self.members, -1)
        state = state.to(device).unflatten(0, blocks)
        if candidates is None:
            return state, None
        features = self.memory.encoder.action_features(torch.from_numpy(candidates))
        return state, features.to(device).unflatten(0, blocks)


class _RecordedAgent(Agent):
    def _prefer(self, state: Tensor, candidates: Tensor | None) -> Sequence[Tensor]:
        return self._recorded(state, candidates)

    @cached_property
    def _recorded(self) -> Recorded:
        return Recorded(Agent(self.memory, self.imitator, self.learner)._prefer)


class Tracker:
    """Acts in each lane of a vector environment, and forgets when a lane starts anew."""

    state: Tensor
    """What it last acted on."""

    def __init__(
        self, agent: Agent, lanes: int, choose: Callable[[Tensor, Situation], Choice]
    ) -> None:
        self._agent, self._choose = agent, choose
        self._carry = torch.zeros(lanes, agent.memory.carry_width)
        self._previous = torch.zeros(lanes, agent.memory.encoder.action_width)
        self._waits = torch.zeros(lanes, agent.guard.width if agent.guard else 0)
        step = partial(_step, agent.memory)
        self._step = Recorded(step) if agent.memory.recordable else step

    @torch.no_grad()
    def __call__(self, now: Situation) -> Choice:
        news = map(torch.from_numpy, (now.first, now.observation, now.reward))
        self.state, self._carry = self._step(self._carry, self._previous, *news)
        if guard := self._agent.guard:
            gap = torch.ones(len(now.first)) if now.gap is None else torch.from_numpy(now.gap)
            waits = guard.waited(self._waits, gap).masked_fill(torch.tensor(now.first)[:, None], 0)
            allowed = guard.allowed(waits, torch.from_numpy(now.observation)).numpy()
            now = now._replace(legal=narrowed(now.legal, allowed))
        choice = self._choose(self.state, now)
        if guard:
            self._waits = guard.used(waits, torch.from_numpy(choice.action))
        if self._agent.memory.carry_width:  # with nothing carried, no action is remembered
            self._previous = self._agent.encode(choice.action, now.candidates)
        return choice


def _step(
    memory: Memory,
    carry: Tensor,
    action: Tensor,
    first: Tensor,
    observation: Tensor,
    reward: Tensor,
) -> tuple[Tensor, Tensor]:
    return memory.step(carry.masked_fill(first[:, None], 0), observation, action, reward.float())
