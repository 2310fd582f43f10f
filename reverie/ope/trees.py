"""Models of the reward and of the logging policy, cross-fitted: each row's prediction comes from
trees that saw neither it nor its cluster (Chernozhukov et al. 2018)."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from reverie.dataset.episodes import Episodes
from reverie.dataset.spec import ContinuousActions
from reverie.dataset.split import Part
from reverie.imitator.fitting import ImitatorParams, fit_imitator
from reverie.imitator.forest import Forest
from reverie.ope.histories import Habit
from reverie.runtime.seeding import derive, generator
from reverie.simulator.worlds import NARROWEST

FOLDS, DEPTH = 4, 4
FEWEST_FOR_TREES = 200
"""Fewer rows get a figure, but no answer: they cannot show how the logs chose their actions."""


def folds(episodes: Episodes) -> np.ndarray:
    """A cluster goes by its own code, so that it has the same fold in any sample of episodes."""
    if episodes.cluster is None:
        return generator("folds").permutation(len(episodes)) % FOLDS
    return episodes.cluster % FOLDS


class Stage(NamedTuple):
    models: list[Any]  # [folds]
    share: float = 1.0

    def __call__(self, inputs: np.ndarray, fold: np.ndarray) -> np.ndarray:
        predicted = np.zeros(len(inputs))
        for each in np.unique(fold) if self.share else ():
            predicted[fold == each] = self.share * self.models[each].predict(inputs[fold == each])
        return predicted


@dataclass(frozen=True)
class Means:
    """A linear model, and trees for what it leaves. Each counts as far as it predicts rows that
    it has not seen, so where there is nothing to learn they add no noise."""

    level: float
    stages: list[Stage]

    @classmethod
    def fit(
        cls, inputs: np.ndarray, wanted: np.ndarray, weight: np.ndarray, fold: np.ndarray, seed: int
    ) -> Self:
        from sklearn.base import clone
        from sklearn.ensemble import HistGradientBoostingRegressor
        from sklearn.linear_model import Ridge

        trees = HistGradientBoostingRegressor(
            max_depth=DEPTH, early_stopping=True, random_state=derive(seed, "trees") % 2**32
        )
        level, others = np.average(wanted, weights=weight), [fold != each for each in range(FOLDS)]
        left, stages, fewest = wanted - level, [], min(rows.sum() for rows in others)
        for model in [Ridge()] * int(fewest > 0) + [trees] * int(fewest >= FEWEST_FOR_TREES / 2):
            stage = Stage([clone(model).fit(inputs[x], left[x], weight[x]) for x in others])
            predicted = stage(inputs, fold)
            share = np.clip(weight @ (left * predicted) / (weight @ predicted**2 + 1e-300), 0, 1)
            stages.append(stage._replace(share=share))
            left = left - share * predicted
        return cls(float(level), stages)

    def __call__(self, inputs: np.ndarray, fold: np.ndarray) -> np.ndarray:
        return sum((stage(inputs, fold) for stage in self.stages), np.full(len(inputs), self.level))


@dataclass(frozen=True)
class Habits:
    """The logging policy: the imitator's trees, or for amounts a mean and a variance."""

    forests: list[Forest]
    means: list[Means]
    deviations: list[Means]
    """A price may have been tested on some customers, and never varied for others."""

    @classmethod
    def fit(cls, episodes: Episodes, states: np.ndarray, seed: int) -> Self:
        fold, steps = folds(episodes), episodes.steps()
        if isinstance(actions := episodes.spec.actions, ContinuousActions):
            logged, at = actions.to_unit(episodes.action[steps]), episodes.episode_at(steps)
            given = episodes.weights[at], fold[at], seed
            means = [Means.fit(states[steps], each, *given) for each in logged.T]
            errors = logged - np.stack([each(states[steps], fold[at]) for each in means], 1)
            deviation = np.average(errors**2, 0, episodes.weights[at]) ** 0.5
            sizes = (
                abs(errors) * deviation / (np.average(abs(errors), 0, episodes.weights[at]) + 1e-30)
            )
            return cls([], means, [Means.fit(states[steps], each, *given) for each in sizes.T])

        def forest(own: np.ndarray) -> Forest:
            stopping = np.arange(len(own)) // FOLDS % 8 == 7
            part = np.select([own, stopping], [Part.TEST, Part.VALIDATION], Part.TRAINING)
            part = part if (part == Part.TRAINING).any() else np.full(len(own), Part.TRAINING)
            embedded = replace(episodes, observation=states, part=part)
            return fit_imitator(embedded, ImitatorParams(depth=DEPTH), seed).forest

        return cls([forest(fold == each) for each in range(FOLDS)], [], [])

    def __call__(self, episodes: Episodes, states: np.ndarray, at: np.ndarray) -> Habit:
        fold = folds(episodes)[episodes.episode_at(at)]
        if self.means:
            mean, deviation = (
                np.stack([each(states[at], fold) for each in models], 1)
                for models in (self.means, self.deviations)
            )
            least = [NARROWEST * each.level + 1e-6 for each in self.deviations]
            return Habit(mean, np.square(deviation.clip(least)))
        chances = np.zeros((len(at), episodes.spec.actions.size), np.float32)
        for each in np.unique(fold):
            own = at[fold == each]
            chances[fold == each] = self.forests[each].probabilities(
                states[own], *episodes.options(own)
            )
        return Habit(chances)
