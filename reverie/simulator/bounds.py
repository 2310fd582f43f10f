"""Finding the limits that every logged row keeps, beyond each column's own range."""

from itertools import combinations

import numpy as np

from reverie.simulator.evidence import Evidence

TIGHT, FEWEST_REACHING = 0.01, 10
"""One column bounds another if it never is passed, and this share of the values reaches it."""
MOST_BOUNDED = 100


def find_bounds(evidence: Evidence, drawn: np.ndarray) -> dict[str, np.ndarray]:
    """Each drawn column's floor and ceiling, such as the balance is to a last payment.

    They are columns of the present row, or drawn ones that come earlier in the next.
    """
    width, places = evidence.width, np.arange(2 * evidence.width)
    found = {name: places[width:].copy() for name in ("floor", "ceiling")}
    complete = ~evidence.optional & evidence.is_feature & ~evidence.named
    bounded = drawn & ~evidence.named & (evidence.shapes.counts > 2)
    both = np.hstack([evidence.now, evidence.then])
    for column in np.flatnonzero(bounded).tolist() if complete.sum() <= MOST_BOUNDED else ():
        known = ~np.isnan(evidence.values(column))
        values, others = evidence.then[known, column, None], both[known]
        reached = ((abs(others - values) <= 0.01 * abs(values)) & (values != 0)).sum(0)
        usable = np.r_[complete, complete & drawn] & (places < width + column) & (places != column)
        usable &= reached >= max(FEWEST_REACHING, TIGHT * len(values))
        for name, holds in (("floor", others <= values), ("ceiling", others >= values)):
            if (kept := usable & holds.all(0)).any():
                found[name][column] = np.where(kept, abs(others - values).sum(0), np.inf).argmin()
    return found


def find_circles(evidence: Evidence, drawn: np.ndarray) -> np.ndarray:
    """[pairs, 2]: drawn columns whose squares add up to 1."""
    squares = np.square(evidence.now[:1000])
    small = drawn & evidence.is_feature & ~evidence.few & (squares <= 1).all(0)
    pairs = combinations(np.flatnonzero(small), 2)
    round_ones = [pair for pair in pairs if np.allclose(squares[:, pair].sum(1), 1, 0, 0.02)]
    return np.array(round_ones, int).reshape(-1, 2)
