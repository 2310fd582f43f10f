"""All that is reported of a trained agent, from test episodes that no choice has touched."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from scipy.special import stdtrit

from reverie.dataset.episodes import Episodes
from reverie.dataset.split import Part
from reverie.evaluation.actions import action_shares
from reverie.evaluation.params import EvaluateParams as EvaluateParams
from reverie.evaluation.renewal import Renewal
from reverie.evaluation.returns import Played
from reverie.ope.evidence import Evidence
from reverie.ope.findings import CROSS_FITTED, FITTED_Q, ROLLOUTS, examine
from reverie.ope.horizon import Horizon
from reverie.ope.intervals import mean_of
from reverie.ope.verdict import Answer, Bounded, Verdict, decide, judge
from reverie.policy import Policy
from reverie.policy.actor import Actor
from reverie.policy.adapted import Adapted
from reverie.policy.agent import Agent


@dataclass(frozen=True)
class Simulated:
    kept: Played
    last: Played
    shipped: int

    def metrics(self, gamma: float) -> dict[str, float]:
        returns = self.kept.returns()
        by_seed = returns.mean(1)
        # Seeds share their episodes, so the spread of seeds alone would miss the luck of those.
        sides = [side for side in (by_seed, returns.mean(0)) if len(side) > 1]
        margins = [stdtrit(len(s) - 1, 0.975) * s.std(ddof=1) / np.sqrt(len(s)) for s in sides]
        interval = by_seed.mean() + np.linalg.norm(margins) * np.array([-1, 1])
        low, high = np.clip(interval, returns.min(), returns.max())
        return {
            "mean": by_seed.mean(),
            "ci_low": low,
            "ci_high": high,
            "worst_seed": by_seed.min(),
            "shipped": by_seed[self.shipped],
            "median": float(np.median(returns)),
            "last_epoch": self.last.returns().mean(),
            "discounted": self.kept.returns(gamma).mean(),
        }


class Baseline(NamedTuple):
    actor: Actor
    seen: float = 0.0
    """The share of the test episodes that it learnt from."""
    known: np.ndarray | None = None
    """Whether it learnt from each episode, if it says."""

    @classmethod
    def of(cls, policy: Policy, logs: Episodes) -> "Baseline":
        adapted = Adapted(policy.agent, logs.spec, "evaluate.baseline")
        if policy.provenance is None:
            return cls(adapted)
        known = adapted.has_seen(logs, policy.provenance)
        return cls(adapted, known[logs.part == Part.TEST].mean(), known)


class Rival(NamedTuple):
    """Another actor, judged on the same episodes as the policy."""

    verdict: Verdict
    """Against the logs."""
    lead: Verdict
    """The policy's, against it."""

    @classmethod
    def of(cls, actor: Actor, policy: Verdict, evidence: Evidence) -> "Rival":
        theirs = examine(actor, evidence)
        verdict = replace(decide(theirs, evidence), ceilings=policy.ceilings)
        return cls(verdict, decide(policy.findings - theirs, evidence))


@dataclass(frozen=True)
class Assessment:
    evidence: Evidence
    verdict: Verdict
    baseline: Rival | None
    simulated: Simulated | None
    one_action: bool
    action_shares: Sequence[Mapping[str, Any]] = ()
    baseline_seen: float = 0.0
    rules: Mapping[str, Rival] = field(default_factory=dict)
    forms: Mapping[str, Rival] = field(default_factory=dict)
    """The form of the policy that was not shipped: the tree, or the network."""
    renewal: Renewal | None = None

    @property
    def should_replace(self) -> bool:
        """The policy must be proved better than the baseline, on the newest episodes or else on
        all of them with no sign of the opposite there. It must keep to its limits too."""
        assert self.baseline is not None
        newest = self.renewal.verdict if self.renewal else None
        better = self.baseline.lead.answer == "yes" and (newest is None or newest.gain > 0)
        better |= newest is not None and newest.answer == "yes"
        return better and all(each.met for each in self.verdict.limits.values())

    @property
    def better_than_logs(self) -> Answer:
        """The verdict's answer; but a simulator, where there is one, measures it outright."""
        if self.simulated is None:
            return self.verdict.answer
        logs = self.evidence.training
        horizon = Horizon.of(logs, logs, gamma=1)
        played = self.simulated.kept.returns(horizon=horizon.steps)[self.simulated.shipped]
        ours, theirs = mean_of(played), horizon.logged(logs, logs.reward, gamma=1)
        gain, margin = ours.value - theirs.value, np.hypot(ours.margin(), theirs.margin())
        return "yes" if gain > margin else "no" if gain + margin <= 0 else "cannot tell"

    @property
    def true_value(self) -> float | None:
        """What the verdict estimates, as the simulator measures it."""
        if self.simulated is None:
            return None
        returns = self.simulated.kept.returns(self.evidence.gamma, self.evidence.horizon.steps)
        return float(returns[self.simulated.shipped].mean())

    def metrics(self) -> dict[str, Any]:
        evidence, verdict = self.evidence, self.verdict
        metrics: dict[str, Any] = {"better_than_logs": self.better_than_logs}
        metrics["gain"] = _gain(verdict) | {
            "detectable": verdict.detectable,
            "answer": verdict.answer,
            "confounding": verdict.confounding,
            "unsupported": verdict.findings.unsupported,
        }
        if self.simulated is not None:
            mean = {"logged": evidence.logs.returns().mean()}
            metrics["return"] = self.simulated.metrics(evidence.gamma) | mean
        ours, logged = verdict.spreads
        metrics["estimate"] = _estimate(verdict) | {
            "logged": verdict.logged.value,
            "logged_ci_low": verdict.logged.low,
            "logged_ci_high": verdict.logged.high,
            **({} if ours is None else ours._asdict()),
            **{f"logged_{name}": figure for name, figure in logged._asdict().items()},
            "true": self.true_value,
            "method": verdict.method,
            "propensities": evidence.propensities,
            "horizon": evidence.horizon.steps,
        }
        metrics["outcomes"] = {
            name: _bounded(each) | {"logged": theirs}
            for name, (each, theirs) in verdict.outcomes.items()
        }
        metrics["limits"] = {name: limit._asdict() for name, limit in verdict.limits.items()}
        metrics["rules"] = {name: _answer(rival.verdict) for name, rival in self.rules.items()}
        metrics |= {name: _answer(rival.verdict) for name, rival in self.forms.items()}
        if self.baseline is not None:
            theirs, over_theirs = self.baseline
            metrics["baseline"] = _estimate(theirs) | {"gain": _gain(over_theirs)}
            metrics["better_than_baseline"] = over_theirs.answer
            metrics["replace_baseline"] = "yes" if self.should_replace else "no"
        if (renewal := self.renewal) is not None:
            newest = _answer(renewal.verdict) if renewal.verdict else {}
            metrics["newest"] = {"episodes": renewal.episodes, **newest, "drift": renewal.drift}
        return metrics

    def ranking(self) -> list[dict[str, Any]]:
        """All that was judged, and the logs themselves, best first."""
        ours = self.verdict
        outcomes = {name: (Bounded(x, x, x), x) for name, (_, x) in ours.outcomes.items()}
        logs = replace(
            ours,
            gain=0,
            low=0,
            high=0,
            spreads=(ours.spreads[1], ours.spreads[1]),
            outcomes=outcomes,
        )
        rivals = [
            ("logs", "", Rival(logs, ours)),
            *(("rule", *each) for each in self.rules.items()),
        ]
        rivals += [(name, "", rival) for name, rival in self.forms.items()]
        rivals += [("baseline", "", self.baseline)] if self.baseline else []
        rows = [{"kind": "policy", **_standing(ours)}] + [
            {"kind": kind, "name": name, **_standing(verdict), "lead": _answer(lead)}
            for kind, name, (verdict, lead) in rivals
        ]
        return sorted(rows, key=lambda row: -row["gain"])

    def estimator_rows(self) -> list[dict[str, Any]]:
        """Each estimator's figure for the policy's value, with a note on how far to believe it."""
        verdict, (lowest, highest) = self.verdict, self.evidence.possible
        rows, rounding = [], 1e-3 * max(abs(lowest), abs(highest))
        for name, gain in verdict.findings.gains.items():
            figures: dict[str, Any] = {"value": verdict.logged.value + gain.value}
            if np.isfinite(margin := gain.margin()):
                figures |= {
                    "ci_low": figures["value"] - margin,
                    "ci_high": figures["value"] + margin,
                }
            if name == verdict.method:
                figures, note = _bounded(verdict.value), "gives the verdict"
            elif not lowest - rounding <= figures["value"] <= highest + rounding:
                note = "outside the possible range"
            elif name in (CROSS_FITTED, ROLLOUTS, FITTED_Q, "direct_method"):
                note = "its interval counts no error of its model"
            else:
                note = f"rests on {verdict.findings.effective_episodes:.1f} effective episodes"
            rows.append({"estimator": name, **figures, "note": note})
        return rows


def assess(
    shipped: Agent,
    evidence: Evidence,
    simulated: Simulated | None,
    baseline: Baseline | None,
    limits: Mapping[str, float] | None = None,
) -> Assessment:
    verdict = replace(judge(shipped, evidence), ceilings=limits or {})
    compared = baseline and Rival.of(baseline.actor, verdict, evidence)
    decisions = shipped.decisions(evidence.held_out)
    shares = action_shares(evidence.held_out, decisions)
    if simulated is None:
        decisions = decisions[evidence.held_out.steps()]
        one_action = len(decisions) > 1 and not np.ptp(decisions, 0).any()
        one_action &= shipped.spec.actions.kind == "continuous" or decisions.max() == 1
    else:
        one_action = simulated.kept.one_action[simulated.shipped]
    seen = 0.0 if baseline is None else baseline.seen
    return Assessment(evidence, verdict, compared, simulated, bool(one_action), shares, seen)


def _gain(verdict: Verdict) -> dict[str, Any]:
    return _bounded(Bounded(verdict.gain, verdict.low, verdict.high))


def _answer(verdict: Verdict) -> dict[str, Any]:
    interval = {"gain": verdict.gain, "ci_low": verdict.low, "ci_high": verdict.high}
    return interval | {"answer": verdict.answer, "reason": "; ".join(verdict.doubts) or None}


def _standing(verdict: Verdict) -> dict[str, Any]:
    spread, outcomes = (
        verdict.spreads[0],
        {name: x.value for name, (x, _) in verdict.outcomes.items()},
    )
    return _answer(verdict) | {"worst_tenth": spread and spread.worst_tenth, "outcomes": outcomes}


def _estimate(verdict: Verdict) -> dict[str, Any]:
    reason = "; ".join(verdict.doubts) or None
    return _bounded(verdict.value) | {"reliable": not verdict.doubts, "reason": reason}


def _bounded(figure: Bounded) -> dict[str, Any]:
    return dict(zip(("value", "ci_low", "ci_high"), figure, strict=True))
