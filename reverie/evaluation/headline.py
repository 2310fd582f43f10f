"""One number from many estimators, and a plain statement of whether it can be trusted."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from reverie.evaluation.estimator import Estimator, Findings
from reverie.evaluation.intervals import Estimate, blend

FEWEST_EPISODES = 10
FEWEST_EFFECTIVE_EPISODES = 30
MOST_UNSUPPORTED = 0.1
LONGEST_UNCHECKED = 30
"""Discounted steps. Over more, fitted Q can be far off with a narrow interval."""
TOLERANCE = 0.15
"""Of the *stakes*: the claimed gain over the logs or, if larger, the spread of their returns."""

Answer = Literal["yes", "no", "cannot tell"]


@dataclass(frozen=True)
class Headline:
    estimate: Estimate
    method: str
    doubts: list[str]
    possible: tuple[float, float]

    @property
    def reliable(self) -> bool:
        return not self.doubts

    @property
    def value(self) -> float:
        return float(np.clip(self.estimate.value, *self.possible))

    @property
    def interval(self) -> tuple[float, float]:
        low, high = np.clip(self.estimate.interval(), *self.possible).tolist()
        return low, high


def headline(estimator: Estimator, findings: Findings) -> Headline:
    """Fitted Q, the world model's rollouts and weighted doubly robust, as far as each applies."""
    names = ["fitted_q"]
    if "model_rollouts" in findings.estimates:
        names.append("model_rollouts")
    if findings.effective_episodes >= FEWEST_EFFECTIVE_EPISODES:
        names.append("weighted_doubly_robust")
    behind = [findings.estimates[name] for name in names]
    slack = _slack(estimator, float(np.median([each.value for each in behind])))
    estimate = blend(behind, least_margin=slack / 3)
    doubts = [*_support_doubts(findings), *_doubts(estimator, findings, names, estimate, slack)]
    return Headline(estimate, ", ".join(names), doubts, estimator.possible)


def is_better(difference: Estimate, *compared: Headline) -> Answer:
    """Whether a paired difference is above zero."""
    low, high = difference.interval()
    if not all(each.reliable for each in compared) or low <= 0 < high:
        return "cannot tell"
    return "yes" if low > 0 else "no"


def _slack(estimator: Estimator, value: float) -> float:
    """How large an error may be and not matter."""
    gain = abs(np.clip(value, *estimator.possible) - estimator.logged.value)
    spread = 2 * estimator.held_out.episodes.returns(estimator.gamma).std()
    return float(TOLERANCE * max(gain, spread, 1e-2 * np.abs(estimator.possible).max(), 1e-12))


def _support_doubts(findings: Findings) -> list[str]:
    shares = {
        "takes an action that the logs almost never take": findings.unsupported_actions,
        "is, in the world model, beyond the logged states": findings.unsupported_states,
    }
    return [
        f"the policy leaves the logs' support: at {share:.0%} of steps it {what}"
        for what, share in shares.items()
        if share > MOST_UNSUPPORTED
    ]


def _doubts(
    estimator: Estimator, findings: Findings, names: list[str], estimate: Estimate, slack: float
) -> list[str]:
    episodes, (lowest, highest) = len(estimator.held_out.episodes), estimator.possible
    doubts = []
    if not lowest - slack <= estimate.value <= highest + slack:
        doubts.append(
            f"{estimate.value:.4g} is outside the possible range, {lowest:.4g} to {highest:.4g}"
        )
    # Fitted Q, if it stands alone, is checked against its own solution on the training episodes.
    checks = names if len(names) > 1 else [*names, "direct_method"]
    values = {name: findings.estimates[name].value for name in checks}
    if max(values.values()) - min(values.values()) > 1.5 * slack:
        listed = ", ".join(f"{name} {value:.4g}" for name, value in values.items())
        doubts.append(f"the estimators disagree ({listed})")
    steps = estimator.span(estimator.held_out.episodes.lengths.max())
    if len(names) == 1 and steps > LONGEST_UNCHECKED:
        doubts.append("the episodes are long, and no second estimator applies to check fitted_q")
    margin = max(findings.estimates[name].margin() for name in names)
    if episodes < FEWEST_EPISODES:
        doubts.append(f"the sample is too small: the test episodes number {episodes}")
    elif margin > 2.5 * slack:
        doubts.append(f"the effective sample is too small: an estimator's margin is {margin:.3g}")
    return doubts
