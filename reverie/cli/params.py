"""`reverie params`: every setting, with its value and its meaning."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from reverie.runtime.errors import ReverieError, suggestion
from reverie.runtime.params import read_params
from reverie.workspace.extensions import load_own_algorithms

if TYPE_CHECKING:
    from reverie.workspace.defaults import Key

PARAMS = Path("params.yaml")


def params(
    key: Annotated[str, typer.Argument(help="Such as algo, or logs.columns.reward.")] = "",
) -> None:
    """Explain the settings, each with its value in params.yaml or else its default."""
    from reverie.workspace.defaults import default_keys
    from reverie.workspace.params_file import flatten

    load_own_algorithms()
    values = flatten(read_params(PARAMS) if PARAMS.exists() else {})
    comments = dict(_comments(default_keys(), ""))
    if not (shown := [name for name in comments if not key or f"{name}.".startswith(f"{key}.")]):
        raise ReverieError(f"{key} is not a setting. {suggestion(key, comments)}")
    for name in shown:
        setting = f"{name}: {json.dumps(values[name], default=str)}" if name in values else name
        print(f"{setting:48}  # {comments[name]}")


def _comments(keys: Mapping[str, "Key"], prefix: str) -> Iterator[tuple[str, str]]:
    for name, key in keys.items():
        yield prefix + name, key.comment
        if key.is_section:
            yield from _comments(key.default, f"{prefix}{name}.")
