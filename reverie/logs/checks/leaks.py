"""Features that give away the action or the reward, because they were written after it."""

from collections.abc import Iterator

import numpy as np

from reverie.dataset.episodes import Episodes
from reverie.logs.names import fits

SAMPLE = 5000
FEWEST = 30
"""On fewer steps than this, a feature can match by chance."""
CORRELATION, FEW_VALUES = 0.999, 50
STRAYS = 0.1
"""Of the steps at which a feature is not its usual value, so many may break the pattern: a counter
is sometimes reset."""


def find_leaks(episodes: Episodes, trusted: tuple[str, ...]) -> Iterator[str]:
    """In its value, or in its change from the step before, as a running total would."""
    steps = episodes.steps()
    steps = np.random.default_rng(0).choice(steps, min(SAMPLE, len(steps)), replace=False)
    later = steps[episodes.previous[steps] != steps]
    now = episodes.observation[steps].T
    change = (episodes.observation[later] - episodes.observation[later - 1]).T
    for feature, *columns in zip(episodes.spec.features, now, change, strict=True):
        found = [
            what
            for what, column in (("action", episodes.action), ("reward", episodes.reward))
            for at, values in zip((steps, later), columns, strict=True)
            if len(at) >= FEWEST and not fits(trusted, feature.name)
            if _gives(values, column[at], by_label=what == "reward" or column.ndim == 1)
        ]
        if found:
            yield (
                f"the feature {feature.name} gives the {found[0]} away, as if written after "
                "the decision. If so, list it in logs.ignore; if not, in logs.known_before"
            )


def _gives(values: np.ndarray, target: np.ndarray, by_label: bool) -> bool:
    amounts = target.reshape(len(target), -1).T if target.dtype.kind == "f" else ()
    return any(_proportional(each, values) for each in amounts) or (
        by_label and _fixed_by(target, values)
    )


def _fixed_by(target: np.ndarray, values: np.ndarray) -> bool:
    """Whether the feature varies, yet hardly ever between steps that share a target."""
    distinct, group, counts = np.unique(target, return_inverse=True, return_counts=True)
    if len(distinct) > max(FEW_VALUES, len(target) / 10) or 3 * len(distinct) > len(target):
        return False
    values = np.nan_to_num(values.astype(float), nan=-1e38)
    medians = values[np.lexsort((values, group))[counts.cumsum() - (counts + 1) // 2]]
    unusual, strays = (
        np.count_nonzero(~np.isclose(values, usual, rtol=1e-3, atol=0))
        for usual in (np.median(values), medians[group])
    )
    return bool(strays <= STRAYS * (unusual - 5))


def _proportional(target: np.ndarray, values: np.ndarray) -> bool:
    known = ~np.isnan(values)
    if known.sum() < FEWEST:
        return False
    x, y = (part[known] - part[known].mean(dtype=float) for part in (target, values.astype(float)))
    varies = np.ptp(x) > 0 and np.ptp(y) > 0
    return bool(varies and abs(x @ y) > CORRELATION * np.linalg.norm(x) * np.linalg.norm(y))
