"""What every algorithm is given, and what it offers."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Generic, NamedTuple, Protocol, Self, TypeVar

import torch
from torch import Tensor

from reverie.algos.settings import AlgoSettings
from reverie.memory.memories import Memory
from reverie.nets.network import Placement
from reverie.nets.recording import Recorded, from_host
from reverie.runtime.seeding import derive
from reverie.simulator.worlds import Worlds

S = TypeVar("S", bound=AlgoSettings, covariant=True)

SMALL, MODERATE = 5_000_000, 100_000_000
"""Multiplications in one pass through a network."""

MEMBERS = -2
"""The axis along which members lie, in every loss and every tensor of a learner's state."""


class OnPolicy(NamedTuple):
    """What was worked out before a round of on-policy updates."""

    log_probability: Tensor
    advantage: Tensor
    value_target: Tensor
    anchor: Tensor | None = None  # the distribution that the policy is to stay near
    pull: Tensor | None = None  # and how near, at each row
    ahead: Tensor | None = None  # the share of an episode that the time limit leaves


class Batch(NamedTuple):
    """Each member's own transitions: every field starts [members, batch]."""

    state: Tensor
    action: Tensor  # an index, or [..., size] within [-1, 1]
    reward: Tensor  # over n steps; boosted, clipped, penalised and scaled
    discount: Tensor  # what the next state's value is worth
    next_state: Tensor
    legal: Tensor | None = None  # [..., actions]
    next_allowed: Tensor | None = None  # [..., actions]: legal, and kept by BCQ
    next_action: Tensor | None = None  # as logged; where the logs stop, -1 or NaN
    candidates: Tensor | None = None  # [..., actions, action features]
    next_candidates: Tensor | None = None
    weight: Tensor | None = None  # [critics, members, batch]: each critic's share of a row
    on_policy: OnPolicy | None = None

    def at(self, rows: Tensor) -> "Batch":
        """These rows of an on-policy batch."""

        def pick(columns: Sequence[Any]) -> list[Any]:
            return [None if each is None else each.index_select(1, rows) for each in columns]

        assert self.on_policy is not None
        return Batch._make([*pick(self[:-1]), OnPolicy._make(pick(self.on_policy))])


@dataclass(frozen=True)
class Problem:
    state_width: int
    actions: int
    """How many there are, or the length of a continuous one."""
    action_features: int = 0
    reward_scale: float = 1.0
    value_range: tuple[float, float] = (-10.0, 10.0)
    """Where scaled returns are expected to lie."""
    image: tuple[int, int, int] | None = None
    """The shape of a state that is made of pixels."""
    past: Sequence[int] = ()
    """The entries of a state that tell of earlier steps, and not of the observation."""
    good_return: float = 0.0
    """Undiscounted and unscaled: what the best of the logged episodes earned."""
    return_deviation: float = 1.0
    masked: bool = False
    """Whether it learns among legal actions, and so knows nothing of when the others are wrong."""
    guardrails: Mapping[str, Any] = field(default_factory=dict, hash=False)
    """As `Guard.stored`."""


@dataclass(frozen=True)
class Member(Generic[S]):
    seed: int
    settings: S


@dataclass(frozen=True)
class Setup(Generic[S]):
    problem: Problem
    members: Sequence[Member[S]]
    placement: Placement = field(default_factory=Placement)
    worlds: Worlds | None = None
    """For a learner that `plans`."""

    @property
    def settings(self) -> S:
        """Those that the members share; `column` gives the ones in which they may differ."""
        return self.members[0].settings

    def column(self, setting: str) -> Tensor:
        """[members, 1]."""
        values = [[float(getattr(member.settings, setting, 0))] for member in self.members]
        return torch.tensor(values, device=self.placement.device)

    def column_if_used(self, setting: str) -> Tensor | None:
        """None when it is 0 for every member, so that its term need not be computed."""
        used = any(getattr(member.settings, setting, 0) for member in self.members)
        return self.column(setting) if used else None

    def seeds(self, *purpose: int | str) -> list[int]:
        return [derive(member.seed, *purpose) for member in self.members]


class Trainable(Protocol):
    """Something that learns. A learner's attributes of this kind make up its state."""

    def tensors(self) -> dict[str, Tensor]:
        """Live views of the state, with the members along `MEMBERS`."""

    def anneal(self, share: float) -> None: ...


class Learner(ABC, Generic[S]):
    """A population of independent learners. Its methods read as if it had one member."""

    name: ClassVar[str]
    continuous: ClassVar[bool] = False
    Settings: ClassVar[type[AlgoSettings]]
    recordable: ClassVar[bool] = False
    """Whether `update` takes the same steps for every batch, and changes nothing but tensors."""
    plans: ClassVar[bool] = False
    """Whether it decides by playing in the learned simulator, which is slow."""

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        cls.recordable = vars(cls).get("recordable", False)  # a parent cannot promise it

    def __init__(self, setup: Setup[S]) -> None:
        self.setup, self.settings = setup, setup.settings
        self.reseed(0)
        # On a CPU, convolutions take so long that a recording would only cost memory.
        pays = setup.problem.image is None or setup.placement.device.type == "cuda"
        self.records = self.recordable and self.settings.accumulate == 1 and pays
        self._recorded = Recorded(self._update_from)

    def __reduce__(self) -> tuple[Any, ...]:
        """Its tensors are views of one another, which a plain copy would part."""
        return type(self), (self.setup,), self.snapshot()

    def __setstate__(self, snapshot: dict[str, Any]) -> None:
        self.restore(snapshot)

    def step(self, batch: Batch) -> Tensor:
        """`update`, replayed from a recording where that is sound."""
        if not self.records:
            return self.update(batch)
        return self._recorded(*batch[:-1], *batch.on_policy or (), phase=self.phase())[0]

    @abstractmethod
    def update(self, batch: Batch) -> Tensor:
        """Take one gradient step. Returns the TD or imitation loss, [..., members, batch]."""

    @abstractmethod
    def prefer(self, state: Tensor, candidates: Tensor | None = None) -> Tensor:
        """[members, batch, actions]: a score for each action, or the continuous action itself."""

    def value(
        self, state: Tensor, action: Tensor, candidates: Tensor | None = None
    ) -> Tensor | None:
        """[members, batch], in the units of the unscaled reward. None if it learns no values."""
        return None

    def own_memory(self, memory: Memory) -> Memory:
        """What makes its states, if it needs more of the history than this memory holds."""
        return memory

    @property
    def description(self) -> dict[str, Any]:
        """The `algo` section that makes it."""
        return {"name": self.name, **self.settings.model_dump()}

    @property
    def is_small(self) -> bool:
        """Whether one thread updates it faster than several."""
        return self._multiplications < SMALL

    @property
    def suits_one_core(self) -> bool:
        """Whether several such learners are quicker on a core each than on all cores in turn."""
        return self._multiplications < MODERATE and self.setup.placement.device.type == "cpu"

    @property
    def _multiplications(self) -> float:
        weights = max(tensor.numel() for tensor in self._tensors().values())
        return math.inf if self.setup.problem.image else weights * self.settings.batch_size

    def phase(self) -> int:
        """Which form the next update takes, for a recordable learner that has several."""
        return 0

    def noise(self, *shape: int) -> Tensor:
        """Standard normal [members, *shape], each member's from its own stream."""

        def draw() -> Tensor:
            return torch.stack([torch.randn(shape, generator=stream) for stream in self._streams])

        return from_host(draw, self.setup.placement.device)

    def reseed(self, epoch: int) -> None:
        self._streams = [torch.Generator().manual_seed(s) for s in self.setup.seeds("noise", epoch)]

    def anneal(self, share: float) -> None:
        """Use this share of the learning rate from now on."""
        for _, part in self._parts():
            part.anneal(share)

    def state(self) -> dict[str, Tensor]:
        """A copy of all that training has changed, optimisers included."""
        return {name: tensor.clone() for name, tensor in self._tensors().items()}

    def finite(self) -> Tensor:
        """[members]: whether each one's state is still finite."""
        parts = (each.movedim(MEMBERS, 0).flatten(1).cpu() for each in self._tensors().values())
        return torch.stack([part.isfinite().all(1) for part in parts]).all(0)

    def load(self, state: dict[str, Tensor]) -> Self:
        """Take over the given tensors. A policy's leave out those that only training needs."""
        own = self._tensors()
        for name, tensor in state.items():
            own[name].copy_(tensor)
        return self

    def snapshot(self) -> dict[str, Any]:
        """The state and the random streams, for a checkpoint."""
        state = {name: tensor.numpy(force=True) for name, tensor in self.state().items()}
        return {"state": state, "streams": [each.get_state().numpy() for each in self._streams]}

    def restore(self, snapshot: dict[str, Any]) -> None:
        self.load({name: torch.tensor(array) for name, array in snapshot["state"].items()})
        for stream, state in zip(self._streams, snapshot["streams"], strict=True):
            stream.set_state(torch.tensor(state))

    def only(self, members: Sequence[int]) -> Self:
        """A population of these members, as they are now."""
        setup = replace(self.setup, members=[self.setup.members[index] for index in members])
        return type(self)(setup).load(select(self._tensors(), members))

    def on_the_cpu(self) -> Self:
        if self.setup.placement == Placement():
            return self
        return type(self)(replace(self.setup, placement=Placement())).load(self._tensors())

    def _update_from(self, *columns: Tensor | None) -> list[Tensor]:
        plain, nested = columns[: len(Batch._fields) - 1], columns[len(Batch._fields) - 1 :]
        return [self.update(Batch._make([*plain, OnPolicy._make(nested) if nested else None]))]

    def _parts(self) -> Iterator[tuple[str, Trainable]]:
        return ((name, part) for name, part in vars(self).items() if hasattr(part, "anneal"))

    def _tensors(self) -> dict[str, Tensor]:
        return {
            f"{name}.{key}": tensor
            for name, part in self._parts()
            for key, tensor in part.tensors().items()
        }


def select(state: dict[str, Tensor], members: Sequence[int]) -> dict[str, Tensor]:
    return {name: tensor[..., list(members), :] for name, tensor in state.items()}
