"""`reverie refresh`: the installed version, in a workspace that an earlier one made."""

import shutil
from pathlib import Path
from typing import Annotated

import typer

from reverie.runtime.errors import ReverieError
from reverie.runtime.writing import OWN, write_all
from reverie.workspace.extensions import load_own_algorithms
from reverie.workspace.git import git
from reverie.workspace.links import INPUTS, LINKS, PACKAGE
from reverie.workspace.merging import with_own_edits, with_own_lines, with_own_stages
from reverie.workspace.pin import PIN, pin
from reverie.workspace.template import LISTS, PIPELINE, README, VENDORED, template_files

PARAMS = Path("params.yaml")
USERS_OWN = (".dvc", "algorithms", "environments", "rules.py", str(README))
PLACEHOLDERS = {Path(folder, ".gitignore") for folder in INPUTS.values()}
"""Earlier workspaces tracked these, and `dvc add` refuses a folder with a tracked file in it."""


def refresh(
    vendor: Annotated[
        bool | None,
        typer.Option("--vendor/--pin", help="Change how the workspace holds Reverie."),
    ] = None,
) -> None:
    """Bring this workspace to the installed version. Its settings and results stay."""
    from reverie.workspace.migrations import migrated

    load_own_algorithms()
    params = migrated(PARAMS)  # first, since it refuses an unknown key
    vendor = Path("reverie/__init__.py").exists() if vendor is None else vendor
    files = template_files(vendor)
    if PACKAGE.resolve() == Path("reverie").resolve():
        raise ReverieError("This is the installed Reverie itself, so there is nothing to copy.")
    if changed := git("status", "--porcelain", "--untracked-files=normal", "--", ".").decode():
        raise ReverieError(f"Commit or stash these first, so that git can undo this:\n{changed}")
    tracked = {Path(name) for name in git("ls-files", "-z").decode().split("\0") if name}
    files = {k: x for k, x in files.items() if k.parts[0] not in USERS_OWN or not k.exists()}
    if unsaved := [str(path) for path in files if path.exists() and path not in tracked]:
        raise ReverieError(f"git ignores {unsaved[0]}, so it could not be restored. Move it away.")
    obsolete = _obsolete(tracked, vendor) - files.keys()

    merged = {path: _merged(path, content) for path, content in files.items()}
    write_all(merged | {PARAMS: params.encode()}, OWN)
    for path in obsolete:
        path.unlink()
    for folder in VENDORED:
        _remove_if_only_caches(Path(folder))
    for each in LINKS.glob("*"):
        each.unlink()  # so that DVC makes the links again
    if changed := git("status", "--short", "--", ".").decode():
        print(f"{changed}Read `git diff`, run `dvc repro`, and commit.")
    else:
        print("The workspace already matches the installed version.")


def _merged(path: Path, ours: bytes) -> bytes:
    if not path.exists() or path.parts[0] in VENDORED or path == PARAMS:
        return ours
    if path == PIN:
        pinned = pin(path.read_text(encoding="utf-8")).encode()
        if not pinned.startswith(ours.partition(b"\n")[0]):
            print(f"{PIN} keeps its URL. Point that at the commit that you have installed.")
        return pinned
    if path == PIPELINE:
        return with_own_stages(path, ours)
    if path.name in LISTS:
        return with_own_lines(path, ours)
    if (merged := with_own_edits(path, ours)) is None:
        print(f"{path} stays as you edited it. `reverie init` in a new folder shows today's.")
    return merged or path.read_bytes()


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


def _remove_if_only_caches(folder: Path) -> None:
    files = (path for path in folder.rglob("*") if not path.is_dir())
    if folder.is_dir() and all(path.suffix == ".pyc" for path in files):
        shutil.rmtree(folder)
