"""The price at which a policy's demand for a scarce action meets a day's capacity.

It takes that action only where it gains more than the price. So the price is also what one more use
would earn, and trying several prices traces the gain against the capacity.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from reverie.dataset.durations import days_of
from reverie.dataset.episodes import Episodes
from reverie.ope.rollouts import ModelRollouts
from reverie.policy.agent import Agent
from reverie.runtime.errors import ReverieError

CHEAPEST, DEAREST, HALVINGS = 1 / 8, 2**12, 4
"""Prices are tried at doublings of the usual advantage, and then between two of those."""


class Point(NamedTuple):
    """A policy at one price, in the simulator."""

    price: float
    uses: float
    """In a day."""
    gain: float


def arrivals(logs: Episodes) -> float:
    """How many episodes there are for each day on which decisions are made."""
    steps = logs.steps()
    days = None if logs.time is None else days_of(logs.time[steps], logs.reading)
    if days is None:
        raise ReverieError(
            "capacity is for a day, but these logs do not say how many decisions a day brings. Set "
            "logs.columns.time, and if its times are plain numbers, logs.time_unit."
        )
    episodes = len(logs) if logs.weight is None else logs.weight.sum()
    return float(episodes / len(np.unique(days[~np.isnan(days)])))


def set_prices(
    agent: Agent, rollouts: ModelRollouts, per_day: float
) -> tuple[Agent, dict[int, list[Point]]]:
    """With the points that were tried for each action. Several take turns, since one may stand in
    for another."""
    assert agent.advantages is not None
    scarce, curves = agent.advantages.scarce, {}
    for place in [*scarce] * min(len(scarce), 2):
        market = _Market(agent, rollouts, per_day, place)
        price, curves[place] = market.cleared(scarce[place].capacity)
        agent = market.at(price)
    return agent, curves


@dataclass(frozen=True)
class _Market:
    agent: Agent
    rollouts: ModelRollouts
    per_day: float
    place: int

    def at(self, price: float) -> Agent:
        advantages = self.agent.advantages
        assert advantages is not None
        prices = {place: each.price for place, each in advantages.scarce.items()}
        return replace(self.agent, advantages=advantages.priced(prices | {self.place: price}))

    def tried(self, price: float) -> Point:
        played = self.rollouts(self.at(price))
        return Point(
            price, self.per_day * float(played.uses[self.place]), float(played.gains[0].mean())
        )

    def cleared(self, capacity: int) -> tuple[float, list[Point]]:
        """The lowest price at which demand is within the capacity."""
        assert self.agent.advantages is not None
        points, scale = [self.tried(0)], self.agent.advantages.scale[1]
        price, few = CHEAPEST * scale, min(capacity, points[0].uses) / 4
        while points[-1].uses > few and price < DEAREST * scale:
            points.append(self.tried(price))
            price *= 2
        high = next((x for x in points if x.uses <= capacity), points[-1])
        low = points[max(points.index(high) - 1, 0)]
        for _ in range(HALVINGS if high.price else 0):
            points.append(middle := self.tried((low.price + high.price) / 2))
            low, high = (low, middle) if middle.uses <= capacity else (middle, high)
        return high.price, sorted(points)
