"""Features that give away the action, the reward or the end, having been written after it."""

from collections.abc import Iterator

import numpy as np

from reverie.dataset.episodes import Episodes
from reverie.logs.checks.propensities import follows_action
from reverie.logs.names import fits

SAMPLE = 5000
FEWEST = 30
"""On fewer steps than this, a feature can match by chance."""
CORRELATION, FEW_VALUES = 0.999, 50
STRAYS = 0.1
"""Of a feature's unusual changes, so many may break the pattern: a counter is sometimes reset."""
COINCIDENCE = 1e-6


def find_leaks(episodes: Episodes, trusted: tuple[str, ...]) -> Iterator[str]:
    """In its value, or in its change from the step before, as a running total would."""
    steps = episodes.steps()
    steps = np.random.default_rng(0).choice(steps, min(SAMPLE, len(steps)), replace=False)
    later = steps[episodes.previous[steps] != steps]
    now = episodes.observation[steps].T
    change = (episodes.observation[later] - episodes.observation[later - 1]).T
    chance = episodes.propensity if episodes.action.ndim == 1 else None
    last, hazard = _endings(episodes, steps)
    for feature, *columns in zip(episodes.spec.features, now, change, strict=True):
        if fits(trusted, feature.name):
            continue
        found = [
            what
            for what, gives, column in (
                ("action", _gives_action, episodes.action),
                ("reward", _gives_reward, episodes.reward),
            )
            for at, values, strays in zip((steps, later), columns, (0, STRAYS), strict=True)
            if len(at) >= FEWEST and gives(values, column[at], strays)
        ]
        if found:
            yield (
                f"the feature {feature.name} gives the {found[0]} away, as if written after "
                "the decision. If so, list it in logs.ignore; if not, in logs.known_before"
            )
        elif _gives_end(columns[0], last, hazard):
            yield (
                f"the feature {feature.name} is set only on an episode's last step, as if written "
                "after the decision. If so, list it in logs.outcomes, or name it as "
                "logs.columns.terminated; if not, list it in logs.known_before"
            )
        elif chance is not None and follows_action(
            columns[0], episodes.action[steps], chance[steps]
        ):
            yield (
                f"the feature {feature.name} follows the action more than the logged chances "
                "allow, as if written after the decision. If so, list it in logs.outcomes or "
                "logs.ignore; if not, the chances are wrong, and their column belongs in "
                "logs.ignore"
            )


def _gives_action(values: np.ndarray, action: np.ndarray, strays: float) -> bool:
    if action.ndim == 1:
        return _fixed_by(action, values, strays)
    return any(_proportional(part, values) for part in action.T)


def _gives_reward(values: np.ndarray, reward: np.ndarray, strays: float) -> bool:
    """Each must fix the other: a price can be told from the reward, yet was known before it."""
    return _proportional(reward, values) or any(
        _fixed_by(told, values, strays) and _fixed_by(values, told, strays)
        for told in (reward, reward != 0)
    )


def _endings(episodes: Episodes, steps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Whether each step is its episode's last, and the share of steps of its age that are."""
    episode, lengths = np.searchsorted(episodes.starts, steps, "right") - 1, episodes.lengths
    taken, stopped = steps - episodes.starts[episode] + 1, np.bincount(lengths)
    return taken == lengths[episode], stopped[taken] / stopped[::-1].cumsum()[::-1][taken]


def _gives_end(values: np.ndarray, last: np.ndarray, hazard: np.ndarray) -> bool:
    """More surely than the clock does: a flag for the final week is known beforehand."""
    values = np.nan_to_num(values.astype(float), nan=-1e38)
    if (~last).sum() < FEWEST or np.ptp(values[~last]) > 0:
        return False
    unusual = values != values[~last][0]
    return bool(unusual.sum() >= 5 and hazard[unusual].prod() < COINCIDENCE)


def _fixed_by(cause: np.ndarray, values: np.ndarray, strays: float) -> bool:
    """Whether the values vary, yet hardly ever between steps that share a cause."""
    distinct, group, counts = np.unique(cause, return_inverse=True, return_counts=True)
    if len(distinct) > max(FEW_VALUES, len(cause) / 10) or 3 * len(distinct) > len(cause):
        return False
    values = np.nan_to_num(values.astype(float), nan=-1e38)
    medians = values[np.lexsort((values, group))[counts.cumsum() - (counts + 1) // 2]]
    unusual, unexplained = (
        np.count_nonzero(~np.isclose(values, usual, rtol=1e-3, atol=0))
        for usual in (np.median(values), medians[group])
    )
    return bool(unusual >= 5 and unexplained <= strays * (unusual - 5))


def _proportional(target: np.ndarray, values: np.ndarray) -> bool:
    known = ~np.isnan(values)
    if known.sum() < FEWEST:
        return False
    x, y = (part[known] - part[known].mean(dtype=float) for part in (target, values.astype(float)))
    varies = np.ptp(x) > 0 and np.ptp(y) > 0
    return bool(varies and abs(x @ y) > CORRELATION * np.linalg.norm(x) * np.linalg.norm(y))
