"""Cross-fitted doubly robust estimates, for logs of single decisions (Chernozhukov et al. 2018).

    gain = mean of  m(s, π) + w (r − m(s, a)) − r,    w = π(a | s) / p(a | s), scaled to a mean of 1

The reward model m and the propensity p at each row come from trees that never saw that row.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch

from reverie.dataset.episodes import Episodes
from reverie.dataset.spec import ContinuousActions
from reverie.dataset.split import Part
from reverie.imitator.fitting import ImitatorParams, fit_imitator
from reverie.imitator.groups import at_positions
from reverie.memory.encoder import Encoder
from reverie.ope.intervals import Estimate, leave_outs
from reverie.ope.returns import Returns, Spread
from reverie.policy.acting import draw
from reverie.runtime.seeding import derive, generator
from reverie.simulator.facts import RARE
from reverie.simulator.rows import signals

FOLDS, DEPTH = 3, 4
FEWEST_FOR_TREES = 200
"""Fewer rows get a figure, but no answer: they cannot show how the logs chose their actions."""
SMALLEST_PROPENSITY = 1e-3
BANDWIDTH = 0.5
"""Of the kernel around a continuous action, in deviations of the logged ones from their mean."""


class Weighed(NamedTuple):
    gains: list[Estimate]
    """Of the reward, then of each outcome. Their bias is the charge for untried actions."""
    effective_episodes: float
    unsupported: float
    returns: Returns


@dataclass(frozen=True, eq=False)
class CrossFit:
    episodes: Episodes
    states: np.ndarray
    encoder: Encoder
    seed: int

    def __call__(self, decisions: np.ndarray) -> Weighed:
        episodes, at = self.episodes, self.episodes.starts
        if isinstance(episodes.spec.actions, ContinuousActions):
            chosen, (weight, unsupported) = decisions, self._near(decisions[at])
        else:
            chosen = draw(decisions, generator(self.seed, "decisions")).action
            weight, unsupported = self._matching(decisions[at])
        kept, gains, predicted = leave_outs(len(at)), [], []
        for earned, models in zip(signals(episodes)[at].T, self._rewards, strict=True):
            ours, theirs = (
                self._predict(models, self._pairs(a)) for a in (chosen, episodes.action)
            )
            predicted.append(ours - theirs)
            correction = kept @ (weight * (earned - theirs)) / (kept @ weight).clip(1e-12)
            figures = kept @ (ours - earned) / kept.sum(1) + correction
            gains.append(Estimate(figures, unsupported * np.ptp(earned)))
        spreads = (Spread.of(episodes.reward[at], each) for each in (weight, None))
        returns = Returns(episodes.observation[at], predicted[0], *spreads)
        effective = weight.sum() ** 2 / max(np.square(weight).sum(), 1e-100)
        return Weighed(gains, effective, unsupported, returns)

    def _matching(self, chances: np.ndarray) -> tuple[np.ndarray, float]:
        episodes, at, imitated = self.episodes, self.episodes.starts, self._imitated
        taken = np.arange(len(at)), episodes.action[at]
        propensity = imitated[taken].clip(SMALLEST_PROPENSITY)
        if episodes.propensity is not None and (episodes.propensity[at] > 0).all():
            propensity = episodes.propensity[at]
        weight = chances[taken] / propensity
        return weight, untried(chances, imitated, weight, episodes.options(at)[0])

    def _near(self, amounts: np.ndarray) -> tuple[np.ndarray, float]:
        """Weights by a Gaussian kernel (Kallus and Zhou 2018), with the logged actions taken to
        be Gaussian around their mean."""
        logged = self.episodes.action[self.episodes.starts]
        deviation = (logged - self._usual).std(0) + 1e-6 * (1 + abs(logged).max(0))
        ours, theirs = (np.square((each - self._usual) / deviation) for each in (amounts, logged))
        apart = np.square((logged - amounts) / (BANDWIDTH * deviation))
        log_weight = (theirs.clip(max=9) - apart).sum(1) / 2
        return np.exp(log_weight - log_weight.max()), float((ours > 9).any(1).mean())

    @cached_property
    def _fold(self) -> np.ndarray:
        return generator(self.seed, "folds").permutation(len(self.episodes)) % FOLDS

    @cached_property
    def _rewards(self) -> list[list[Any]]:
        pairs, at = self._pairs(self.episodes.action), self.episodes.starts
        return [self._fit(pairs, earned) for earned in signals(self.episodes)[at].T]

    @cached_property
    def _usual(self) -> np.ndarray:
        """The mean of the logged continuous action in each state."""
        states, logged = (
            each[self.episodes.starts] for each in (self.states, self.episodes.action)
        )
        return np.stack([self._predict(self._fit(states, each), states) for each in logged.T], 1)

    @cached_property
    def _imitated(self) -> np.ndarray:
        embedded, at = replace(self.episodes, observation=self.states), self.episodes.starts
        imitated = np.full((len(at), embedded.spec.actions.size), 1 / embedded.spec.actions.size)
        stopping = np.arange(len(at)) % 8 == 7
        for fold in range(FOLDS * (len(at) >= FOLDS)):
            own = self._fold == fold
            part = np.select([own, stopping], [Part.TEST, Part.VALIDATION], Part.TRAINING)
            fitted = fit_imitator(
                replace(embedded, part=part), ImitatorParams(depth=DEPTH), self.seed
            )
            imitated[own] = at_positions(fitted.forest, fitted.probabilities, embedded.legal)[
                at[own]
            ]
        return imitated

    def _pairs(self, action: np.ndarray) -> np.ndarray:
        at, (_, candidates) = self.episodes.starts, self.episodes.options(self.episodes.starts)
        features = None if candidates is None else torch.from_numpy(candidates)
        return np.hstack(
            [self.states[at], self.encoder.action(torch.from_numpy(action[at]), features)]
        )

    def _fit(self, inputs: np.ndarray, wanted: np.ndarray) -> list[Any]:
        from sklearn.ensemble import HistGradientBoostingRegressor
        from sklearn.linear_model import Ridge

        if len(wanted) < FEWEST_FOR_TREES:
            return [Ridge().fit(inputs, wanted)] * FOLDS
        seed = derive(self.seed, "trees") % 2**32
        return [
            HistGradientBoostingRegressor(
                max_depth=DEPTH, early_stopping=True, random_state=seed
            ).fit(inputs[self._fold != fold], wanted[self._fold != fold])
            for fold in range(FOLDS)
        ]

    def _predict(self, models: list[Any], inputs: np.ndarray) -> np.ndarray:
        predicted = np.zeros(len(inputs))
        for fold, model in enumerate(models):
            if (own := self._fold == fold).any():
                predicted[own] = model.predict(inputs[own])
        return predicted


def untried(
    chances: np.ndarray, imitated: np.ndarray, ratio: np.ndarray, legal: np.ndarray | None
) -> float:
    """The share of an actor's actions that the logs almost never take, in two ways.

    By a model of the logs; and by the held-out steps themselves, where the importance ratios have a
    mean of 1 less that share. The second can fail even a policy that the model itself constrains.
    """
    options = imitated.shape[1] if legal is None else legal.sum(1, keepdims=True)
    rare = (chances * (imitated * options < RARE)).sum(1).mean()
    return float(max(rare, 1 - ratio.mean() - 3 * ratio.std() / np.sqrt(len(ratio))))
