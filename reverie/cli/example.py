"""`reverie example`: logs to try Reverie on, whose true values a simulator knows."""

from pathlib import Path
from typing import Annotated, Any

import typer

from reverie.cli.policies import load_policy
from reverie.runtime.writing import writing


def example(
    file: Annotated[Path, typer.Argument(help="Where to write the CSV.")],
    episodes: Annotated[int, typer.Option(min=1, help="Runs of four weeks.")] = 2000,
    seed: Annotated[int, typer.Option(min=0)] = 0,
    first: Annotated[int, typer.Option(min=0, help="The first run's id.")] = 0,
    unfinished: Annotated[
        bool, typer.Option("--open", help="Stop each run before an order.")
    ] = False,
    trial: Annotated[
        Path | None, typer.Option(metavar="POLICY", help="Let this policy run its arm of a trial.")
    ] = None,
) -> None:
    """Write the restocking logs of some imaginary shops (the task reverie/Shop-v0)."""
    from reverie.envs.tasks.shop import Order, write_logs
    from reverie.serving.trial import CONTROL, arms

    policy = None if trial is None else load_policy(trial, seed)

    def manager(episode: int) -> Order | None:
        if policy is None or arms([episode]) == CONTROL:
            return None
        memory = None

        def order(row: dict[str, Any], profit: float | None) -> str:
            nonlocal memory
            action, memory = policy.act(row, memory, profit)
            return action

        return order

    with writing(file) as draft:
        write_logs(draft, episodes, seed, first, unfinished, manager)
    print(f"Wrote {episodes} episodes to {file}.")
