"""The stage `link`, through which DVC sees what lies outside git: a simulator's package, and the
baseline.

Its outputs are links to those, in `.reverie/`, so it reruns when they change. It writes their
hashes to files in git, which a new clone has from the start, and the other stages depend on these.
It also gives a queued experiment's copy the logs and the baseline that git ignores.
"""

import os
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from reverie.runtime.writing import OWN, write
from reverie.workspace.baseline import baseline_hash, commit_of, home, md5

PACKAGE = Path(__file__).parent.parent
SOURCE = PACKAGE / "template" if (PACKAGE / "template").is_dir() else PACKAGE.parent
"""Of a workspace's files: the repository, or a wheel's copy of them."""
LINKS, HASHES = Path(".reverie"), Path("metrics/link")
INPUTS = {
    ("logs", "path"): "data/logs",
    ("evaluate", "baseline"): "data/baseline",
    ("behaviour", "policy"): "data/behaviour_policy",
}


def link(params: dict[str, Any]) -> None:
    for path in input_paths(params):
        in_a_copy = Path(os.path.normpath(path.absolute())).is_relative_to(home() / ".dvc/tmp")
        # A link above the copy outlives it, and may lead to last month's logs.
        if in_a_copy and (path.is_symlink() or not path.exists()) and (home() / path).exists():
            _point(path, home() / path)
    for usual in INPUTS.values():
        # DVC needs these to exist. An empty one would pass for what `dvc pull` has yet to bring.
        if not os.path.lexists(usual) and not Path(f"{usual}.dvc").exists():
            Path(usual).mkdir(parents=True)
        if Path(usual).is_dir() and not any(Path(usual).iterdir()):
            Path(usual, ".keep").touch()  # or DVC warns of it, again and again
    package, baseline = _simulator(params), str(_setting(params, "evaluate", "baseline"))
    _watch("simulator", package, code_hash(package) if package else None)
    _watch("baseline", None if commit_of(baseline) else Path(baseline), baseline_hash(baseline))


def input_paths(params: dict[str, Any]) -> list[Path]:
    return [Path(str(_setting(params, section, key))) for section, key in INPUTS]


def is_filled(path: Path) -> bool:
    """Whether an optional input is meant: DVC needs it to exist, so none is an empty folder."""
    return path.is_file() or any(not file.name.startswith(".") for file in path.glob("*"))


def code_hash(root: Path, skipping: str = "") -> str:
    """Of a file, or of a folder wherever it lies."""
    files = {file.relative_to(root).parts: file for file in (root, *root.rglob("*"))}
    listing = [
        (parts, md5(file.read_bytes().replace(b"\r\n", b"\n")))
        for parts, file in sorted(files.items())
        if file.is_file() and not {"__pycache__", ".DS_Store", skipping} & {*parts}
    ]
    return md5(repr(listing).encode())


def _watch(name: str, target: Path | None, digest: str | None) -> None:
    write(HASHES / f"{name}.md5", f"{digest or 'none'}\n", OWN)
    _point(LINKS / name, target if target else HASHES / f"{name}.md5")


def _simulator(params: dict[str, Any]) -> Path | None:
    """The package that `env.id` names before its colon."""
    package = str(_setting(params, "env", "id")).rpartition(":")[0].partition(".")[0]
    if not package.isidentifier() or package == "reverie" or not (found := find_spec(package)):
        return None
    place = Path(next(iter(found.submodule_search_locations or [str(found.origin)])))
    return place if place.exists() else None


def _setting(params: dict[str, Any], section: str, key: str) -> Any:
    """Whatever is wrong with it is for the stage that reads it to say."""
    return params[section].get(key) if isinstance(params.get(section), dict) else None


def _point(path: Path, target: Path) -> None:
    """If the target is itself a link, as to the latest export, it is followed anew each time."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)
    path.symlink_to(target.parent.resolve() / target.name)
