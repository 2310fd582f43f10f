"""The logs' own values, from an observation that holds them rounded, pooled and screened."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa

from reverie.dataset.episodes import Episodes
from reverie.dataset.spec import Feature, Label, Spec
from reverie.dataset.values import Labels, to_label, to_number

SAMPLE = 200_000


class Values(NamedTuple):
    """One feature's."""

    numbers: np.ndarray
    """float64: the values themselves, or their positions among `labels`. NaN is missing."""
    labels: tuple[Label, ...] | None = None
    numerals: bool = False
    """Whether these numbers were logged as text."""

    def stored(self, feature: Feature, decimal: str | None = None) -> np.ndarray:
        """As a policy that knows this feature has them."""
        numbers = self.numbers
        if self.labels is not None:
            table = [*recoded(feature, [to_label(x, decimal) for x in self.labels]), np.nan]
            numbers = np.array(table)[np.nan_to_num(numbers, nan=-1).astype(int)]
        stored = (numbers - feature.offset).astype(np.float32)
        low, high = feature.plausible or (-np.inf, np.inf)
        return np.where((stored < low) | (stored > high), np.float32("nan"), stored)


@dataclass(frozen=True)
class Originals:
    """A simulator draws only what the observation holds. Where that stands for several values, as
    the pooled level does, the commonest of them stands in."""

    spec: Spec
    spellings: Mapping[str, tuple[Label, ...]] = field(default_factory=dict)
    stand_ins: Mapping[str, np.ndarray] = field(default_factory=dict)
    """By feature: the own value for each code, and last for a missing one."""

    @classmethod
    def of(cls, logs: Episodes) -> Self:
        stand_ins = {}
        for index, feature in enumerate(logs.spec.features):
            if feature.name in logs.originals:
                steps = logs.steps()
                own, held = logs.originals[feature.name][steps], logs.observation[steps, index]
                coded = bool(logs.spellings.get(feature.name))
                codes = range(max(2, len(feature.levels) + 1) * coded)
                groups = (*(held == code for code in codes), np.isnan(held))
                stand_ins[feature.name] = np.array([_commonest(own[each]) for each in groups])
        return cls(logs.spec, logs.spellings, stand_ins)

    def imagined(
        self, observation: np.ndarray, only: Collection[str] | None = None
    ) -> dict[str, Values]:
        """By feature, from the observation alone."""
        return {
            feature.name: self._recovered(feature, observation[:, index])
            for index, feature in enumerate(self.spec.features)
            if only is None or feature.name in only
        }

    def logged(self, episodes: Episodes, only: Collection[str] | None = None) -> dict[str, Values]:
        """By feature, at every position. A closing one has only the observation to go by."""
        values, steps = self.imagined(episodes.observation, only), episodes.steps()
        for name in self.stand_ins.keys() & episodes.originals.keys() & values.keys():
            values[name].numbers[steps] = episodes.originals[name][steps]
        return values

    def _recovered(self, feature: Feature, held: np.ndarray) -> Values:
        usual = self.stand_ins.get(feature.name, np.array([np.nan]))
        if len(usual) > 1:
            codes = np.nan_to_num(held, nan=-1).astype(int)
            return Values(usual[codes], self.spellings[feature.name])
        if feature.kind == "categorical":
            return Values(np.where(held < len(feature.levels), held, np.nan), feature.levels)
        numbers = np.where(np.isnan(held), usual[-1], widened(held) + feature.offset)
        return Values(numbers, numerals=feature.name in self.spellings)


def recoded(feature: Feature, labels: list[Label | None]) -> list[float]:
    """What the observation holds for each, before any offset."""
    if feature.kind != "categorical":
        return [to_number(label) for label in labels]
    levels = Labels(feature.levels)
    places = (np.nan if label is None else levels.find(label) for label in labels)
    return [len(feature.levels) if place is None else place for place in places]


def widened(single: np.ndarray) -> np.ndarray:
    """As float64, by the shortest decimal that gives each: 19.99, and not 19.989999771."""
    double = single.astype(np.float64)
    if (fractions := double % 1 > 0).any():
        double[fractions] = pa.array(single[fractions]).cast(pa.string()).cast(pa.float64())
    return double


def remedy(feature: Feature) -> str:
    """How to have the observation hold what it loses of this feature."""
    if feature.kind == "categorical":
        return "Raise logs.max_levels and lower logs.min_level_count until no level is pooled"
    if feature.plausible:
        return f"List {feature.name} in logs.numeric, so that none of its values is read as missing"
    return f"List {feature.name} in logs.categorical, or log it in fewer digits"


def _commonest(values: np.ndarray) -> float:
    distinct, counts = np.unique(values[:SAMPLE], return_counts=True)
    return distinct[counts.argmax()] if len(values) else np.nan
