"""Which of a category's levels are kept, and which of those a policy may hold as text."""

import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from typing import Self

import numpy as np

from reverie.dataset.privacy import CROWD, is_identifier, may_name
from reverie.dataset.spec import Label
from reverie.dataset.values import digest, name_key
from reverie.logs.names import LIKE_AN_ID
from reverie.logs.params import LogsParams
from reverie.logs.reading.features import Scalar
from reverie.logs.reading.labels import label_order
from reverie.logs.reading.layout import Layout

ENOUGH = 4 * CROWD
"""Of fewer episodes, even an everyday level is shared by few, so rows are counted instead."""
SAMPLE = 200
OF_A_PERSON = re.compile(
    r"((first|last|full|sur|given|family)_?)?name|(.*_)?(e_?mail|phone|address)"
    r"|(.*_)?(user|customer|client|patient|member|employee|student|person)(_?(name|id))?"
)
"""Such a column's values are private however common: one person may have many single decisions."""


@dataclass(frozen=True)
class Census:
    """How many rows have each label, and how many episodes."""

    name: str
    rows: Counter[Label]
    episodes: Counter[Label]
    by_episode: bool

    @classmethod
    def of(cls, leaf: Scalar, column: np.ndarray, layout: Layout) -> Self:
        places = {label: place for place, label in enumerate(dict.fromkeys([None, *leaf.labels]))}
        table = np.array([*map(places.get, leaf.labels), 0])
        codes = table[np.nan_to_num(column, nan=-1).astype(int)]
        episode = np.repeat(np.arange(len(layout.lengths)), layout.lengths)
        pairs = np.unique(episode * len(places) + codes[layout.steps])
        by_episode = len(layout.lengths) >= ENOUGH

        def counted(codes: np.ndarray) -> Counter[Label]:
            counts = np.bincount(codes, minlength=len(places)).tolist()
            return Counter({x: n for x, n in zip(places, counts, strict=True) if x is not None})

        return cls(name_key(leaf.name), counted(codes), counted(pairs % len(places)), by_episode)

    def is_personal(self) -> bool:
        """Whether most rows hold an email address, or an id that few episodes share."""
        sample = [*self.rows][:: len(self.rows) // SAMPLE + 1]
        ids, emails = np.mean([(is_identifier(x), _is_email(x)) for x in sample], 0) > 0.5
        rare = sum(count for label, count in self.rows.items() if self.episodes[label] < CROWD)
        few_share = self.by_episode and 2 * rare > self.rows.total()
        called = LIKE_AN_ID.fullmatch(self.name) or OF_A_PERSON.fullmatch(self.name)
        return bool(emails or (few_share and (ids or called)))

    def levels(self, params: LogsParams, public: Collection[Label]) -> tuple[Label, ...]:
        """`public` are the labels that a simulator has, which belong to nobody."""
        counts = self.episodes if self.by_episode else self.rows
        common = (label for label in self.rows if counts[label] >= params.min_level_count)
        kept = sorted(common, key=lambda x: (-self.rows[x], label_order(x)))[: params.max_levels]
        named = {x for x in kept if x in public or _is_small(x)}
        if not OF_A_PERSON.fullmatch(self.name):
            named |= {x for x in kept if may_name(x, self.episodes[x])}
        taken = {*map(digest, named)}
        stored = (x if x in named else digest(x) for x in sorted(kept, key=label_order))
        return tuple(level for level in dict.fromkeys(stored) if level not in taken)


def is_private_key(leaf: Scalar, column: np.ndarray, layout: Layout) -> bool:
    """Whether a map's key, which becomes part of the feature's name, is somebody's."""
    keys = [key for key in leaf.path[1:] if isinstance(key, str)]
    if not keys or any(map(_is_email, keys)):
        return bool(keys)
    if len(layout.lengths) < ENOUGH or 2 * leaf.present > len(column):
        return False
    firsts = np.cumsum(layout.lengths) - layout.lengths
    return np.logical_or.reduceat(~np.isnan(column[layout.steps]), firsts).sum() < CROWD


def _is_small(label: Label) -> bool:
    """The digest of such a number would hide nothing."""
    return not isinstance(label, str) and abs(label) < 1000


def _is_email(label: Label) -> bool:
    return "." in str(label).partition("@")[2][1:] and " " not in str(label)
