"""`reverie retrain`: next month's policy, and whether it should replace the live one."""

import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Annotated

import typer

from reverie.cli.policies import SHIPPED, load_policy
from reverie.report.results import Results
from reverie.report.story import Story
from reverie.runtime.errors import ReverieError

COPY = Path("data/baseline")


def retrain(
    live: Annotated[
        Path, typer.Argument(help="The folder of the policy that is in use, such as data/policy.")
    ],
) -> None:
    """Train on the logs as they now are, and compare with the live policy on the newest ones."""
    from reverie.policy.manifest import FILES, MANIFEST

    before = Results.of_workspace()
    baseline = Path(before.params["evaluate.baseline"])
    load_policy(live)
    if live.resolve() != baseline.resolve():
        if baseline != COPY:
            raise ReverieError(
                f"evaluate.baseline names {baseline}, a folder of yours. Give that folder, or set "
                f"it to {COPY}."
            )
        if (
            live.resolve() == SHIPPED.resolve()
            and before.metrics["evaluate"].get("replace_baseline") == "no"
        ):
            raise ReverieError(
                f"The last run said to keep the policy in {COPY}. Give that folder, or the one "
                "that you serve from."
            )
        baseline.mkdir(parents=True, exist_ok=True)
        for name in (*FILES, MANIFEST):
            (baseline / name).unlink(missing_ok=True)
            if (live / name).exists():
                shutil.copyfile(live / name, baseline / name)
    # DVC runs the stages with the first Python on the path.
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ.get('PATH', '')}"
    if subprocess.run(
        [sys.executable, "-m", "dvc", "repro"], env=os.environ | {"PATH": path}
    ).returncode:
        raise ReverieError(f"The pipeline failed. The live policy is safe in {baseline}.")
    print("", *Story(Results.of_workspace()).replacement, sep="\n")
    print(f"The new policy is in data/policy, and the live one in {baseline}.")
