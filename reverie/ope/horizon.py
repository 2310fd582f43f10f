"""How many steps an estimate counts, and what the logging policy earned over just as many."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from reverie.dataset.aim import Aim
from reverie.dataset.episodes import Episodes
from reverie.ope.scores import Scores

NEGLIGIBLE_WEIGHT, NEGLIGIBLE_SHARE = 1e-6, 0.05
GROUPS = 20
FEWEST_LASTING, LASTING_SHARE = 20, 0.02
"""A step is known if so many episodes reach it, or in small logs this share of them."""


@dataclass(frozen=True)
class Horizon:
    steps: int
    clocked: bool
    """Whether most episodes end on the last step, which their states may not foretell."""
    aim: Aim
    is_cut: bool = False
    """Whether later steps would count, but the logs stop too soon to show them."""

    @classmethod
    def of(cls, training: Episodes, held_out: Episodes, aim: Aim) -> Self:
        """The time limit; or less, if what comes later is unknown or has no weight."""
        lengths, terminated, known = (
            np.concatenate([getattr(each, name) for each in (training, held_out)])
            for name in ("lengths", "terminated", "final_known")
        )
        longest = int(lengths.max())
        clocked = bool(((lengths == longest) & (terminated | ~known)).mean() > 0.5)
        wanted = longest if clocked else max(training.spec.horizon or 0, longest)
        if aim.per == "step" and aim.gamma < 1:
            wanted = min(wanted, int(np.log(NEGLIGIBLE_WEIGHT) / np.log(max(aim.gamma, 1e-9))) + 1)
        if aim.per == "step" and aim.horizon:
            wanted = min(wanted, math.ceil(aim.horizon))
        steps = min(wanted, _known_steps(_within(aim, held_out), wanted))
        is_cut = steps < wanted and aim.gamma**steps > NEGLIGIBLE_SHARE
        return cls(steps, clocked, aim, is_cut)

    def close(self, episodes: Episodes) -> Episodes:
        """Count the clock's ends as true ones, so that their last rewards can be backed up."""
        ended = self.clocked & (episodes.lengths >= self.steps) & ~episodes.final_known
        return _within(self.aim, replace(episodes, terminated=episodes.terminated | ended))

    def logged(self, episodes: Episodes, signal: np.ndarray) -> Scores:
        """The mean sum of a signal, had no episode been cut short (Kaplan and Meier 1958).

        At each step, the chance of still going times the mean over the episodes that were. The
        scores are the pseudo-values of a jackknife over groups of episodes.
        """
        at, episodes = episodes.steps(), _within(self.aim, episodes)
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


def _within(aim: Aim, episodes: Episodes) -> Episodes:
    """An episode that was followed past the horizon has ended, as far as its return goes."""
    if aim.horizon is None:
        return episodes
    return replace(episodes, terminated=episodes.terminated | aim.is_over(episodes))


def _known_steps(episodes: Episodes, wanted: int) -> int:
    """All that are wanted, unless the logs stop while many episodes are still going."""
    if (episodes.terminated | (episodes.lengths >= wanted)).all():
        return wanted
    few = min(FEWEST_LASTING, math.ceil(LASTING_SHARE * len(episodes)))
    reached = int(np.sort(episodes.lengths)[-few])
    # The longest may be so only because they ended: an open one's last reward is still to come.
    going = _survival(episodes, episodes.weights)[min(reached, episodes.lengths.max() - 1)]
    return reached if going > NEGLIGIBLE_SHARE else wanted


def _survival(episodes: Episodes, weights: np.ndarray) -> np.ndarray:
    """[longest + 1]: the chance that an episode has not truly ended after so many steps."""
    stopped = np.bincount(episodes.lengths, weights)
    ended = np.bincount(episodes.lengths, weights * episodes.terminated)
    return np.cumprod(1 - ended / stopped[::-1].cumsum()[::-1].clip(1e-300))
