"""`reverie refresh`: the installed version, in a workspace that an earlier one made."""

import shutil
from pathlib import Path
from typing import Annotated

import typer

from reverie.runtime.errors import ReverieError
from reverie.runtime.params import read_params
from reverie.workspace.extensions import load_own_algorithms
from reverie.workspace.git import git
from reverie.workspace.links import INPUTS, LINKS, PACKAGE
from reverie.workspace.template import LISTS, PIN, README, VENDORED, add_lines, template_files

PARAMS = Path("params.yaml")
USERS_OWN = (".dvc", "algorithms", "environments", "rules.py", "Dockerfile", str(README))
PLACEHOLDERS = {Path(folder, ".gitignore") for folder in INPUTS.values()}
"""Earlier workspaces tracked these, and `dvc add` refuses a folder with a tracked file in it."""


def refresh(
    vendor: Annotated[
        bool | None,
        typer.Option("--vendor/--pin", help="Change how the workspace holds Reverie."),
    ] = None,
) -> None:
    """Bring this workspace to the installed version. Its settings and results stay."""
    from reverie.workspace.params_file import revised

    params = read_params(PARAMS)
    vendor = Path("reverie/__init__.py").exists() if vendor is None else vendor
    files = template_files(vendor)
    if PACKAGE.resolve() == Path("reverie").resolve():
        raise ReverieError("This is the installed Reverie itself, so there is nothing to copy.")
    if changed := git("status", "--porcelain", "--untracked-files=normal", "--", ".").decode():
        raise ReverieError(f"Commit or stash these first, so that git can undo this:\n{changed}")
    tracked = {Path(name) for name in git("ls-files", "-z").decode().split("\0") if name}
    replaced = [path for path in files if path.parts[0] not in USERS_OWN and path.name not in LISTS]
    if unsaved := [str(path) for path in replaced if path.exists() and path not in tracked]:
        raise ReverieError(f"git ignores {unsaved[0]}, so it could not be restored. Move it away.")
    load_own_algorithms()
    files[PARAMS] = revised(params).encode()  # first, since it refuses an unknown key
    if _names_its_own_source(files.get(PIN)):
        del files[PIN]

    for path in _obsolete(tracked, vendor) - files.keys():
        path.unlink()
    for folder in VENDORED:
        _remove_if_only_caches(Path(folder))
    for path, content in files.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        if path in replaced or not path.exists():
            path.write_bytes(content)
        elif path.name in LISTS:
            add_lines(path, content)
    (LINKS / "linked").unlink(missing_ok=True)  # so that DVC makes the links again
    if changed := git("status", "--short", "--", ".").decode():
        print(f"{changed}Read `git diff`, run `dvc repro`, and commit.")
    else:
        print("The workspace already matches the installed version.")


def _obsolete(tracked: set[Path], vendor: bool) -> set[Path]:
    library = {path for path in tracked if path.parts[0] == "reverie"}
    if vendor:
        return library | tracked & {*PLACEHOLDERS, PIN}
    if not library:
        return set()
    copied = {path for path in template_files() if path.parts[0] in VENDORED}
    if own := sorted(path for path in tracked - copied if path.parts[0] == "stages"):
        raise ReverieError(f"{own[0]} needs the copy of the stages beside it. Leave out --pin.")
    return library | tracked & (PLACEHOLDERS | copied)


def _names_its_own_source(new: bytes | None) -> bool:
    """Whether the user has given this same version a URL, which a local install cannot know."""
    if new is None or b"--no-index" not in new or not PIN.exists():
        return False
    own = PIN.read_bytes()
    return own.startswith(new.splitlines()[0]) and b"--no-index" not in own


def _remove_if_only_caches(folder: Path) -> None:
    files = (path for path in folder.rglob("*") if not path.is_dir())
    if folder.is_dir() and all(path.suffix == ".pyc" for path in files):
        shutil.rmtree(folder)
