"""`reverie preset`: params.yaml from the defaults and a named set of changes."""

from pathlib import Path
from typing import Annotated, Any

import typer

from reverie.report.results import dotted
from reverie.runtime.errors import ReverieError, suggestion
from reverie.runtime.params import read_params
from reverie.workspace.extensions import load_own_algorithms
from reverie.workspace.links import SOURCE

DATA_SECTIONS = ("env", "observe", "collect", "logs", "limits")
"""A preset that sets none of these, but for the split, is a recipe, and keeps the user's."""
SPLIT = "collect.split."


def preset(
    name: Annotated[str | None, typer.Argument(help="Leave out to list them.")] = None,
) -> None:
    """Rewrite params.yaml from the defaults and a preset, and say what changed."""
    if name is None:
        width = max(map(len, available()))
        for known, file in available().items():
            heading = file.read_text(encoding="utf-8").partition("\n")[0]
            print(f"{known:{width}}  {heading.lstrip('# ')}")
        return
    file = find_preset(name)
    load_own_algorithms()
    print(
        *apply(file, Path("params.yaml")) or ["params.yaml already matches this preset."], sep="\n"
    )


def find_preset(name: str) -> Path:
    if name not in (presets := available()):
        raise ReverieError(f"There is no preset {name}. {suggestion(name, presets)}")
    return presets[name]


def available() -> dict[str, Path]:
    """Those that came with Reverie, and the workspace's own, which take precedence."""
    files = [*(SOURCE / "presets").glob("*.yaml"), *Path("presets").glob("*.yaml")]
    return dict(sorted({file.stem: file for file in files}.items()))


def apply(preset_file: Path, params_file: Path) -> list[str]:
    from reverie.workspace.params_file import (  # imports torch, which `--help` need not
        flatten,
        rewrite,
    )

    wanted, current = read_params(preset_file), read_params(params_file)
    named = dotted(wanted)
    is_recipe = not any(_is_data(key) and not key.startswith(SPLIT) for key in named)
    kept = {
        key: value
        for key, value in flatten(current).items()
        if key.startswith("cluster.") or (is_recipe and _is_data(key) and key not in named)
    }
    return rewrite(params_file, flatten(wanted) | kept)


def auto_unless_tuned(params_file: Path) -> dict[str, Any]:
    """The recipe auto's values, if every setting that a recipe would reset is at its default.

    A split that the user has set stays.
    """
    from reverie.workspace.params_file import flatten

    defaults, current = flatten({}), flatten(read_params(params_file))
    changed = {key for key, value in current.items() if value != defaults.get(key)}
    if not all(_is_data(key) or key.startswith("cluster.") for key in changed):
        return {}
    auto = flatten(read_params(available()["auto"]))
    own_split = any(key.startswith(SPLIT) for key in changed)
    return {
        key: value
        for key, value in auto.items()
        if value != defaults[key] and not (own_split and key.startswith(SPLIT))
    }


def _is_data(key: str) -> bool:
    return key.partition(".")[0] in DATA_SECTIONS or key == "evaluate.rules"
