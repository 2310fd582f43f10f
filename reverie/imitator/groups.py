"""Thousands of actions, as a few groups: the trees predict the group, and counts do the rest."""

from dataclasses import dataclass

import numpy as np

from reverie.dataset.episodes import Episodes
from reverie.dataset.split import Part
from reverie.imitator.forest import Forest
from reverie.runtime.seeding import derive, generator

GROUPS = 24
COMMON = 0.02
"""An action with this share of the steps is a group of its own."""


def group_actions(episodes: Episodes, rows: int, seed: int) -> np.ndarray:
    """[actions]. Those that are taken in like states go together, by k-means on their mean one."""
    from scipy.sparse import coo_array
    from sklearn.cluster import KMeans

    steps = np.sort(generator(seed, "groups").permutation(episodes.steps(Part.TRAINING))[:rows])
    size, action = episodes.spec.actions.size, episodes.action[steps]
    counts = np.bincount(action, minlength=size)
    takes = coo_array((1 / counts[action], (action, np.arange(len(steps)))), (size, len(steps)))
    means = takes @ episodes.observation[steps]
    clusters = min(GROUPS, len(np.unique(means[counts > 0], axis=0)))
    model = KMeans(clusters, n_init=1, random_state=derive(seed, "groups") % 2**32)
    group = model.fit(means, sample_weight=counts).labels_
    group = np.where(counts > COMMON * len(steps), GROUPS + np.arange(size), group)
    return np.unique(group, return_inverse=True)[1]


@dataclass(frozen=True, eq=False)
class GroupedProbabilities:
    """Reads as an array of [positions, actions], which would be too large to hold."""

    forest: Forest
    of_groups: np.ndarray
    legal: np.ndarray | None

    def __getitem__(self, at: np.ndarray) -> np.ndarray:
        group, baseline = self.forest.group, self.forest.baseline
        assert group is not None
        weight = np.exp(baseline.clip(-80))
        chances = self.of_groups[at].take(group, -1)
        chances *= (weight / np.bincount(group, weight)[group]).astype(np.float32)
        if self.legal is None:
            return chances
        chances = (chances + np.float32(1e-30)) * self.legal[at]
        return chances / chances.sum(-1, keepdims=True).clip(1e-30)


Imitated = np.ndarray | GroupedProbabilities


def at_positions(forest: Forest, probabilities: np.ndarray, legal: np.ndarray | None) -> Imitated:
    """Each action's probability at every position, from what `fit_imitator` gave."""
    return (
        probabilities
        if forest.group is None
        else GroupedProbabilities(forest, probabilities, legal)
    )
