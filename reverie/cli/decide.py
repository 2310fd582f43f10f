"""`reverie decide`: tomorrow's actions, as a table."""

from pathlib import Path
from typing import Annotated

import typer

from reverie.cli.inspect import LogSettings
from reverie.cli.policies import Explore, Folder, load_policy, read_for
from reverie.runtime.errors import ReverieError
from reverie.workspace.git import keep_out_of_git


def decide(
    logs: Annotated[Path, typer.Argument(help="Each open episode ends in a row with no action.")],
    output: Annotated[
        Path, typer.Option("--output", "-o", help="A new .csv, .parquet, .jsonl or .xlsx file.")
    ] = Path("next.csv"),
    policy: Folder = None,
    explore: Explore = 0.0,
    seed: Annotated[int | None, typer.Option(min=0, help="Makes the draws repeatable.")] = None,
    trial: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Add each one's arm, and leave control blank."),
    ] = None,
    legal: Annotated[
        str | None,
        typer.Option(metavar="all", help="Every action is legal where the logs do not say."),
    ] = None,
    partial_history: Annotated[
        bool, typer.Option("--partial-history", help="Decide though earlier steps are missing.")
    ] = False,
    settings: LogSettings = None,
) -> None:
    """Write the next action of every open episode, with its propensity."""
    from reverie.serving.batch import decide_open
    from reverie.serving.work_list import check_name, write_work_list

    if output.resolve().is_relative_to(logs.resolve()):
        raise ReverieError(f"{output} would overwrite or join the logs. Name another file with -o.")
    if legal not in (None, "all"):
        raise ReverieError("--legal takes only all. To name actions, give the logs a legal column.")
    check_name(output)
    loaded = load_policy(policy, seed)
    fresh = read_for(loaded, logs, settings or [])
    decided = decide_open(
        loaded, fresh, explore, trial, all_legal=bool(legal), partial_history=partial_history
    )
    keep_out_of_git(output)
    escaped = write_work_list(decided, output)
    others = len(fresh.waiting) - len(decided)
    print(f"Wrote {len(decided):,} open episodes to {output}. {others:,} others are not open.")
    if escaped:
        print(
            f"A spreadsheet would run {escaped:,} cells as formulas, so each has a ' before it. "
            "In .xlsx, .parquet and .jsonl they stay as they are."
        )
