"""Levels that the logs have and no model sees: pooled ones, and those of a column left out.

If small stores both chose the offer more and earned more, the offer would get the credit.
"""

from collections.abc import Iterable, Iterator

import numpy as np

from reverie.dataset.episodes import Episodes
from reverie.runtime.seeding import generator

FEWEST, MOST, ACTIONS = 200, 50_000, 3
EVIDENCE = 3.3
"""In standard errors, which chance passes once in a thousand times."""


def find_hidden_causes(
    episodes: Episodes, hidden: Iterable[tuple[str, np.ndarray]]
) -> Iterator[str]:
    """`hidden` has, by column, the code of each episode's first level, or NaN if models see it."""
    if episodes.propensity is not None:  # Those already allow for whatever the choice went by.
        return
    for name, codes in hidden:
        drawn = generator("hidden causes").permutation(np.flatnonzero(~np.isnan(codes)))[:MOST]
        if len(drawn) >= FEWEST and _confounds(episodes, drawn, codes[drawn].astype(int)):
            yield (
                f"the action and the reward both go with values of {name} that are too rare to be "
                "features. List it in logs.categorical, and set logs.max_levels and "
                "logs.min_level_count to keep them; or, if it had no say, list it in logs.ignore"
            )


def _confounds(episodes: Episodes, drawn: np.ndarray, level: np.ndarray) -> bool:
    """Whether, features aside, an episode's action foretells others' returns in its level."""
    at = episodes.starts[drawn]
    seen, action = np.c_[np.ones(len(at)), episodes.observation[at]], episodes.action[at]
    if action.ndim == 1:
        action = action[:, None] == np.argsort(-np.bincount(action))[:ACTIONS]
    for taken in action.T[:ACTIONS].astype(float):
        if _together(level, taken - taken.mean(), taken - taken.mean()) > EVIDENCE:
            earned = _unexplained(np.c_[seen, action], episodes.returns()[drawn])
            if abs(_together(level, _unexplained(seen, taken), earned)) > EVIDENCE:
                return True
    return False


def _together(level: np.ndarray, ours: np.ndarray, theirs: np.ndarray) -> float:
    """The sum of products over pairs of different rows that share a level, in standard errors."""
    each = np.bincount(level, ours) * np.bincount(level, theirs) - np.bincount(level, ours * theirs)
    return float(each.sum() / (np.linalg.norm(each) or 1))


def _unexplained(inputs: np.ndarray, values: np.ndarray) -> np.ndarray:
    from sklearn.ensemble import HistGradientBoostingRegressor
    from sklearn.model_selection import cross_val_predict

    trees = HistGradientBoostingRegressor(max_depth=3, max_iter=50, random_state=0)
    return values - cross_val_predict(trees, np.nan_to_num(inputs, nan=-1e30), values, cv=3)
