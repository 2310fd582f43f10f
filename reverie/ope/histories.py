"""Episodes as the estimators read them: what was known at each step, and what the logging policy
would do there."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import torch

from reverie.dataset.episodes import Episodes
from reverie.dataset.spec import ContinuousActions
from reverie.simulator.behaviour import Cloning, replay
from reverie.simulator.rows import Rows
from reverie.simulator.worlds import Worlds

MOST_ACTIONS = 16
"""The commonest get an effect of their own."""
RECALL = 0.7
"""The share of a running mean that each step keeps."""


class Habit(NamedTuple):
    """The logging policy at each position."""

    expected: np.ndarray
    """Each action's chance, or the mean amount within [-1, 1]."""
    variance: np.ndarray | None = None
    """Of amounts."""

    def at(self, positions: np.ndarray) -> "Habit":
        variance = None if self.variance is None else self.variance[positions]
        return Habit(self.expected[positions], variance)


@dataclass(frozen=True, eq=False)
class Histories:
    episodes: Episodes
    features: np.ndarray  # [positions, width]
    stake: np.ndarray  # [positions]: the size of the return from there, beside the usual one
    habit: Habit
    signals: np.ndarray  # [positions, signals]

    @classmethod
    @torch.no_grad()
    def seen_by(cls, worlds: Worlds, episodes: Episodes, signals: np.ndarray) -> Self:
        rows = Rows.of(episodes, worlds.layout)
        encoded = worlds.encoding.of_logs(rows)
        cloning = Cloning.of(worlds.code, encoded, episodes, np.random.default_rng(0))
        policy = replay(worlds.behaviour, cloning, episodes)
        habit = Habit(policy.expected()[0].numpy())
        if worlds.code.continuous:
            mean, deviation = policy.moments()
            habit = Habit(mean[0].numpy(), deviation[0].square().numpy())
        acted = cloning.seen[:, encoded.shape[1] :].numpy()
        expected = np.roll(habit.expected, 1, 0) * ~rows.first[:, None]
        recent = np.hstack([encoded[:, worlds.encoding.observed].numpy(), acted, expected])
        features = np.hstack([encoded.numpy(), (1 - RECALL) * traced(episodes, recent, RECALL)])
        stake = worlds.stakes(torch.from_numpy(rows.values))[:, -1].numpy()
        return cls(episodes, features.clip(-5, 5), stake, habit, signals)

    def departures(
        self, decisions: np.ndarray, common: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The logged action and the actor's, each coded as its departure from the habit.

        The code ends with how much an action agrees with the actor's, which shows targeting.
        """
        episodes, (expected, variance) = self.episodes, self.habit
        if isinstance(actions := episodes.spec.actions, ContinuousActions):
            logged, ours = (
                actions.to_unit(each, limit=5) - expected for each in (episodes.action, decisions)
            )
            theirs, own = (np.c_[x, x**2 - variance, (x * ours).sum(1)] for x in (logged, ours))
            return theirs, own

        def coded(departure: np.ndarray) -> np.ndarray:
            effects = departure[:, common]
            if episodes.candidates is not None:
                effects = np.einsum("pa,paf->pf", departure, episodes.candidates)
            return np.c_[effects, (departure * decisions).sum(1)]

        taken = episodes.action[:, None] == np.arange(actions.size)
        return coded(taken - expected), coded(decisions - expected)


def commonest(episodes: Episodes) -> np.ndarray:
    if episodes.action.ndim > 1:
        return np.zeros(0, int)
    return np.argsort(-np.bincount(episodes.action[episodes.steps()]))[:MOST_ACTIONS]


def traced(episodes: Episodes, values: np.ndarray, kept: float) -> np.ndarray:
    """At each position, its values plus `kept` times the same sum at the position before."""
    sums = values.copy()
    for age in range(1, int(episodes.lengths.max()) + 1):
        at = episodes.starts[episodes.lengths >= age] + age
        sums[at] += kept * sums[at - 1]
    return sums
