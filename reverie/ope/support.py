"""How logged actions stand for an actor's, where no simulator measures its support."""

from typing import NamedTuple

import numpy as np

from reverie.dataset.episodes import Episodes
from reverie.dataset.spec import ContinuousActions
from reverie.ope.histories import Habit
from reverie.simulator.facts import rarity

SMALLEST_PROPENSITY = 1e-3
BANDWIDTH, UNTRIED = 0.5, 3
"""In deviations of the logged amounts from their mean: the kernel's width (Kallus and Zhou 2018),
and how far away an amount is untried."""
NEAR, FEWEST_NEAR = 0.25, 0.002
"""So is one that has under this share of the logged amounts near it, as in a gap between two usual
prices. A normal distribution has that share at `UNTRIED`."""


class Overlap(NamedTuple):
    """At some logged steps."""

    ratio: np.ndarray
    """The actor's chance of the logged action over the logging policy's. Its mean is about 1."""
    untried: np.ndarray
    """The actor's chance of an action that the logging policy almost never takes there."""

    @classmethod
    def of(
        cls, episodes: Episodes, at: np.ndarray, decisions: np.ndarray, habit: Habit | None
    ) -> "Overlap":
        """With no `habit`, the logged propensities are used."""
        action, actions = episodes.action[at], episodes.spec.actions
        if isinstance(actions, ContinuousActions):
            assert habit is not None and habit.variance is not None
            ours, theirs = (
                (actions.to_unit(each, limit=5) - habit.expected) / habit.variance**0.5
                for each in (decisions, action)
            )
            exponent = np.square(theirs).clip(max=UNTRIED**2) - ((ours - theirs) / BANDWIDTH) ** 2
            ratio = np.exp((exponent / 2 - np.log(BANDWIDTH)).sum(1).clip(max=50))
            return cls(ratio, 1.0 * ((abs(ours) > UNTRIED) | _in_gaps(ours, theirs)).any(1))
        taken, (legal, _) = (np.arange(len(at)), action), episodes.options(at)
        if habit is None:
            assert episodes.propensity is not None
            return cls(decisions[taken] / episodes.propensity[at], np.zeros(len(at)))
        options = actions.size if legal is None else legal.sum(1, keepdims=True)
        untried = (decisions * (habit.expected * options < rarity(actions.size, len(at)))).sum(1)
        return cls(decisions[taken] / habit.expected[taken].clip(SMALLEST_PROPENSITY), untried)

    def unsupported(self, weights: np.ndarray, amounts: bool) -> float:
        """The share of the actor's choices that the logs lack: by the model of them, or by the
        ratios, whose mean falls short of 1 by just that share. Only the second can fail a policy
        that the model itself constrains."""
        ratio = self.ratio * weights / weights.mean()
        shortfall = 1 - ratio.mean() - 3 * ratio.std() / np.sqrt(len(ratio))
        return float(max(np.average(self.untried, weights=weights), shortfall * (not amounts)))


def _in_gaps(ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
    """[steps, parts of an amount]."""
    near = [
        logged.searchsorted(own + NEAR) - logged.searchsorted(own - NEAR)
        for own, logged in zip(ours.T, np.sort(theirs.T), strict=True)
    ]
    return np.transpose(near) < FEWEST_NEAR * len(theirs)
