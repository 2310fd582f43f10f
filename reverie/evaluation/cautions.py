"""What the user should beware of, beyond the verdict's own checks."""

import math
from collections.abc import Mapping
from typing import Any

from reverie.evaluation.assessment import Assessment

MOST_UNUSED_REWARD = 0.3


def warnings(assessment: Assessment, training: Mapping[str, Any]) -> list[str]:
    """`training` is what the train stage recorded of its choice and its rewards."""
    found = [
        f"{label} diverged, so "
        + ("its later seeds were left out." if label == training["winner"] else "it was left out.")
        for label in training.get("diverged", ())
    ]
    answer = assessment.better_than_logs
    if answer == "no" or (answer != "yes" and assessment.simulated is not None):
        found.append("the policy is no better than the logs.")
    if (share := training.get("unused_reward", 0)) > MOST_UNUSED_REWARD:
        found.append(
            f"{share:.0%} of the reward falls on time-outs with no final observation, which "
            "training cannot use. If those episodes truly end, set logs.ends: terminal, and "
            "logs.max_steps to null."
        )
    if steps := assessment.verdict.cut_at:
        found.append(f"the gain counts only {steps:,} steps: the logs follow few episodes further.")
    tries = training.get("frontier", ())
    for name, each in assessment.verdict.limits.items():
        if (
            least := min((tried["spent"][name] for tried in tries), default=each.limit)
        ) > each.limit:
            found.append(
                f"the limit of {each.limit:.4g} on {name} cannot be met: the least that any policy "
                f"reached is {least:.4g}. Raise it, or log more of the actions that spend less."
            )
        elif not each.met:
            most = f": it could be {each.ci_high:.4g}" * math.isfinite(each.ci_high)
            found.append(f"{name} may pass its limit of {each.limit:.4g}{most}.")
    if assessment.one_action:
        found.append("the policy always picks the same action.")
    return found
