"""A score for each episode, from a regression on the returns that followed each action.

This is g-estimation (Robins 2004), solved as LSTD(λ) (Boyan 2002). The actor's value is linear:

    Q(history, action) = baseline(history) · β + departure(action) ⊗ modifiers(history) · ψ

Each action is coded as its departure from the logging policy's, so a poor baseline adds noise but
does not confound it. An episode's score is what the actor's actions would have added at each of its
steps, plus its own residuals, weighted by how far they move that sum over all the episodes.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from reverie.dataset.aim import Aim
from reverie.ope.histories import Histories, commonest, traced
from reverie.ope.horizon import observed_share
from reverie.ope.scores import Scores

LAMBDA = 0.8
"""A residual counts against the action k steps before it with this weight to the power k. On rules
with known gains, 1 gave the same mean error with up to twice the noise."""
COMPONENTS, RIDGE = 64, 1e-3


@dataclass(frozen=True, eq=False)
class Terms:
    """The regression's features. Real logs settle them, and imagined ones share them."""

    aim: Aim
    horizon: int
    centre: np.ndarray
    axes: np.ndarray  # [features, components], each with a variance of 1
    left: np.ndarray  # [ages]: the discounted steps still to come, beside the usual number
    common: np.ndarray
    modifiers: int
    """How many of the components may change an action's effect."""

    @classmethod
    def of(cls, real: Histories, aim: Aim, horizon: int, effects: int) -> Self:
        """With about this many effects of the actions, or else just one of each."""
        episodes, steps = real.episodes, real.episodes.steps()
        sample = real.features[steps[:: len(steps) // 20_000 + 1]].astype(float)
        centre = sample.mean(0)
        variances, axes = np.linalg.eigh((sample - centre).T @ (sample - centre) / len(sample))
        kept = np.flatnonzero(variances > 1e-4 * variances[-1] + 1e-12)[::-1][:COMPONENTS]
        age = episodes.step_numbers()[steps]
        worth = aim.worth(aim.elapsed(episodes))[steps] * (age < horizon)
        total = np.bincount(age, worth / observed_share(episodes)[age], horizon + 1)
        left = total[::-1].cumsum()[::-1] / total.clip(1e-300)
        common, axes = commonest(episodes), axes[:, kept] / variances[kept] ** 0.5
        modifiers = effects // (len(common) or 2 * episodes.spec.actions.size)
        return cls(aim, horizon, centre, axes, left / left[age].mean(), common, modifiers)


class Regression:
    """All that does not depend on the actor is worked out once."""

    def __init__(self, histories: Histories, terms: Terms) -> None:
        self.histories, self._terms, episodes = histories, terms, histories.episodes
        age, complete = episodes.step_numbers(), np.zeros(len(episodes.reward), bool)
        worth = terms.aim.worth(terms.aim.elapsed(episodes)) * (age < terms.horizon)
        self._counted = _column(worth / observed_share(episodes)[age])
        self._counted[episodes.ends] = 0
        worth[episodes.ends] *= episodes.final_known & ~episodes.terminated
        complete[episodes.complete_steps()] = True
        complete |= age == terms.horizon - 1
        complete[episodes.ends] = False
        self._worth, self._complete = _column(worth), _column(complete & (worth > 0))
        self._left = _column(terms.left[age.clip(max=len(terms.left) - 1)])
        self._size = self._left * _column(histories.stake)
        self._weight = _column(episodes.spread(episodes.weights))

    def __call__(self, decisions: np.ndarray) -> list[Scores]:
        """The actor's gain in each signal, given its decisions at every position."""
        episodes, (traces, changes, gram, scales) = self.histories.episodes, self._baseline
        logged, own = map(self._effects, self.histories.departures(decisions, self._terms.common))
        added = np.add.reduceat((own - logged) * self._counted, episodes.starts).astype(float)
        its_traces, its_changes = self._traces(logged), self._changes(logged, own)
        blocks = [
            [gram, traces.T @ its_changes],
            [its_traces.T @ changes, its_traces.T @ its_changes],
        ]
        ridge = RIDGE * np.r_[scales / 10, self._scales(logged)] + 1e-9
        inverse = np.linalg.inv(np.block(blocks) + np.diag(ridge))

        earned = np.float32(self.histories.signals) * self._worth * self._complete
        solution = inverse @ np.vstack([traces.T @ earned, its_traces.T @ earned])
        baseline, effects = np.split(np.float32(solution), [len(gram)])
        residuals = earned - changes @ baseline - its_changes @ effects
        pull = (episodes.weights @ added @ inverse[len(gram) :]).astype(np.float32)
        leverage = traces @ pull[: len(gram)] + its_traces @ pull[len(gram) :]
        own_share = np.add.reduceat(leverage[:, None] * residuals / self._weight, episodes.starts)
        scores = added @ effects + own_share - episodes.weights @ own_share / len(episodes)
        return [Scores.of_episodes(each, episodes) for each in scores.T]

    @cached_property
    def _components(self) -> np.ndarray:
        terms = self._terms
        return (self.histories.features - np.float32(terms.centre)) @ np.float32(terms.axes)

    @cached_property
    def _baseline(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        size, left, histories = self._size, self._left, self.histories
        habit = histories.habit.expected
        habit = habit if histories.habit.variance is not None else habit[:, self._terms.common]
        scaled = size * np.hstack([self._components, habit, left], dtype=np.float32)
        plain = np.ones_like(size), size, left, _column(histories.stake)
        features = np.hstack([*plain, scaled, self._components[:, :8]])
        traces, changes = self._traces(features), self._changes(features, features)
        scales = self._scales(features)
        scales[: len(plain)] /= 1000
        return traces, changes, traces.T.astype(float) @ changes, scales

    def _effects(self, departure: np.ndarray) -> np.ndarray:
        modifiers = np.c_[np.ones_like(self._size), self._components[:, : self._terms.modifiers]]
        scaled = np.float32(departure) * self._size**0.5
        return (scaled[:, :, None] * modifiers[:, None]).reshape(len(scaled), -1)

    @cached_property
    def _precision(self) -> np.ndarray:
        """Steps with much at stake have noisier returns, and count for less."""
        return self._weight * self._complete / (self._size + 0.05)

    def _traces(self, features: np.ndarray) -> np.ndarray:
        return traced(self.histories.episodes, features * self._precision, LAMBDA) * self._complete

    def _changes(self, now: np.ndarray, then: np.ndarray) -> np.ndarray:
        """What the value of a step's features exceeds that of the next step's by."""
        return (now * self._worth - np.roll(then * self._worth, -1, 0)) * self._complete

    def _scales(self, features: np.ndarray) -> np.ndarray:
        return (self._precision * self._worth)[:, 0] @ np.square(features)


def _column(values: np.ndarray) -> np.ndarray:
    return values.astype(np.float32)[:, None]
