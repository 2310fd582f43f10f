"""`reverie trial`: how large an A/B test must be, and what it then found."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from reverie.cli.inspect import LogSettings
from reverie.cli.policies import Folder, finite, live_folder, load_policy, read_for
from reverie.report.results import Results
from reverie.runtime.errors import ReverieError
from reverie.workspace.baseline import SHIPPED

if TYPE_CHECKING:
    from reverie.serving.readout import Readout


def trial(
    logs: Annotated[
        str | None, typer.Argument(help="The trial's logs. Leave out to plan one.")
    ] = None,
    name: Annotated[str, typer.Option(help="As given to `reverie decide --trial`.")] = "trial",
    power: Annotated[
        float,
        typer.Option(min=0.5, max=0.999, callback=finite, help="The chance of finding the gain."),
    ] = 0.8,
    gain: Annotated[
        float | None, typer.Option(callback=finite, help="Plan for this gain, not the estimate.")
    ] = None,
    per_day: Annotated[
        float | None, typer.Option(min=1e-6, callback=finite, help="Episodes that start a day.")
    ] = None,
    steps: Annotated[
        int | None, typer.Option(min=1, help="Measure over each episode's first steps alone.")
    ] = None,
    enrolled: Annotated[
        int | None, typer.Option(min=1, help="How many episodes entered the trial.")
    ] = None,
    policy: Folder = None,
    settings: LogSettings = None,
) -> None:
    """Say how many episodes an A/B test needs. Given its logs, say what it measured."""
    run = Results.of_workspace()
    if "logged_deviation" not in run.metrics["evaluate"].get("estimate", {}):
        raise ReverieError("There is no verdict to plan a trial on. Run `dvc repro` first.")
    judged = _is_judged(policy or live_folder())
    if logs is None:
        print(*_plan(run, name, power, gain, per_day, judged), sep="\n")
        return
    from reverie.dataset.aim import Aim
    from reverie.serving.readout import read_out

    loaded, collected = load_policy(policy), run.metrics["collect"]
    horizon = run.metrics["evaluate"]["estimate"]["horizon"]
    found = read_out(
        loaded,
        read_for(loaded, logs, settings or [], deciding=False),
        name,
        Aim(*run.discount),
        steps or horizon,
        end_early=collected["transitions"] != collected["episodes"] * horizon,
        enrolled=enrolled,
    )
    predicted = run.metrics["evaluate"]["gain"] if judged and steps in (None, horizon) else None
    predicted = predicted if predicted and "value" in predicted else None
    counting = (f" over the first {steps:,} steps" if steps else "") + run.discount.words
    print(*_result(found, counting, predicted), sep="\n")


def _is_judged(folder: Path) -> bool:
    """Whether the last run's verdict is about this policy."""
    if folder == SHIPPED:
        return True
    from reverie.policy.manifest import checksums

    return checksums(folder) == checksums(SHIPPED)


def _plan(
    run: Results, name: str, power: float, gain: float | None, per_day: float | None, judged: bool
) -> Iterator[str]:
    from reverie.serving.trial import episodes_per_arm

    estimate, estimated = run.metrics["evaluate"]["estimate"], run.metrics["evaluate"]["gain"]
    if gain is None and not judged:
        raise ReverieError(
            f"The last verdict is about {SHIPPED}, not the policy that is in use or was named. "
            f"Give --gain, or --policy {SHIPPED}."
        )
    if gain is None and "value" not in estimated:
        raise ReverieError("The logs give no figure for this policy's gain. Give --gain.")
    logged, gain = estimate["logged_deviation"], estimated["value"] if gain is None else gain
    deviations = logged, estimate.get("deviation", logged) if judged else logged
    count = episodes_per_arm(gain, deviations, power)
    yield f"A trial needs {count:,} episodes per arm, {2 * count:,} in all."
    yield (
        f"If the gain is {gain:.4g}{run.discount.words}, it then shows it with 95% "
        f"confidence {power:.0%} of the time."
    )
    if judged and gain / 1000 < (low := estimated.get("ci_low", 0)) < gain:
        cautious = episodes_per_arm(low, deviations, power)
        yield f"The gain may be as low as {low:.4g}, which would need {cautious:,} in each."
    yield _duration(run.metrics["collect"].get("pace", {}), estimate["horizon"], 2 * count, per_day)
    yield (
        f"`reverie decide LOGS --trial {name}` gives each episode its arm. Read the result once, "
        "at the end, and give --enrolled the number that took part."
    )


def _duration(pace: dict[str, Any], steps: int, episodes: int, per_day: float | None) -> str:
    said = f"Each episode runs for up to {steps:,} steps"
    following = steps * pace.get("step_days", 0)
    said += f", or {following:.3g} days" if following else ""
    if not (per_day := per_day or pace.get("episodes_per_day")):
        return f"{said}. That is the duration if all start at once; else give --per-day."
    said += (
        f". At {per_day:,.3g} new episodes a day, enrolling takes {episodes / per_day:,.0f} days"
    )
    return said + (
        f", and the whole trial {episodes / per_day + following:,.0f}." if following else "."
    )


def _result(found: "Readout", counting: str, predicted: dict[str, Any] | None) -> Iterator[str]:
    (gain, low, high), (ours, theirs) = found.measured, found.sizes
    yield f"Did the policy beat the control? {found.measured.answer.capitalize()}."
    yield (
        f"Measured gain{counting}: {gain:.4g} (95%: {low:.4g} to {high:.4g}), on {ours:,} episodes "
        f"against {theirs:,}."
    )
    if predicted:
        yield "Predicted gain: {value:.4g} (95%: {ci_low:.4g} to {ci_high:.4g}).".format(
            **predicted
        )
        if high < predicted["ci_low"] or low > predicted["ci_high"]:
            yield "The two disagree. Believe the trial, and retrain with its logs."
    yield "The policy's arm took its action at {:.0%} of steps, and the control at {:.0%}.".format(
        *found.followed
    )
    if found.too_young:
        yield f"{found.too_young:,} episodes began too late to finish, and are left out."
    if found.incomplete:
        yield f"The interval allows for {found.incomplete:,} that are unfinished or lack rows."
    if found.lost:
        yield (
            f"The interval allows for {found.lost:,} that seem to be missing from the logs. "
            "--enrolled says how many there should be."
        )
