"""Links in `.reverie/`, through which DVC sees code that lies outside the workspace.

They hold this machine's paths, so git ignores them. The stage `link` makes them in each clone, and
in the copy that a queued experiment runs in, which also lacks the logs and the baseline.
"""

import os
from importlib.util import find_spec
from pathlib import Path
from typing import Any

PACKAGE = Path(__file__).parent.parent
SOURCE = PACKAGE / "template" if (PACKAGE / "template").is_dir() else PACKAGE.parent
"""Of a workspace's files: the repository, or a wheel's copy of them."""
LINKS, CONSTANT = Path(".reverie"), PACKAGE / "__init__.py"
INPUTS = {
    ("logs", "path"): "data/logs",
    ("evaluate", "baseline"): "data/baseline",
    ("behaviour", "policy"): "data/behaviour_policy",
}


def link(params: dict[str, Any]) -> None:
    targets = {"library": PACKAGE, "stages": SOURCE / "stages", "linked": CONSTANT}
    for name, target in (targets | {"simulator": _simulator(params)}).items():
        _point(LINKS / name, target)
    home = Path(os.environ.get("DVC_ROOT", ".")).resolve()
    for path in input_paths(params):
        in_a_copy = Path(os.path.normpath(path.absolute())).is_relative_to(home / ".dvc/tmp")
        if in_a_copy and not path.exists() and (home / path).exists():
            _point(path, home / path)
    for usual in INPUTS.values():
        # DVC needs these to exist. An empty one would pass for what `dvc pull` has yet to bring.
        if not os.path.lexists(usual) and not Path(f"{usual}.dvc").exists():
            Path(usual).mkdir(parents=True)
        if Path(usual).is_dir() and not any(Path(usual).iterdir()):
            Path(usual, ".keep").touch()  # or DVC warns of it, again and again


def input_paths(params: dict[str, Any]) -> list[Path]:
    return [Path(str(_setting(params, section, key))) for section, key in INPUTS]


def _simulator(params: dict[str, Any]) -> Path:
    """The package that `env.id` names before its colon."""
    package = str(_setting(params, "env", "id")).rpartition(":")[0].partition(".")[0]
    if not package.isidentifier() or package == "reverie" or not (found := find_spec(package)):
        return CONSTANT
    return Path(next(iter(found.submodule_search_locations or [found.origin or str(CONSTANT)])))


def _setting(params: dict[str, Any], section: str, key: str) -> Any:
    """Whatever is wrong with it is for the stage that reads it to say."""
    return params[section].get(key) if isinstance(params.get(section), dict) else None


def _point(path: Path, target: Path) -> None:
    if path.resolve() != target.resolve():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.unlink(missing_ok=True)
        path.symlink_to(target.resolve())
