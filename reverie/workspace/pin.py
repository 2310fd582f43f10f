"""`requirements-reverie.txt`: the Reverie that a workspace runs with."""

import re
from importlib.metadata import version
from pathlib import Path

from reverie.runtime.errors import ReverieError
from reverie.runtime.installation import origin
from reverie.workspace.links import PACKAGE, SOURCE, code_hash

PIN = Path("requirements-reverie.txt")
REQUIREMENT = re.compile(r"^reverie(\[.*?\])? *(?:@ *(\S+)|==).*\n?", re.MULTILINE)
HASH = re.compile(r"^# Its code has the hash (\w+).*\n?", re.MULTILINE)
OUR_LINES = re.compile(
    r"^(# (Reverie \d|Its code|It came|For colleagues)|--no-index).*\n?", re.MULTILINE
)


def pin(earlier: str = "") -> str:
    """The installed Reverie, as a requirement that can never bring another package of its name.

    The extras and other requirements of an `earlier` pin stay. So does its URL, if this copy was
    installed from a local path, which colleagues and CI could not follow.
    """
    source, found = origin(), REQUIREMENT.search(earlier)
    extras, url = found.groups("") if found else ("", "")
    heading = f"# Reverie {version('reverie')}. `reverie refresh` pins the one that is installed.\n"
    hashed = f"# Its code has the hash {_installed_hash()}.\n"
    if source and source.path is None:
        requirement = f"reverie{extras} @ {source.address}\n"
    elif url:
        return HASH.sub(hashed, earlier) if HASH.search(earlier) else hashed + earlier
    else:
        commit = f" (commit {source.commit})" if source and source.commit else ""
        requirement = (
            f"# It came from a local wheel or clone{commit}.\n"
            "# For colleagues and CI, replace the two lines below with: reverie @ git+URL@COMMIT\n"
            f"--no-index\nreverie{extras}=={version('reverie')}\n"
        )
    return heading + hashed + requirement + OUR_LINES.sub("", REQUIREMENT.sub("", earlier))


def check_pin() -> None:
    """dvc.lock knows Reverie's code by the pin alone, so no other code may run a stage."""
    text, source = PIN.read_text(encoding="utf-8"), origin()
    hashed, commit = HASH.search(text), re.search(r"^reverie.*@([0-9a-f]{7,40})\b", text, re.M)
    moved = commit and source and source.commit and not source.commit.startswith(commit[1])
    if moved or not hashed or hashed[1] != _installed_hash():
        raise ReverieError(
            f"the installed Reverie is not the one that {PIN} names. Run `pip install "
            f"--force-reinstall --no-deps -r {PIN}`, or `reverie refresh` to pin the installed one."
        )


def _installed_hash() -> str:
    return code_hash(PACKAGE, skipping="template")[:8] + code_hash(SOURCE / "stages")[:8]
