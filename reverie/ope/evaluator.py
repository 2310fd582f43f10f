"""From an actor to its verdict."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from reverie.dataset.split import Part
from reverie.nets.cores import in_turn, side_by_side
from reverie.nets.device import one_thread
from reverie.ope import checks
from reverie.ope.estimate import Bounded, Estimate
from reverie.ope.evidence import Evidence
from reverie.ope.guesses import shifts
from reverie.ope.held_out import HeldOut
from reverie.ope.one_step import SingleDecisions
from reverie.ope.sequences import WithoutSimulator, WithSimulator
from reverie.ope.verdict import Outcome, Verdict
from reverie.policy.actor import Actor
from reverie.policy.stand_in import StandIn
from reverie.simulator.fitting import imitating

NO_FIGURE = Bounded(math.nan, math.nan, math.nan)
CLONING_UPDATES, MOST_COPIED = 1000, 4_000_000
UNSEEN_EVENTS = -math.log(0.025)
"""The upper end of the 95% interval for a Poisson count, when none is seen."""


@dataclass(frozen=True, eq=False)
class Evaluator:
    """Whatever is fitted to the held-out episodes is kept, so that a second actor is quick."""

    held_out: HeldOut

    def evidence(self, actor: Actor) -> Evidence:
        with one_thread(self.held_out.memory.image is None):
            return replace(self._estimator(actor), shifts=shifts(actor, self.held_out))

    def evidence_on(self, actors: Sequence[Actor]) -> list[Evidence]:
        """On a core each, unless the regressions are too large to hold in several processes."""
        self.held_out.prepare()
        works = [partial(self.evidence, actor) for actor in actors]
        is_large = self.held_out.episodes.observation.size > MOST_COPIED
        return in_turn(works) if is_large else side_by_side(works)

    def verdict(
        self, evidence: Evidence, rival: Evidence | None = None, over: str = "the logs"
    ) -> Verdict:
        """With a `rival`, the gain is the paired one over it. What the actor earns is its own."""
        held_out, compared = self.held_out, evidence if rival is None else evidence - rival
        rounding = held_out.logged[0].rounding
        compared = replace(compared, gains=[compared.gains[0].at_least(rounding)])
        gain = self._figure(compared.gains[0], compared)
        logged = [Estimate(each).bounded for each in held_out.logged]
        pairs = zip(logged, evidence.gains, strict=True)
        value, *outcomes = (theirs.plus(self._figure(ours, evidence)) for theirs, ours in pairs)
        named = zip(held_out.logs.outcomes, outcomes, logged[1:], strict=True)
        return Verdict(
            *gain,
            chance=math.nan if gain is NO_FIGURE else compared.gains[0].chance,
            doubts=tuple(checks.doubts(compared, held_out)),
            over=over,
            value=value,
            logged=logged[0],
            outcomes={
                name: Outcome(self._if_unseen(name, ours, evidence), theirs.value)
                for name, ours, theirs in named
            },
            aim=held_out.aim,
            spread=held_out.spread,
            evidence=evidence,
            cut_at=held_out.horizon.steps if held_out.horizon.is_cut else None,
        )

    def with_current(self, actor: Actor, verdict: Verdict) -> Verdict:
        """Adds the gain over the version of the logging policy that `logs.current` names.

        That version is cloned, and played in the worlds. Without them, the actor is evaluated on
        that version's episodes alone.
        """
        if "current" not in self.held_out.logs.reading:
            return verdict
        over = f"{self.held_out.logs.reading['current']}, which is in use now"
        if isinstance(current := self._current, Evidence):
            return replace(verdict, over_current=self.verdict(verdict.evidence, current, over))
        if current is None:
            doubt = "too few episodes were logged by that version. Log more of them"
            blank = replace(verdict, gain=math.nan, low=math.nan, high=math.nan, chance=math.nan)
            return replace(verdict, over_current=replace(blank, doubts=(doubt,), over=over))
        return replace(verdict, over_current=current.verdict(current.evidence(actor), over=over))

    @cached_property
    def _current(self) -> "Evidence | Evaluator | None":
        held_out, logs = self.held_out, self.held_out.logs
        current = logs.policy_id == logs.reading["current"]
        if held_out.worlds is not None and not held_out.one_step:
            updates, own = round(CLONING_UPDATES * held_out.diligence), np.flatnonzero(current)
            if logs.lengths[own].sum() < checks.MANY_STEPS:  # the clone's error is in no interval
                return None
            with one_thread():
                clone = imitating(held_out.worlds, logs.take(own), updates, held_out.seed)
            return self.evidence(StandIn(clone))
        own = current & (logs.part == held_out.part)
        logs = replace(logs, part=np.where(own, held_out.part, Part.TRAINING).astype(np.int8))
        return Evaluator(replace(held_out, logs=logs)) if own.any() else None

    @cached_property
    def _estimator(self) -> Callable[[Actor], Evidence]:
        if self.held_out.one_step:
            return SingleDecisions(self.held_out)
        return (WithoutSimulator if self.held_out.worlds is None else WithSimulator)(self.held_out)

    def _if_unseen(self, name: str, outcome: Bounded, evidence: Evidence) -> Bounded:
        """An outcome that no held-out episode has may yet happen. Its size is taken to be the
        largest in the logs, or 1 if they have none either."""
        held_out = self.held_out
        if held_out.population.outcomes[name].any() or math.isnan(outcome.value):
            return outcome
        size = float(abs(held_out.logs.outcomes[name]).max()) or 1
        most = UNSEEN_EVENTS * size / max(1, min(evidence.effective, len(held_out.population)))
        return outcome._replace(high=max(outcome.high, most))

    def _figure(self, gain: Estimate, evidence: Evidence) -> Bounded:
        """A hurried trial run cannot measure support, and only shows that the figures come."""
        silent = self.held_out.diligence == 1 and any(checks.silences(evidence, self.held_out))
        return NO_FIGURE if silent or not math.isfinite(gain.margin) else gain.bounded
