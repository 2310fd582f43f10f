"""A new version of a workspace's file, with the user's own edits kept."""

import tempfile
from io import BytesIO
from pathlib import Path

from ruamel.yaml import YAML

from reverie.workspace.git import ask_git, git


def with_own_lines(path: Path, ours: bytes) -> bytes:
    """For a list such as .gitignore. The user's lines come last, where they take precedence."""
    own = path.read_bytes()
    return b"\n".join([*(line for line in ours.splitlines() if line not in own.splitlines()), own])


def with_own_stages(path: Path, ours: bytes) -> bytes:
    """For dvc.yaml. Reverie's own stages must match its code, so edits to those do not stay."""
    yaml = YAML()
    pipeline, earlier = yaml.load(ours), yaml.load(path.read_bytes())
    stages = {k: x for k, x in earlier["stages"].items() if k not in pipeline["stages"]}
    first = yaml.load(_first_version(path))
    sections = {k: x for k, x in earlier.items() if k not in pipeline and x != first.get(k)}
    if not stages and not sections:
        return ours
    for name, stage in reversed(stages.items()):
        pipeline["stages"].insert(0, name, stage)
    pipeline.update(sections)
    yaml.dump(pipeline, text := BytesIO())
    return text.getvalue()


def with_own_edits(path: Path, ours: bytes) -> bytes | None:
    """A three-way merge, from the file as it was first committed. None if the two conflict."""
    with tempfile.TemporaryDirectory() as folder:
        base, new = Path(folder, "base"), Path(folder, "new")
        base.write_bytes(_first_version(path))
        new.write_bytes(ours)
        return ask_git("merge-file", "--stdout", path, base, new)


def _first_version(path: Path) -> bytes:
    first = git("log", "--format=%H", "--", path).split()[-1].decode()
    return git("show", f"{first}:./{path.as_posix()}")
