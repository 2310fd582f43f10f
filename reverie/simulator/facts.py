"""Measuring what the worlds take from the logs as it is: starts, stakes, scales and limits."""

import numpy as np
import torch
from torch import Tensor

from reverie.dataset.episodes import Episodes
from reverie.dataset.spec import ContinuousActions
from reverie.memory.encoder import moments
from reverie.simulator.behaviour import logged_actions, traces_of
from reverie.simulator.rows import Rows, signals
from reverie.simulator.scales import FEW_VALUES
from reverie.simulator.stakes import Stakes
from reverie.simulator.worlds import LEAST_VARIATION, NEVER, Facts

MOST_STARTS = 10_000
CLOCKED = 0.5
"""If this share of the episodes has one length, the worlds are told the time."""
SEASONAL, MOST_SEASONS, FEWEST_AT_AN_AGE = 0.1, 8, 30
"""A column has a season if the step's number explains this share of its variance."""
RARE, TRIES = 0.05, 50
"""A discrete action is untried below this share of an even chance; but not at a chance that would
give so many tries over all the steps."""
RATES, MOST_TRACED = (0.5, 0.2, 0.07), 16
"""Actions leave traces that fade at these rates, if there are no more than so many of them."""


def measure_facts(
    episodes: Episodes, remainders: Rows, exact: np.ndarray, rng: np.random.Generator
) -> tuple[Stakes, Facts]:
    """The `exact` columns have no remainder."""
    steps, lengths, layout = episodes.steps(), episodes.lengths, remainders.layout
    earned, ended = signals(episodes)[steps], episodes.terminals()[steps]
    drawn, features = ~exact[layout.earned], episodes.observation[steps]
    left = remainders.values[steps + 1, layout.earned] * drawn
    total = episodes.reward.cumsum()
    ahead = (episodes.spread(total[episodes.ends]) - total + episodes.reward)[steps]
    age = episodes.step_numbers()[steps]
    ahead /= (np.bincount(age, abs(ahead)) / np.bincount(age) + 1e-30)[age]  # less is left later on
    stakes = Stakes.fit(features, np.c_[left, ahead])
    shares = left / stakes(torch.from_numpy(features)).numpy()[:, :-1]
    mean, scale = moments(shares)
    varies = np.nan_to_num(abs(shares - mean)).max(0) > 1e-6 * abs(mean)
    floor = 0.1 * np.tile(moments(shares.reshape(-1, layout.signals))[1], 2)

    cases = [earned[case] if case.any() else earned for case in (~ended, ended)]
    low, high = np.array([[each.min(0), each.max(0)] for each in cases]).swapaxes(0, 1)
    # A cost can grow past the logged worst, unless the logs show that it takes few values.
    many = np.array([[len(np.unique(c)) > FEW_VALUES for c in each.T] for each in cases])
    longest = int(lengths.max())
    ends_early = (episodes.terminated & (lengths < longest)).any()
    odds = np.log((ended.sum() + 0.1) / ((~ended).sum() + 0.1)) if ended.any() else NEVER
    traced = episodes.spec.actions.size <= MOST_TRACED and longest > 2
    rates = np.array(RATES if traced else (), np.float32)[:, None]
    facts = {
        "starts": episodes.observation[rng.permutation(episodes.starts)[:MOST_STARTS]],
        "mean": mean.reshape(2, -1),
        "scale": (np.maximum(scale, floor) * varies).reshape(2, -1),
        "low": low - many * (high - low),
        "high": high + many * (high - low),
        "end_odds": np.array(odds),
        "limit": np.array(max(episodes.spec.horizon or 0, longest)),
        "calendar": np.c_[
            clock(longest * int((lengths == longest).mean() > CLOCKED), longest),
            _seasons(episodes.step_numbers()[steps], remainders.values[steps + 1][:, ~exact]),
        ],
        "novelty_cost": np.hypot(earned.std(0), ends_early * earned.mean(0)),
        "rare": np.array(rarity(episodes.spec.actions.size, len(steps))),
        "rates": rates,
        "plateau": _plateau(episodes, torch.from_numpy(rates)),
        "variation": np.array(0.0),
    }
    return stakes, Facts(facts)


def clock(length: int, ages: int) -> np.ndarray:
    """[ages + 1, 2]: how far along an episode of this fixed length is, and whether it is at its
    last step. Where episodes have no fixed length, that is 0, and so are these."""
    age = np.arange(ages + 1)
    return np.c_[2 * age / max(length, 1) - 1, 2 * (age >= length - 1)] * (length > 0)


def _plateau(episodes: Episodes, rates: Tensor) -> np.ndarray:
    """Two deviations above the usual trace of each action, and at least that of a single use."""
    if isinstance(episodes.spec.actions, ContinuousActions) or not len(rates):
        return np.zeros((0, 1))
    taken = torch.eye(episodes.spec.actions.size)[logged_actions(episodes)]
    traces = traces_of(taken, episodes, rates)[episodes.steps()]
    return (traces.mean(0) + 2 * traces.std(0, correction=0)).maximum(rates).repeat(1, 2).numpy()


def _seasons(age: np.ndarray, drawn: np.ndarray) -> np.ndarray:
    """[ages + 1, seasons]: the mean at each age, of the columns that it says much about.

    Without it a world would tell the season by the stocks, or by whatever else the logging policy
    made follow it, and be wrong under any other policy.
    """
    mean, scale = moments(drawn)
    found = []
    for column in ((drawn - mean) / scale).T:
        known = ~np.isnan(column)
        count, total = (np.bincount(age[known], x, age.max() + 2) for x in (None, column[known]))
        means = total / count.clip(1) * (count >= FEWEST_AT_AN_AGE)
        found.append(((means @ total - np.count_nonzero(means)) / max(known.sum(), 1), means))
    found.sort(key=lambda each: -each[0])
    seasons = [means for share, means in found[:MOST_SEASONS] if share > SEASONAL]
    return np.reshape(seasons, (-1, age.max() + 2)).T


def rarity(actions: int, steps: int) -> float:
    """The share of an even chance below which an action counts as untried, in so many steps."""
    return min(RARE, TRIES * actions / steps)


def variation(action: Tensor, expected: Tensor) -> Tensor:
    """Steps that only hold the last action are left out, unless that is the usual one.

    A price that seldom changes may have been tried at many levels; a controller at rest has not.
    """
    usual = (action - action.median(0).values).abs().amax(1) < LEAST_VARIATION
    counted = usual | (action != action.roll(1, 0)).any(1)
    return (action - expected)[counted].abs().amax(1).quantile(0.75)
