"""`reverie decide`: tomorrow's actions, as a table."""

from pathlib import Path
from typing import Annotated

import typer

from reverie.cli.inspect import LogSettings
from reverie.cli.policies import Explore, Folder, load_policy, read_for
from reverie.runtime.errors import ReverieError


def decide(
    logs: Annotated[Path, typer.Argument(help="Each open episode ends in a row with no action.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="CSV or .parquet.")] = Path(
        "next.csv"
    ),
    policy: Folder = None,
    explore: Explore = 0.0,
    seed: Annotated[int | None, typer.Option(min=0, help="Makes the draws repeatable.")] = None,
    trial: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Add each one's arm, and leave control blank."),
    ] = None,
    settings: LogSettings = None,
) -> None:
    """Write the next action of every open episode, with its propensity."""
    from reverie.serving.batch import decide_open, write_decisions

    if output.resolve().is_relative_to(logs.resolve()):
        raise ReverieError(f"{output} would overwrite or join the logs. Name another file with -o.")
    loaded = load_policy(policy, seed)
    fresh = read_for(loaded, logs, settings or [])
    write_decisions(decided := decide_open(loaded, fresh, explore, trial), output)
    others = len(fresh.waiting) - len(decided)
    print(f"Wrote {len(decided):,} open episodes to {output}. {others:,} others are not open.")
