"""Whole episodes, held as contiguous columns."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from reverie.dataset.columns import CHUNK_ROWS, Column, in_chunks, spilled
from reverie.dataset.spec import Label, Spec
from reverie.dataset.split import Part

PER_EPISODE = (
    "ids",
    "lengths",
    "terminated",
    "final_known",
    "part",
    "policy_id",
    "cluster",
    "weight",
)
PER_POSITION = (
    "observation",
    "action",
    "reward",
    "propensity",
    "legal",
    "candidates",
    "gap",
    "time",
)
NAMED = ("outcomes", "originals")
MOST_COPIES = 10
"""Of the average episode. One that weighs less than a copy is kept by lot."""


@dataclass(frozen=True, eq=False)
class Episodes:
    """Episodes laid end to end. One of T steps takes T + 1 positions.

    The last position closes the episode: it holds the final observation, legal mask and candidates
    where those are known, and zeros for the rest. What follows position p is thus always at p + 1.
    """

    spec: Spec

    # [episodes]
    ids: np.ndarray
    """int64, or objects that are strings."""
    lengths: np.ndarray
    terminated: np.ndarray
    """Whether it truly ended. Every other episode was cut short: it is truncated."""
    final_known: np.ndarray

    # [positions, ...]
    observation: np.ndarray
    """float32 [positions, features]; in an embedded table, the state. Images stay uint8."""
    action: np.ndarray
    """int64 [positions], or float32 [positions, size] when continuous."""
    reward: np.ndarray
    """float64."""
    propensity: np.ndarray | None = None
    """float32: the logged action's probability or density, NaN where it is unknown."""
    legal: np.ndarray | None = None
    """bool [positions, actions]."""
    candidates: np.ndarray | None = None
    """float32 [positions, actions, action features], for parametric actions."""
    gap: np.ndarray | None = None
    """float32: the time from this position to the next, when it is not always 1."""
    time: np.ndarray | None = None
    """float64: each step's, in seconds since 1970, or as the plain number that the logs gave."""
    outcomes: dict[str, np.ndarray] = field(default_factory=dict)
    """float64: other results of a step, such as its cost. They are never features."""
    originals: dict[str, np.ndarray] = field(default_factory=dict)
    """float64: each step's own value of the features that `observation` does not give back, such
    as a rare level or a sentinel. Text is a position in `spellings`. No policy holds either."""

    # [episodes]
    part: np.ndarray | None = None
    """int8: each episode's `Part`, once they are split."""
    policy_id: np.ndarray | None = None
    """Objects that are strings: which policy logged the episode."""
    cluster: np.ndarray | None = None
    """int64: episodes that share it are not independent."""
    weight: np.ndarray | None = None
    """float64: how many episodes each stands for."""

    doubts: tuple[str, ...] = ()
    """What the import could not settle, and no verdict may rest on."""
    guessed: tuple[str, ...] = ()
    """Features that were taken only as "every other column". Nobody said that they came first."""
    spellings: dict[str, tuple[Label, ...]] = field(default_factory=dict)
    """By feature, the values as they were written. Empty for whole numbers that were text."""
    continuing: bool = False
    """Whether these are the pieces of a task that never ends."""
    reading: dict[str, Any] = field(default_factory=dict)
    """The `logs` settings that read such logs again, with every column that was recognised."""

    def __len__(self) -> int:
        return len(self.lengths)

    @property
    def transitions(self) -> int:
        return int(self.lengths.sum())

    @cached_property
    def ends(self) -> np.ndarray:
        """Each episode's closing position."""
        return np.cumsum(self.lengths + 1) - 1

    @cached_property
    def starts(self) -> np.ndarray:
        return self.ends - self.lengths

    @cached_property
    def previous(self) -> np.ndarray:
        """The position before each one; for an episode's first, itself."""
        previous = np.arange(-1, len(self.reward) - 1)
        previous[self.starts] += 1
        return spilled(previous)

    @cached_property
    def units(self) -> np.ndarray:
        """Each episode's independent unit, its cluster or itself, numbered as they come."""
        if self.cluster is None:
            return np.arange(len(self))
        _, firsts, codes = np.unique(self.cluster, return_index=True, return_inverse=True)
        return firsts.argsort().argsort()[codes]

    @property
    def weights(self) -> np.ndarray:
        """With a mean of 1."""
        return np.ones(len(self)) if self.weight is None else self.weight / self.weight.mean()

    def copies(self) -> np.ndarray:
        """How often to repeat each episode, so that a model can learn with no weights."""
        weights = self.weights
        total = (weights / max(weights.min(), 1 / MOST_COPIES)).cumsum().round().astype(int)
        return np.diff(total, prepend=0)

    def repeated(self, positions: np.ndarray) -> np.ndarray:
        """Each of these as often as its episode has `copies`."""
        if self.weight is None:
            return positions
        return positions.repeat(self.copies()[self.episode_at(positions)])

    def spread(self, per_episode: np.ndarray) -> np.ndarray:
        """Repeat each episode's value over its positions."""
        return np.repeat(per_episode, self.lengths + 1, axis=0)

    def step_numbers(self) -> np.ndarray:
        """Each position's distance from the start of its episode."""
        return np.arange(len(self.reward)) - self.spread(self.starts)

    def episode_at(self, positions: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.ends, positions)

    def members(self, part: Part) -> np.ndarray:
        """The indices of the episodes in one part of the split."""
        return np.flatnonzero(self.part == part)

    def steps(self, part: Part | None = None) -> np.ndarray:
        """The positions at which an action was taken."""
        return np.flatnonzero(self._is_step(part))

    def complete_steps(self, part: Part | None = None) -> np.ndarray:
        """The steps that a value can be backed up through: what followed them is known."""
        complete = self._is_step(part)
        complete[self.ends - 1] &= self.final_known | self.terminated
        return np.flatnonzero(complete)

    def options(self, at: slice | np.ndarray) -> tuple[np.ndarray | None, np.ndarray | None]:
        """The legal masks and the candidates at some positions, where there are any."""
        legal, candidates = (None if c is None else c[at] for c in (self.legal, self.candidates))
        return legal, candidates

    def terminals(self) -> np.ndarray:
        """Whether the step at each position truly ended its episode."""
        terminal = np.zeros(len(self.reward), bool)
        terminal[self.ends - 1] = self.terminated
        return terminal

    def discounts(self, gamma: float, by_gap: bool = False) -> np.ndarray:
        """What the value after each step is worth: nothing after a terminal, γ after a time-out."""
        worth = gamma**self.gap if by_gap and self.gap is not None else gamma
        return np.where(self.terminals(), 0, np.asarray(worth, np.float32))

    def returns(self, gamma: float = 1.0, reward: np.ndarray | None = None) -> np.ndarray:
        """Each episode's discounted sum of rewards, or of another column."""
        reward = self.reward if reward is None else reward
        weighted = reward if gamma == 1 else reward * gamma ** self.step_numbers()
        return np.add.reduceat(weighted, self.starts)

    def positions(self, episodes: np.ndarray) -> np.ndarray:
        sizes = self.lengths[episodes] + 1
        shift = self.starts[episodes] - (np.cumsum(sizes) - sizes)
        return np.arange(sizes.sum()) + np.repeat(shift, sizes)

    def take(self, episodes: np.ndarray) -> Self:
        """A copy that holds these episodes, in this order."""
        positions = self.positions(episodes)
        return self._map(
            lambda column: column[episodes],
            lambda column: in_chunks(lambda rows: column[positions[rows]], len(positions)),
        )

    def draw(self, part: Part, steps: int, rng: np.random.Generator) -> np.ndarray:
        """A part's episodes; if it has more than `steps` steps, about that many drawn from it."""
        drawn = rng.permutation(self.members(part))
        enough = np.searchsorted(np.cumsum(self.lengths[drawn]), steps) + 1
        return np.sort(drawn[:enough])

    def sample(self, part: Part, steps: int, rng: np.random.Generator) -> Self:
        return self.take(self.draw(part, steps, rng))

    def chunks(self, positions: int = CHUNK_ROWS) -> Iterator[Self]:
        """Views of consecutive whole episodes, about `positions` long."""
        firsts = np.flatnonzero(np.diff(self.starts // positions, prepend=-1)).tolist()
        for first, stop in zip(firsts, [*firsts[1:], len(self)], strict=True):
            yield self._view(first, stop)

    def observing(self, indices: Sequence[int] | None) -> Self:
        """These episodes as an agent that may see only some features knows them."""
        if indices is None:
            return self
        spec = self.spec.observing(indices)
        kept = in_chunks(lambda rows: self.observation[rows, list(indices)], len(self.reward))
        return replace(self, spec=spec, observation=kept)

    def _is_step(self, part: Part | None) -> np.ndarray:
        is_step = self.spread(np.full(len(self), part is None) | (self.part == part))
        is_step[self.ends] = False
        return is_step

    def _view(self, first: int, stop: int) -> Self:
        positions = slice(self.starts[first], self.ends[stop - 1] + 1)
        return self._map(lambda column: column[first:stop], lambda column: column[positions])

    def _map(
        self,
        per_episode: Callable[[np.ndarray], np.ndarray],
        per_position: Callable[[np.ndarray], np.ndarray],
    ) -> Self:
        changes: dict[str, Any] = {
            name: function(column)
            for names, function in ((PER_EPISODE, per_episode), (PER_POSITION, per_position))
            for name, column in self._present(names).items()
        }
        for group in NAMED:
            changes[group] = {name: per_position(x) for name, x in getattr(self, group).items()}
        return replace(self, **changes)

    def _present(self, names: Iterable[str]) -> dict[str, np.ndarray]:
        return {name: getattr(self, name) for name in names if getattr(self, name) is not None}


def concatenate(chunks: Iterable[Episodes]) -> Episodes:
    """Join chunks of one spec, holding one at a time: large columns go to disk."""
    per_episode: dict[str, list[np.ndarray]] = defaultdict(list)
    per_position: dict[str, Column] = defaultdict(Column)
    named: dict[str, dict[str, Column]] = {group: defaultdict(Column) for group in NAMED}
    for chunk in chunks:
        for name, piece in chunk._present(PER_EPISODE).items():
            per_episode[name].append(piece)
        for name, piece in chunk._present(PER_POSITION).items():
            per_position[name].append(piece)
        for group, columns in named.items():
            for name, piece in getattr(chunk, group).items():
                columns[name].append(piece)
    return Episodes(
        spec=chunk.spec,
        doubts=chunk.doubts,
        guessed=chunk.guessed,
        spellings=chunk.spellings,
        continuing=chunk.continuing,
        reading=chunk.reading,
        **{name: np.concatenate(pieces) for name, pieces in per_episode.items()},
        **{name: column.finish() for name, column in per_position.items()},
        outcomes={name: column.finish() for name, column in named["outcomes"].items()},
        originals={name: column.finish() for name, column in named["originals"].items()},
    )
