"""A day's capacity, shared out to those who gain most from it, with propensities that stay true."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from reverie.envs.rollout import Choice
from reverie.policy import acting
from reverie.runtime.errors import ReverieError

MOST_EXPLORED = 0.5
"""The share of a capacity that random draws may take, unless `explore` itself is larger."""


class Rationed(NamedTuple):
    choice: Choice
    available: np.ndarray
    """[rows, actions]: what was left for the policy to choose among."""


def ration(
    liked: acting.Preferences,
    allowed: np.ndarray,
    worth: np.ndarray,
    prices: np.ndarray,
    room: Mapping[int, int],
    explore: float,
    rng: np.random.Generator,
) -> Rationed:
    """`room` is how many uses are left of each scarce action. Today's demand then sets its price:
    on a quiet day it goes to all who gain anything, and on a busy one to few."""
    scarce = np.isin(np.arange(len(prices)), [*room])
    available = liked.affordable(allowed, worth, np.where(scarce, prices.clip(max=1e-30), prices))
    gains, random = liked.gains(allowed, worth, scarce), _at_random(allowed, room, explore)
    settled = False
    while not settled:  # Those who lose one scarce action may turn to another.
        chances, settled = liked.chances(available), True
        for place, most in room.items():
            is_last = available.sum(1) == 1
            queue = np.lexsort((-gains[:, place], (allowed & ~scarce).any(1), ~is_last))
            demand = (1 - explore) * chances[queue, place]
            over = demand.cumsum() > most - explore * random[:, place].sum() + 1e-9
            refused = queue[over & (demand > 0) & ~is_last[queue]]
            available[refused, place], settled = False, settled and not len(refused)
    return Rationed(_drawn((1 - explore) * chances + explore * random, room, rng), available)


def _at_random(allowed: np.ndarray, room: Mapping[int, int], explore: float) -> np.ndarray:
    """Even chances, but for less of an action that they would use up."""
    chances = allowed / allowed.sum(1, keepdims=True)
    free = allowed & ~np.isin(np.arange(allowed.shape[1]), [*room])
    for place, most in room.items():
        demand, share = explore * chances[:, place].sum(), max(explore, MOST_EXPLORED)
        moved = chances[:, place] * max(0, 1 - share * most / max(demand, 1e-30)) * free.any(1)
        chances += free * (moved / free.sum(1).clip(1))[:, None]
        chances[:, place] -= moved
    return chances


def _drawn(chances: np.ndarray, room: Mapping[int, int], rng: np.random.Generator) -> Choice:
    """Systematic sampling (Madow 1949) gives each row a scarce action with just its chance, and
    never gives more than those chances add up to. The rest draw among the other actions."""
    chances, count = chances.copy(), len(chances)
    action, propensity = np.full(count, -1), np.ones(count)
    for place, most in room.items():
        waiting = rng.permutation(np.flatnonzero(action < 0))
        chance = chances[waiting, place] / chances[waiting].sum(1)
        chances[:, place] = 0
        sure = ~chances[waiting].any(1)
        if sure.sum() > most:
            raise ReverieError(
                f"{sure.sum():,} episodes may take nothing but an action that has room for "
                f"{most:,}. Raise its capacity, or allow them another."
            )
        chance *= min(1, (most - sure.sum()) / max(chance[~sure].sum(), 1e-30))
        passed = np.floor(np.r_[0, (chance * ~sure).cumsum()] + rng.uniform(1e-6, 1 - 1e-6))
        gets = sure | (np.diff(passed) > 0)
        action[waiting[gets]] = place
        propensity[waiting] *= np.where(sure, 1, np.where(gets, chance, 1 - chance))
    rest = chances[waiting := action < 0]
    drawn = acting.draw(rest / rest.sum(1, keepdims=True), rng)
    action[waiting], propensity[waiting] = drawn.action, propensity[waiting] * drawn.propensity
    return Choice(action, propensity)
