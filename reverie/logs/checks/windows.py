"""Rolling sums, running means and decayed averages that were not shifted back by a step."""

import numpy as np

from reverie.dataset.episodes import Episodes

WINDOWS = (0, 1, 4, 8, 14, 31, 60)
"""How many earlier steps are held fixed. A longer window shows on an episode's first step."""
SAMPLE, FEWEST, MOST_FEATURES = 1000, 30, 200


def counting_this_step(episodes: Episodes, counted: np.ndarray, correlation: float) -> np.ndarray:
    """bool [features]: whether each holds the present value of a column of `counted`.

    Given its own last value and the earlier steps, such a feature tells that value exactly.
    `counted` is [positions, columns]. Single decisions are taken as one series, in their order.
    """
    steps = episodes.steps()
    age = episodes.step_numbers()[steps] if len(steps) > len(episodes) else np.arange(len(steps))
    found = np.zeros(episodes.observation.shape[1], bool)
    for window in WINDOWS:
        at = np.flatnonzero(age >= window if window else age == 0)
        if len(at) < FEWEST + 3 * window:
            continue
        at = at[:: len(at) // SAMPLE + 1]
        now, last = (
            np.nan_to_num(episodes.observation[steps[rows], :MOST_FEATURES].astype(float))
            for rows in (at, at - bool(window))
        )
        for column in counted.T:
            recent = column[steps[at[:, None] - np.arange(window + 1)]].astype(float)
            values = np.c_[recent[:, 0], now, last * bool(window)]
            found[:MOST_FEATURES] |= _tells(values, recent[:, 1:]) > correlation
    return found


def _tells(values: np.ndarray, earlier: np.ndarray) -> np.ndarray:
    """Each feature's correlation with the first column, given `earlier` and its own last value."""
    values, earlier = values - values.mean(0), earlier - earlier.mean(0)
    scale = np.linalg.norm(values, axis=0) + 1e-30
    values = (values - earlier @ np.linalg.lstsq(earlier, values)[0]) / scale
    target, (now, last) = values[:, :1], np.split(values[:, 1:], 2, axis=1)
    last = last / (np.linalg.norm(last, axis=0) + 1e-9)
    target, now = (x - last * (last * x).sum(0) for x in (target, now))
    # What the earlier steps foretell wholly, or only a few rows show, tells nothing.
    shown = (abs(target) > 0.1 * abs(target).max(0)).sum(0) >= 5
    sizes = [np.linalg.norm(x, axis=0) for x in (target, now)]
    return abs((target * now).sum(0)) / np.prod(np.maximum(sizes, 1e-3), axis=0) * shown
