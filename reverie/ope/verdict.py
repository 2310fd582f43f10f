"""The one verdict: how much an actor gains over the logs, and whether that is proved."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple

from reverie.dataset.aim import Aim
from reverie.dataset.episodes import Episodes
from reverie.ope import checks
from reverie.ope.findings import FITTED_Q, ROLLOUTS, Findings, examine
from reverie.ope.held_out import HeldOut
from reverie.ope.intervals import Estimate
from reverie.ope.returns import Spread
from reverie.policy.actor import Actor
from reverie.runtime.errors import ReverieError, suggestion
from reverie.runtime.settings import Finite, parse

MODEL_ERROR = 0.25
"""The share of a gain by which models may all be wrong together, which resampling cannot see."""
ROUNDING = 1e-4

Answer = Literal["yes", "no", "cannot tell"]


class Bounded(NamedTuple):
    """A figure with its 95% interval."""

    value: float
    low: float
    high: float


class Limit(NamedTuple):
    value: float
    ci_high: float
    limit: float
    met: bool
    """With confidence: the whole interval lies within the limit, and no check fails."""


@dataclass(frozen=True)
class Verdict:
    """Figures are sums over an episode, in the reward's own units."""

    gain: float
    """Over the logs."""
    low: float
    high: float
    """With `low`, its 95% interval."""
    doubts: tuple[str, ...]
    """What each check that failed has to say."""
    method: str
    logged: Bounded
    """What the logs earned."""
    aim: Aim
    """The discount and the horizon of those sums."""
    spread: float = field(repr=False)
    """The deviation of the logged returns."""
    outcomes: dict[str, tuple[Bounded, float]] = field(repr=False)
    """Each of the other outcomes under this actor, and in the logs."""
    findings: Findings = field(repr=False)
    spreads: tuple[Spread | None, Spread] = field(repr=False)
    """Of this actor's returns, where a model tells, and of the logged ones."""
    ceilings: Mapping[str, float] = field(repr=False, default_factory=dict)

    @property
    def limits(self) -> dict[str, Limit]:
        figures = ((name, self.outcomes[name][0], most) for name, most in self.ceilings.items())
        return {
            name: Limit(x.value, x.high, most, x.high <= most and not self.doubts)
            for name, x, most in figures
        }

    @property
    def answer(self) -> Answer:
        """Is it better than the logs?"""
        if self.doubts or self.low <= 0 < self.high:
            return "cannot tell"
        return "yes" if self.low > 0 else "no"

    @property
    def detectable(self) -> float:
        """The smallest gain that these logs could have shown."""
        return self.gain - self.low

    @property
    def value(self) -> Bounded:
        """What the actor itself earns."""
        return _added(self.logged, self.gain, self.detectable)

    @property
    def confounding(self) -> float | None:
        """What would undo a "yes": an unlogged factor that makes both the actor's actions and a
        high return this many times likelier (the E-value of VanderWeele and Ding 2017)."""
        if self.answer != "yes":
            return None
        # Their rule for turning deviations into a risk ratio means little past five.
        ratio = math.exp(0.91 * self.low / max(self.spread, self.low / 5))
        return ratio + math.sqrt(ratio * (ratio - 1))

    @property
    def discount(self) -> float:
        """At 1, the sums are plain totals."""
        return self.aim.gamma

    def __str__(self) -> str:
        lines = [
            f"Better than the logs? {self.answer.capitalize()}. The gain is {self.gain:.4g} "
            f"(95%: {self.low:.4g} to {self.high:.4g}), on a logged return of "
            f"{self.logged.value:.4g}{self.aim.discount.words}."
        ]
        lines += [
            f"Is {name} within {limit:.4g}? {'Yes' if met else 'Not with confidence'}: it is "
            f"{value:.4g}, and at most {high:.4g}."
            for name, (value, high, limit, met) in self.limits.items()
        ]
        return "\n".join(lines + [f"Not reliable: {doubt}." for doubt in self.doubts])


def check_limits(limits: Any, logs: Episodes) -> dict[str, float]:
    ceilings: dict[str, float] = parse(dict[str, Finite], limits or {}, "limits")
    for name in ceilings.keys() - logs.outcomes.keys():
        known = suggestion(name, logs.outcomes) if logs.outcomes else "List it there."
        raise ReverieError(f"limits names {name}, which is not among logs.outcomes. {known}")
    return ceilings


def judge(actor: Actor, held_out: HeldOut) -> Verdict:
    """`held_out` holds episodes that the actor never learnt from, and that chose nothing."""
    return decide(examine(actor, held_out), held_out)


def decide(findings: Findings, held_out: HeldOut) -> Verdict:
    """The interval adds up sampling noise, the models' error, and the steps outside the logs."""
    lowest, highest = held_out.possible
    # Being picked as the narrower flatters an estimator, so it keeps the worlds' allowance.
    source = ROLLOUTS if ROLLOUTS in findings.gains else findings.method
    gain = _with_model_error(findings.gains[findings.method], source)
    unseen = ROUNDING * held_out.size
    if findings.method == FITTED_Q:
        unseen += findings.unsupported * held_out.spread
    if findings.unsupported > checks.MOST_UNSUPPORTED:
        unseen += findings.unsupported * (highest - lowest)
    gain = replace(gain, bias=gain.bias + unseen)
    others = [findings.gains[name] for name in checks.dissenters(findings, gain, held_out)]
    margin = max([gain.margin(), *(abs(other.value - gain.value) for other in others)])
    # One episode, or one action in each state, gives no bound but the range of the rewards.
    widest = highest - lowest + abs(gain.value)
    margin = margin if math.isfinite(margin) and held_out.explored else widest
    ends = gain.value - margin, gain.value + margin, *checks.second_opinion(findings, held_out)
    logged, *outcomes = (_bounded(each, widest) for each in held_out.logged)
    # An outcome that an actor all but removes, as it may a cost, cannot be far off either way.
    gains = (
        _bounded(_with_model_error(each, source, abs(theirs.value + each.value)), widest)
        for each, theirs in zip(findings.outcomes, outcomes, strict=True)
    )
    spread = Spread.of(held_out.aim.returns(held_out.population))
    return Verdict(
        gain=gain.value,
        low=min(ends),
        high=max(ends),
        doubts=tuple(checks.doubts(findings, gain, held_out)),
        method=findings.method,
        logged=logged,
        aim=held_out.aim,
        spread=held_out.spread,
        outcomes={
            name: (_added(theirs, ours.value, ours.value - ours.low), theirs.value)
            for name, theirs, ours in zip(held_out.logs.outcomes, outcomes, gains, strict=True)
        },
        findings=findings,
        spreads=(findings.returns.spread(spread) if findings.returns else None, spread),
    )


def _with_model_error(gain: Estimate, method: str, most: float = math.inf) -> Estimate:
    """It is independent of the sampling noise, so their squares add."""
    noise = gain.margin() - gain.bias
    if method not in (ROLLOUTS, FITTED_Q) or math.isinf(noise):
        return gain
    return replace(
        gain, bias=gain.bias + math.hypot(noise, MODEL_ERROR * min(abs(gain.value), most)) - noise
    )


def _bounded(estimate: Estimate, widest: float) -> Bounded:
    margin = estimate.margin() if math.isfinite(estimate.margin()) else widest
    return Bounded(estimate.value, estimate.value - margin, estimate.value + margin)


def _added(logged: Bounded, gain: float, margin: float) -> Bounded:
    value, margin = logged.value + gain, math.hypot(logged.value - logged.low, margin)
    return Bounded(value, value - margin, value + margin)
