"""One number from many estimators, and a plain statement of whether it can be trusted."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from reverie.evaluation.estimator import Estimator, Findings
from reverie.evaluation.intervals import Estimate, average

FEWEST_EPISODES = 10
FEWEST_EFFECTIVE_EPISODES = 30
MOST_UNSUPPORTED = 0.1
TOLERANCE = 0.15
"""Of the *stakes*: the larger of the claimed gain over the logs and the spread of logged returns."""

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
    """Fitted Q on the held-out episodes, averaged with weighted doubly robust where that has data.

    The world model was fitted on the episodes that the policy was, and may have helped to choose
    it. So its rollouts can cast doubt on the headline, but never enter it.
    """
    names = ["fitted_q"]
    if findings.effective_episodes >= FEWEST_EFFECTIVE_EPISODES:
        names.append("weighted_doubly_robust")
    estimate = average([findings.estimates[name] for name in names])
    doubts = [*support_doubts(findings), *_doubts(estimator, findings, estimate, names)]
    return Headline(estimate, " and ".join(names), doubts, estimator.possible)


def is_better(difference: Estimate, *compared: Headline) -> Answer:
    """Whether a paired difference is above zero."""
    low, high = difference.interval()
    if not all(each.reliable for each in compared) or low <= 0 < high:
        return "cannot tell"
    return "yes" if low > 0 else "no"


def support_doubts(findings: Findings) -> list[str]:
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
    estimator: Estimator, findings: Findings, estimate: Estimate, names: list[str]
) -> list[str]:
    episodes, (lowest, highest) = estimator.held_out.episodes, estimator.possible
    gain = abs(np.clip(estimate.value, lowest, highest) - estimator.logged.value)
    slack = TOLERANCE * max(gain, 2 * episodes.returns(estimator.gamma).std(), 1e-6 * abs(highest))
    doubts = []
    if not lowest - slack / 2 <= estimate.value <= highest + slack / 2:
        doubts.append(
            f"{estimate.value:.4g} is outside the possible range, {lowest:.4g} to {highest:.4g}"
        )
    checks = [
        *names,
        "model_rollouts" if "model_rollouts" in findings.estimates else "direct_method",
    ]
    values = {name: findings.estimates[name].value for name in checks}
    if max(values.values()) - min(values.values()) > slack:
        listed = ", ".join(f"{name} {value:.4g}" for name, value in values.items())
        doubts.append(f"the estimators disagree ({listed})")
    if len(episodes) < FEWEST_EPISODES:
        doubts.append(f"the sample is too small: held-out episodes number {len(episodes)}")
    elif estimate.margin() > 2 * slack:
        doubts.append(f"the effective sample is too small: the margin is {estimate.margin():.3g}")
    return doubts
