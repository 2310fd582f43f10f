"""An assessment as it is stored: metrics and tables. What the logs cannot tell is left out."""

import math
from collections.abc import Sequence
from typing import Any

from reverie.dataset.overview import as_csv
from reverie.evaluation.assessment import BASELINE, Assessment
from reverie.ope.estimate import Bounded, Estimate
from reverie.ope.evidence import REGRESSED, SIMULATED
from reverie.ope.scores import Scores
from reverie.ope.verdict import Verdict
from reverie.runtime.tidying import as_json, tidy, with_warnings

ESTIMATOR_COLUMNS = ("estimator", "value", "ci_low", "ci_high", "note")


def metrics(found: Assessment) -> dict[str, Any]:
    held_out, verdict = found.held_out, found.verdict
    metrics: dict[str, Any] = {
        "answer": _in_a_line(found),
        "better_than_logs": found.better_than_logs,
    }
    metrics["gain"] = _gain(verdict) | {
        **verdict.aim.discount.as_metrics(),
        **_known(chance=verdict.chance, detectable=verdict.detectable),
        "answer": verdict.answer,
        "confounding": verdict.confounding,
        "unsupported": verdict.evidence.unsupported,
    }
    if current := verdict.over_current:
        metrics["gain"]["over_current"] = _gain(current) | {"answer": current.answer}
    if found.simulated is not None:
        metrics["return"] = found.simulated.metrics(verdict.aim.gamma) | {
            "logged": held_out.logs.returns().mean(),
            "gain": found.simulated.gain_over(held_out.training).value,
        }
    metrics["estimate"] = _estimate(verdict) | {
        "logged": verdict.logged.value,
        **_known(logged_ci_low=verdict.logged.low, logged_ci_high=verdict.logged.high),
        "deviation": verdict.spread * verdict.evidence.spread_ratio,
        "logged_deviation": verdict.spread,
        "unforeseen": found.unforeseen,
        "true": found.true_value,
        "method": verdict.method,
        "propensities": held_out.propensities,
        "horizon": held_out.horizon.steps,
    }
    metrics["outcomes"] = {
        name: _bounded(ours) | {"logged": theirs}
        for name, (ours, theirs) in verdict.outcomes.items()
    }
    metrics["limits"] = {name: _known(**each._asdict()) for name, each in verdict.limits.items()}
    if (guard := found.agent.guard) and found.shipped is found.agent:
        metrics["guardrails"] = guard.breaches(held_out.logs)
    metrics["capacity"] = {
        name: {"most": each.capacity, "price": each.price, "one_more": each.one_more}
        for name, each in found.agent.scarce.items()
    }
    metrics["rules"] = {}
    for rival, theirs in found.rivals.items():
        if rival == BASELINE:
            metrics["baseline"] = _estimate(theirs) | {"gain": _gain(found.leads[rival])}
            metrics["better_than_baseline"] = found.leads[rival].answer
            metrics["replace_baseline"] = "yes" if found.should_replace else "no"
        elif rival.kind == "rule":
            metrics["rules"][rival.name] = _answer(theirs)
        else:
            metrics[rival.kind] = _answer(theirs)
    if (newest := found.newest) is not None:
        answer = _answer(newest.verdict) if newest.verdict else {}
        metrics["newest"] = {"episodes": newest.episodes, **answer, "drift": newest.drift}
    return metrics


def as_files(found: Assessment, warnings: Sequence[str]) -> dict[str, bytes]:
    """What a report needs, by the paths at which the pipeline would write it."""
    texts = {
        "metrics/evaluate.json": as_json(with_warnings(metrics(found), warnings)),
        "metrics/evaluate/reasons.json": as_json(tidy(found.reasons)),
        "metrics/evaluate/actions.csv": as_csv(found.action_shares),
    }
    return {path: text.encode() for path, text in texts.items()}


def ranking(found: Assessment) -> list[dict[str, Any]]:
    """All that was judged, and the logs themselves, best first. Those with no figure come last."""
    ours = found.verdict
    logs = {"gain": 0, "outcomes": {name: each.logged for name, each in ours.outcomes.items()}}
    rows = [
        {"kind": "policy", **_standing(ours)},
        {"kind": "logs", "name": "", **logs, "lead": _answer(ours)},
    ] + [
        {**rival._asdict(), **_standing(theirs), "lead": _answer(found.leads[rival])}
        for rival, theirs in found.rivals.items()
    ]
    return sorted(rows, key=lambda row: -row.get("gain", -math.inf))


def estimator_rows(found: Assessment) -> list[dict[str, Any]]:
    """The policy's value by the verdict, and by each part of the evidence for it."""
    verdict, gain = found.verdict, found.verdict.evidence.gains[0]
    if math.isnan(verdict.gain):
        return []

    def row(name: str, scores: Scores, note: str) -> dict[str, Any]:
        value = Estimate(scores.shifted(verdict.logged.value)).bounded
        return {"estimator": name, **_bounded(value), "note": note}

    rows = [{"estimator": "verdict", **_bounded(verdict.value), "note": "gives the verdict"}]
    if gain.simulation:
        worlds, imagined, _ = gain.simulation
        rows += [
            row(SIMULATED, Scores.of_replicates(worlds), "counts no bias that the worlds share"),
            row(REGRESSED, gain.real, "on real returns; it is linear, and may be far off"),
            row(f"{REGRESSED}_imagined", imagined, "the same on imagined ones, and should agree"),
        ]
    return rows


def _in_a_line(found: Assessment) -> str:
    verdict = found.verdict
    gain = f"{verdict.gain:.4g} ({verdict.low:.4g} to {verdict.high:.4g})"
    gain = "unknown" if math.isnan(verdict.gain) else gain + verdict.aim.discount.words
    line = f"{found.better_than_logs}: gain {gain}"
    if found.simulated is None:
        return line
    return f"{line}, return {found.simulated.kept.returns().mean():.4g}"


def _gain(verdict: Verdict) -> dict[str, Any]:
    return _bounded(Bounded(verdict.gain, verdict.low, verdict.high))


def _answer(verdict: Verdict) -> dict[str, Any]:
    interval = _known(gain=verdict.gain, ci_low=verdict.low, ci_high=verdict.high)
    return interval | {"answer": verdict.answer, "reason": "; ".join(verdict.doubts) or None}


def _standing(verdict: Verdict) -> dict[str, Any]:
    outcomes = {name: each.value.value for name, each in verdict.outcomes.items()}
    return _answer(verdict) | {"outcomes": _known(**outcomes)}


def _estimate(verdict: Verdict) -> dict[str, Any]:
    reason = "; ".join(verdict.doubts) or None
    return _bounded(verdict.value) | {"reliable": not verdict.doubts, "reason": reason}


def _bounded(figure: Bounded) -> dict[str, Any]:
    return _known(value=figure.value, ci_low=figure.low, ci_high=figure.high)


def _known(**figures: float) -> dict[str, Any]:
    return {name: figure for name, figure in figures.items() if math.isfinite(figure)}
