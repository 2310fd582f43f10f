"""`reverie decide`: tomorrow's actions, as a table."""

import csv
from pathlib import Path
from typing import Annotated

import typer

from reverie.cli.inspect import LogSettings, file_of
from reverie.cli.policies import Explore, Folder, load_policy, read_for
from reverie.runtime.errors import ReverieError
from reverie.workspace.git import keep_out_of_git


def decide(
    logs: Annotated[
        str, typer.Argument(help="A warehouse; or logs whose open episodes end in a blank action.")
    ],
    output: Annotated[
        Path, typer.Option("--output", "-o", help="A new .csv, .parquet, .jsonl or .xlsx file.")
    ] = Path("next.csv"),
    policy: Folder = None,
    at: Annotated[
        str | None, typer.Option(metavar="TIME", help="By default, the latest in the warehouse.")
    ] = None,
    episodes: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Decide only these ids, one to a line.")
    ] = None,
    capacity: Annotated[
        list[str] | None,
        typer.Option(metavar="ACTION=N", help="Today's, if it is not the policy's own."),
    ] = None,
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
    """Write the next action of every open episode, with its propensity and its reason."""
    from reverie.serving.batch import decide_open
    from reverie.serving.work_list import check_name, write_work_list

    if (file := file_of(logs)) and output.resolve().is_relative_to(file.resolve()):
        raise ReverieError(f"{output} would overwrite or join the logs. Name another file with -o.")
    if legal not in (None, "all"):
        raise ReverieError("--legal takes only all. To name actions, give the logs a legal column.")
    check_name(output)
    loaded = load_policy(policy, seed)
    fresh = read_for(loaded, logs, settings or [], at)
    decided = decide_open(
        loaded,
        fresh,
        explore,
        trial,
        wanted=None if episodes is None else _ids(episodes, [*fresh.keys]),
        capacity=dict(each.rpartition("=")[::2] for each in capacity or ()) or None,
        all_legal=bool(legal),
        partial_history=partial_history,
    )
    keep_out_of_git(output)
    escaped = write_work_list(decided, output)
    closed = int((~fresh.waiting).sum())
    others = f" {closed:,} others are not open." * (not fresh.of_warehouse)
    when = f", as of {str(fresh.timeline.params.until).partition('.')[0]}" if fresh.timeline else ""
    print(f"Wrote {len(decided):,} open episodes to {output}{when}.{others}")
    if explore and fresh.is_scheduled:
        print(
            "Record each of these decisions with its propensity, those to do nothing too. One that "
            "has no row is drawn again by the next run in its period."
        )
    if escaped:
        print(
            f"A spreadsheet would run {escaped:,} cells as formulas, so each has a ' before it. "
            "In .xlsx, .parquet and .jsonl they stay as they are."
        )


def _ids(file: Path, names: list[str]) -> list[list[str]]:
    """With or without a header."""
    try:
        rows = csv.reader(file.read_text(encoding="utf-8-sig").splitlines())
        return [row for row in rows if row and row != names]
    except (UnicodeError, csv.Error) as error:
        raise ReverieError(f"{file} must hold an id on each line, in UTF-8: {error}") from None
