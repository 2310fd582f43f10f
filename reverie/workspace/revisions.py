"""Runs as git and DVC hold them."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from reverie.report.results import STAGES, Inputs, Results, dotted
from reverie.runtime.errors import ReverieError
from reverie.workspace.git import ask_git, git

CODE = ("reverie", "stages", "algorithms", "environments", "rules.py", "requirements-reverie.txt")


def read_runs(names: list[str]) -> list[Results]:
    """Branches, tags, commits or experiments. One alone is followed by the workspace."""
    workspace, commits = Results.of_workspace(), [*map(_resolve, names)]
    base, *others = map(_of_commit, names, commits)
    base = _with_inputs(base)
    if not others:
        return [base, _with_inputs(workspace, base, commits)]
    later = zip(others, commits[1:], strict=True)
    return [base, *(_with_inputs(run, base, [commits[0], commit]) for run, commit in later)]


def experiments_on(name: str) -> list[str]:
    """The names of the DVC experiments that started from a revision, oldest first."""
    commit = _resolve(name)
    references = _experiments(f"refs/exps/{commit[:2]}/{commit[2:]}")
    return [reference.rpartition("/")[2] for reference in references]


def _of_commit(name: str, commit: str) -> Results:
    shown = name[:7] if commit.startswith(name) else name
    return Results(shown, lambda path: ask_git("cat-file", "blob", f"{commit}:./{path}"))


def _with_inputs(
    run: Results, base: Results | None = None, commits: list[str] | None = None
) -> Results:
    """Code has not been run if git shows it to differ from the base's, and dvc.lock does not."""
    stages = run.parsed("dvc.lock").get("stages", {})
    read, made = (_hashes(stages, kind) for kind in ("deps", "outs"))
    sources = frozenset(read - made)
    ran_with = [
        dotted(stages.get(name, {}).get("params", {}).get("params.yaml", {})) for name in STAGES
    ]
    stale = sorted({k for each in ran_with for k, x in each.items() if run.params.get(k) != x})
    shared = sources & base.inputs.sources if base else ()
    if alike := {path for path, _ in shared if path.parts[0] in CODE}:
        listing = git("diff", "--name-only", "--relative", *commits or (), "--", *alike)
        stale += listing.decode().splitlines()
    logs = dict(read).get(Path(ran_with[0].get("logs.path") or ""))
    return replace(
        run, inputs=Inputs(logs, dict(made).get(Path("data/policy")), sources, (*stale,))
    )


def _hashes(stages: dict[str, Any], kind: str) -> set[tuple[Path, str]]:
    listed = (
        each for name in ("link", "embed", *STAGES) for each in stages.get(name, {}).get(kind, [])
    )
    return {(Path(each["path"]), each.get("md5")) for each in listed}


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
