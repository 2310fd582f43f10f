"""Doubly robust scores for logs of single decisions (Robins, Rotnitzky and Zhao 1994).

    score = m(s, π) + w (r − m(s, a)) − r,    w = π(a | s) / p(a | s), scaled to a mean of 1

The reward model m is cross-fitted, and so is the propensity p unless it was logged.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import NamedTuple

import numpy as np
import torch

from reverie.dataset.episodes import Episodes
from reverie.dataset.spec import ContinuousActions
from reverie.ope.estimate import Estimate
from reverie.ope.evidence import WEIGHED, Breakdown, Evidence
from reverie.ope.held_out import HeldOut
from reverie.ope.histories import Habit
from reverie.ope.scores import Scores
from reverie.ope.support import Overlap
from reverie.ope.trees import Means, folds
from reverie.policy.acting import draw
from reverie.policy.actor import Actor
from reverie.runtime.seeding import generator
from reverie.simulator.rows import signals


class _Block(NamedTuple):
    """As many decisions as fit in memory, with what no actor changes."""

    episodes: Episodes
    states: np.ndarray  # [episodes, width]
    habit: Habit | None
    expected: np.ndarray  # [episodes, signals], of the logged action


@dataclass(frozen=True, eq=False)
class SingleDecisions:
    """The models are fitted on a sample, and every held-out decision gets a score."""

    held_out: HeldOut

    def __call__(self, actor: Actor) -> Evidence:
        blocks = (self._columns(actor, block) for block in chain([self._sample], self._others()))
        earned, expected, ours, ratio, untried, cluster, weight = map(
            np.concatenate, zip(*blocks, strict=True)
        )
        units = np.arange(len(ratio))
        if self.held_out.logs.cluster is not None:
            units = np.unique(cluster, return_inverse=True)[1]
        amounts = isinstance(self.held_out.logs.spec.actions, ContinuousActions)
        unsupported, shares = (
            Overlap(ratio, untried).unsupported(weight, amounts),
            weight / weight.sum(),
        )
        ratio, residuals = ratio / max(shares @ ratio, 1e-100), earned - expected
        correction = (shares * ratio) @ residuals
        scores = ours + correction + ratio[:, None] * (residuals - correction) - earned

        centred = residuals - shares @ residuals
        rarity = shares @ centred**3 / (shares @ centred**2).clip(1e-100)
        spreads = np.sqrt(shares @ np.square(earned - shares @ earned))
        own, episodes = shares * ratio, self._sample.episodes
        gains = [
            Estimate(
                Scores.of(each, units, weight).resting_on(_kish(np.bincount(units, own))),
                guessed=unsupported * spread,
                skews=shares * (ratio - 1) * size,
            )
            for each, spread, size in zip(scores.T, spreads, rarity, strict=True)
        ]
        spread = np.sqrt(own @ np.square(earned[:, 0] - own @ earned[:, 0]))
        columns = (ours - expected)[:, 0], scores[:, 0], units, weight
        sampled = [episodes.observation[episodes.starts], *(x[: len(episodes)] for x in columns)]
        return Evidence(
            WEIGHED,
            gains,
            unsupported,
            effective=_kish(own),
            spread_ratio=float(spread / spreads[0]) if spreads[0] else 1.0,
            breakdown=Breakdown._make([*sampled, False]),
        )

    def _columns(self, actor: Actor, block: _Block) -> tuple[np.ndarray, ...]:
        episodes, at = block.episodes, block.episodes.starts
        decisions = chosen = actor.decisions(episodes)[at]
        if not isinstance(episodes.spec.actions, ContinuousActions):
            chosen = draw(decisions, generator(self.held_out.seed, "decisions")).action
        return (
            signals(episodes)[at],
            block.expected,
            self._predicted(episodes, block.states, chosen),
            *Overlap.of(episodes, at, decisions, block.habit),
            episodes.units if episodes.cluster is None else episodes.cluster,
            episodes.weights if episodes.weight is None else episodes.weight,
        )

    @cached_property
    def _sample(self) -> _Block:
        return self._block(self.held_out.episodes, self.held_out.states)

    def _others(self) -> Iterator[_Block]:
        held_out, size = self.held_out, len(self.held_out.episodes)
        others = np.setdiff1d(held_out.logs.members(held_out.part), held_out.drawn)
        for start in range(0, len(others) * (held_out.sample_share == 1), size):
            episodes = held_out.logs.take(others[start : start + size])
            yield self._block(episodes, held_out.embedded(episodes))

    def _block(self, episodes: Episodes, states: np.ndarray) -> _Block:
        at, habit = episodes.starts, None
        if self.held_out.propensities != "logged":
            habit = self.held_out.habits(episodes, states, at)
        expected = self._predicted(episodes, states[at], episodes.action[at])
        return _Block(episodes, states[at], habit, expected)

    @cached_property
    def _rewards(self) -> list[Means]:
        episodes, at = self.held_out.episodes, self.held_out.episodes.starts
        pairs = self._pairs(episodes, self.held_out.states[at], episodes.action[at])
        given = episodes.weights, folds(episodes), self.held_out.seed
        return [Means.fit(pairs, earned, *given) for earned in signals(episodes)[at].T]

    def _predicted(self, episodes: Episodes, states: np.ndarray, action: np.ndarray) -> np.ndarray:
        pairs = self._pairs(episodes, states, action)
        return np.stack([means(pairs, folds(episodes)) for means in self._rewards], 1)

    def _pairs(self, episodes: Episodes, states: np.ndarray, action: np.ndarray) -> np.ndarray:
        _, candidates = episodes.options(episodes.starts)
        features = None if candidates is None else torch.from_numpy(candidates)
        encoder = self.held_out.memory.encoder
        return np.hstack([states, encoder.action(torch.from_numpy(action), features)])


def _kish(weights: np.ndarray) -> float:
    """How many equal units these are worth."""
    return float(weights.sum() ** 2 / max(weights @ weights, 1e-100))
