"""Fitted Q evaluation (Le, Voloshin and Yue 2019), given features of states and actions.

The figure that counts is solved on held-out episodes, whose noise the policy never saw.
"""

from typing import NamedTuple

import numpy as np

from reverie.ope.intervals import Estimate, group_of, leave_outs
from reverie.ope.linear_q import (
    Moments,
    Pairs,
    inverse_gram,
    weights_at,
)

BORROWED_ROWS = 32
"""The held-out solve always leans on the training episodes this much, for what it never saw."""


class FittedQ(NamedTuple):
    held_out: list[Estimate]
    """For each signal, the value of the held-out starts, solved on the held-out transitions."""
    direct: Estimate
    """The same for the reward, solved on the training transitions."""
    q: np.ndarray
    """That solution's value of each held-out step's logged action, for the steps left."""
    v: np.ndarray
    """And of the policy's action."""
    unfamiliar: float
    """The share of held-out steps at which the policy's action is unlike any logged one."""


def fitted_q(training: Pairs, held_out: Pairs, gamma: float, horizon: int) -> FittedQ:
    episodes, kept = held_out.episodes, leave_outs(len(held_out.episodes)).astype(float)
    known, fresh = (_jackknifed(pairs, len(kept) - 1) for pairs in (training, held_out))
    borrowed = min(1, BORROWED_ROWS / known.rows[0])
    fresh = Moments(*(own + borrowed * lent for own, lent in zip(fresh, known, strict=True)))
    starts = kept @ held_out.chosen[episodes.starts] / kept.sum(1, keepdims=True)

    def of_starts(moments: Moments) -> list[Estimate]:
        (weights,) = weights_at(moments, gamma, np.array([horizon]))
        return [Estimate(figures) for figures in np.einsum("kf,kfs->sk", starts, weights)]

    at = episodes.steps()
    spans, which = np.unique((horizon - episodes.step_numbers()[at]).clip(0), return_inverse=True)
    left = weights_at(Moments(*(each[0] for each in known)), gamma, spans)[which, :, 0]
    logged, chosen = held_out.logged[at], held_out.chosen[at]
    return FittedQ(
        held_out=of_starts(fresh),
        direct=of_starts(known)[0],
        q=(logged * left).sum(1),
        v=(chosen * left).sum(1),
        unfamiliar=_unfamiliar(known.gram[0], logged, chosen),
    )


def _jackknifed(pairs: Pairs, groups: int) -> Moments:
    """The moments of all the transitions, and then of all but each group of episodes."""
    steps = pairs.episodes.complete_steps()
    group = pairs.episodes.spread(group_of(len(pairs.episodes)))[steps]
    parts = [pairs.moments(steps), *(pairs.moments(steps[group == g]) for g in range(groups))]
    return Moments(
        *(
            np.stack([whole, *(whole - g for g in rest)])
            for whole, *rest in zip(*parts, strict=True)
        )
    )


def _unfamiliar(gram: np.ndarray, logged: np.ndarray, chosen: np.ndarray) -> float:
    """By leverage, which says how much a fit at some features rests on extrapolation."""
    inverse = inverse_gram(gram)
    usual, needed = ((features @ inverse * features).sum(1) for features in (logged, chosen))
    return float((needed > 2 * np.maximum(usual, np.quantile(usual, 0.9))).mean())
