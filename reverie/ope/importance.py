"""Importance sampling, and its doubly robust refinements (Thomas and Brunskill 2016).

All are one formula. With ρ the running product of π(a | s) / propensity,

    value = mean V(s₀) + Σ_t γᵗ Σ_episodes w_t (r_t + γ V(s_t+1) − Q(s_t, a_t))

where w is ρ over the number of episodes, or over the sum of ρ at that step ("weighted"). Without a
model, Q = V = 0. Stopping the sum early trades variance for the model's bias, and MAGIC blends.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from reverie.ope.intervals import Estimate, leave_outs

LARGEST_LOG_RATIO = 200.0
MAGIC_LENGTHS = 8


@dataclass(frozen=True, eq=False)
class Trajectories:
    """Logged episodes end to end, a row a step."""

    lengths: np.ndarray  # [episodes]
    reward: np.ndarray
    ratio: np.ndarray  # π(logged action | s) / its propensity
    q: np.ndarray  # a model's value of the logged action, fitted on other episodes
    v: np.ndarray  # and of following π from that state
    gamma: float

    @cached_property
    def episode(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.lengths)), self.lengths)

    @cached_property
    def first(self) -> np.ndarray:
        return np.cumsum(self.lengths) - self.lengths

    @cached_property
    def last(self) -> np.ndarray:
        return self.first + self.lengths - 1

    @cached_property
    def step(self) -> np.ndarray:
        return np.arange(len(self.reward)) - self.first[self.episode]

    @cached_property
    def rho(self) -> np.ndarray:
        def running(values: np.ndarray) -> np.ndarray:
            total = np.cumsum(values)
            return total - (total - values)[self.first][self.episode]

        impossible = self.ratio == 0
        log_rho = running(np.log(np.where(impossible, 1, self.ratio), dtype=np.float64))
        return np.exp(log_rho.clip(max=LARGEST_LOG_RATIO)) * (running(impossible.astype(int)) == 0)

    @cached_property
    def surprise(self) -> np.ndarray:
        following = np.roll(self.v, -1)
        following[self.last] = 0
        return self.reward + self.gamma * following - self.q

    def weights(self, kept: np.ndarray, weighted: bool) -> np.ndarray:
        """γᵗ w_t at each step, counting only the kept episodes."""
        rho = self.rho * kept[self.episode]
        if not weighted:
            return self.gamma**self.step * rho / kept.sum()
        # An episode that has ended keeps its last weight, as if it sat in an absorbing state.
        ended = np.bincount(self.lengths, rho[self.last]).cumsum()[:-1]
        total = np.bincount(self.step, rho) + ended
        by_step = self.gamma ** np.arange(len(total)) / np.where(total > 0, total, 1)
        return by_step[self.step] * rho


def effective_episodes(logs: Trajectories) -> float:
    """How many equally weighted episodes the ratios are worth (Kish), among those still running.

    Taken at the step by which nine tenths of the logs' discounted steps are over.
    """
    steps = np.bincount(logs.step, logs.gamma**logs.step).cumsum()
    rho = logs.rho[logs.step == np.searchsorted(steps, 0.9 * steps[-1])]
    return float(rho.sum() ** 2 / np.square(rho).sum()) if rho.max() > 1e-100 else 0.0


def importance_sampling(logs: Trajectories, weighted: bool) -> Estimate:
    """Per-decision (Precup, Sutton and Singh 2000)."""
    kept = leave_outs(len(logs.lengths))
    return Estimate(np.array([logs.weights(each, weighted) @ logs.reward for each in kept]))


def doubly_robust(logs: Trajectories, weighted: bool) -> Estimate:
    """Sequential (Jiang and Li 2016), or its weighted form."""
    kept, start = leave_outs(len(logs.lengths)), logs.v[logs.first]
    corrections = [logs.weights(each, weighted) @ logs.surprise for each in kept]
    return Estimate(kept @ start / kept.sum(1) + corrections)


def magic(logs: Trajectories) -> Estimate:
    """The blend of early-stopped weighted estimates that has the least estimated squared error.

    Its interval is as wide as the weighted doubly robust one, the only part known to be unbiased.
    """
    from scipy.optimize import nnls

    episodes, full = len(logs.lengths), doubly_robust(logs, weighted=True)
    if episodes < 2:
        return full
    terms = logs.weights(np.ones(episodes, bool), weighted=True) * logs.surprise
    stops = np.unique([0, *np.geomspace(1, logs.lengths.max(), MAGIC_LENGTHS).round()])
    shares = np.stack([np.bincount(logs.episode, terms * (logs.step < stop)) for stop in stops])
    shares += logs.v[logs.first] / episodes
    partial = shares.sum(1)
    bias = partial - partial.clip(*full.interval(0.9))
    # Minimise |spread x|² over the simplex: the last row holds the sum of x to 1.
    spread = np.vstack([(shares - shares.mean(1, keepdims=True)).T, bias])
    spread /= np.linalg.norm(spread) or 1
    blend, _ = nnls(np.vstack([spread, np.ones(len(stops))]), np.r_[np.zeros(len(spread)), 1])
    return Estimate(full.figures - full.value + blend @ partial / blend.sum())
