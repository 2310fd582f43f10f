"""An assessment as it is stored: metrics and tables."""

from dataclasses import replace
from typing import Any

import numpy as np

from reverie.evaluation.assessment import Assessment, Rival
from reverie.ope.findings import CROSS_FITTED, FITTED_Q, ROLLOUTS
from reverie.ope.verdict import Bounded, Verdict

ESTIMATOR_COLUMNS = ("estimator", "value", "ci_low", "ci_high", "note")


def metrics(found: Assessment) -> dict[str, Any]:
    held_out, verdict = found.held_out, found.verdict
    metrics: dict[str, Any] = {
        "answer": _in_a_line(found),
        "better_than_logs": found.better_than_logs,
    }
    metrics["gain"] = _gain(verdict) | {
        **verdict.aim.discount.as_metrics(),
        "detectable": verdict.detectable,
        "answer": verdict.answer,
        "confounding": verdict.confounding,
        "unsupported": verdict.findings.unsupported,
    }
    if found.simulated is not None:
        mean = {"logged": held_out.logs.returns().mean()}
        metrics["return"] = found.simulated.metrics(held_out.gamma) | mean
    ours, logged = verdict.spreads
    metrics["estimate"] = _estimate(verdict) | {
        "logged": verdict.logged.value,
        "logged_ci_low": verdict.logged.low,
        "logged_ci_high": verdict.logged.high,
        **({} if ours is None else ours._asdict()),
        **{f"logged_{name}": figure for name, figure in logged._asdict().items()},
        "true": found.true_value,
        "method": verdict.method,
        "propensities": held_out.propensities,
        "horizon": held_out.horizon.steps,
    }
    metrics["outcomes"] = {
        name: _bounded(each) | {"logged": theirs}
        for name, (each, theirs) in verdict.outcomes.items()
    }
    metrics["limits"] = {name: limit._asdict() for name, limit in verdict.limits.items()}
    metrics["rules"] = {name: _answer(rival.verdict) for name, rival in found.rules.items()}
    metrics |= {name: _answer(rival.verdict) for name, rival in found.forms.items()}
    if found.baseline is not None:
        theirs, over_theirs = found.baseline
        metrics["baseline"] = _estimate(theirs) | {"gain": _gain(over_theirs)}
        metrics["better_than_baseline"] = over_theirs.answer
        metrics["replace_baseline"] = "yes" if found.should_replace else "no"
    if (newest := found.newest) is not None:
        answer = _answer(newest.verdict) if newest.verdict else {}
        metrics["newest"] = {"episodes": newest.episodes, **answer, "drift": newest.drift}
    return metrics


def ranking(found: Assessment) -> list[dict[str, Any]]:
    """All that was judged, and the logs themselves, best first."""
    ours = found.verdict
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
        *(("rule", *each) for each in found.rules.items()),
    ]
    rivals += [(name, "", rival) for name, rival in found.forms.items()]
    rivals += [("baseline", "", found.baseline)] if found.baseline else []
    rows = [{"kind": "policy", **_standing(ours)}] + [
        {"kind": kind, "name": name, **_standing(verdict), "lead": _answer(lead)}
        for kind, name, (verdict, lead) in rivals
    ]
    return sorted(rows, key=lambda row: -row["gain"])


def estimator_rows(found: Assessment) -> list[dict[str, Any]]:
    """Each estimator's figure for the policy's value, with a note on how far to believe it."""
    verdict, (lowest, highest) = found.verdict, found.held_out.possible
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


def _in_a_line(found: Assessment) -> str:
    """Its key sorts first, so `dvc metrics diff` opens with it."""
    verdict = found.verdict
    line = (
        f"{found.better_than_logs}: gain {verdict.gain:.4g} ({verdict.low:.4g} to "
        f"{verdict.high:.4g}){verdict.aim.discount.words}"
    )
    if found.simulated is None:
        return line
    return f"{line}, return {found.simulated.kept.returns().mean():.4g}"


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
