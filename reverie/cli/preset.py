"""`reverie preset`: params.yaml from the defaults and a named set of changes."""

from pathlib import Path
from typing import Annotated

import typer

from reverie.workspace.extensions import load_own_algorithms


def preset(
    name: Annotated[str | None, typer.Argument(help="Leave out to list them.")] = None,
) -> None:
    """Set params.yaml to a preset, and say what changed. Your comments stay."""
    from reverie.workspace.presets import apply, available, find_preset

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
