"""Whether a run's results are those of its params, code and data, by what dvc.lock records."""

import hashlib
import json
import subprocess
import sys
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

from reverie.reporting.results import STAGES, Results, dotted
from reverie.workspace.git import git
from reverie.workspace.links import is_filled

Hashes = set[tuple[Path, str]]


class Lock(NamedTuple):
    params: list[dict[str, Any]]
    """By stage, and then by dotted key."""
    read: Hashes
    made: Hashes

    @classmethod
    def of(cls, run: Results) -> "Lock":
        listed = run.parsed("dvc.lock").get("stages", {})
        stages = [listed[name] for name in ("link", "embed", *STAGES) if name in listed]
        read, made = (
            {(Path(x["path"]), x.get("md5")) for stage in stages for x in stage.get(kind, [])}
            for kind in ("deps", "outs")
        )
        return cls([dotted(x.get("params", {}).get("params.yaml", {})) for x in stages], read, made)

    @property
    def sources(self) -> Hashes:
        """The code and the data that no stage makes."""
        outputs = {path for path, _ in self.made if path.parts[0] != "metrics"}
        return {(path, md5) for path, md5 in self.read if path not in outputs}


def mismatches(run: Results, lock: Lock) -> Iterator[str]:
    """The params and files of a revision that are not as its own lock has them."""
    if not lock.made:
        yield "dvc.lock"
    yield from (k for each in lock.params for k, x in each.items() if run.params.get(k) != x)
    made = dict(lock.made)
    for path, md5 in sorted(lock.made):
        if path.parts[0] == "metrics" and path.suffix in (".json", ".csv"):
            content = run.read(path.as_posix()) or b""
            if hashlib.md5(content, usedforsecurity=False).hexdigest() != md5:
                yield f"dvc.lock's {path.as_posix()}"
    for path, md5 in sorted(lock.read):
        if made.get(path, md5) != md5:
            yield f"dvc.lock's {path.as_posix()}"
        tracked = run.parsed(f"{path.as_posix()}.dvc").get("outs", [{}])
        if tracked[0].get("md5", md5) != md5:
            yield f"{path.as_posix()}.dvc"


def edited(sources: Hashes, commits: list[str]) -> list[str]:
    """The files among these sources that git shows to have changed."""
    paths = [
        path.as_posix() for path, _ in sources if not path.is_absolute() and ".." not in path.parts
    ]
    if not paths:
        return []
    listing = git(
        "--literal-pathspecs", "diff", "--name-only", "--relative", *commits, "--", *paths
    )
    return listing.decode().splitlines()


def replaced_logs(run: Results) -> list[str]:
    """Logs that git ignores can be checked only in the workspace, and DVC knows best how."""
    logs = Path(run.params.get("logs.path") or "")
    if not (is_filled(logs) and Path("dvc.yaml").exists() and find_spec("dvc")):
        return []
    asked = [sys.executable, "-m", "dvc", "status", "--json", "collect"]
    status = json.loads(subprocess.run(asked, capture_output=True, check=False).stdout or "{}")
    changes = (each for each in status.get("collect", ()) if isinstance(each, dict))
    changed = {Path(name) for each in changes for name in each.get("changed deps", ())}
    return [logs.as_posix()] * (logs in changed)
