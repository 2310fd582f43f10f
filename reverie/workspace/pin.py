"""`requirements-reverie.txt`: the Reverie that a workspace runs with."""

import re
from importlib.metadata import version
from pathlib import Path

from reverie.runtime.installation import origin

PIN = Path("requirements-reverie.txt")
REQUIREMENT = re.compile(r"^reverie(\[.*?\])? *(?:@ *(\S+)|==).*\n?", re.MULTILINE)
OUR_LINES = re.compile(r"^(# (Reverie \d|It came|For colleagues)|--no-index).*\n?", re.MULTILINE)


def pin(earlier: str = "") -> str:
    """The installed Reverie, as a requirement that can never bring another package of its name.

    The extras and other requirements of an `earlier` pin stay. So does its URL, if this copy was
    installed from a local path, which colleagues and CI could not follow.
    """
    source, found = origin(), REQUIREMENT.search(earlier)
    extras, url = found.groups("") if found else ("", "")
    heading = f"# Reverie {version('reverie')}. `reverie refresh` pins the one that is installed.\n"
    if source and source.path is None:
        requirement = f"reverie{extras} @ {source.address}\n"
    elif url:
        return earlier
    else:
        commit = f" (commit {source.commit})" if source and source.commit else ""
        requirement = (
            f"# It came from a local wheel or clone{commit}.\n"
            "# For colleagues and CI, replace the two lines below with: reverie @ git+URL@COMMIT\n"
            f"--no-index\nreverie{extras}=={version('reverie')}\n"
        )
    return heading + requirement + OUR_LINES.sub("", REQUIREMENT.sub("", earlier))
