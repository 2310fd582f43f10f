"""The thing that users deploy."""

import hashlib
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import torch

from reverie.algos.storage import load_learner, save_learner
from reverie.dataset.rows import RowReader
from reverie.dataset.spec import ContinuousActions, DiscreteActions, ParametricActions, Spec
from reverie.imitator.forest import Forest
from reverie.memory.storage import load_memory, save_memory
from reverie.policy.agent import Agent
from reverie.policy.provenance import Provenance
from reverie.policy.reflex import Reflex
from reverie.runtime.artifacts import remove_artifact
from reverie.runtime.errors import ReverieError

FINGERPRINT_BYTES = 16


@dataclass(frozen=True)
class EpisodeMemory:
    """What a policy remembers of one episode. Only the policy that made it will take it back."""

    packed: bytes
    """The policy's fingerprint, then the carry and the last action as little-endian float32."""

    def to_bytes(self) -> bytes:
        return self.packed

    @classmethod
    def from_bytes(cls, packed: bytes) -> Self:
        return cls(bytes(packed))

    __bytes__ = to_bytes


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
        self._read, self._rng = RowReader(agent.spec), np.random.default_rng(seed)
        self._widths = [agent.memory.carry_width, agent.memory.encoder.action_width]
        self._needs_reward = agent.memory.encoder.uses_reward and agent.memory.carry_width > 0
        self._reflexes: list[Reflex] | None = [] if Reflex.suits(agent) else None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_reflexes": None if self._reflexes is None else []}

    @classmethod
    def load(cls, path: str | Path, seed: int | None = None) -> Self:
        """`seed` makes exploration, and epsilon or softmax acting, repeatable."""
        folder = Path(path)
        agent = Agent(load_memory(folder), Forest.load(folder), load_learner(folder))
        return cls(agent, seed, Provenance.load(folder))

    def save(self, path: str | Path) -> None:
        folder = Path(path)
        save_memory(folder, self.agent.memory)
        for name, part in (("imitator", self.agent.imitator), ("provenance", self.provenance)):
            remove_artifact(folder, name)  # another policy's would be taken for this one's
            if part is not None:
                part.save(folder)
        # Last, so that a folder that was only partly written does not load.
        save_learner(folder, self.agent.learner, resumable=False)

    @cached_property
    def spec(self) -> Spec:
        return self.agent.spec

    def act(
        self,
        observation: Any,
        memory: EpisodeMemory | bytes | None = None,
        reward: float | None = None,
        *,
        legal: Any = None,
        candidates: Any = None,
    ) -> tuple[Any, EpisodeMemory]:
        """The action for one observation, and the memory to pass at the episode's next step.

        `observation` is an array, the environment's own value, or a row as the logs had it.
        `reward` is the one that followed the last action. `legal` is a mask over the actions, or a
        collection of their labels. `candidates` lists the feature vectors of parametric actions,
        and the action is then an index into it.
        """
        if self._reflexes is not None and candidates is None:
            return self._react(self._reflexes, observation, memory, reward, legal)
        actions, _, memories = self.decide(
            [observation],
            [memory],
            [reward],
            legal=None if legal is None else [legal],
            candidates=None if candidates is None else [candidates],
        )
        return actions[0], memories[0]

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
    ) -> Decisions:
        """`act` for many episodes at once, with each action's propensity for the logs.

        `observations` is a sequence or a DataFrame, and the other sequences match it, with None
        where there is nothing to say. `taken` gives the action that was really taken at the last
        step, where someone overrode the policy's (for parametric actions, its feature vector).
        `explore` is the chance of a random legal action; for continuous ones, the deviation of
        Gaussian noise as a share of half their range.
        """
        if hasattr(observations, "columns"):
            self._read.require(observations.columns)
            observations = observations.to_dict("records")
        count = len(observations)
        given = {"memories": memories, "rewards": rewards, "legal": legal, "taken": taken}
        for name, values in (*given.items(), ("candidates", candidates)):
            if values is not None and len(values) != count:
                raise ReverieError(f"There are {count} observations, but {len(values)} {name}.")
        if not 0 <= explore <= 1:
            raise ReverieError(f"explore must lie between 0 and 1, not {explore}.")
        if not count:
            return Decisions([], np.zeros(0), [])
        memories = [None] * count if memories is None else list(memories)
        features, options = self._options(count, legal, candidates)
        with torch.inference_mode():
            recalled = torch.from_numpy(np.stack([self._unpack(memory) for memory in memories]))
            carry, previous = recalled.split_with_sizes(self._widths, 1)
            for row, action in enumerate(() if taken is None else taken):
                if action is not None:
                    previous[row] = self._encode(action)
            rows = torch.from_numpy(np.stack([self._read(each) for each in observations]))
            reward = torch.from_numpy(self._rewards(memories, rewards))
            state, carry = self.agent.memory.step(carry, rows, previous, reward)
            action, propensity = self.agent.choose(state, options, features, self._rng, explore)
            remembered = torch.cat([carry, self.agent.encode(action, features)], 1).numpy()
        return Decisions([*map(self._label, action)], propensity, [*map(self._pack, remembered)])

    def _react(
        self, idle: list[Reflex], observation: Any, memory: Any, reward: Any, legal: Any
    ) -> tuple[Any, EpisodeMemory]:
        _, masks = self._options(1, None if legal is None else [legal], None)
        recalled, row = self._unpack(memory), self._read(observation)
        reward = self._rewards([memory], [reward])[0]
        try:
            reflex = idle.pop()
        except IndexError:  # none yet, or other threads hold them all
            reflex = Reflex(self.agent)
        action, remembered = reflex(recalled, row, reward, None if masks is None else masks[0])
        idle.append(reflex)
        return self._label(action), self._pack(remembered)

    def _label(self, action: Any) -> Any:
        return self.spec.actions.label(action)

    def _pack(self, remembered: np.ndarray) -> EpisodeMemory:
        return EpisodeMemory(self._fingerprint + remembered.astype("<f4", copy=False).tobytes())

    @cached_property
    def _fingerprint(self) -> bytes:
        digest = hashlib.blake2b(
            self.spec.model_dump_json().encode(), digest_size=FINGERPRINT_BYTES
        )
        weights = {k: v for k, v in self.agent.learner.state().items() if k.endswith(".weights")}
        for _, tensor in sorted((self.agent.memory.state_dict() | weights).items()):
            digest.update(tensor.numpy(force=True).tobytes())
        return digest.digest()

    def _unpack(self, memory: EpisodeMemory | bytes | None) -> np.ndarray:
        if memory is None:
            return np.zeros(sum(self._widths), np.float32)
        if not isinstance(memory, EpisodeMemory | bytes | bytearray | memoryview):
            raise ReverieError("memory must be what the last call returned, or None to start anew.")
        packed = bytes(memory)
        if not packed.startswith(self._fingerprint):
            raise ReverieError("This memory came from another policy. Pass None to start anew.")
        if len(packed) != FINGERPRINT_BYTES + 4 * sum(self._widths):
            raise ReverieError("This memory is damaged. Pass None to start anew.")
        return np.frombuffer(packed, "<f4", offset=FINGERPRINT_BYTES)

    def _rewards(self, memories: Sequence[Any], rewards: Sequence[Any] | None) -> np.ndarray:
        if not self._needs_reward:
            return np.zeros(len(memories), np.float32)
        values = np.array([None] * len(memories) if rewards is None else rewards, np.float32)
        values[[memory is None for memory in memories]] = 0
        if not np.isfinite(values).all():
            raise ReverieError("This policy remembers rewards: pass the last action's as reward=.")
        return values

    def _encode(self, action: Any) -> torch.Tensor:
        actions, encoder = self.spec.actions, self.agent.memory.encoder
        if isinstance(actions, DiscreteActions):
            return encoder.action(torch.tensor([actions.index(action)]))[0]
        if isinstance(actions, ContinuousActions):
            action = actions.vector(action)
        if np.size(action) != encoder.action_width:
            raise ReverieError(f"taken must hold vectors of {encoder.action_width} numbers.")
        return encoder.action_features(torch.tensor(np.ravel(action), dtype=torch.float32))

    def _options(
        self, count: int, legal: Sequence[Any] | None, candidates: Sequence[Any] | None
    ) -> tuple[np.ndarray | None, np.ndarray | None]:
        """The padded candidates, if actions are parametric, and the mask, if there is one."""
        actions, features = self.spec.actions, None
        if isinstance(actions, ParametricActions):
            features, mask = _pad(candidates, actions)
            labels: list[Sequence[Any]] = [range(size) for size in mask.sum(1)]
        elif candidates is not None:
            raise ReverieError(
                f"candidates do not apply: this policy's actions are {actions.kind}."
            )
        elif legal is None:
            return None, None
        elif isinstance(actions, ContinuousActions):
            raise ReverieError("legal does not apply: this policy's actions are continuous.")
        else:
            mask = np.ones((count, actions.size), bool)
            labels = [actions.combinations or actions.labels] * count
        for row, given in enumerate(() if legal is None else legal):
            if given is not None:
                mask[row, : len(labels[row])] = _mask(given, labels[row])
        if not mask.any(1).all():
            raise ReverieError("None of the policy's actions is legal, so it cannot act.")
        return features, mask


def _pad(
    candidates: Sequence[Any] | None, actions: ParametricActions
) -> tuple[np.ndarray, np.ndarray]:
    width = len(actions.features)
    lists = [np.asarray(each, np.float32) for each in (() if candidates is None else candidates)]
    if not lists or any(each.ndim != 2 or each.shape[1] != width for each in lists):
        raise ReverieError(f"Pass candidates=, a list of vectors of {', '.join(actions.features)}.")
    sizes = np.array([len(each) for each in lists])
    present = np.arange(sizes.max()) < sizes[:, None]
    features = np.zeros((*present.shape, width), np.float32)
    features[present] = np.concatenate(lists)
    return features, present


def _mask(legal: Any, labels: Sequence[Any]) -> list[bool]:
    """Zeros and ones are a mask if there is one for each action, or for each id up to the last."""
    if isinstance(legal, Mapping):
        legal = {label for label, is_legal in legal.items() if is_legal}
    values = [legal] if isinstance(legal, str) else list(legal)
    if not isinstance(legal, Set) and all(value in (0, 1) for value in values):
        if len(values) == len(labels):
            return [bool(value) for value in values]
        if all(isinstance(label, int) and 0 <= label < len(values) for label in labels):
            return [bool(values[label]) for label in labels]
        if len(set(values)) < len(values) or any(isinstance(v, bool | np.bool_) for v in values):
            raise ReverieError(
                f"The legal mask has {len(values)} entries for {len(labels)} actions."
            )
    names = set(map(str, values))
    return [label in values or str(label) in names for label in labels]
