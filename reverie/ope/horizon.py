"""How many steps an estimate counts, and what the logging policy earned over just as many."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from reverie.dataset.episodes import Episodes
from reverie.ope.intervals import Estimate, leave_outs

NEGLIGIBLE_WEIGHT, NEGLIGIBLE_SHARE = 1e-6, 0.05


@dataclass(frozen=True)
class Horizon:
    steps: int
    shortest: int
    """The fewest steps after which an episode may truly end."""
    clocked: bool
    """Whether most episodes end on the last step, which their states may not foretell."""

    @classmethod
    def of(cls, training: Episodes, held_out: Episodes, gamma: float) -> Self:
        """The time limit; or less, if what comes later is unknown or has no weight."""
        lengths, terminated, known = (
            np.concatenate([getattr(each, name) for each in (training, held_out)])
            for name in ("lengths", "terminated", "final_known")
        )
        longest = int(lengths.max())
        clocked = bool(((lengths == longest) & (terminated | ~known)).mean() > 0.5)
        steps = longest if clocked else max(training.spec.horizon or 0, longest)
        if _survival(held_out, np.ones(len(held_out), bool))[-1] > NEGLIGIBLE_SHARE:
            steps = int(held_out.lengths.max())
        if gamma < 1:
            steps = min(steps, int(np.log(NEGLIGIBLE_WEIGHT) / np.log(max(gamma, 1e-9))) + 1)
        ends_early = (terminated & (lengths < longest)).any() or (terminated.any() and not clocked)
        return cls(steps, 1 if ends_early else steps, clocked)

    def close(self, episodes: Episodes) -> Episodes:
        """Count the clock's ends as true ones, so that their last rewards can be backed up."""
        ended = self.clocked & (episodes.lengths >= self.steps) & ~episodes.final_known
        return replace(episodes, terminated=episodes.terminated | ended)

    def cut_short(self, episodes: Episodes) -> bool:
        """Whether more than a few episodes were left open before the horizon."""
        return bool(
            (~episodes.terminated & (episodes.lengths < self.steps)).mean() > NEGLIGIBLE_SHARE
        )

    def logged(self, episodes: Episodes, signal: np.ndarray, gamma: float) -> Estimate:
        """The mean discounted sum of a signal, had no episode been cut short (Kaplan–Meier).

        At each step, the chance of still going times the mean over the episodes that were.
        """
        at = episodes.steps()
        step, episode = episodes.step_numbers()[at], episodes.spread(np.arange(len(episodes)))[at]
        figures = []
        for kept in leave_outs(len(episodes)):
            running = np.bincount(step, kept[episode])
            means = np.bincount(step, signal[at] * kept[episode]) / running.clip(1)
            worth = gamma ** np.arange(len(means)) * _survival(episodes, kept)[:-1]
            figures.append((worth * means)[: self.steps].sum())
        return Estimate(np.array(figures))


def _survival(episodes: Episodes, kept: np.ndarray) -> np.ndarray:
    """[longest + 1]: the chance that an episode has not truly ended after so many steps."""
    stopped = np.bincount(episodes.lengths, kept)
    ended = np.bincount(episodes.lengths, kept & episodes.terminated)
    return np.cumprod(1 - ended / stopped[::-1].cumsum()[::-1].clip(1))
