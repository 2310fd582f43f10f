"""`reverie example`: logs to try Reverie on, whose true values a simulator knows."""

from pathlib import Path
from typing import Annotated

import typer

from reverie.runtime.errors import ReverieError


def example(
    file: Annotated[Path, typer.Argument(help="Where to write the CSV.")],
    episodes: Annotated[int, typer.Option(min=1, help="Runs of four weeks.")] = 2000,
    seed: Annotated[int, typer.Option(min=0)] = 0,
) -> None:
    """Write the restocking logs of some imaginary shops (the task reverie/Shop-v0)."""
    from reverie.envs.tasks.shop import write_logs

    if file.exists():
        raise ReverieError(f"{file} exists already. Name another file.")
    write_logs(file, episodes, seed)
    print(f"Wrote {episodes} episodes to {file}.")
