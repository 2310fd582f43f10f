"""The rewards that training sees. Reported returns and estimates always use the true ones."""

from typing import NamedTuple

import numpy as np

from reverie.algos.settings import AlgoSettings
from reverie.dataset.episodes import Episodes
from reverie.dataset.spec import Actions, DiscreteActions
from reverie.runtime.errors import ReverieError

SCALED_SIZE = 0.1


class Backup(NamedTuple):
    reward: np.ndarray  # [rows, signals]
    discount: np.ndarray  # [rows]
    arrival: np.ndarray  # [rows]: the position whose value the discount applies to


def n_step(
    at: np.ndarray,
    signals: np.ndarray,
    discounts: np.ndarray,
    usable: np.ndarray,
    n: int,
    following: np.ndarray | None = None,
) -> Backup:
    """Add up to n steps of each signal, from each position, never past an episode's end.

    signals [positions, signals]; discounts [positions]; usable [positions] marks complete steps.
    """

    def after(positions: np.ndarray) -> np.ndarray:
        return positions + 1 if following is None else following[positions]

    reward, discount, arrival = signals.take(at, 0), discounts[at], after(at)
    for _ in range(n - 1):
        onward = usable[arrival]
        reward = reward + (onward * discount)[:, None] * signals.take(arrival, 0)
        discount = np.where(onward, discount * discounts[arrival], discount)
        arrival = np.where(onward, after(arrival), arrival)
    return Backup(reward, discount, arrival)


def accumulate(values: np.ndarray, carried: np.ndarray, following: np.ndarray) -> np.ndarray:
    """Solves total = values + carried × total[following] by doubling. Each chain ends on a zero."""
    while carried.any():
        values, carried = values + carried * values[following], carried * carried[following]
        following = following[following]
    return values


def returns_to_go(episodes: Episodes, reward: np.ndarray, gamma: float) -> np.ndarray:
    """Each step's discounted return. Past a time-out, the average reward is taken to go on."""
    steps = episodes.steps()
    total, carried = reward.astype(np.float64), episodes.discounts(gamma).astype(np.float64)
    total[episodes.ends] = reward[steps].mean() * span(gamma, int(episodes.lengths.max()))
    carried[episodes.ends] = 0
    return accumulate(total, carried, np.roll(np.arange(len(total)), -1))[steps]


def span(gamma: float, longest: int) -> float:
    """The discounted length of an endless episode; without a discount, of the longest."""
    return 1 / (1 - gamma) if gamma < 1 else longest


def shaped(
    reward: np.ndarray, action: np.ndarray, actions: Actions, settings: AlgoSettings
) -> np.ndarray:
    """The rewards, boosted and then clipped."""
    reward = reward.astype(np.float32)
    for label, boost in getattr(settings, "reward_boost", {}).items():
        assert isinstance(actions, DiscreteActions)
        try:
            reward[action == actions.index(label)] += boost
        except ReverieError as error:
            raise ReverieError(f"algo.reward_boost: {error}") from None
    limit = getattr(settings, "reward_clip", None)
    return reward if limit is None else reward.clip(-limit, limit)


def alterations(settings: AlgoSettings, has_distances: bool) -> list[str]:
    """The settings that change which policy is best, as scaling does not."""
    names = ["support_penalty"] * has_distances + ["reward_boost", "reward_clip"]
    return [f"{name} {getattr(settings, name)}" for name in names if getattr(settings, name, None)]
