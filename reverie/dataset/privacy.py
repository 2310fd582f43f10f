"""What may be said of the logs in git, in a review comment or on a page that is passed around.

A level may be named if many episodes share it, unless it looks like an address or an id. A number
may be shown if many episodes reach it: the extremes belong to a few, and would give them away.
"""

import re
from collections.abc import Sequence

import numpy as np

from reverie.dataset.episodes import Episodes
from reverie.dataset.spec import Label, Spec

CROWD = 10
"""Many episodes, as in the usual rule for the smallest cell of a published table."""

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
        pairs = chunk.spread(np.arange(len(chunk)))[steps] * levels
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


def common_range(values: np.ndarray, episode: np.ndarray | None = None) -> tuple[float, float]:
    """The lowest and the highest value that many episodes reach, or NaN if too few have any.

    `episode` gives each value's episode, in order, and by default each has one value. Where fewer
    than four crowds have a value, a quarter of them count as many.
    """
    known = ~np.isnan(values)
    lows = highs = values[known]
    if episode is not None and known.any():
        firsts = np.flatnonzero(np.diff(episode[known], prepend=-1))
        lows, highs = np.minimum.reduceat(lows, firsts), np.maximum.reduceat(highs, firsts)
    if len(lows) < 3:
        return np.nan, np.nan
    rank = min(CROWD, max(2, len(lows) // 4))
    return float(np.sort(lows)[rank - 1]), float(np.sort(highs)[-rank])
