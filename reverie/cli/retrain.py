"""`reverie retrain`: next month's policy, and whether it should replace the live one."""

import os
import shutil
import subprocess
import sys
from itertools import count
from pathlib import Path
from typing import Annotated

import typer

from reverie.cli.inspect import PARAMS
from reverie.cli.policies import live_folder, load_policy
from reverie.reporting.results import Results
from reverie.reporting.story import Story
from reverie.runtime.errors import ReverieError
from reverie.runtime.writing import last_whole, writing_folder
from reverie.workspace.baseline import SHIPPED, USUAL, baseline_hash, commit_of, folder_of

RETIRED = Path("data/retired")


def retrain(
    live: Annotated[
        Path,
        typer.Argument(
            help="The policy that is in use: its folder, such as data/policy, or the git tag or "
            "commit that made it."
        ),
    ],
) -> None:
    """Train on the logs as they now are, and compare with the live policy on the newest ones."""
    from reverie.workspace.params_file import update

    before, name = Results.of_workspace(), live.as_posix()
    if commit_of(name):
        baseline_hash(name)  # which refuses a revision with no policy
    else:
        name = _keep_as_baseline(live, before)
    if name != before.params["evaluate.baseline"]:
        update(PARAMS, {"evaluate.baseline": name})
    if _dvc("repro"):
        raise ReverieError(f"The pipeline failed. The live policy is safe in {name}.")
    print("", *Story(Results.of_workspace()).replacement, sep="\n")
    print(f"The new policy is in {SHIPPED}, and the one that was live in {folder_of(name)}.")
    print(f"`reverie decide`, `serve` and `export` now use {live_folder()}.")
    print("To share this run, commit it and run `dvc push`.")


def _keep_as_baseline(live: Path, before: Results) -> str:
    """Returns the value of `evaluate.baseline`."""
    load_policy(live)
    baseline = before.params["evaluate.baseline"]
    if live.resolve() != folder_of(baseline).resolve():
        if not commit_of(baseline) and (Path(baseline) != USUAL or USUAL.is_symlink()):
            raise ReverieError(
                f"evaluate.baseline leads to {Path(baseline).resolve()}, a folder of yours. Give "
                f"that folder, or make it a plain {USUAL}."
            )
        kept = before.metrics["evaluate"].get("replace_baseline") == "no"
        if kept and live.resolve() == SHIPPED.resolve():
            raise ReverieError(
                f"The last run said to keep the policy in {baseline}. Give that, or the folder "
                "that you serve from."
            )
        _make_baseline(live)
        baseline = USUAL.as_posix()
    if Path(baseline) == USUAL and not USUAL.is_symlink() and _dvc("add", "--quiet", baseline):
        raise ReverieError(f"DVC could not track {USUAL}, so a clone would lack the baseline.")
    return baseline


def _dvc(*arguments: str) -> int:
    """DVC runs the stages with the first Python on the path."""
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ.get('PATH', '')}"
    command = [sys.executable, "-m", "dvc", *arguments]
    return subprocess.run(command, env=os.environ | {"PATH": path}).returncode


def _make_baseline(live: Path) -> None:
    """The policy that stood there may have no other copy, so it is retired first."""
    from reverie.policy.manifest import checksums, policy_files

    if policy_files(USUAL) and checksums(last_whole(USUAL)) != checksums(last_whole(live)):
        retired = next(RETIRED / str(n) for n in count(1) if not (RETIRED / str(n)).exists())
        _copy(USUAL, retired)
        print(f"The policy that stood in {USUAL} is kept in {retired}.")
    _copy(live, USUAL)


def _copy(source: Path, folder: Path) -> None:
    """Byte for byte: saving it anew would change its format, and the hash that a review shows."""
    from reverie.policy.manifest import policy_files

    with writing_folder(folder, policy_files(folder)) as draft:
        for name in policy_files(source):
            if (file := last_whole(source) / name).exists():
                shutil.copyfile(file, draft / name)
