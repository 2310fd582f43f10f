"""Features that give away the action or the reward, because they were logged after it."""

import numpy as np

from reverie.dataset.episodes import Episodes

SAMPLE = 5000
FEWEST = 30
"""On fewer steps than this, a feature can match by chance."""
CORRELATION = 0.999
FEW_VALUES = 50


def find_leaks(episodes: Episodes) -> list[str]:
    steps = episodes.steps()
    if len(steps) < FEWEST or episodes.spec.image:
        return []
    steps = np.random.default_rng(0).choice(steps, min(SAMPLE, len(steps)), replace=False)
    action, reward = episodes.action[steps], episodes.reward[steps]
    warnings = []
    for feature, values in zip(episodes.spec.features, episodes.observation[steps].T, strict=True):
        if action.ndim == 1:
            gives_action = _fixed_by(action, values)
        else:
            gives_action = any(_proportional(part, values) for part in action.T)
        gives_reward = _proportional(reward, values) or _fixed_by(reward, values)
        if gives_action or gives_reward:
            warnings.append(
                f"The feature {feature.name} gives the {'action' if gives_action else 'reward'} "
                "away. If it is not known before the action is chosen, list it in logs.ignore."
            )
    return warnings


def _fixed_by(target: np.ndarray, values: np.ndarray) -> bool:
    """Whether the feature varies, yet never between steps that share a target."""
    distinct, first, group = np.unique(target, return_index=True, return_inverse=True)
    if len(distinct) > max(FEW_VALUES, len(target) / 10) or 3 * len(distinct) > len(target):
        return False
    values = np.nan_to_num(values, nan=-1e38)
    varies = (values != np.median(values)).sum() >= 5
    return bool(varies and (values == values[first][group]).all())


def _proportional(target: np.ndarray, values: np.ndarray) -> bool:
    known = ~np.isnan(values)
    if known.sum() < FEWEST:
        return False
    x, y = (part[known] - part[known].mean(dtype=float) for part in (target, values.astype(float)))
    varies = np.ptp(x) > 0 and np.ptp(y) > 0
    return bool(varies and abs(x @ y) > CORRELATION * np.linalg.norm(x) * np.linalg.norm(y))
