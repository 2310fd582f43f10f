"""Whether one row leads to the next, in a table that has no ids or end marks to say so."""

from typing import NamedTuple

import numpy as np

FEWEST_ROWS, PERSISTENT = 60, 0.5
SORTED = 0.005
"""A feature that falls, or rises, in so few rows is only what the table is sorted by."""
SURE, LEAST_EFFECT = 6, 0.05
"""An effect's correlation must pass both: so many standard errors, and so much."""


class Carryover(NamedTuple):
    lasting: list[str]
    """The features that are much as they were a row before."""
    moved: list[str]
    """Those that the row before's action helps to foretell."""


def find_carryover(names: list[str], features: np.ndarray, action: np.ndarray) -> Carryover:
    """Both arrays are [consecutive rows, columns]."""
    if len(features) < FEWEST_ROWS + 2 * (len(names) + action.shape[1]) or not names:
        return Carryover([], [])
    features, action = np.nan_to_num(features.astype(float)), np.nan_to_num(action)
    features = _standard(features.clip(*np.quantile(features, [0.01, 0.99], axis=0)))
    change = np.diff(features, axis=0)
    unsorted = np.minimum((change > 0).mean(0), (change < 0).mean(0)) > SORTED
    lasting = (features[1:] * features[:-1]).mean(0) > PERSISTENT
    # With the next action held fixed too, a policy that drifts with the context shows nothing.
    known = np.c_[np.ones(len(change) - 1), features[:-2], features[1:-1], action[2:]]
    both = np.c_[action[1:-1], features[2:]]
    news = _standard(both - known @ np.linalg.lstsq(known, both)[0])
    effect = abs(news[:, : action.shape[1]].T @ news[:, action.shape[1] :]).max(0) / len(news)
    moved = effect > max(LEAST_EFFECT, SURE / np.sqrt(len(news) - known.shape[1]))
    return Carryover(*(np.array(names)[each & unsorted].tolist() for each in (lasting, moved)))


def _standard(columns: np.ndarray) -> np.ndarray:
    deviation = columns.std(0)
    return (columns - columns.mean(0)) / np.where(deviation > 1e-6, deviation, np.inf)
