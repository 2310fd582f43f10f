"""The commands, with a user's mistake reported as one message."""

import functools
import sys
from collections.abc import Callable
from importlib.metadata import version
from typing import Annotated, Any

import typer

from reverie.cli.decide import decide
from reverie.cli.example import example
from reverie.cli.explain import explain
from reverie.cli.export import export
from reverie.cli.init import init
from reverie.cli.inspect import inspect
from reverie.cli.params import params
from reverie.cli.preset import preset
from reverie.cli.refresh import refresh
from reverie.cli.report import report
from reverie.cli.retrain import retrain
from reverie.cli.serve import serve
from reverie.cli.trial import trial
from reverie.runtime.errors import ReverieError

app = typer.Typer(
    help="Turn logged decisions into a policy. `dvc repro` runs the pipeline.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"Reverie {version('reverie')}")
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[
        bool, typer.Option("--version", help="Show it.", callback=_show_version, is_eager=True)
    ] = False,
) -> None:
    pass


def _explained(command: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(command)
    def run(*args: Any, **kwargs: Any) -> None:
        try:
            command(*args, **kwargs)
        except (ReverieError, OSError) as error:
            print(f"Error: {error}", file=sys.stderr)
            raise typer.Exit(1) from None

    return run


_LEARNING, _USING = (
    (init, inspect, params, preset, report, explain),
    (decide, serve, trial, retrain, export),
)
for _command in (*_LEARNING, *_USING, refresh, example):
    app.command()(_explained(_command))
