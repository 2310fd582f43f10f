"""A path to the logs that can be committed: relative, and within a queued experiment's reach."""

import os
from itertools import count
from pathlib import Path

MOST_PARENTS = 2
"""A queued experiment runs three folders below `.dvc`, and links the logs in at the same path."""


def path_for(logs: Path, workspace: Path) -> Path:
    """Logs that lie further away get a link in `data/logs`."""
    logs, workspace = _located(logs), workspace.resolve()
    if (direct := Path(os.path.relpath(logs, workspace))).parts.count("..") <= MOST_PARENTS:
        return direct
    for number in count(1):
        path = Path("data/logs", logs.name if number == 1 else f"{number}-{logs.name}")
        if not os.path.lexists(workspace / path) or (workspace / path).resolve() == logs.resolve():
            break
    return path


def bring_within_reach(logs: Path, workspace: Path) -> None:
    if not (path := workspace / path_for(logs, workspace)).exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.symlink_to(_located(logs))


def _located(logs: Path) -> Path:
    """If it is itself a link, as to the latest export, it stays one."""
    logs = logs.expanduser()
    return (logs.parent.resolve() / logs.name) if logs.is_symlink() else logs.resolve()
