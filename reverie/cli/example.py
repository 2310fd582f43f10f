"""`reverie example`: logs or a warehouse to try Reverie on."""

import sqlite3
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from reverie.cli.policies import load_policy
from reverie.runtime.errors import ReverieError
from reverie.runtime.writing import writing

if TYPE_CHECKING:
    from reverie.policy import Policy

DATABASES = (".db", ".sqlite", ".sqlite3")


def example(
    file: Annotated[Path, typer.Argument(help="A .db for a warehouse, or a .csv for flat logs.")],
    episodes: Annotated[int, typer.Option(min=1, help="Members, or a shop's runs.")] = 2000,
    seed: Annotated[int, typer.Option(min=0)] = 0,
    first: Annotated[int, typer.Option(min=0, help="The first episode's id.")] = 0,
    unfinished: Annotated[
        bool, typer.Option("--open", help="Stop each shop's run before an order.")
    ] = False,
    trial: Annotated[
        Path | None, typer.Option(metavar="POLICY", help="Let this policy run its arm of a trial.")
    ] = None,
) -> None:
    """Write the warehouse of an imaginary fitness club, or the logs of some imaginary shops."""
    policy = None if trial is None else load_policy(trial, seed)
    with writing(file) as draft:
        if file.suffix.lower() not in DATABASES:
            _write_shops(draft, episodes, seed, first, unfinished, policy)
        elif unfinished:
            raise ReverieError("--open is for a .csv. The warehouse has open episodes anyway.")
        else:
            _write_club(draft, episodes, seed, first, policy)
    print(f"Wrote {episodes} episodes to {file}.")


def _write_club(file: Path, members: int, seed: int, first: int, policy: "Policy | None") -> None:
    from reverie.envs.tasks.club import warehouse

    def manager(tables: dict[str, Any], now: Any) -> dict[int, str]:
        from reverie.serving.deciding import decide

        assert policy is not None
        work = decide(policy, tables, at=now, trial="trial").dropna(subset="action")
        return dict(zip(work.member_id, work.action, strict=True))

    with closing(sqlite3.connect(file)) as database:
        for name, table in warehouse(members, seed, first, manager if policy else None).items():
            table.to_sql(name, database, index=False)


def _write_shops(
    file: Path, runs: int, seed: int, first: int, unfinished: bool, policy: "Policy | None"
) -> None:
    from reverie.envs.tasks.shop import Order, write_logs
    from reverie.serving.trial import CONTROL, arms

    def manager(episode: int) -> Order | None:
        if policy is None or arms([episode]) == CONTROL:
            return None
        memory = None

        def order(row: dict[str, Any], profit: float | None) -> str:
            nonlocal memory
            action, memory = policy.act(row, memory, profit)
            return action

        return order

    write_logs(file, runs, seed, first, unfinished, manager)
