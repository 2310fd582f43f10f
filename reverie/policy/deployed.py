"""The thing that users deploy."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import torch

from reverie.algos.storage import load_learner, save_learner
from reverie.dataset.rows import RowReader, cell
from reverie.dataset.spec import ContinuousActions, DiscreteActions, Spec
from reverie.dataset.values import unpack
from reverie.imitator.forest import Forest
from reverie.memory.storage import load_memory, save_memory
from reverie.nets.guest import as_guest
from reverie.policy.advantages import Advantages
from reverie.policy.advice import Advice, Setting, advise
from reverie.policy.agent import Agent
from reverie.policy.arguments import checking, options, says_all
from reverie.policy.episode_memory import EpisodeMemory, MemoryFormat
from reverie.policy.history import steps
from reverie.policy.live_guard import LiveGuard
from reverie.policy.manifest import policy_files, verify, write_manifest
from reverie.policy.provenance import Provenance
from reverie.policy.single_step import SingleStep
from reverie.runtime.errors import ReverieError
from reverie.runtime.writing import last_whole, writing_folder

FINGERPRINT_BYTES = 16


class Decisions(NamedTuple):
    actions: list[Any]
    propensities: np.ndarray
    memories: list[EpisodeMemory]


class Policy:
    """A trained policy. It holds no episode's state, so one of them serves many at once.

    >>> action, memory = policy.act(observation)                         # doctest: +SKIP
    >>> action, memory = policy.act(observation, memory, reward=reward)  # doctest: +SKIP
    """

    def __init__(
        self, agent: Agent, seed: int | None = None, provenance: Provenance | None = None
    ) -> None:
        self.agent, self.provenance = agent, provenance
        self._read = RowReader(agent.spec)
        self._seeded = None if seed is None else np.random.default_rng(seed)
        self._tracking = LiveGuard(agent.guard, provenance.reading if provenance else {})
        self.needs_reward = agent.memory.needs_reward

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_single_steps"}

    @classmethod
    @as_guest()
    def load(cls, path: str | Path, seed: int | None = None) -> Self:
        """`seed` makes exploration, and epsilon or softmax acting, repeatable."""
        verify(folder := last_whole(Path(path)))
        parts = load_memory(folder), Forest.load(folder), load_learner(folder)
        agent = Agent(*parts, Advantages.load(folder))
        return cls(agent, seed, Provenance.load(folder))

    def save(self, path: str | Path) -> None:
        """It replaces a policy that the folder holds, and leaves all other files as they are."""
        with writing_folder(Path(path), policy_files(Path(path))) as draft:
            save_memory(draft, self.agent.memory.shared)
            for part in (self.agent.imitator, self.agent.advantages, self.provenance):
                if part is not None:
                    part.save(draft)
            save_learner(draft, self.agent.learner, resumable=False)
            write_manifest(draft)

    @cached_property
    def needs_legal(self) -> bool:
        """Whether it learnt with legal actions, and so must be told them."""
        setup = self.agent.learner.setup
        columns = self.provenance.reading.get("columns", {}) if self.provenance else {}
        return self.spec.actions.kind == "discrete" and bool(
            setup.problem.masked
            or columns.get("legal")
            or columns.get("next_legal")
            or (setup.worlds is not None and setup.worlds.code.masked)
        )

    @property
    def guardrails(self) -> dict[str, dict[str, Any]]:
        """As it was fitted with them."""
        return self.agent.guard.stored["rules"] if self.agent.guard else {}

    @property
    def capacity(self) -> dict[Any, int]:
        """The most of each scarce action in a day, as it was fitted with it."""
        return {label: each.capacity for label, each in self.agent.scarce.items()}

    @property
    def prices(self) -> dict[Any, float]:
        """What a use of each scarce action must gain, in the reward's units."""
        return {label: each.price for label, each in self.agent.scarce.items()}

    @cached_property
    def spec(self) -> Spec:
        return self.agent.spec

    @property
    def rng(self) -> np.random.Generator:
        """Without a seed no generator is kept, so copies and forks of a policy share none."""
        return self._seeded or np.random.default_rng()

    def act(
        self,
        observation: Any,
        memory: EpisodeMemory | bytes | None = None,
        reward: float | None = None,
        *,
        legal: Any = None,
        candidates: Any = None,
        at: Any = None,
    ) -> tuple[Any, EpisodeMemory]:
        """The action for one observation, and the memory to pass at the episode's next step.

        `observation` is an array, the environment's own value, or a row as the logs had it.
        `reward` is the one that followed the last action. `legal` is a mask over the actions, a
        collection of their labels, or "all"; a policy that `needs_legal` refuses None. `candidates`
        lists the feature vectors of parametric actions, and the action is then an index into it.
        `at` is the time, which guardrails with a window need unless the row holds it.
        """
        if self._single_steps is not None and candidates is None:
            return self._act_quickly(self._single_steps, observation, memory, reward, legal)
        actions, _, memories = self.decide(
            [observation],
            [memory],
            [reward],
            legal=None if legal is None else [legal],
            candidates=None if candidates is None else [candidates],
            at=at,
        )
        return actions[0], memories[0]

    @as_guest()
    def decide(
        self,
        observations: Any,
        memories: Sequence[EpisodeMemory | bytes | None] | None = None,
        rewards: Sequence[float | None] | None = None,
        *,
        legal: Sequence[Any] | None = None,
        candidates: Sequence[Any] | None = None,
        taken: Sequence[Any] | None = None,
        explore: float = 0.0,
        at: Any = None,
    ) -> Decisions:
        """`act` for many episodes at once, with each action's propensity for the logs.

        `observations` is a sequence or a DataFrame, and the other sequences match it, with None
        where there is nothing to say. `taken` gives the action that was really taken at the last
        step, where someone overrode the policy's (for parametric actions, its feature vector).
        `explore` is the chance of a random legal action; for continuous ones, the deviation of
        Gaussian noise as a share of half their range. `at` is one time, or one for each.
        """
        given = legal, candidates, taken, explore, at
        return self._decided(observations, memories, rewards, *given)[0]

    @as_guest()
    def advise(
        self,
        observations: Any,
        memories: Sequence[EpisodeMemory | bytes | None] | None = None,
        rewards: Sequence[float | None] | None = None,
        **options: Any,
    ) -> tuple[Decisions, Advice]:
        """What `decide` gives, and then each action's advantage, runner-up and reason."""
        decisions, advice_on = self.deliberate(observations, memories, rewards, **options)
        return decisions, advice_on(decisions.actions)

    @as_guest()
    def deliberate(
        self, *given: Any, **options: Any
    ) -> tuple[Decisions, Callable[[Sequence[Any]], Advice]]:
        """As `advise`, for a caller that may keep other actions than those that were drawn."""
        decisions, setting = self._decided(*given, **options)

        @as_guest()
        def advice_on(actions: Sequence[Any]) -> Advice:
            if setting is None:
                return Advice(np.zeros(0), [], [])
            is_listed = self.spec.actions.kind == "parametric"
            places = actions if is_listed else [*map(self._place, actions)]
            return advise(self.agent, setting, np.array(places))

        return decisions, advice_on

    def _decided(
        self,
        observations: Any,
        memories: Sequence[EpisodeMemory | bytes | None] | None,
        rewards: Sequence[float | None] | None,
        legal: Sequence[Any] | None = None,
        candidates: Sequence[Any] | None = None,
        taken: Sequence[Any] | None = None,
        explore: float = 0.0,
        at: Any = None,
    ) -> tuple[Decisions, Setting | None]:
        with checking("observation"):
            if hasattr(observations, "columns"):
                self._read.require(observations.columns)
                observations = observations.to_dict("records")
            if isinstance(observations, Mapping | str):
                raise ReverieError("decide takes a list of observations. For one, use act.")
            observations = [*observations]
            rows = [self._read(each) for each in observations]
        count = len(rows)
        legal = [legal] * count if says_all(legal) else legal
        if legal is not None and hasattr(legal, "to_dict") and hasattr(legal, "columns"):
            legal = legal.to_dict("records")  # a column of flags for each action
        given = {"memories": memories, "rewards": rewards, "legal": legal, "taken": taken}
        for name, values in (*given.items(), ("candidates", candidates)):
            with checking(name):
                if values is not None and len(values) != count:
                    raise ReverieError(f"There are {count} observations, but {len(values)} {name}.")
        with checking("explore"):
            if not 0 <= explore <= 1:
                raise ReverieError(f"explore must lie between 0 and 1, not {explore}.")
        if not count:
            return Decisions([], np.zeros(0), []), None
        memories = [None] * count if memories is None else list(memories)
        features, masks = options(self.spec.actions, count, legal, candidates, self.needs_legal)
        with torch.inference_mode():
            recalled = torch.from_numpy(
                np.stack([self._format.unpack(memory) for memory in memories])
            )
            carry, previous, tracked = recalled.split_with_sizes(self._format.widths, 1)
            for row, action in enumerate(() if taken is None else taken):
                if action is not None:
                    previous[row] = self._encode(action)
                    tracked[row] = self._tracking.having_taken(tracked[row], self._place(action))
            seen, reward = np.stack(rows), torch.from_numpy(self._rewards(memories, rewards))
            state, carry = self.agent.memory.step(carry, torch.from_numpy(seen), previous, reward)
            tracked = self._tracking.arrived(tracked, observations, at)
            allowed = self._tracking.allowed(tracked, seen, masks)
            action, propensity = self.agent.choose(state, allowed, features, self.rng, explore)
            tracked = self._tracking.having_taken(tracked, action)
            remembered = torch.cat([carry, self.agent.encode(action, features), tracked], 1).numpy()
        decisions = Decisions(
            [*map(self._label, action)], propensity, [*map(self._format.pack, remembered)]
        )
        return decisions, Setting(state, seen, features, masks, allowed)

    @as_guest()
    @torch.inference_mode()
    def recall(self, history: Any) -> EpisodeMemory | None:
        """The memory of an episode that is under way, from its past rows.

        `history` is a DataFrame in the logs' own columns, with the actions that were really taken.
        Pass the result to `act` with the next observation and the last row's reward. With no
        steps in it, the result is None, which starts an episode.
        """
        if not hasattr(history, "columns"):
            raise ReverieError(f"The history must be a DataFrame, not a {type(history).__name__}.")
        reading, memory = self.provenance.reading if self.provenance else {}, None
        with checking("history"):
            self._read.require(history.columns)
            for row, reward, action in steps(history, self.spec, reading):
                if self.spec.actions.kind == "parametric":
                    offered = cell(row, reading.get("columns", {}).get("candidates", "candidates"))
                    action = (unpack(offered) if isinstance(offered, str) else offered)[action]
                recalled = torch.tensor(self._format.unpack(memory))[None]
                carry, previous, tracked = recalled.split(self._format.widths, 1)
                news = self._read(row)[None], self._rewards([memory], [reward])
                observation, earned = map(torch.from_numpy, news)
                _, carry = self.agent.memory.step(carry, observation, previous, earned)
                tracked = self._tracking.arrived(tracked, [row], None)
                memory = self._having_taken(carry[0], tracked[0], action)
        return memory

    @as_guest()
    def having_taken(self, memory: EpisodeMemory, action: Any) -> EpisodeMemory:
        """The same step's memory, with this action for the one that was drawn."""
        carry, _, tracked = torch.tensor(self._format.unpack(memory)).split(self._format.widths)
        return self._having_taken(carry, tracked, action)

    def _having_taken(
        self, carry: torch.Tensor, tracked: torch.Tensor, action: Any
    ) -> EpisodeMemory:
        encoded = self._encode(action)
        tracked = self._tracking.having_taken(tracked, self._place(action))
        return self._format.pack(torch.cat([carry, encoded, tracked]).numpy())

    def _place(self, action: Any) -> int:
        actions = self.spec.actions
        return actions.index(action) if isinstance(actions, DiscreteActions) else 0

    @cached_property
    @as_guest()
    def _single_steps(self) -> list[SingleStep] | None:
        """Those that no thread is using."""
        return [] if SingleStep.suits(self.agent) else None

    @np.errstate(all="ignore")
    def _act_quickly(
        self, idle: list[SingleStep], observation: Any, memory: Any, reward: Any, legal: Any
    ) -> tuple[Any, EpisodeMemory]:
        _, masks = options(
            self.spec.actions, 1, None if legal is None else [legal], None, self.needs_legal
        )
        with checking("observation"):
            row = self._read(observation)
        recalled = self._format.unpack(memory)
        reward = self._rewards([memory], [reward])[0] if self.needs_reward else 0.0
        try:
            single_step = idle.pop()
        except IndexError:  # none yet, or other threads hold them all
            single_step = SingleStep(self.agent)
        action, remembered = single_step(recalled, row, reward, None if masks is None else masks[0])
        idle.append(single_step)
        return self._label(action), self._format.pack(remembered)

    def _label(self, action: Any) -> Any:
        return self.spec.actions.label(action)

    @cached_property
    def _format(self) -> MemoryFormat:
        memory = self.agent.memory
        widths = [memory.carry_width, memory.encoder.action_width, self._tracking.width]
        return MemoryFormat(self.fingerprint, widths, memory.may_be_missing)

    @cached_property
    def fingerprint(self) -> bytes:
        digest = hashlib.blake2b(
            self.spec.model_dump_json().encode(), digest_size=FINGERPRINT_BYTES
        )
        weights = {k: v for k, v in self.agent.learner.state().items() if k.endswith(".weights")}
        for _, tensor in sorted((self.agent.memory.state_dict() | weights).items()):
            digest.update(tensor.numpy(force=True).tobytes())
        if self.guardrails or self.prices:
            digest.update(repr([self.guardrails, self.prices]).encode())
        return digest.digest()

    @checking("reward")
    def _rewards(self, memories: Sequence[Any], rewards: Sequence[Any] | None) -> np.ndarray:
        if not self.needs_reward:
            return np.zeros(len(memories), np.float32)
        with np.errstate(over="ignore"):
            values = np.array([None] * len(memories) if rewards is None else rewards, np.float32)
        if values.size != len(memories):
            raise ReverieError("A reward must be one number: what the last action earned.")
        values = values.ravel()
        values[[memory is None for memory in memories]] = 0
        if not np.isfinite(values).all():
            raise ReverieError("This policy remembers rewards: pass the last action's as reward=.")
        return values

    @checking("taken")
    def _encode(self, action: Any) -> torch.Tensor:
        actions, encoder = self.spec.actions, self.agent.memory.encoder
        if isinstance(actions, DiscreteActions):
            return encoder.action(torch.tensor([actions.index(action)]))[0]
        if isinstance(actions, ContinuousActions):
            action = actions.vector(action)
        if np.size(action) != encoder.action_width or not np.isfinite(action).all():
            raise ReverieError(f"taken must hold vectors of {encoder.action_width} numbers.")
        return encoder.action_features(torch.tensor(np.ravel(action), dtype=torch.float32))
