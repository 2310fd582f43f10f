"""Runs as git and DVC hold them."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from reverie.reporting.results import Inputs, Results
from reverie.runtime.errors import ReverieError
from reverie.workspace.baseline import SHIPPED
from reverie.workspace.git import ask_git, git
from reverie.workspace.staleness import Lock, edited, mismatches, replaced_logs, rewritten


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


def _with_inputs(run: Results, base: Results | None = None, commits: Sequence[str] = ()) -> Results:
    """`commits` are the base's and the run's, or the base's alone if the run is the workspace.

    A source that has the base's hash must be the base's in git too, and any other must
    have the hash that the lock gives it.
    """
    lock = Lock.of(run)
    stale = [*mismatches(run, lock)]
    if base is not None:
        stale += edited(run, lock.sources & base.inputs.sources, [*commits])
        own = commits[1] if len(commits) > 1 else None
        stale += rewritten(run, lock, lock.sources - base.inputs.sources, own)
        stale += [] if own else replaced_logs(run)
    logs = dict(lock.read).get(Path(run.params.get("logs.path") or ""))
    made = logs, dict(lock.made).get(SHIPPED), frozenset(lock.sources), (*dict.fromkeys(stale),)
    return replace(run, inputs=Inputs(*made))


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
