"""All that is reported of a trained agent, from test episodes that no choice has touched."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from reverie.agent import Agent
from reverie.evaluation.actions import action_shares
from reverie.evaluation.estimator import Estimator, Findings
from reverie.evaluation.headline import Answer, Headline, headline, is_better
from reverie.evaluation.horizon import Horizon
from reverie.evaluation.intervals import Estimate, mean_of
from reverie.evaluation.returns import Played
from reverie.runtime.settings import Count, Settings, Share


class EvaluateParams(Settings):
    episodes: Count = 100
    """test episodes for each seed, when there is a simulator"""
    gamma: Share = 0.99
    """the discount of every reported discounted return and estimate"""
    baseline: str = "data/baseline"
    """a saved policy to compare with; an empty folder (never null) is none"""
    gif: bool = False
    """record an episode as data/evaluate/episode.gif"""


@dataclass(frozen=True)
class Simulated:
    kept: Played
    last: Played
    shipped: int

    def metrics(self, gamma: float) -> dict[str, float]:
        returns = self.kept.returns()
        by_seed = returns.mean(1)
        # The interval is over seeds; with one seed, over its episodes.
        interval = mean_of(by_seed if len(by_seed) > 1 else returns[0]).interval()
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


@dataclass(frozen=True)
class Assessment:
    estimator: Estimator
    findings: Findings
    headline: Headline
    baseline: Findings | None
    simulated: Simulated | None
    logged_returns: np.ndarray
    one_action: bool
    action_shares: Sequence[Mapping[str, Any]] = ()

    @property
    def better_than_logs(self) -> Answer:
        """By the simulator where there is one, over the logs' horizon; else by the estimates."""
        if self.simulated is None:
            return is_better(self.headline.estimate - self.estimator.logged, self.headline)
        logs = self.estimator.training.episodes
        horizon = Horizon.of(logs, logs, gamma=1)
        played = self.simulated.kept.returns(horizon=horizon.steps)[self.simulated.shipped]
        ours, theirs = mean_of(played), horizon.logged(logs, logs.reward, gamma=1)
        gain, margin = ours.value - theirs.value, np.hypot(ours.margin(), theirs.margin())
        return "yes" if gain > margin else "no" if gain + margin <= 0 else "cannot tell"

    @property
    def true_value(self) -> float | None:
        """What the headline estimates, as the simulator measures it."""
        if self.simulated is None:
            return None
        returns = self.simulated.kept.returns(self.estimator.gamma, self.estimator.horizon.steps)
        return float(returns[self.simulated.shipped].mean())

    def metrics(self) -> dict[str, Any]:
        estimator, top = self.estimator, self.headline
        metrics: dict[str, Any] = {"better_than_logs": self.better_than_logs}
        if self.simulated is not None:
            logged = {"logged": self.logged_returns.mean()}
            metrics["return"] = self.simulated.metrics(estimator.gamma) | logged
        metrics["estimate"] = _described(top) | {
            "logged": estimator.logged.value,
            "true": self.true_value,
            "method": top.method,
            "propensities": estimator.propensities,
            "horizon": estimator.horizon.steps,
        }
        metrics["outcomes"] = {
            name: _bounded(self.findings.outcomes[name]) | {"logged": logged.value}
            for name, logged in estimator.logged_outcomes.items()
        }
        if self.baseline is not None:
            ours, theirs = self._like_for_like(self.baseline)
            difference = ours.estimate - theirs.estimate
            metrics["baseline"] = _described(theirs) | {"gain": _bounded(difference)}
            metrics["better_than_baseline"] = is_better(difference, top, theirs)
        return metrics

    def _like_for_like(self, baseline: Findings) -> tuple[Headline, Headline]:
        """Both policies by the estimators that both have, so that no one's bias enters the gain."""
        effective = min(self.findings.effective_episodes, baseline.effective_episodes)
        ours, theirs = (
            replace(
                each,
                estimates={k: each.estimates[k] for k in baseline.estimates},
                effective_episodes=effective,
            )
            for each in (self.findings, baseline)
        )
        return headline(self.estimator, ours), headline(self.estimator, theirs)

    def estimator_rows(self) -> list[dict[str, Any]]:
        """Each estimator's figure, with a note wherever it should not be believed."""
        lowest, highest = self.estimator.possible
        rows, rounding = [], 1e-3 * max(abs(lowest), abs(highest))
        for name, estimate in self.findings.estimates.items():
            note = "in the headline" if name in self.headline.method.split(", ") else ""
            if name not in ("fitted_q", "direct_method", "model_rollouts") and not note:
                note = f"rests on {self.findings.effective_episodes:.1f} effective episodes"
            if not lowest - rounding <= estimate.value <= highest + rounding:
                note = "outside the possible range"
            rows.append(
                {"estimator": name, "ci_low": None, "ci_high": None}
                | _bounded(estimate)
                | {"note": note}
            )
        return rows


def assess(
    shipped: Agent,
    estimator: Estimator,
    logged_returns: np.ndarray,
    simulated: Simulated | None,
    baseline: Agent | None,
) -> Assessment:
    findings = estimator.examine(shipped)
    held_out, decisions = estimator.held_out.episodes, estimator.held_out.decisions(shipped)
    shares = action_shares(held_out, decisions)
    if simulated is None:
        decisions = decisions[held_out.steps()]
        one_action = len(decisions) > 1 and not np.ptp(decisions, 0).any()
        one_action &= shipped.spec.actions.kind == "continuous" or decisions.max() == 1
    else:
        one_action = simulated.kept.one_action[simulated.shipped]
    return Assessment(
        estimator,
        findings,
        headline(estimator, findings),
        None if baseline is None else estimator.examine(baseline),
        simulated,
        logged_returns,
        bool(one_action),
        shares,
    )


def _described(top: Headline) -> dict[str, Any]:
    low, high = top.interval
    figures = {"value": top.value, "ci_low": low, "ci_high": high, "reliable": top.reliable}
    return figures | {"reason": "; ".join(top.doubts) or None}


def _bounded(estimate: Estimate) -> dict[str, float]:
    """One test episode gives a value with no interval."""
    low, high = estimate.interval()
    return {"value": estimate.value} | (
        {"ci_low": low, "ci_high": high} if np.isfinite(low) else {}
    )
