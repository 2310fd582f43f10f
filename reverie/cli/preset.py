"""`reverie preset`: params.yaml from the defaults and a named set of changes."""

from pathlib import Path
from typing import Annotated, Any

import typer

from reverie.cli.extensions import load_own_algorithms
from reverie.cli.template import SOURCE
from reverie.runtime.errors import ReverieError, suggestion
from reverie.runtime.params import read_params

DATA_SECTIONS = ("env", "observe", "collect", "logs")
"""A preset that sets none of these is a recipe, and keeps the user's."""


def preset(
    name: Annotated[str | None, typer.Argument(help="Leave out to list them.")] = None,
) -> None:
    """Rewrite params.yaml from the defaults and a preset, and say what changed."""
    if name is None:
        for known, file in available().items():
            heading = file.read_text(encoding="utf-8").partition("\n")[0]
            print(f"{known:18}{heading.lstrip('# ')}")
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
    from reverie.cli.params_file import flatten, rewrite  # imports torch, which `--help` need not

    wanted, current = read_params(preset_file), read_params(params_file)
    if wanted.keys().isdisjoint(DATA_SECTIONS):
        wanted |= {section: current[section] for section in DATA_SECTIONS if section in current}
    return rewrite(params_file, flatten({"cluster": current.get("cluster")} | wanted))


def auto_unless_tuned(params_file: Path) -> dict[str, Any]:
    """The recipe auto's values, if every setting that a recipe would reset is at its default."""
    from reverie.cli.params_file import flatten

    kept = (*DATA_SECTIONS, "cluster")

    def recipe(file: Path) -> dict[str, Any]:
        return flatten({k: v for k, v in read_params(file).items() if k not in kept})

    defaults, auto = flatten({}), recipe(available()["auto"])
    return (
        {k: v for k, v in auto.items() if v != defaults[k]}
        if recipe(params_file) == defaults
        else {}
    )
