"""`reverie refresh`: the installed version's code, in a workspace that an earlier one made."""

import shutil
import tempfile
from pathlib import Path

from reverie.cli.extensions import load_own_algorithms
from reverie.cli.git import git
from reverie.cli.template import LISTS, PACKAGE, add_lines, template_files
from reverie.runtime.errors import ReverieError
from reverie.runtime.params import read_params

PARAMS = Path("params.yaml")
USERS_OWN = (".dvc", "algorithms", "environments", "rules.py", "Dockerfile")


def refresh() -> None:
    """Replace this workspace's code with the installed version's. Params keep their values."""
    from reverie.cli.params_file import update

    read_params(PARAMS)
    files = template_files()
    if PACKAGE.resolve() == Path("reverie").resolve():
        raise ReverieError("This is the installed Reverie itself, so there is nothing to copy.")
    if changed := git("status", "--porcelain", "--untracked-files=normal", "--", ".").decode():
        raise ReverieError(f"Commit or stash these first, so that git can undo this:\n{changed}")
    tracked = {Path(name) for name in git("ls-files", "-z").decode().split("\0")}
    replaced = [path for path in files if path.parts[0] not in USERS_OWN and path.name not in LISTS]
    if unsaved := [str(path) for path in replaced if path.exists() and path not in tracked]:
        raise ReverieError(f"git ignores {unsaved[0]}, so it could not be restored. Move it away.")

    load_own_algorithms()
    with tempfile.TemporaryDirectory() as drafts:
        files[PARAMS] = Path(shutil.copy(PARAMS, drafts))
        update(files[PARAMS], {})  # first, since it refuses a key that it does not know
        for path in tracked - files.keys():
            if path.parts[:1] == ("reverie",):
                path.unlink()
        for path, source in files.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            if path in replaced or not path.exists():
                shutil.copyfile(source, path)
            elif path.name in LISTS:
                add_lines(path, source)
    if changed := git("status", "--short", "--", ".").decode():
        print(f"{changed}Read `git diff`, run `dvc repro`, and commit.")
    else:
        print("The workspace already matches the installed version.")
