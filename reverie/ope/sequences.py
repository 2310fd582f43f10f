"""The evidence from episodes of several steps, with a simulator and without one."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from reverie.dataset.spec import ContinuousActions
from reverie.ope.correction import LINEAR_ERROR
from reverie.ope.estimate import Estimate, Simulation
from reverie.ope.evidence import REGRESSED, SIMULATED, Breakdown, Evidence
from reverie.ope.held_out import HeldOut
from reverie.ope.histories import Histories
from reverie.ope.regression import Regression, Terms
from reverie.ope.support import Overlap
from reverie.policy.actor import Actor
from reverie.runtime.errors import ReverieError
from reverie.simulator.imagined_logs import imagine_logs
from reverie.simulator.rows import signals

OUTSIDE = 0.2
"""The deviation of a gain's error, as a share of its charge for leaving the logs. With a tenth, a
rule that gains nothing, and takes untried actions at one step in eight, got a "yes"."""
IMAGINED, FEWEST_IMAGINED, MOST_IMAGINED = 2, 5000, 400_000
"""Imagined steps for each real one, and in all. Their noise is then about half that of the real."""
EFFECTS = 100


@dataclass(frozen=True, eq=False)
class WithSimulator:
    """The worlds' gain, and the same regression on real logs and on imagined ones."""

    held_out: HeldOut

    def __call__(self, actor: Actor) -> Evidence:
        rollouts, misfits = self.held_out.rollouts, self.held_out.misfits
        assert rollouts is not None
        played = rollouts(actor)
        real, imagined = (fit(actor.decisions(fit.histories.episodes)) for fit in self._regressions)
        charges = OUTSIDE * (played.charges - rollouts.charges(rollouts.logging)).clip(0)
        simulations = map(Simulation, played.gains, imagined, misfits)
        lanes = played.by_lane.ravel()
        world = np.arange(len(played.by_lane)).repeat(played.by_lane.shape[1])
        starts = rollouts.starts.flatten(0, 1).numpy(force=True)
        return Evidence(
            SIMULATED,
            [*map(Estimate, real, simulations, charges.tolist())],
            played.unsupported,
            spread_ratio=played.spread_ratio,
            breakdown=Breakdown(starts, lanes, lanes, world, np.ones(len(lanes)), imagined=True),
        )

    @cached_property
    def _regressions(self) -> list[Regression]:
        held_out, episodes, worlds = self.held_out, self.held_out.episodes, self.held_out.worlds
        assert worlds is not None
        steps = np.clip(IMAGINED * episodes.transitions, FEWEST_IMAGINED, MOST_IMAGINED)
        lanes = max(2, round(steps / episodes.lengths.mean() / len(worlds)))
        imagined = imagine_logs(
            worlds.to(held_out.device), lanes, held_out.horizon.steps, held_out.seed
        )
        both = [Histories.seen_by(worlds, *x) for x in ((episodes, signals(episodes)), imagined)]
        terms = Terms.of(both[0], held_out.aim, held_out.horizon.steps, effects=0)
        return [Regression(each, terms) for each in both]


@dataclass(frozen=True, eq=False)
class WithoutSimulator:
    """The regression alone, in the memory's states, which may change each action's effect."""

    held_out: HeldOut

    def __call__(self, actor: Actor) -> Evidence:
        episodes, habit = self.held_out.episodes, self._regression.histories.habit
        decisions, steps = actor.decisions(episodes), episodes.steps()
        overlap = Overlap.of(episodes, steps, decisions[steps], habit.at(steps))
        amounts = isinstance(episodes.spec.actions, ContinuousActions)
        unsupported = overlap.unsupported(episodes.weights.repeat(episodes.lengths), amounts)
        spreads = (self.held_out.aim.returns(episodes, x).std() for x in signals(episodes).T)
        gains = [
            Estimate(scores, guessed=np.hypot(unsupported * spread, LINEAR_ERROR * scores.value))
            for scores, spread in zip(self._regression(decisions), spreads, strict=True)
        ]
        return Evidence(REGRESSED, gains, unsupported)

    @cached_property
    def _regression(self) -> Regression:
        held_out, episodes, states = self.held_out, self.held_out.episodes, self.held_out.states
        if not len(episodes.complete_steps()):
            raise ReverieError(
                "No logged step says what followed it. If episodes end, set logs.ends: terminal."
            )
        habit = held_out.habits(episodes, states, np.arange(len(states)))
        histories = Histories(episodes, states, np.ones(len(states)), habit, signals(episodes))
        terms = Terms.of(histories, held_out.aim, held_out.horizon.steps, EFFECTS)
        return Regression(histories, terms)
