"""The price at which a policy's demand for a scarce action meets what the days can deliver.

The policy takes that action only where it gains more than the price. Trying several prices in the
simulator traces its gain against its use. Days differ: a busy one stops at the capacity, and what
a quiet one leaves is lost. So each logged day has its own point on that curve.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from reverie.dataset.durations import days_of
from reverie.dataset.episodes import Episodes
from reverie.ope.rollouts import ModelRollouts
from reverie.policy.agent import Agent
from reverie.runtime.errors import ReverieError

CHEAPEST, DEAREST, HALVINGS = 1 / 4, 2**12, 3
"""Prices are tried at doublings of the usual advantage, and then between two of those."""
AMPLE, POINTS = 0.97, 17
"""A capacity that delivers this share of the demand has no price."""


class Days(NamedTuple):
    """Those on which the logs made decisions."""

    episodes: float
    """How many there are for each."""
    loads: np.ndarray
    """Each one's number of decisions, over the mean."""

    @classmethod
    def of(cls, logs: Episodes) -> Self:
        steps = logs.steps()
        days = None if logs.time is None else days_of(logs.time[steps], logs.reading)
        if days is None:
            raise ReverieError(
                "capacity is for a day, but these logs do not say how many decisions a day brings. "
                "Set logs.columns.time, and if its times are plain numbers, logs.time_unit."
            )
        counts = np.unique(days[~np.isnan(days)], return_counts=True)[1]
        episodes = len(logs) if logs.weight is None else logs.weight.sum()
        return cls(float(episodes / len(counts)), counts / counts.mean())

    def rationed(self, demand: float, capacity: float) -> np.ndarray:
        """For each day, the uses in an episode if every day were like it."""
        return np.minimum(demand, capacity / self.episodes / self.loads)

    def mean(self, by_day: np.ndarray) -> float:
        """Over the decisions."""
        return float(np.average(by_day, weights=self.loads))


class _Tried(NamedTuple):
    uses: float
    """In an episode."""
    gain: float
    price: float


def set_prices(agent: Agent, rollouts: ModelRollouts, days: Days) -> Agent:
    """Several scarce actions take turns, since one may stand in for another."""
    assert agent.advantages is not None
    scarce = agent.advantages.scarce
    for place in [*scarce] * min(len(scarce), 2):
        agent = _Market(agent, rollouts, days, place).cleared(scarce[place].capacity)
    return agent


@dataclass(frozen=True)
class _Market:
    agent: Agent
    rollouts: ModelRollouts
    days: Days
    place: int

    def cleared(self, capacity: int) -> Agent:
        """At the lowest price at which its demand can be delivered."""
        assert self.agent.advantages is not None
        tried, scale = [free := self._tried(0.0)], self.agent.advantages.scale[1]
        price, delivered = CHEAPEST * scale, self.days.mean(self.days.rationed(free.uses, capacity))
        while tried[-1].uses > max(delivered / 4, 1e-3 * free.uses) and price < DEAREST * scale:
            tried.append(self._tried(price))
            price *= 2
        high = next((x for x in tried if x.uses <= delivered), tried[-1])
        high = free if delivered >= AMPLE * free.uses else high
        low = tried[max(tried.index(high) - 1, 0)]
        for _ in range(HALVINGS if high.price else 0):
            tried.append(middle := self._tried((low.price + high.price) / 2))
            low, high = (low, middle) if middle.uses <= delivered else (middle, high)
        uses, gains, _ = np.transpose(sorted(tried))
        gains = np.maximum.accumulate(gains)  # A policy may always leave capacity unused.

        def gain(room: float) -> float:
            return self.days.mean(np.interp(self.days.rationed(free.uses, room), uses, gains))

        least, most = uses[0] * self.days.episodes, max(capacity, free.uses * self.days.episodes)
        rooms = np.unique(np.r_[np.linspace(min(least, capacity), 1.5 * most, POINTS), capacity])
        step = max(1.0, capacity / 10)
        slope = (gain(capacity + step) - gain(max(0, capacity - step))) / (
            step + min(step, capacity)
        )
        curve = tuple((float(room), gain(room)) for room in rooms)
        return self._at(price=high.price, one_more=slope * self.days.episodes, curve=curve)

    def _at(self, **changes: object) -> Agent:
        assert self.agent.advantages is not None
        return replace(
            self.agent, advantages=self.agent.advantages.with_scarcity(self.place, **changes)
        )

    def _tried(self, price: float) -> _Tried:
        played = self.rollouts(self._at(price=price))
        return _Tried(float(played.uses[self.place]), float(played.gains[0].mean()), price)
