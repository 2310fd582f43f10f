"""A reward that a timeline added up from events, as a sum over what its tallies gained in the step.

    reward = Δ payments.amount.sum − 40 × Δ tickets.complaint.count − 7 × [the action is a call]

A network that learnt it apart would pay for what the imagined rows do not show.
"""

from itertools import product
from typing import NamedTuple

import numpy as np

from reverie.dataset.arithmetic import operands
from reverie.simulator.evidence import FEWEST_ROWS, Evidence
from reverie.simulator.relations import select
from reverie.simulator.rows import ENDING

LEAST_EXPLAINED = 0.01
"""Of what the other terms leave."""
MOST_LEFT = 0.2
"""Of the reward's variance. A cost that is drawn with each decision may stay."""
PAID_OFF, NEARLY_ALL = 0.1, 0.2
"""A balance is a debt if this share of the ends earn it, less fees of up to the second share."""
EXCEPTIONS = 0.01
"""The share of the steps that may go on with nothing owed."""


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
    """[0 or 1, 2]: a formula that many episodes end by earning, and the sum that pays it off."""
    tallies, found = evidence.tallies, []
    earned = evidence.then[:, (evidence.part == ENDING).argmax()]
    named = {x.name for x in evidence.episodes.spec.features if x.kind != "numeric"}
    for (balance, formula), paid in product(tallies.formulas.items(), tallies.sums[:, 0].tolist()):
        left = evidence.now[:, balance] + float(tallies.offset[balance])
        fall, rise = -evidence.change[:, balance], evidence.change[:, paid]
        apart = np.nansum(abs(fall - rise)) / max(np.nansum(rise), 1e-30)
        settled = (abs(earned - left) <= NEARLY_ALL * left).sum()
        often = settled >= max(FEWEST_ROWS, PAID_OFF * np.isfinite(earned).sum())
        is_kept = max(apart, (left <= 0).mean()) < EXCEPTIONS and rise.any()
        if often and is_kept and not named & {*operands(formula)}:
            found.append((balance, paid))
    return np.array(found[:1], int).reshape(-1, 2)
