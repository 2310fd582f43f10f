"""What may be said of the logs in git, in a review comment or on a page that is passed around.

A level may be named if many episodes share it, unless it looks like an address or an id. A number
may be shown if it lies near what many episodes reach: an outlier would give its row away.
"""

import re
from collections.abc import Sequence

import numpy as np

from reverie.dataset.episodes import Episodes
from reverie.dataset.spec import Label, Spec

CROWD = 10
"""Many episodes, as in the usual rule for the smallest cell of a published table."""
FEWEST = 3

IDENTIFIER = re.compile(
    r"""
    \w@\w | (^|\s)@\w | :// | \bwww\.                         # email, handles and links
    | \d+(\.\d+){3} | ([\da-f]{1,4}::?){3,}[\da-f]             # IP and MAC addresses
    | \b(?=[a-f]*\d)(?=\d*[a-f])[\da-f]{8,}\b                  # hashes and UUIDs
    | (?<![a-z])(?=[a-z]*\d+[a-z]+\d+[a-z]+\d)[a-z\d]{8}       # other tokens
    | \+\d[\d\s().-]{7,}\d | \d{3}\)?[\s.-]\d{2,4}[\s.-]\d{4}  # phone numbers and the like
    | (?<![\d.])\d{4,}[1-9](?!\d) | (?<![\d.,:])0\d\d          # long or padded serial numbers
    | [a-z][-_\#]?(?!(19|20)\d\d\b)\d{3,}(?<!00)\b(?<!\D\d\d[05])  # C-1042, but not offer_250
    | (?<![a-z])(id|user|customer|client|patient|member|account|employee)[-_\s\#:]*\d
    | \d+\w?,?\s+(\w+\s+){1,3}(st|street|rd|road|ave|avenue|lane|drive|way|blvd|place|court)\b
    | \d+,?\s+(rue|via|calle|avenida)\s | (stra(ss|ß)e|str\.|weg|gata|straat)\s+\d
    | \b[a-z]{1,2}\d[a-z\d]?\s\d[a-z]{2}\b                     # British postcodes
    """,
    re.IGNORECASE | re.VERBOSE,
)


def is_identifier(level: Label) -> bool:
    """Whether it looks like an address or an id, however many share it."""
    return bool(IDENTIFIER.search(str(level)[:200]))


def may_name(level: Label, episodes: int) -> bool:
    """`episodes` is the number of them that have this level."""
    return episodes >= CROWD and not is_identifier(level)


def episodes_with(codes: np.ndarray, episodes: Episodes, levels: int) -> np.ndarray:
    """How many episodes have each code below `levels`, given a code or NaN for each position."""
    counts, done = np.zeros(levels, np.int64), 0
    for chunk in episodes.chunks():
        steps = chunk.steps()
        steps = steps[codes[done + steps] < levels]
        pairs = chunk.episode_at(steps) * levels
        pairs += codes[done + steps].astype(np.int64)
        counts += np.bincount(np.unique(pairs) % max(levels, 1), minlength=levels)
        done += len(chunk.reward)
    return counts


def shareable_spec(logs: Episodes) -> Spec:
    """Their spec, with `#3` for a level or an action at position 3 that may not be named."""

    def named(labels: Sequence[Label], codes: np.ndarray) -> tuple[Label, ...]:
        counts = episodes_with(codes, logs, len(labels)) if labels else np.zeros(0, int)
        return tuple(
            label if may_name(label, count) else f"#{position}"
            for position, (label, count) in enumerate(zip(labels, counts, strict=True))
        )

    features = tuple(
        feature.model_copy(update={"levels": named(feature.levels, logs.observation[:, index])})
        for index, feature in enumerate(logs.spec.features)
    )
    actions = logs.spec.actions
    if actions.kind == "discrete" and not _are_numbered(actions.labels):
        labels = named(actions.labels, logs.action)
        pairs = zip(actions.combinations, actions.labels, labels, strict=False)
        combinations = tuple(each if old == new else {"action": new} for each, old, new in pairs)
        actions = actions.model_copy(update={"labels": labels, "combinations": combinations})
    elif actions.kind == "continuous":
        parts = tuple(
            part.model_copy(update={"labels": named(part.labels, logs.action[:, at].argmax(1))})
            for part, at in actions.places()
        )
        actions = actions.model_copy(update={"parts": parts})
    return logs.spec.model_copy(update={"features": features, "actions": actions})


def _are_numbered(labels: Sequence[Label]) -> bool:
    """Small numbers, as amounts and a simulator's actions are, belong to nobody."""
    return all(not isinstance(label, str) and abs(label) < 10_000 for label in labels)


def fences(values: np.ndarray, episode: np.ndarray | None = None) -> tuple[float, float]:
    """Bounds to clip outliers to, as Tukey's fences are. NaN if too few episodes have a value.

    They stand around the range that many episodes reach, or a quarter of them if that is fewer.
    `episode` gives each value's episode, in order. By default each has one value.
    """
    known = ~np.isnan(values)
    lows = highs = values[known].astype(np.float64)
    if episode is not None and known.any():
        firsts = np.flatnonzero(np.diff(episode[known], prepend=-1))
        lows, highs = np.minimum.reduceat(lows, firsts), np.maximum.reduceat(highs, firsts)
    if len(lows) < FEWEST:
        return np.nan, np.nan
    rank = min(CROWD, max(2, len(lows) // 4))
    low, high = np.sort(lows)[rank - 1], np.sort(highs)[-rank]
    return float(low - (high - low)), float(high + (high - low))


def bin_edges(values: np.ndarray, bins: int, episode: np.ndarray | None = None) -> np.ndarray:
    """Between round numbers, so that neither end is a row's. Outliers lie beyond them."""
    kept = np.nan_to_num(values.clip(*fences(values, episode)))
    low, high = kept.min(), kept.max()
    unit = 10 ** np.floor(np.log10(max(high - low, 1e-2 * abs(high)) / 2 or 1))
    first = np.floor(low / unit)
    return unit * np.linspace(first, max(np.ceil(high / unit), first + 1), bins + 1)
