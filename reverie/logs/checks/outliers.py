"""Sentinels such as −9999, and wild readings. A few would shrink every other value to nothing."""

from dataclasses import replace

import numpy as np

from reverie.dataset.episodes import Episodes
from reverie.logs.checks.report import Report, listed
from reverie.logs.names import fits

SAMPLE, FEWEST = 20_000, 50
APART = 8
"""A wild value lies this many times the whole span of the others from their middle."""
FEW, FEW_IF_REPEATED, SENTINELS = 0.02, 0.3, 3


def screen(episodes: Episodes, as_they_are: tuple[str, ...], report: Report) -> Episodes:
    """Wild values become missing, in place, here and wherever the policy meets them."""
    observation, steps, features = episodes.observation, episodes.steps(), []
    sample = observation[steps[:: len(steps) // SAMPLE + 1]].T.copy()
    extremes = np.c_[np.fmin.reduce(observation), np.fmax.reduce(observation)]
    for index, feature in enumerate(episodes.spec.features):
        wanted = feature.kind == "numeric" and not fits(as_they_are, feature.name)
        # Closing positions hold zeros, which no row had.
        ends = extremes[index][extremes[index] != 0]
        if wanted and (bounds := _plausible(np.r_[sample[index], ends].astype(float))):
            column = observation[:, index]
            wild = (column < bounds[0]) | (column > bounds[1])
            shown = listed([f"{x:g}" for x in np.unique(column[steps][wild[steps]])], 4)
            report.warnings.append(
                f"{feature.name} has {wild[steps].sum():,} values far from the rest ({shown}), "
                "which are read as missing. If they are real, list it in logs.numeric."
            )
            column[wild] = np.nan
            feature = feature.model_copy(update={"plausible": bounds, "optional": True})
        features.append(feature)
    return replace(episodes, spec=episodes.spec.model_copy(update={"features": tuple(features)}))


def _plausible(values: np.ndarray) -> tuple[float, float] | None:
    values = values[~np.isnan(values)]
    if len(values) < FEWEST:
        return None
    middle = np.median(values)
    outward = values[np.argsort(abs(values - middle))]
    reach = APART * (np.maximum.accumulate(outward) - np.minimum.accumulate(outward))
    for last in np.flatnonzero((abs(outward[1:] - middle) > reach[:-1]) & (reach[:-1] > 0)):
        near, far = outward[: last + 1], outward[last + 1 :]
        repeated = len(np.unique(far)) <= SENTINELS
        few = len(far) <= max(1, len(values) * (FEW_IF_REPEATED if repeated else FEW))
        if few and (repeated or len(np.unique(near)) > SENTINELS) and values.std() > 2 * near.std():
            return float(middle - reach[last]), float(middle + reach[last])
    return None
