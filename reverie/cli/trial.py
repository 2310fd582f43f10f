"""`reverie trial`: how large an A/B test must be, and what it then found."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

from reverie.cli.inspect import LogSettings
from reverie.cli.policies import Folder, load_policy, read_for
from reverie.report.results import Results
from reverie.runtime.errors import ReverieError

UNEVEN = 4
"""Standard errors by which the arms' sizes may differ by chance."""


def trial(
    logs: Annotated[
        Path | None, typer.Argument(help="The trial's logs. Leave out to plan one.")
    ] = None,
    name: Annotated[str, typer.Option(help="As given to `reverie decide --trial`.")] = "trial",
    power: Annotated[
        float, typer.Option(min=0.5, max=0.999, help="The chance of finding the gain.")
    ] = 0.8,
    gain: Annotated[
        float | None, typer.Option(help="Plan for this gain, not the estimate.")
    ] = None,
    per_day: Annotated[
        float | None, typer.Option(min=1e-6, help="Episodes that start a day.")
    ] = None,
    policy: Folder = None,
    settings: LogSettings = None,
) -> None:
    """Say how many episodes an A/B test needs. Given its logs, say what it measured."""
    run = Results.of_workspace()
    if "logged_deviation" not in run.metrics["evaluate"].get("estimate", {}):
        raise ReverieError("There is no verdict to plan a trial on. Run `dvc repro` first.")
    if logs is None:
        print(*_plan(run, name, power, gain, per_day), sep="\n")
    else:
        print(*_result(run, logs, name, policy, settings or []), sep="\n")


def _plan(
    run: Results, name: str, power: float, gain: float | None, per_day: float | None
) -> Iterator[str]:
    from reverie.serving.trial import episodes_per_arm

    estimate, estimated = run.metrics["evaluate"]["estimate"], run.metrics["evaluate"]["gain"]
    deviations = (
        estimate["logged_deviation"],
        estimate.get("deviation", estimate["logged_deviation"]),
    )
    if (gain := estimated["value"] if gain is None else gain) <= 0:
        raise ReverieError(
            f"A gain of {gain:.4g} cannot be found. Give --gain the least that would matter."
        )
    count = episodes_per_arm(gain, deviations, power)
    yield f"A trial needs {count:,} episodes per arm, {2 * count:,} in all."
    yield (
        f"If the gain is {gain:.4g}, it then shows it with 95% confidence {power:.0%} of the time."
    )
    if 0 < (low := estimated["ci_low"]) < gain:
        cautious = episodes_per_arm(low, deviations, power)
        yield f"The gain may be as low as {low:.4g}, which would need {cautious:,} in each."
    yield _duration(run.metrics["collect"].get("pace", {}), estimate["horizon"], 2 * count, per_day)
    yield (
        f"`reverie decide LOGS --trial {name}` gives each episode its arm. Read the result once, "
        "at the end."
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


def _result(
    run: Results, path: Path, name: str, folder: Path | None, settings: list[str]
) -> Iterator[str]:
    from reverie.serving.readout import read_out

    policy, predicted = load_policy(folder), run.metrics["evaluate"]["gain"]
    found = read_out(
        policy,
        read_for(policy, path, settings),
        name,
        run.params["evaluate.gamma"],
        run.metrics["evaluate"]["estimate"]["horizon"],
    )
    (gain, low, high), (ours, theirs) = found.measured, found.sizes
    yield f"Did the policy beat the control? {found.measured.answer.capitalize()}."
    yield (
        f"Measured gain: {gain:.4g} (95%: {low:.4g} to {high:.4g}), on {ours:,} episodes against "
        f"{theirs:,}."
    )
    yield "Predicted gain: {value:.4g} (95%: {ci_low:.4g} to {ci_high:.4g}).".format(**predicted)
    if high < predicted["ci_low"] or low > predicted["ci_high"]:
        yield "The two disagree. Believe the trial, and retrain with its logs."
    yield "The policy's arm took its action at {:.0%} of steps, and the control at {:.0%}.".format(
        *found.followed
    )
    if found.unfinished > 0.05:
        yield (
            f"Warning: {found.unfinished:.0%} of the episodes are unfinished, so later gains and "
            "losses are missing."
        )
    if abs(ours - theirs) > UNEVEN * (ours + theirs) ** 0.5:
        yield (
            "Warning: the arms differ in size by more than chance. Episodes may be missing from "
            "one."
        )
