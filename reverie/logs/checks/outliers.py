"""Sentinels such as −9999, and wild readings. A few would shrink every other value to nothing."""

import re
from dataclasses import replace

import numpy as np

from reverie.dataset.episodes import Episodes
from reverie.dataset.originals import widened
from reverie.dataset.privacy import CROWD
from reverie.logs.checks.report import Report, listed
from reverie.logs.names import fits

SAMPLE, FEWEST = 20_000, 50
APART = 8
"""A wild value lies this many times the whole span of the others from their middle."""
BEYOND_DOUBT = 100
"""One that recurs and is no usual sentinel is real, as a dear plan's price is, unless it lies this
many times further still."""
FEW, FEW_IF_REPEATED, SENTINELS = 0.02, 0.3, 3
USUAL = re.compile(r"-?(0|1|99[89]*(\.9+)?|7{4,}|8{4,}|3276[78]|65535)|-10+")


def screen(episodes: Episodes, as_they_are: tuple[str, ...], report: Report) -> Episodes:
    """Wild values become missing, in place, here and wherever the policy meets them."""
    observation, steps, features = episodes.observation, episodes.steps(), []
    sampled, originals = steps[:: len(steps) // SAMPLE + 1], dict(episodes.originals)
    sample = observation[sampled].T.copy()
    extremes = np.c_[np.fmin.reduce(observation), np.fmax.reduce(observation)]
    for index, feature in enumerate(episodes.spec.features):
        features.append(feature)
        if feature.kind != "numeric" or fits(as_they_are, feature.name):
            continue
        values, ends = sample[index], extremes[index]
        if (own := originals.get(feature.name)) is not None:
            values, ends = own[sampled], np.r_[np.fmin.reduce(own), np.fmax.reduce(own)]
        # Closing positions hold zeros, which no row had.
        if bounds := _plausible(np.r_[values, ends[ends != 0]].astype(float)):
            column, (low, high) = observation[:, index], (x - feature.offset for x in bounds)
            own = originals[feature.name] = widened(column) if own is None else own
            wild = (column < low) | (column > high)
            far, counts = np.unique(own[steps][wild[steps]], return_counts=True)
            codes = [f"{x:.12g}" for x in far[counts >= CROWD] if _is_usual(x)]
            report.warnings.append(
                f"{feature.name} has {counts.sum():,} values far from the rest"
                f"{f' (such as {listed(codes)})' * bool(codes)}, which are read as missing. If "
                "they are real, list it in logs.numeric."
            )
            column[wild] = np.nan
            features[-1] = feature.model_copy(update={"plausible": (low, high), "optional": True})
    spec = episodes.spec.model_copy(update={"features": tuple(features)})
    return replace(episodes, spec=spec, originals=originals)


def _plausible(values: np.ndarray) -> tuple[float, float] | None:
    values = values[~np.isnan(values)]
    if len(values) < FEWEST:
        return None
    middle = np.median(values)
    outward = values[np.argsort(abs(values - middle))]
    reach = APART * (np.maximum.accumulate(outward) - np.minimum.accumulate(outward))
    for last in np.flatnonzero((abs(outward[1:] - middle) > reach[:-1]) & (reach[:-1] > 0)):
        near, far = outward[: last + 1], outward[last + 1 :]
        distinct, counts = np.unique(far, return_counts=True)
        repeated, varied = len(distinct) <= SENTINELS, len(np.unique(near)) > SENTINELS
        few = len(far) <= max(1, len(values) * (FEW_IF_REPEATED if repeated else FEW))
        # Among a handful of values, such as a price list, 99 is as likely to be one more.
        possible = (abs(distinct - middle) < BEYOND_DOUBT * reach[last]) & (counts >= CROWD)
        real = any(not _is_usual(x) or (x > 0 and not varied) for x in distinct[possible])
        if few and (repeated or varied) and not real and values.std() > 2 * near.std():
            return float(middle - reach[last]), float(middle + reach[last])
    return None


def _is_usual(sentinel: float) -> bool:
    return bool(USUAL.fullmatch(f"{sentinel:.7g}"))
