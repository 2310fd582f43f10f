"""The one way from scores to an action: legal masks, BCQ, prices and exploration.

What takes `xp` is written in the operations that NumPy and torch share, so that a batch, a single
observation and the ONNX export all run these same lines. Shapes are [..., actions].
"""

import math
from typing import Any, NamedTuple

import numpy as np

from reverie.algos.settings import ActingSettings
from reverie.dataset.spec import ContinuousActions
from reverie.envs.rollout import Choice

Array = Any


def options(xp: Any, legal: Array, imitated: Array, log_threshold: Array) -> Array:
    """The legal actions that BCQ keeps. `imitated` is log p(a), up to a constant in each row."""
    imitated = xp.where(legal, imitated, -math.inf)
    return legal & (imitated >= xp.amax(imitated, axis=-1, keepdims=True) + log_threshold)


def best(xp: Any, scores: Array, options: Array) -> Array:
    return xp.where(options, scores, -math.inf).argmax(-1)


def chances(xp: Any, scores: Array, options: Array, settings: ActingSettings) -> Array:
    if settings.acting == "softmax":
        logits = xp.where(options, scores / settings.temperature, -math.inf)
        weights = xp.exp(logits - xp.amax(logits, axis=-1, keepdims=True))
        return weights / weights.sum(-1)[..., None]
    greedy = (best(xp, scores, options)[..., None] == xp.arange(scores.shape[-1])) * 1.0
    return mix(greedy, options, settings.epsilon) if settings.acting == "epsilon" else greedy


class Preferences(NamedTuple):
    """What a policy makes of some states, whichever actions are legal there."""

    xp: Any
    scores: Array
    settings: ActingSettings
    imitated: Array = None
    log_threshold: Array = None

    def options(self, legal: Array) -> Array:
        if self.imitated is None:
            return legal
        return options(self.xp, legal, self.imitated, self.log_threshold)

    def chances(self, legal: Array) -> Array:
        return chances(self.xp, self.scores, self.options(legal), self.settings)

    def instead(self, legal: Array, barred: Array) -> Array:
        """[...]: its choice without the barred actions, unless those are all that is legal."""
        others = legal & ~barred
        others = others | (legal & ~others.any(-1)[..., None])
        return best(self.xp, self.scores, self.options(others))

    def gains(self, legal: Array, worth: Array, scarce: Array) -> Array:
        """Each action's worth over that of its choice among those that are not scarce."""
        chosen = self.instead(legal, scarce)[..., None] == self.xp.arange(worth.shape[-1])
        return worth - (worth * chosen).sum(-1)[..., None]

    def affordable(self, legal: Array, worth: Array, prices: Array) -> Array:
        """The legal actions, less those that gain no more than their price."""
        dear = (prices > 0) & (self.gains(legal, worth, prices > 0) <= prices)
        return legal & ~(dear & (legal & ~dear).any(-1)[..., None])


def mix(chances: Array, options: Array, epsilon: float) -> Array:
    """With this chance, a uniform draw among the options instead."""
    return (1 - epsilon) * chances + epsilon * options / options.sum(-1)[..., None]


def pick(chances: Array, uniform: Array) -> Array:
    """The action on which a number from [0, 1) falls."""
    running = chances.cumsum(-1)
    return ((running > uniform[..., None] * running[..., -1:]) * 1.0).argmax(-1)


def draw(chances: np.ndarray, rng: np.random.Generator) -> Choice:
    action = pick(chances, rng.random(len(chances)))
    return Choice(action, chances[np.arange(len(action)), action])


def jitter(
    unit: np.ndarray, actions: ContinuousActions, deviation: float, rng: np.random.Generator
) -> Choice:
    """The propensity is the noise's density before clipping, or 1 when there is no noise."""
    if not deviation:
        return Choice(actions.from_unit(unit), np.ones(len(unit)))
    noise = rng.standard_normal(unit.shape)
    sigma = deviation * np.subtract(actions.high, actions.low) / 2
    density = np.exp(-0.5 * noise[:, sigma > 0] ** 2) / (sigma[sigma > 0] * np.sqrt(2 * np.pi))
    return Choice(actions.from_unit(unit + deviation * noise), density.prod(1))
