"""One run's params, metrics and tables, from the workspace or from a git revision."""

import csv
import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, Self

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from reverie.cli.git import ask_git, git
from reverie.runtime.errors import ReverieError

STAGES = ("collect", "world_model", "imitator", "train", "evaluate")
OPTIONAL_STAGES = ("behaviour", "finetune")
CODE = ("reverie", "stages", "algorithms", "environments", "rules.py")


@dataclass(frozen=True)
class Results:
    name: str
    read: Callable[[str], bytes | None]
    """A file by its path in the workspace, or None if there is none."""
    commit: str | None = None

    @classmethod
    def of_workspace(cls) -> Self:
        if not Path("params.yaml").exists():
            raise ReverieError("There is no params.yaml here. Run this in a Reverie workspace.")
        return cls("workspace", lambda p: Path(p).read_bytes() if Path(p).is_file() else None)

    @classmethod
    def of_revision(cls, name: str) -> Self:
        """A branch, a tag, a commit, or the name of a DVC experiment."""
        commit = _resolve(name)
        shown = name[:7] if commit.startswith(name) else name
        return cls(shown, lambda path: ask_git("cat-file", "blob", f"{commit}:./{path}"), commit)

    @cached_property
    def params(self) -> dict[str, Any]:
        """By dotted key."""
        return dotted(self.parsed("params.yaml"))

    @cached_property
    def metrics(self) -> dict[str, dict[str, Any]]:
        """By stage. One that has not run, or is switched off, has none."""
        stages = [*STAGES, *(name for name in OPTIONAL_STAGES if self.params.get(f"{name}.run"))]
        found = {name: self.parsed(f"metrics/{name}.json") for name in stages}
        return {name: found.get(name, {}) for name in STAGES + OPTIONAL_STAGES}

    def table(self, path: str) -> list[dict[str, str]]:
        text = (self.read(f"metrics/{path}.csv") or b"").decode(errors="replace")
        rows = list(csv.DictReader(text.splitlines(keepends=True)))
        if any(None in row or None in row.values() for row in rows):
            raise ReverieError(
                f"metrics/{path}.csv in {self.name} cannot be read: its rows differ in length."
            )
        return rows

    @property
    def logs_hash(self) -> str | None:
        """Of the files that `collect` last read."""
        path = self._ran_with("collect").get("logs.path")
        return self._hashes("collect", "deps").get(Path(path or ""))

    @property
    def policy_hash(self) -> str | None:
        return self._hashes("evaluate", "outs").get(Path("data/policy"))

    @property
    def not_yet_run(self) -> list[str]:
        """The params that have changed since the metrics were made."""
        ran_with = [item for stage in STAGES for item in self._ran_with(stage).items()]
        return sorted({key for key, value in ran_with if self.params.get(key) != value})

    def code_not_yet_run(self, base: Self) -> list[str]:
        """The files that git shows to differ from a revision's, though dvc.lock does not."""
        alike = {
            path
            for stage in STAGES
            for path, _ in self._hashes(stage, "deps").items() & base._hashes(stage, "deps").items()
            if path.parts[0] in CODE
        }
        if not alike:
            return []
        commits = [each.commit for each in (base, self) if each.commit]
        return (
            git("diff", "--name-only", "--relative", *commits, "--", *alike).decode().splitlines()
        )

    def _hashes(self, stage: str, kind: Literal["deps", "outs"]) -> dict[Path, str]:
        listed = self._locked.get(stage, {}).get(kind, [])
        return {Path(each["path"]): each.get("md5") for each in listed}

    @cached_property
    def _locked(self) -> dict[str, Any]:
        return self.parsed("dvc.lock").get("stages", {})

    def _ran_with(self, stage: str) -> dict[str, Any]:
        return dotted(self._locked.get(stage, {}).get("params", {}).get("params.yaml", {}))

    def parsed(self, path: str) -> dict[str, Any]:
        text = self.read(path) or b"{}"
        try:
            content = json.loads(text) if path.endswith(".json") else YAML(typ="safe").load(text)
            if not isinstance(content, dict):
                raise ValueError("it does not map names to values")
        except (ValueError, YAMLError) as error:
            raise ReverieError(f"{path} in {self.name} cannot be read: {error}") from None
        return content


def experiments_on(name: str) -> list[str]:
    """The names of the DVC experiments that started from a revision, oldest first."""
    commit = _resolve(name)
    references = _experiments(f"refs/exps/{commit[:2]}/{commit[2:]}")
    return [reference.rpartition("/")[2] for reference in references]


def dotted(nested: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in nested.items():
        if isinstance(value, Mapping):
            flat |= dotted(value, f"{prefix}{key}.")
        else:
            flat[f"{prefix}{key}"] = value
    return flat


def _resolve(name: str) -> str:
    experiments = [each for each in _experiments("refs/exps") if each.endswith(f"/{name}")]
    for candidate in [name, *reversed(experiments)]:
        if commit := ask_git(
            "rev-parse", "--verify", "--end-of-options", f"{candidate}^{{commit}}"
        ):
            return commit.decode().strip()
    raise ReverieError(
        f"{name} is neither a git revision nor an experiment. See `git log` and `dvc exp list`."
    )


def _experiments(under: str) -> list[str]:
    return (
        git("for-each-ref", "--sort=committerdate", "--format=%(refname)", under).decode().split()
    )
