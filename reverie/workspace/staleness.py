"""Whether a run's results are those of its params, code and data, by what dvc.lock records."""

import json
import os
import subprocess
import sys
from collections.abc import Collection, Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

from reverie.reporting.results import STAGES, Results, dotted
from reverie.workspace.baseline import folder_hash, md5
from reverie.workspace.git import git
from reverie.workspace.links import HASHES, is_filled

Hashes = set[tuple[Path, str]]
UNHASHED = {"__pycache__", ".DS_Store", ".keep"}
"""As in .dvcignore."""


class Lock(NamedTuple):
    params: list[dict[str, Any]]
    """What each stage read of params.yaml."""
    read: Hashes
    made: Hashes
    sizes: dict[Path, int]
    """How many files each folder held when it was read."""

    @classmethod
    def of(cls, run: Results) -> "Lock":
        listed = run.parsed("dvc.lock").get("stages", {})
        stages = [listed[name] for name in ("link", "embed", *STAGES) if name in listed]
        read, made = (
            {(Path(x["path"]), x.get("md5")) for stage in stages for x in stage.get(kind, [])}
            for kind in ("deps", "outs")
        )
        deps = (each for stage in stages for each in stage.get("deps", []))
        sizes = {Path(each["path"]): each["nfiles"] for each in deps if "nfiles" in each}
        return cls([x.get("params", {}).get("params.yaml", {}) for x in stages], read, made, sizes)

    @property
    def sources(self) -> Hashes:
        """The code and the data that no stage makes."""
        outputs = {path for path, _ in self.made if path.parts[0] != "metrics"}
        return {(path, md5) for path, md5 in self.read if path not in outputs}


def mismatches(run: Results, lock: Lock) -> Iterator[str]:
    """The params and files of a revision that are not as its own lock has them."""
    if not lock.made:
        yield "dvc.lock"
    for each in lock.params:
        then, within = dotted(each), tuple(f"{section}." for section in each)
        now = {key: x for key, x in run.params.items() if f"{key}.".startswith(within)}
        yield from (key for key in then | now if then.get(key) != now.get(key))
    made = dict(lock.made)
    for path, digest in sorted(lock.made):
        is_result = path.parts[0] == "metrics" and path.suffix in (".json", ".csv")
        if is_result and md5(run.read(path.as_posix()) or b"") != digest:
            yield f"dvc.lock's {path.as_posix()}"
    for path, digest in sorted(lock.read):
        if made.get(path, digest) != digest:
            yield f"dvc.lock's {path.as_posix()}"
        tracked = run.parsed(f"{path.as_posix()}.dvc").get("outs", [{}])
        if tracked[0].get("md5", digest) != digest:
            yield f"{path.as_posix()}.dvc"


def edited(run: Results, sources: Hashes, commits: list[str]) -> list[str]:
    """The files among these sources that git shows to have changed.

    Of data that DVC tracks, git shows only the `.dvc` file, which may be a whole folder's.
    """
    paths = _within_workspace(sources)
    tracked = [folder for path in paths for folder in path.parents[:-1]]
    if HASHES / "baseline.md5" in paths:
        tracked += _within_workspace({(Path(run.params.get("evaluate.baseline") or "/"), "")})
    pointers = {f"{path.as_posix()}.dvc" for path in tracked}
    return _listed(paths, "diff", "--name-only", "--relative", *commits) + _listed(
        pointers, "diff", "--name-only", "--relative", "--diff-filter=M", *commits
    )


def rewritten(run: Results, lock: Lock, sources: Hashes, commit: str | None) -> Iterator[str]:
    """The code among these sources that is not what was run. With no commit, it is the workspace's.

    A folder with files that git ignores cannot be hashed again, and is passed over.
    """
    asked = ("ls-files", "--cached", "--others", "--exclude-standard")
    logs, digests = Path(run.params.get("logs.path") or ""), dict(sources)
    for path in sorted({*_within_workspace(sources)} - {logs}):
        names = _listed([path], *(("ls-tree", "-r", "--name-only", commit) if commit else asked))
        files = {
            Path(name).relative_to(path).as_posix(): md5(content)
            for name in names
            if not UNHASHED & {*Path(name).parts} and (content := run.read(name)) is not None
        }
        is_whole = len(files) >= lock.sizes.get(path, 1)
        if is_whole and files.get(".", folder_hash(files)) != digests[path]:
            yield path.as_posix()


def _within_workspace(sources: Hashes) -> list[Path]:
    return [path for path, _ in sources if not path.is_absolute() and ".." not in path.parts]


def _listed(paths: Collection[Path | str], *command: str) -> list[str]:
    if not paths:
        return []
    listing = git("--literal-pathspecs", command[0], "-z", *command[1:], "--", *paths)
    return os.fsdecode(listing).split("\0")[:-1]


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
