"""The closing summary: how good the policy is, how that is known, and what to beware of."""

from collections.abc import Mapping
from typing import Any

from reverie.evaluation.assessment import Assessment

ANSWERS = {"yes": "Yes", "no": "No", "cannot tell": "These logs cannot tell"}
MOST_UNUSED_REWARD, MOST_SEEN = 0.3, 0.05


def summary(assessment: Assessment, training: Mapping[str, Any]) -> list[str]:
    """`training` is what the train stage recorded of its choice and its rewards."""
    metrics = assessment.metrics()
    estimate, answer = metrics["estimate"], ANSWERS[metrics["better_than_logs"]]
    if "return" in metrics and metrics["better_than_logs"] == "cannot tell":
        answer = "Too close to tell"
    lines = [f"Is this policy better than the one that made the logs? {answer}."]
    if "baseline" in metrics:
        answer, gain = ANSWERS[metrics["better_than_baseline"]], metrics["baseline"]["gain"]
        lines.append(
            f"Is it better than the baseline? {answer}. The estimated gain is {_span(gain)}."
        )
    if played := metrics.get("return"):
        lines.append(
            f"Return in the simulator: {_span(played, 'mean')} over seeds, against "
            f"{played['logged']:.4g} in the logs. The worst seed scores "
            f"{played['worst_seed']:.4g}, "
            f"and the shipped one {played['shipped']:.4g}."
        )
    lines.append(
        f"Gain in discounted return, from the logs alone: {_span(metrics['gain'])}. That makes "
        f"{estimate['value']:.4g}, against {estimate['logged']:.4g} logged."
        + ("" if estimate["true"] is None else f" In the simulator it is {estimate['true']:.4g}.")
    )
    verdict = assessment.verdict
    lines += [f"That estimate is not reliable: {doubt}." for doubt in verdict.doubts]
    if verdict.confounding is not None and assessment.simulated is None:
        lines.append(
            "To undo this, something that the logs leave out would have to make both the policy's "
            f"actions and a high return {verdict.confounding:.1f} times likelier."
        )
    elif verdict.answer == "cannot tell" and not verdict.doubts:
        lines.append(f"These logs could have shown a gain of {verdict.detectable:.4g} or more.")
    lines += [
        f"Outcome {name}: {_span(outcome)}, against {outcome['logged']:.4g} logged."
        for name, outcome in metrics["outcomes"].items()
    ]
    lines += [
        f"Is {name} within its limit of {each.limit:.4g}? "
        + ("Yes." if each.met else "Not with confidence.")
        for name, each in verdict.limits.items()
    ]
    rivals = {f"The rule {name}": each for name, each in assessment.rules.items()}
    for name, (theirs, _) in (
        rivals | {f"The {k}": x for k, x in assessment.forms.items()}
    ).items():
        lines.append(
            f"{name} gains {theirs.gain:.4g} (95%: {theirs.low:.4g} to {theirs.high:.4g}). "
            f"Better than the logs? {theirs.answer.capitalize()}."
        )
    lines.append(f"Trained {training['winner']}: {training['reason']}.")
    lines.append(f"Shipped the seed with the best {training['method']}.")
    if altered := training["alterations"]:
        lines.append(
            f"Training altered the rewards ({', '.join(altered)}). "
            "The figures above use the true ones."
        )
    else:
        lines.append("Training did not alter the rewards, beyond scaling them.")
    return lines + [f"Warning: {warning}" for warning in warnings(assessment, training)]


def timing_line(act_seconds: float, training_seconds: float | None) -> str:
    """The training time is unknown for a learner that was trained on another machine."""
    training = "" if training_seconds is None else f"Training took {training_seconds:,.1f} s. "
    return f"{training}One decision takes {act_seconds * 1000:.2f} ms."


def warnings(assessment: Assessment, training: Mapping[str, Any]) -> list[str]:
    found = []
    answer = assessment.better_than_logs
    if answer == "no" or (answer != "yes" and assessment.simulated is not None):
        found.append("the policy is no better than the logs.")
    if (share := training["unused_reward"]) > MOST_UNUSED_REWARD:
        found.append(
            f"{share:.0%} of the reward falls on time-outs with no final observation, which "
            "training cannot use. If those episodes truly end, set logs.ends: terminal, and "
            "logs.max_steps to null."
        )
    if assessment.baseline_seen > MOST_SEEN:
        found.append(
            f"the baseline learnt from {assessment.baseline_seen:.0%} of the test episodes, which "
            "flatters it. Keep collect.split as it was for the baseline, or bring newer logs."
        )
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
            found.append(
                f"{name} may pass its limit of {each.limit:.4g}: it could be {each.ci_high:.4g}."
            )
    if assessment.one_action:
        found.append("the policy always picks the same action.")
    if (value := training["mean_value"]) is not None:
        lowest, highest = training["possible_values"]
        slack = 0.05 * (highest - lowest)
        if not lowest - slack <= value <= highest + slack:
            found.append(
                f"the learner's mean value, {value:.4g}, is outside what the rewards allow "
                f"({lowest:.4g} to {highest:.4g}). Raise algo.bcq_threshold, algo.cql_weight or "
                "algo.bc_weight, whichever applies."
            )
    return found


def _span(figures: Mapping[str, Any], key: str = "value") -> str:
    return f"{figures[key]:.4g} (95%: {figures['ci_low']:.4g} to {figures['ci_high']:.4g})"
