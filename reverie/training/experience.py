"""From logged episodes to minibatches. What depends only on the data is computed once."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from reverie.algos.learner import Batch, Problem, Setup
from reverie.algos.settings import AlgoSettings, ValueSettings
from reverie.dataset.columns import in_chunks
from reverie.dataset.episodes import Episodes
from reverie.dataset.spec import ContinuousActions, ParametricActions
from reverie.dataset.split import Part
from reverie.evaluation.support import Support
from reverie.imitator.forest import Forest
from reverie.imitator.mask import allowed
from reverie.memory.memories import Memory
from reverie.runtime.errors import ReverieError
from reverie.runtime.seeding import generator
from reverie.training.rewards import SCALED_SIZE, n_step, returns_to_go, shaped, span

SAMPLE_STEPS = 100_000
BLOCK = 32
"""Minibatches prepared at a time, to spread Python's overhead."""


@dataclass(frozen=True, eq=False)
class Embedded:
    """What the earlier stages made of the logs."""

    episodes: Episodes
    """With states for observations."""
    memory: Memory
    imitator: Forest | None
    imitated: np.ndarray | None
    """The imitator's probabilities at every position."""

    @cached_property
    def sample(self) -> np.ndarray:
        """Training episodes that stand for all of them in statistics."""
        return self.episodes.draw(Part.TRAINING, SAMPLE_STEPS, generator("statistics"))

    @cached_property
    def straying(self) -> np.ndarray:
        """The support penalty for arriving where each step led."""
        episodes, states = self.episodes, self.episodes.observation
        sample = episodes.take(self.sample)
        support = Support(sample.observation[sample.steps()], self.memory.numbers)
        cost = in_chunks(lambda rows: support.penalty(states[rows]).astype(np.float32), len(states))
        unknown = episodes.ends[~episodes.final_known]
        cost[unknown] = cost[unknown - 1]
        return np.roll(cost, -1)


class Experience:
    """The training transitions, as the settings that a population shares shape them."""

    def __init__(self, data: Embedded, settings: AlgoSettings, device: torch.device) -> None:
        self.data, self._settings, self._device = data, settings, device
        episodes = data.episodes
        learns_values = isinstance(settings, ValueSettings)
        self.rows = (episodes.complete_steps if learns_values else episodes.steps)(Part.TRAINING)
        if len(self.rows) < settings.batch_size:
            raise ReverieError(
                f"Too little data for a batch: {len(self.rows)} training transitions, and "
                f"algo.batch_size is {settings.batch_size}. Lower it, or raise collect.transitions."
            )
        self.reward = shaped(episodes, settings)
        self.reward_size = float(np.abs(self.reward[self.rows]).mean()) or 1.0
        self.scale = getattr(settings, "reward_scale", None) or SCALED_SIZE / self.reward_size
        self.discounts = episodes.discounts(
            settings.gamma, getattr(settings, "discount_by_gap", False)
        )
        self._signals = np.stack([self.reward, self.reward_size * data.straying], 1) * np.float32(
            self.scale
        )
        self._usable = np.zeros(len(self.reward), bool)
        self._usable[episodes.complete_steps()] = True
        self._states = torch.from_numpy(episodes.observation).to(device)

    def problem(self, penalty: float) -> Problem:
        """`penalty` is the largest support penalty among the members."""
        episodes, actions = self.data.episodes, self.data.episodes.spec.actions
        reward = (self._signals[episodes.positions(self.data.sample)]) @ [1, -penalty]
        logged = returns_to_go(episodes.take(self.data.sample), reward, self._settings.gamma)
        low, high = logged.min(), logged.max()
        spread = max(high - low, SCALED_SIZE)
        # A good policy may beat every logged episode, but not what the rewards allow.
        high = max(high, min(high + 2 * spread, self.possible(0)[1] * self.scale))
        return Problem(
            state_width=episodes.observation.shape[1],
            actions=actions.size,
            action_features=len(actions.features) if isinstance(actions, ParametricActions) else 0,
            reward_scale=self.scale,
            value_range=(float(low - spread / 20), float(high + spread / 20)),
        )

    def possible(self, penalty: float) -> tuple[float, float]:
        """The range of values that the training rewards allow, in the user's units."""
        reward = self._signals[self.rows] @ np.array([1, -penalty], np.float32) / self.scale
        steps = span(self._settings.gamma, int(self.data.episodes.lengths.max()))
        corners = np.outer([reward.min(), reward.max()], [1, steps])
        return float(corners.min()), float(corners.max())

    def batches(self, setup: Setup, epoch: int, updates: int) -> Iterator[Batch]:
        """Each member draws rows from a stream of its own, so that none depends on the others."""
        streams = [generator(seed) for seed in setup.seeds("batches", epoch)]
        for done in range(0, updates, BLOCK):
            shape = (min(BLOCK, updates - done), self._settings.batch_size)
            at = self.rows[
                np.stack([rng.integers(len(self.rows), size=shape) for rng in streams], 1)
            ]
            columns = {
                name: torch.from_numpy(column).to(self._device)
                for name, column in self._columns(at, setup).items()
            }
            for fields in zip(*(column.unbind() for column in columns.values()), strict=True):
                yield self._batch(dict(zip(columns, fields, strict=True)))

    def _batch(self, fields: dict[str, Tensor]) -> Batch:
        """States are gathered late, so that the update finds them still in the cache."""
        for name in ("state", "next_state"):
            fields[name] = torch.embedding(self._states, fields[name])
        return Batch(**fields)

    def _columns(self, at: np.ndarray, setup: Setup) -> dict[str, np.ndarray]:
        """A block of batches, [updates, members, batch, ...], with positions in place of states."""
        settings, episodes, imitated = self._settings, self.data.episodes, self.data.imitated
        backup = n_step(
            at.ravel(), self._signals, self.discounts, self._usable, getattr(settings, "n_step", 1)
        )
        reward, straying = (signal.reshape(at.shape) for signal in backup.reward.T)
        arrival, actions = backup.arrival.reshape(at.shape), episodes.spec.actions
        action = episodes.action[at]
        columns = {
            "state": at,
            "action": actions.to_unit(action) if isinstance(actions, ContinuousActions) else action,
            "reward": reward - setup.column("support_penalty").numpy(force=True) * straying,
            "discount": backup.discount.reshape(at.shape),
            "next_state": arrival,
        }
        if episodes.legal is not None:
            columns["legal"], legal = episodes.legal[at], episodes.legal[arrival]
            columns["next_allowed"] = legal | ~legal.any(-1, keepdims=True)
        threshold = setup.column("bcq_threshold").numpy(force=True)[..., None]
        if imitated is not None and threshold.any():
            columns["next_allowed"] = allowed(
                imitated.take(arrival, 0), columns.get("next_allowed"), threshold
            )
        if getattr(settings, "sarsa", False):
            columns["next_action"] = np.where(self._closing[arrival], -1, episodes.action[arrival])
        if episodes.candidates is not None:
            for name, where in (("candidates", at), ("next_candidates", arrival)):
                raw = torch.from_numpy(episodes.candidates.take(where, 0))
                columns[name] = self.data.memory.encoder.action_features(raw).numpy()
        if isinstance(settings, ValueSettings) and settings.bootstrap < 1:
            columns["weight"] = np.moveaxis(self._shares[at], -1, 1) / np.float32(
                settings.bootstrap
            )
        return columns

    @cached_property
    def _closing(self) -> np.ndarray:
        closing = np.zeros(len(self.reward), bool)
        closing[self.data.episodes.ends] = True
        return closing

    @cached_property
    def _shares(self) -> np.ndarray:
        """[positions, critics]: which critics learn from each transition (Osband et al. 2016)."""
        settings = self._settings
        assert isinstance(settings, ValueSettings)
        return (
            generator("bootstrap").random((len(self.reward), settings.critics), np.float32)
            < settings.bootstrap
        )
