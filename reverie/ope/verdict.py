"""The one verdict: how much an actor gains over the logs, and whether that is proved."""

import math
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

from reverie.ope import checks
from reverie.ope.evidence import Evidence
from reverie.ope.findings import FITTED_Q, ROLLOUTS, Findings, examine
from reverie.ope.intervals import Estimate
from reverie.policy.actor import Actor

MODEL_ERROR = 0.25
"""The share of a gain by which models may all be wrong together, which resampling cannot see."""
ROUNDING = 1e-4

Answer = Literal["yes", "no", "cannot tell"]


class Bounded(NamedTuple):
    """A figure with its 95% interval."""

    value: float
    low: float
    high: float


@dataclass(frozen=True)
class Verdict:
    """Figures are discounted sums over an episode, in the reward's own units."""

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
    spread: float = field(repr=False)
    """The deviation of the logged returns."""
    outcomes: dict[str, tuple[Bounded, float]] = field(repr=False)
    """Each of the other outcomes under this actor, and in the logs."""
    findings: Findings = field(repr=False)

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

    def __str__(self) -> str:
        lines = [
            f"Better than the logs? {self.answer.capitalize()}. The gain is {self.gain:.4g} "
            f"(95%: {self.low:.4g} to {self.high:.4g}), on a logged return of "
            f"{self.logged.value:.4g}."
        ]
        return "\n".join(lines + [f"Not reliable: {doubt}." for doubt in self.doubts])


def judge(actor: Actor, evidence: Evidence) -> Verdict:
    """`evidence` holds episodes that the actor never learnt from, and that chose nothing."""
    return decide(examine(actor, evidence), evidence)


def decide(findings: Findings, evidence: Evidence) -> Verdict:
    """The interval adds up sampling noise, the models' error, and the steps outside the logs."""
    lowest, highest = evidence.possible
    gain = _with_model_error(findings.gains[findings.method], findings.method)
    unseen = ROUNDING * max(-lowest, highest)
    if findings.method == FITTED_Q:
        unseen += findings.unsupported * evidence.spread
    if findings.unsupported > checks.MOST_UNSUPPORTED:
        unseen += findings.unsupported * (highest - lowest)
    gain = replace(gain, doubt=gain.doubt + unseen)
    others = [findings.gains[name] for name in checks.dissenters(findings, gain, evidence)]
    margin = max([gain.margin(), *(abs(other.value - gain.value) for other in others)])
    # One episode, or one action in each state, gives no bound but the range of the rewards.
    widest = highest - lowest + abs(gain.value)
    margin = margin if math.isfinite(margin) and evidence.explored else widest
    logged, *outcomes = (_bounded(each, widest) for each in evidence.logged)
    gains = (
        _bounded(_with_model_error(each, findings.method), widest) for each in findings.outcomes
    )
    return Verdict(
        gain=gain.value,
        low=gain.value - margin,
        high=gain.value + margin,
        doubts=tuple(checks.doubts(findings, gain, evidence)),
        method=findings.method,
        logged=logged,
        spread=evidence.spread,
        outcomes={
            name: (_added(theirs, ours.value, ours.value - ours.low), theirs.value)
            for name, theirs, ours in zip(evidence.logs.outcomes, outcomes, gains, strict=True)
        },
        findings=findings,
    )


def _with_model_error(gain: Estimate, method: str) -> Estimate:
    """It is independent of the sampling noise, so their squares add."""
    noise = gain.margin() - gain.doubt
    if method not in (ROLLOUTS, FITTED_Q) or math.isinf(noise):
        return gain
    return replace(gain, doubt=gain.doubt + math.hypot(noise, MODEL_ERROR * gain.value) - noise)


def _bounded(estimate: Estimate, widest: float) -> Bounded:
    margin = estimate.margin() if math.isfinite(estimate.margin()) else widest
    return Bounded(estimate.value, estimate.value - margin, estimate.value + margin)


def _added(logged: Bounded, gain: float, margin: float) -> Bounded:
    value, margin = logged.value + gain, math.hypot(logged.value - logged.low, margin)
    return Bounded(value, value - margin, value + margin)
