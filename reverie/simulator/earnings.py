"""A reward that a timeline added up from events, as a sum over what its tallies gained in the step.

    reward = Δ payments.amount.sum − 40 × Δ tickets.complaint.count − 7 × [the action is a call]

A network that learnt it apart would pay for what the imagined rows do not show.
"""

from typing import NamedTuple

import numpy as np

from reverie.simulator.evidence import FEWEST_ROWS, Evidence
from reverie.simulator.relations import select
from reverie.simulator.rows import ENDING

LEAST_EXPLAINED = 0.01
"""Of what the other terms leave."""
MOST_LEFT = 0.2
"""Of the reward's variance. A cost that is drawn with each decision may stay."""
PAID_OFF, NEARLY_ALL = 0.1, 0.2
"""A balance is a debt if this share of the ends earn it, less fees of up to the second share."""


class Earning(NamedTuple):
    weights: dict[int, float]
    """By their places among the sources of `Books`."""
    error: float
    """The most that it misses a logged step by."""


def find_earning(evidence: Evidence, column: int) -> Earning | None:
    """For a signal of the steps at which an episode goes on."""
    features, steps = evidence.episodes.spec.features, evidence.steps[evidence.arrived]
    totals = [
        place
        for place, each in enumerate(features)
        if each.made and each.made.how in ("count", "sum") and not evidence.optional[place]
        if not (each.made.window or each.made.of_actions)
    ]
    if not totals or len(steps) < FEWEST_ROWS:
        return None
    own = np.c_[np.ones(len(steps)), evidence.action[steps]]
    x, y = np.c_[own, evidence.change[:, totals]], evidence.then[evidence.arrived, column]
    picked = select(x.T @ x, x.T @ y, y @ y, lambda gain, left: gain < LEAST_EXPLAINED * left)
    fitted = np.linalg.lstsq(x[:, picked], y)[0]
    left = y - x[:, picked] @ fitted
    if picked.max() < own.shape[1] or left.var() >= MOST_LEFT * y.var():
        return None
    weights, now = {}, own.shape[1] + 2 * evidence.width
    for place, weight in zip(picked.tolist(), fitted.tolist(), strict=True):
        if place < own.shape[1]:
            weights[place] = weight
        else:
            total = now + totals[place - own.shape[1]]
            weights |= {total: -weight, total + evidence.width: weight}
    return Earning(weights, float(abs(left).max()))


def find_debts(evidence: Evidence) -> np.ndarray:
    """The formulas that only fall, and whose last part many episodes end by earning."""
    formulas, ending = np.array([*evidence.tallies.formulas], int), evidence.part == ENDING
    left = evidence.now[:, formulas] + evidence.tallies.offset.numpy()[formulas]
    earned = evidence.then[:, ending.argmax(), None]
    settles = (abs(earned - left) <= NEARLY_ALL * left).sum(0)
    often = settles >= max(FEWEST_ROWS, PAID_OFF * np.isfinite(earned).sum())
    return formulas[often & (left > 0).all(0) & (evidence.change[:, formulas] <= 0).all(0)]
