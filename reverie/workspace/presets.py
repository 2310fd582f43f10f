"""Presets: named sets of changes to the default params.

A *task* names its data. A *recipe* does not, and says only how to learn from the user's.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from reverie.reporting.results import dotted
from reverie.runtime.errors import ReverieError, suggestion
from reverie.runtime.params import read_params
from reverie.workspace.git import ask_git
from reverie.workspace.links import SOURCE
from reverie.workspace.params_file import flatten, update

DATA = ("env.", "observe", "collect.", "logs.", "limits", "evaluate.rules")
SPLIT = "collect.split."
PERSONAL = ("seed", "device", "tensorboard", "cluster.", "evaluate.")
"""No preset resets these, unless they are data or an earlier preset set them."""


def available() -> dict[str, Path]:
    """Those that came with Reverie, and the workspace's own, which take precedence."""
    files = [*(SOURCE / "presets").glob("*.yaml"), *Path("presets").glob("*.yaml")]
    return dict(sorted({file.stem: file for file in files}.items()))


def find_preset(name: str) -> Path:
    if name not in (presets := available()):
        raise ReverieError(f"There is no preset {name}. {suggestion(name, presets)}")
    return presets[name]


def apply(preset_file: Path, params_file: Path) -> list[str]:
    """Returns a line for each value that changed."""
    preset, current = read_params(preset_file), flatten(read_params(params_file))
    named, own = dotted(preset), _users_own(current)
    is_task = any(key.startswith(DATA) and not key.startswith(SPLIT) for key in named)

    def stays(key: str) -> bool:
        if key.startswith(DATA):
            return not is_task and key not in named
        return key.startswith(PERSONAL) and key in own and key not in named

    changes = {key: value for key, value in flatten(preset).items() if not stays(key)}
    # The rest can be typed again from what is printed. These may be an afternoon's work.
    at_risk = [key for key in own if key.startswith(("logs.", "limits", "evaluate.rules"))]
    _refuse_to_lose([key for key in at_risk if key in changes], current, params_file)
    return update(params_file, changes)


def auto_unless_tuned(params_file: Path) -> dict[str, Any]:
    """The recipe auto's values, if every setting that a recipe would reset is at its default.

    A split that the user has set stays.
    """
    defaults, current = flatten({}), flatten(read_params(params_file))
    changed = {key for key, value in current.items() if value != defaults.get(key)}
    if not all(key.startswith(DATA + PERSONAL) for key in changed):
        return {}
    auto = flatten(read_params(available()["auto"]))
    own_split = any(key.startswith(SPLIT) for key in changed)
    return {
        key: value
        for key, value in auto.items()
        if value != defaults[key] and not (own_split and key.startswith(SPLIT))
    }


def _users_own(values: Mapping[str, Any]) -> list[str]:
    """The keys whose values are neither the default nor any preset's."""
    known = [flatten({}), *(dotted(read_params(file)) for file in available().values())]
    return [
        key
        for key, value in values.items()
        if not any(key in each and each[key] == value for each in known)
    ]


def _refuse_to_lose(keys: list[str], current: Mapping[str, Any], params_file: Path) -> None:
    if not keys:
        return
    text = ask_git("show", f"HEAD:./{params_file.name}", folder=params_file.parent)
    committed = flatten(YAML(typ="safe").load(text or "{}"))
    if unsaved := [key for key in keys if current[key] != committed[key]]:
        raise ReverieError(
            f"This preset has data of its own, and would reset {', '.join(unsaved)}, which git "
            f"does not hold. Commit {params_file.name} first."
        )
