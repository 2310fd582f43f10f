"""Running git."""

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


def _run(arguments: tuple[str | Path, ...], folder: Path) -> subprocess.CompletedProcess[bytes]:
    try:
        return subprocess.run(["git", "-C", folder, *arguments], capture_output=True, check=False)
    except FileNotFoundError:
        raise ReverieError("This needs git, which is not on the path. Install it.") from None
