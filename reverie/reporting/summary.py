"""The closing summary: how good the policy is, how that is known, and what to beware of."""

from collections.abc import Mapping
from typing import Any

from reverie.runtime.discount import Discount

ANSWERS = {"yes": "Yes", "no": "No", "cannot tell": "These logs cannot tell"}


def summary(metrics: Mapping[str, Any], training: Mapping[str, Any]) -> list[str]:
    """From the stored metrics of `evaluate`, and what `train` recorded of its choice."""
    estimate, answer = metrics["estimate"], ANSWERS[metrics["better_than_logs"]]
    if "return" in metrics and metrics["better_than_logs"] == "cannot tell":
        answer = "Too close to tell"
    weighing = Discount.of_metrics(metrics["gain"]).words
    lines = [f"Is this policy better than the one that made the logs? {answer}."]
    if "baseline" in metrics:
        answer, gain = ANSWERS[metrics["better_than_baseline"]], metrics["baseline"]["gain"]
        lines.append(
            f"Is it better than the baseline? {answer}. "
            f"The estimated gain is {_span(gain)}{weighing}."
        )
    if played := metrics.get("return"):
        lines.append(
            f"Return in the simulator: {_span(played, 'mean')} over seeds, against "
            f"{played['logged']:.4g} in the logs. The worst seed scores "
            f"{played['worst_seed']:.4g}, "
            f"and the shipped one {played['shipped']:.4g}."
        )
    if "value" in (gain := metrics["gain"]):
        lines.append(
            f"Gain in return, from the logs alone: {_span(gain)}{weighing}. That makes "
            f"{estimate['value']:.4g}, against {estimate['logged']:.4g} logged."
            + (f" In the simulator it is {estimate['true']:.4g}." if "true" in estimate else "")
        )
    if current := gain.get("over_current"):
        lines.append(
            f"Is it better than the version in use now? {ANSWERS[current['answer']]}. "
            f"The estimated gain is {_span(current)}{weighing}."
        )
    if "value" not in gain:
        lines.append(f"The logs give no figure for the gain: {estimate['reason']}.")
    elif "reason" in estimate:
        lines.append(f"That estimate is not reliable: {estimate['reason']}.")
    elif "confounding" in gain and not played:
        lines.append(
            "To undo this, something that the logs leave out would have to make both the policy's "
            f"actions and a high return {gain['confounding']:.1f} times likelier."
        )
    elif gain["answer"] == "cannot tell":
        lines.append(
            f"The chance that the gain is positive is {gain['chance']:.0%}. These logs could have "
            f"shown a gain of {gain['detectable']:.4g} or more."
        )
    lines += [
        f"Outcome {name}: {_span(outcome)}, against {outcome['logged']:.4g} logged."
        for name, outcome in metrics.get("outcomes", {}).items()
    ]
    lines += [
        f"Is {name} within its limit of {each['limit']:.4g}? "
        + ("Yes." if each["met"] else "Not with confidence.")
        for name, each in metrics.get("limits", {}).items()
    ]
    lines += [
        f"Guardrail on {name}, {x['rule']}: the logs broke it {x['broken']:,} times."
        for name, x in metrics.get("guardrails", {}).items()
    ]
    lines += [
        f"Capacity for {name}, {x['most']:,} a day: "
        + (
            f"one more would earn about {x['one_more']:.3g} a day."
            if x["price"]
            else "enough on nearly every day."
        )
        for name, x in metrics.get("capacity", {}).items()
    ]
    rivals = {f"rule {name}": each for name, each in metrics.get("rules", {}).items()}
    rivals |= {form: metrics[form] for form in ("tree", "network") if form in metrics}
    lines += [
        f"The {name} gains {_span(each, 'gain')}{weighing}. "
        f"Better than the logs? {each['answer'].capitalize()}."
        for name, each in rivals.items()
    ]
    lines.append(f"Trained {training['winner']}: {training['reason']}.")
    lines.append(f"Shipped the seed with the best {training['method']}.")
    if altered := training["alterations"]:
        lines.append(
            f"Training altered the rewards ({', '.join(altered)}). "
            "The figures above use the true ones."
        )
    else:
        lines.append("Training did not alter the rewards, beyond scaling them.")
    return lines + [f"Warning: {warning}" for warning in metrics.get("warnings", {}).values()]


def timing_line(act_seconds: float, training_seconds: float | None) -> str:
    """The training time is unknown for a learner that was trained on another machine."""
    training = "" if training_seconds is None else f"Training took {training_seconds:,.1f} s. "
    return f"{training}One decision takes {act_seconds * 1000:.2f} ms."


def _span(figures: Mapping[str, Any], key: str = "value") -> str:
    if key not in figures:
        return "an unknown amount"
    return f"{figures[key]:.4g} (95%: {figures['ci_low']:.4g} to {figures['ci_high']:.4g})"
