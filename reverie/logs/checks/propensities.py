"""What the logged chances of the actions rule out, in themselves or in a feature."""

import numpy as np
from scipy.special import chdtrc

from reverie.dataset.episodes import Episodes

HEAVIEST, SURE, ROUNDING = 50, 5, 1.1
UNLIKELY = 1e-7


def contradiction(episodes: Episodes) -> str | None:
    """Weighted by 1/p, the steps that took an action stand for those that could have: never for
    more. And each step with p over a half stands for (1 − p)/p that took a less likely action."""
    if episodes.propensity is None or episodes.action.ndim > 1:
        return None
    steps = episodes.steps()
    steps = steps[episodes.propensity[steps] > 0]
    chance, action = episodes.propensity[steps].astype(float), episodes.action[steps]
    weight, size = (1 / chance).clip(max=HEAVIEST), episodes.spec.actions.size
    could = np.full(size, len(steps)) if episodes.legal is None else episodes.legal[steps].sum(0)
    total, squares = (np.bincount(action, weight**power, size) for power in (1, 2))
    unlikely = chance <= 0.5
    shortfall = np.where(unlikely, -ROUNDING, weight - 1)
    if (
        _too_many(total, squares, could)
        or _too_many(total.sum(), squares.sum(), could.sum())
        or shortfall.sum() > SURE * np.linalg.norm(shortfall) + 0.01 * len(steps)
    ):
        options = could.sum() / len(steps)
        return f"the mean of 1/p is {np.mean(1 / chance):.3g}, with {options:.3g} actions on offer"
    return None


def follows_action(values: np.ndarray, action: np.ndarray, chance: np.ndarray) -> bool:
    """The same holds among the steps where a feature is low, high or missing, unless it knows
    more of the action than the chances did: that is, unless it came later."""
    if np.isnan(values).all():
        return False
    if _is_randomised(action, chance):
        return _differs_by_arm(values, action)
    side = np.nan_to_num(np.sign(values - np.nanmedian(values)) + 1, nan=3).astype(int)
    weight, cell = 1 / chance.clip(min=1 / HEAVIEST), 4 * action.astype(int) + side
    total, squares = (np.bincount(cell, weight**power) for power in (1, 2))
    return _too_many(total, squares, np.resize(np.bincount(side, minlength=4), len(total)))


def _is_randomised(action: np.ndarray, chance: np.ndarray) -> bool:
    """Whether each action always has the same chance, and those leave room for no other."""
    _, first, arm = np.unique(action, return_index=True, return_inverse=True)
    return bool((chance == chance[first][arm]).all() and abs(chance[first].sum() - 1) < 0.02)


def _differs_by_arm(values: np.ndarray, action: np.ndarray) -> bool:
    """In the level of its ranks (Kruskal and Wallis), their spread (Mood), or its blanks."""
    _, index, counts = np.unique(values, return_inverse=True, return_counts=True)
    rank = (counts.cumsum() - counts / 2)[index] / len(values) - 0.5
    _, arm, sizes = np.unique(action, return_inverse=True, return_counts=True)
    for score in (rank, rank**2, 1.0 * np.isnan(values)):
        # A value that few rows have makes the test's own chance too small.
        if len(sizes) > 1 and np.count_nonzero(score != np.median(score)) >= 10 * len(sizes):
            between = (np.bincount(arm, score - score.mean()) ** 2 / sizes).sum()
            if chdtrc(len(sizes) - 1, between / score.var()) < UNLIKELY:
                return True
    return False


def _too_many(total: np.ndarray, squares: np.ndarray, could: np.ndarray) -> bool:
    return bool(np.any(total > ROUNDING * could + SURE * np.sqrt(squares)))
