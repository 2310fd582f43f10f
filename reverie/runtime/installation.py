"""Where this copy of Reverie came from. On a package index, its name is someone else's."""

import json
from importlib.metadata import PackageNotFoundError, distribution, requires
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit
from urllib.request import url2pathname


class Origin(NamedTuple):
    address: str
    """What pip takes after `reverie @`, with the commit if there is one, and no credentials."""
    path: Path | None
    """Of a clone or a wheel on this machine, from which nobody else can install."""
    commit: str | None
    editable: bool


def origin() -> Origin | None:
    """As the installer recorded it. None if it came from an index, or was never installed."""
    try:
        record = json.loads(distribution("reverie").read_text("direct_url.json") or "{}")
    except PackageNotFoundError:
        return None
    if "url" not in record:
        return None
    url, source = urlsplit(record["url"]), record.get("vcs_info", {})
    # A token may stand for the user, or in the query. Only SSH needs a user's name.
    user = f"{url.username}@" if url.scheme == "ssh" and url.username else ""
    address = f"{url.scheme}://{user}{url.netloc.rpartition('@')[2]}{url.path}"
    if source:
        address = f"{source['vcs']}+{address}@{source['commit_id']}"
    if "subdirectory" in record:
        address += f"#subdirectory={record['subdirectory']}"
    path = Path(url2pathname(url.path)) if url.scheme == "file" else None
    editable = record.get("dir_info", {}).get("editable", False)
    return Origin(address, path, source.get("commit_id"), editable)


def install_command(extra: str) -> str:
    """How to add an extra to this copy. Where its source is gone, by the extra's own packages."""
    source = origin()
    if source and source.editable:
        return f'pip install --editable "{source.path}[{extra}]"'
    if source and (source.path is None or source.path.exists()):
        return f'pip install "reverie[{extra}] @ {source.address}"'
    try:
        needs = [each.partition(";") for each in requires("reverie") or ()]
    except PackageNotFoundError:
        needs = []
    packages = [f'"{name.strip()}"' for name, _, marker in needs if f"'{extra}'" in marker]
    return "pip install " + (" ".join(packages) or f'".[{extra}]"  # in a clone of Reverie')
