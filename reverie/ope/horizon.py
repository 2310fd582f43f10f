"""How many steps an estimate counts, and what the logging policy earned over just as many."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from reverie.dataset.episodes import Episodes
from reverie.ope.scores import Scores

NEGLIGIBLE_WEIGHT, NEGLIGIBLE_SHARE = 1e-6, 0.05
GROUPS = 20


@dataclass(frozen=True)
class Horizon:
    steps: int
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
        if _survival(held_out, held_out.weights)[-1] > NEGLIGIBLE_SHARE:
            steps = int(held_out.lengths.max())
        if gamma < 1:
            steps = min(steps, int(np.log(NEGLIGIBLE_WEIGHT) / np.log(max(gamma, 1e-9))) + 1)
        return cls(steps, clocked)

    def close(self, episodes: Episodes) -> Episodes:
        """Count the clock's ends as true ones, so that their last rewards can be backed up."""
        ended = self.clocked & (episodes.lengths >= self.steps) & ~episodes.final_known
        return replace(episodes, terminated=episodes.terminated | ended)

    def logged(self, episodes: Episodes, signal: np.ndarray) -> Scores:
        """The mean sum of a signal, had no episode been cut short (Kaplan and Meier 1958).

        At each step, the chance of still going times the mean over the episodes that were. The
        scores are the pseudo-values of a jackknife over groups of episodes.
        """
        at = episodes.steps()
        step, episode = episodes.step_numbers()[at], episodes.episode_at(at)
        group = episodes.units % GROUPS

        def mean(weights: np.ndarray) -> float:
            running = np.bincount(step, weights[episode]).clip(1e-300)
            means = np.bincount(step, signal[at] * weights[episode]) / running
            return (_survival(episodes, weights)[:-1] * means)[: self.steps].sum()

        others = np.array([mean(episodes.weights * (group != g)) for g in range(group.max() + 1)])
        return Scores(mean(episodes.weights) + (len(others) - 1) * (others.mean() - others))


def observed_share(episodes: Episodes) -> np.ndarray:
    """[longest + 1]: of the episodes that would take a step at each age, the share that did so
    before the logs stopped."""
    stopped = np.bincount(episodes.lengths, episodes.weights)
    seen = len(episodes) - stopped.cumsum()
    return (seen / (len(episodes) * _survival(episodes, episodes.weights)).clip(1e-9)).clip(1e-2, 1)


def _survival(episodes: Episodes, weights: np.ndarray) -> np.ndarray:
    """[longest + 1]: the chance that an episode has not truly ended after so many steps."""
    stopped = np.bincount(episodes.lengths, weights)
    ended = np.bincount(episodes.lengths, weights * episodes.terminated)
    return np.cumprod(1 - ended / stopped[::-1].cumsum()[::-1].clip(1e-300))
