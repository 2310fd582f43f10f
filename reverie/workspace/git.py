"""Running git."""

import os
import re
import shutil
import subprocess
from pathlib import Path

from reverie.runtime.errors import ReverieError


def git(*arguments: str | Path, folder: Path = Path()) -> bytes:
    """What it prints."""
    done = _run(arguments, folder)
    if done.returncode:
        said = (done.stderr or done.stdout).decode(errors="replace").strip()
        raise ReverieError(f"git failed in {folder.absolute()}: {said}")
    return done.stdout


def ask_git(*arguments: str | Path, folder: Path = Path()) -> bytes | None:
    """What it prints, or None if it fails."""
    done = _run(arguments, folder)
    return None if done.returncode else done.stdout


def keep_out_of_git(path: Path, folder: Path = Path()) -> None:
    """Have git ignore a path within the folder. Each clone adds it to its own list."""
    located, folder = path.absolute().parent.resolve() / path.name, folder.resolve()
    asked = ("rev-parse", "--show-toplevel", "--git-path", "info/exclude")
    if not shutil.which("git") or not (answer := ask_git(*asked, folder=folder)):
        return
    top, listing = (folder / line for line in os.fsdecode(answer).splitlines())
    if top not in located.parents or folder.is_relative_to(located):
        return
    if ask_git("check-ignore", "--no-index", "--", located, folder=folder) is None:
        pattern = re.sub(r"([][*?\\ ])", r"\\\1", located.relative_to(top).as_posix())
        listing.parent.mkdir(exist_ok=True)
        with listing.open("a", encoding="utf-8") as file:
            file.write(f"\n/{pattern}\n")


def _run(arguments: tuple[str | Path, ...], folder: Path) -> subprocess.CompletedProcess[bytes]:
    try:
        return subprocess.run(["git", "-C", folder, *arguments], capture_output=True, check=False)
    except FileNotFoundError:
        raise ReverieError("This needs git, which is not on the path. Install it.") from None
