"""Whether a gain turns on a feature that nobody has vouched for.

A column that goes with the action may have prompted it, or may have followed from it. The logs
cannot say which. If it followed, adjusting for it hides part of the action's effect. So each step's
reward is regressed on the features and the action, with and without each guessed feature, and the
difference is how far the gain would move (the omitted-variable formula).
"""

from typing import NamedTuple

import numpy as np

from reverie.dataset.episodes import Episodes
from reverie.dataset.spec import ContinuousActions, Feature
from reverie.ope.evidence import Shifts
from reverie.ope.held_out import HeldOut
from reverie.policy.actor import Actor
from reverie.runtime.seeding import generator

BEYOND_CHANCE = 3.5
"""In standard errors: one in 2,000, since each feature is tested."""
MOST_LEVELS, MOST_STEPS, MOST_NUMBERS, RIDGE = 20, 100_000, 10_000_000, 1e-4


def shifts(actor: Actor, held_out: HeldOut) -> Shifts:
    """For each guessed feature alone, and for all of them. Those within chance are left out.

    Where propensities are logged, the import has already held the features against those.
    """
    episodes = held_out.episodes
    if not held_out.one_step:
        episodes = episodes.sample(held_out.part, MOST_STEPS, generator(held_out.seed, "guesses"))
    features = episodes.spec.features
    guessed = [index for index, each in enumerate(features) if each.name in episodes.guessed]
    if not guessed or held_out.propensities == "logged":
        return {}
    steps = episodes.steps()
    steps = steps[:: len(steps) * len(features) * 6 // MOST_NUMBERS + 1]
    blocks = [*map(_coded, features, episodes.observation[steps].T)]
    owner = np.repeat(np.arange(len(blocks)), [block.shape[1] for block in blocks])
    logged, ours, context = _actions(episodes, actor.decisions(episodes), steps)
    inputs = np.hstack([*blocks, _earlier(episodes, steps), context, logged])
    worth = held_out.aim.worth(held_out.aim.elapsed(episodes)[episodes.steps()])
    contrast = np.zeros(inputs.shape[1])
    contrast[-logged.shape[1] :] = (ours - logged).mean(0) * worth.sum() / len(episodes)
    fit = _Regression.of(inputs, episodes.reward[steps], contrast)
    found = {}
    for group in [*([index] for index in guessed), guessed]:
        shift, error = fit.without(np.flatnonzero(np.isin(owner, group)))
        if abs(shift) > BEYOND_CHANCE * error:
            found[tuple(features[index].name for index in group)] = shift
    return found


class _Regression(NamedTuple):
    """Least squares, and one contrast of its weights."""

    inverse: np.ndarray  # of the Gram matrix
    weights: np.ndarray
    contrast: np.ndarray
    rows: int

    @classmethod
    def of(cls, inputs: np.ndarray, reward: np.ndarray, contrast: np.ndarray) -> "_Regression":
        scale = inputs.std(0) + 1e-9
        inputs, rows = (inputs - inputs.mean(0)) / scale, len(inputs)
        inverse = np.linalg.inv(inputs.T @ inputs + RIDGE * rows * np.eye(len(scale)))
        return cls(inverse, inverse @ inputs.T @ (reward - reward.mean()), contrast / scale, rows)

    def without(self, columns: np.ndarray) -> tuple[float, float]:
        """How the contrast moves when these columns are left out, and the move's standard error."""
        weights, leaning = self.weights[columns], self.inverse[columns] @ self.contrast
        block = np.linalg.inv(self.inverse[np.ix_(columns, columns)])
        variance = self.contrast @ self.inverse @ self.contrast - leaning @ block @ leaning
        noise = weights @ block @ weights / self.rows
        return float(-leaning @ block @ weights), float(np.sqrt(max(variance * noise, 0)))


def _coded(feature: Feature, values: np.ndarray) -> np.ndarray:
    missing = np.isnan(values)
    if feature.kind == "categorical":
        return _one_hot(np.where(missing, -1, values))
    filled = np.where(missing, 0, values).astype(float)
    return np.c_[filled, missing] if missing.any() else filled[:, None]


def _one_hot(codes: np.ndarray) -> np.ndarray:
    return (codes[:, None] == _commonest(codes)).astype(float)


def _commonest(codes: np.ndarray) -> np.ndarray:
    levels, counts = np.unique(codes, return_counts=True)
    return levels[np.argsort(-counts)[:MOST_LEVELS]]


def _earlier(episodes: Episodes, steps: np.ndarray) -> np.ndarray:
    """The row before, which was known for certain. An episode's first step has none."""
    before = episodes.previous[steps]
    action, has_one = episodes.action[before], (before != steps)[:, None]
    if not has_one.any():
        return np.zeros((len(steps), 0))
    rows = map(_coded, episodes.spec.features, episodes.observation[before].T)
    others = action if action.ndim > 1 else _one_hot(action), episodes.reward[before, None]
    return np.hstack([has_one, np.hstack([*rows, *others]) * has_one])


def _actions(
    episodes: Episodes, decisions: np.ndarray, steps: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The logged action and the actor's in the same terms, and what the actor makes of the state.

    Whether an action is the actor's own is one of the terms, which is how targeting shows.
    """
    logged, chosen = episodes.action[steps], decisions[steps]
    if isinstance(episodes.spec.actions, ContinuousActions):
        return logged, chosen, np.zeros((len(steps), 0))
    common, agreement = _commonest(logged), chosen[np.arange(len(steps)), logged]
    theirs = np.c_[logged[:, None] == common, agreement]
    return theirs, np.c_[chosen[:, common], np.square(chosen).sum(1)], chosen[:, common]
