"""The real `dvc` in a fresh clone, beside d3rlpy on the same data. Run it on an idle machine."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks import peer
from benchmarks.runs import ROOT, Run, publish

UPDATES = 10_000


def timed(command: str, folder: str) -> tuple[float, float]:
    """Seconds, and the peak resident gigabytes of the largest process."""
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    started = time.perf_counter()
    process = subprocess.Popen(command, shell=True, cwd=folder, env=os.environ | {"PATH": path})
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"`{command}` failed.")
    return time.perf_counter() - started, usage.ru_maxrss / 1e6


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(["git", "clone", "--quiet", ROOT, folder], check=True)
        commands = ["dvc repro --force", "dvc exp run -S algo.gamma=0.95"]
        ours = [timed(command, folder) for command in commands]
        timed("dvc metrics diff --md", folder)
        task = {"env": "CartPole-v1", "observe": [0, 2], "stack": 4}
        options = {"target_update_interval": 100, "learning_rate": 1e-3}
        theirs = peer.train(
            Run(Path(folder), {}),
            algorithm="DiscreteCQLConfig",
            updates=UPDATES,
            options=options,
            **task,
        )
    seconds = theirs["seconds"]
    rows = [
        [
            f"d3rlpy: one seed, {UPDATES:,} DiscreteCQL updates (it scores {theirs['return']:.0f})",
            f"{seconds:.0f} s",
            "1",
            "",
        ]
    ]
    for command, (taken, peak) in zip(commands, ours, strict=True):
        rows.append([f"`{command}`", f"{taken:.0f} s", f"{taken / seconds:.2f}", f"{peak:.2f} GB"])
    publish("performance.md", "pipeline", ["work", "time", "ratio", "peak memory"], rows)


if __name__ == "__main__":
    main()
