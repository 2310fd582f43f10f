"""`reverie trial`: how large an A/B test must be, and what it then found."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from reverie.cli.inspect import LogSettings
from reverie.cli.policies import Folder, finite, live_folder, load_policy, read_for
from reverie.reporting.results import Results
from reverie.runtime.errors import ReverieError
from reverie.workspace.baseline import SHIPPED

if TYPE_CHECKING:
    from reverie.serving.reading import Fresh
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
    weeks: Annotated[
        float | None, typer.Option(min=0.1, callback=finite, help="Plan for this much time.")
    ] = None,
    since: Annotated[
        str | None, typer.Option(metavar="TIME", help="Count the episodes that began from then.")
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
    from reverie.serving.planning import Plan, Planner

    if logs is None:
        gain = _expected_gain(run, judged) if gain is None else gain
        planner = Planner(run, gain, power, per_day, judged)
        size, lines = planner.needed() if weeks is None else planner.within(weeks)
        print(*lines, *[_write_down(name, size)] if size else [], sep="\n")
        return
    from reverie.dataset.aim import Aim
    from reverie.serving.readout import read_out

    loaded, collected = load_policy(policy), run.metrics["collect"]
    horizon = run.metrics["evaluate"]["estimate"]["horizon"]
    fresh = read_for(loaded, logs, settings or [], since=since, deciding=False)
    plan = Plan.load(name)
    planned = plan.episodes if plan else None
    found = read_out(
        loaded,
        fresh,
        name,
        Aim(*run.discount),
        steps or horizon,
        end_early=collected["transitions"] != collected["episodes"] * horizon,
        enrolled=enrolled,
        planned=planned,
        entered=_entered(fresh, since, loaded.provenance.reading if loaded.provenance else {}),
    )
    Plan(planned, has_been_read=True).save(name)
    predicted = run.metrics["evaluate"]["gain"] if judged and steps in (None, horizon) else None
    predicted = predicted if predicted and "value" in predicted else None
    counting = (f" over the first {steps:,} steps" if steps else "") + run.discount.words
    print(*_result(found, counting, predicted), sep="\n")
    if planned is None:
        print("This trial has no planned size, so its interval is wide enough for any.")
    elif (short := planned - sum(found.sizes) - found.incomplete) > 0:
        print(f"It is {short:,} episodes short of its plan, and the interval allows for that.")


def _is_judged(folder: Path) -> bool:
    """Whether the last run's verdict is about this policy."""
    if folder == SHIPPED:
        return True
    from reverie.policy.manifest import checksums

    return checksums(folder) == checksums(SHIPPED)


def _expected_gain(run: Results, judged: bool) -> float:
    if not judged:
        raise ReverieError(
            f"The last verdict is about {SHIPPED}, not the policy that is in use or was named. "
            f"Give --gain, or --policy {SHIPPED}."
        )
    if "value" not in run.metrics["evaluate"]["gain"]:
        raise ReverieError("The logs give no figure for this policy's gain. Give --gain.")
    return run.metrics["evaluate"]["gain"]["value"]


def _write_down(name: str, episodes: int) -> str:
    from reverie.serving.planning import Plan

    if (standing := Plan.load(name)) and standing.has_been_read:
        return (
            f"The trial {name!r} has been read, so its plan can no longer change. Give a new trial "
            "another --name."
        )
    Plan(episodes).save(name)
    return (
        f"{Plan.file(name)} now holds that size. `reverie decide LOGS --trial {name}` gives each "
        "episode its arm, and you may read the result as often as you like."
    )


def _entered(logs: "Fresh", since: str | None, reading: Mapping[str, Any]) -> Any:
    """Which episodes began during the trial."""
    from reverie.policy.live_guard import time_of

    if since is None or logs.of_warehouse:  # Of a warehouse, only those were read.
        return None
    if logs.episodes.time is None:
        raise ReverieError("--since needs logs with times. Set logs.columns.time.")
    entered = logs.episodes.time[logs.episodes.starts] >= time_of(since, None, reading, "second")
    if not entered.any():
        raise ReverieError(f"No episode has begun since {since}.")
    return entered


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
