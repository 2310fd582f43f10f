"""`evaluate.baseline`: a folder that holds a policy, or a git tag or commit whose run made one."""

import hashlib
import json
import os
from pathlib import Path

from ruamel.yaml import YAML

from reverie.runtime.errors import ReverieError
from reverie.workspace.git import ask_git

SHIPPED, USUAL = Path("data/policy"), Path("data/baseline")
FETCHED = Path("data/evaluate/baseline")
"""Where the stage `evaluate` puts the policy of a revision."""


def home() -> Path:
    """The workspace, also from the temporary copy that a queued experiment runs in."""
    return Path(os.environ.get("DVC_ROOT", ".")).resolve()


def commit_of(name: str) -> str | None:
    """None if the name is a path, or is no revision."""
    if os.path.lexists(name) or Path(name) == USUAL:
        return None
    asked = ("rev-parse", "--verify", "--quiet", "--end-of-options")
    if not (found := ask_git(*asked, f"{name}^{{commit}}", folder=home())):
        return None
    commit = found.decode().strip()
    if not commit.startswith(name) and not ask_git(*asked, f"refs/tags/{name}", folder=home()):
        raise ReverieError(
            f"{name} would be another baseline tomorrow, unnoticed. Name a tag, or its commit, "
            f"{commit[:12]}."
        )
    return commit


def folder_of(name: str) -> Path:
    return FETCHED if commit_of(name) else Path(name)


def baseline_hash(name: str) -> str | None:
    """As dvc.lock had it for `data/policy`. None for an empty folder, which is no baseline."""
    if commit := commit_of(name):
        lock = ask_git("cat-file", "blob", f"{commit}:./dvc.lock", folder=home()) or b"stages: {}"
        outs = YAML(typ="safe").load(lock)["stages"].get("evaluate", {}).get("outs", ())
        if not (found := [each["md5"] for each in outs if Path(each["path"]) == SHIPPED]):
            raise ReverieError(f"The baseline {name} has no policy in its dvc.lock.")
        return found[0]
    if not Path(name).is_dir():
        remedy = "Run `dvc pull`." if Path(f"{name}.dvc").exists() else "Try `git fetch --tags`."
        raise ReverieError(f"The baseline {name} is neither a folder nor a git revision. {remedy}")
    files = [file for file in sorted(Path(name).iterdir()) if not file.name.startswith(".")]
    own = {x.name: md5(x.read_bytes()) for x in files if x.suffix in (".json", ".safetensors")}
    return folder_hash(own) if files else None


def folder_hash(files: dict[str, str]) -> str:
    """DVC's, from the hash of each file by its relative path."""
    listing = [{"md5": digest, "relpath": name} for name, digest in sorted(files.items())]
    return f"{md5(json.dumps(listing).encode())}.dir"


def fetch(name: str, folder: Path) -> None:
    """A revision's policy, from DVC's cache or else its remote."""
    from dvc.api import DVCFileSystem
    from dvc.exceptions import DvcException

    try:
        files = DVCFileSystem(str(home()), rev=commit_of(name))
        files.get(SHIPPED.as_posix(), str(folder), recursive=True)
    except (DvcException, OSError) as error:
        raise ReverieError(
            f"The policy of {name} is in neither DVC's cache nor its remote ({error}). Whoever "
            "made it can run `dvc push --all-tags`, or `dvc push` at that commit."
        ) from None


def md5(content: bytes) -> str:
    return hashlib.md5(content, usedforsecurity=False).hexdigest()
