"""`reverie retrain`: next month's policy, and whether it should replace the live one."""

import os
import shutil
import subprocess
import sys
from itertools import count
from pathlib import Path
from typing import Annotated

import typer

from reverie.cli.policies import BASELINE, SHIPPED, live_folder, load_policy
from reverie.report.results import Results
from reverie.report.story import Story
from reverie.runtime.errors import ReverieError
from reverie.runtime.writing import last_whole, writing_folder

RETIRED = Path("data/retired")


def retrain(
    live: Annotated[
        Path, typer.Argument(help="The folder of the policy that is in use, such as data/policy.")
    ],
) -> None:
    """Train on the logs as they now are, and compare with the live policy on the newest ones."""
    before = Results.of_workspace()
    baseline = Path(before.params["evaluate.baseline"])
    load_policy(live)
    if live.resolve() != baseline.resolve():
        if baseline != BASELINE or baseline.is_symlink():
            raise ReverieError(
                f"evaluate.baseline leads to {baseline.resolve()}, a folder of yours. Give that "
                f"folder, or make it a plain {BASELINE}."
            )
        if (
            live.resolve() == SHIPPED.resolve()
            and before.metrics["evaluate"].get("replace_baseline") == "no"
        ):
            raise ReverieError(
                f"The last run said to keep the policy in {BASELINE}. Give that folder, or the one "
                "that you serve from."
            )
        _make_baseline(live)
    # DVC runs the stages with the first Python on the path.
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ.get('PATH', '')}"
    if subprocess.run(
        [sys.executable, "-m", "dvc", "repro"], env=os.environ | {"PATH": path}
    ).returncode:
        raise ReverieError(f"The pipeline failed. The live policy is safe in {baseline}.")
    print("", *Story(Results.of_workspace()).replacement, sep="\n")
    print(f"The new policy is in {SHIPPED}, and the one that was live in {baseline}.")
    print(f"`reverie decide`, `serve` and `export` now use {live_folder()}.")


def _make_baseline(live: Path) -> None:
    """The policy that stood there may have no other copy, so it is retired first."""
    from reverie.policy.manifest import checksums, policy_files

    if policy_files(BASELINE) and checksums(last_whole(BASELINE)) != checksums(last_whole(live)):
        retired = next(RETIRED / str(n) for n in count(1) if not (RETIRED / str(n)).exists())
        _copy(BASELINE, retired)
        print(f"The policy that stood in {BASELINE} is kept in {retired}.")
    _copy(live, BASELINE)


def _copy(source: Path, folder: Path) -> None:
    """Byte for byte: saving it anew would change its format, and the hash that a review shows."""
    from reverie.policy.manifest import policy_files

    with writing_folder(folder, policy_files(folder)) as draft:
        for name in policy_files(source):
            if (file := last_whole(source) / name).exists():
                shutil.copyfile(file, draft / name)
