"""Other libraries, each run in an environment of its own, since they pin old Gymnasiums."""

import json
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from subprocess import PIPE
from typing import Any

import numpy as np

from benchmarks import PLAIN_ENVIRONMENT
from benchmarks.runs import ROOT, Run
from reverie.dataset.episodes import Episodes
from reverie.dataset.parquet import read_episodes
from reverie.dataset.split import Part

VERSIONS = {"d3rlpy": "2.8.1", "stable-baselines3": "2.9.2"}


def call(package: str, script: str, *arguments: Any) -> dict[str, Any]:
    """Run a script of this folder under the package's Python, and read its last line as JSON."""
    command = _command(package, script, *arguments)
    output = subprocess.run(
        command, check=True, stdout=PIPE, text=True, env=PLAIN_ENVIRONMENT
    ).stdout
    return json.loads(output.splitlines()[-1])


def train(run: Run, **job: Any) -> dict[str, float]:
    """Train d3rlpy on a run's training episodes. `job` is described in peer_job.py."""
    data = export(read_episodes(run.folder / "data/collect"), run.folder / "peer.npz")
    return call("d3rlpy", "peer_job.py", data, json.dumps(job))


@contextmanager
def repeatable(data: Path, job: dict[str, Any]) -> Iterator[Callable[[], float]]:
    """Yield a function that has a warm d3rlpy do the job's `repeat` again, and gives its time."""
    command = _command("d3rlpy", "peer_job.py", data, json.dumps(job))
    with subprocess.Popen(
        command, stdin=PIPE, stdout=PIPE, text=True, env=PLAIN_ENVIRONMENT
    ) as process:

        def again() -> float:
            print(file=process.stdin, flush=True)
            return json.loads(next(x for x in process.stdout if x.startswith("{")))["seconds"]

        again()
        yield again
        process.communicate()


def export(logs: Episodes, path: Path, part: Part | None = Part.TRAINING) -> Path:
    """A part's episodes, or all of them, as d3rlpy takes them."""
    logs = logs if part is None else logs.take(logs.members(part))
    steps, last = logs.steps(), np.isin(logs.steps(), logs.ends - 1)
    terminals = logs.terminals()[steps]
    columns = {"observations": logs.observation, "actions": logs.action, "rewards": logs.reward}
    columns = {name: column[steps] for name, column in columns.items()}
    np.savez(path, **columns, terminals=terminals, timeouts=last & ~terminals)
    return path


def _command(package: str, script: str, *arguments: Any) -> list[Any]:
    environment = ROOT / ".scratch" / package
    python = environment / "bin/python"
    if not list(environment.glob(f"lib/*/site-packages/{package.replace('-', '_')}")):
        subprocess.run([sys.executable, "-m", "venv", environment], check=True)
        pins = [f"{package}=={VERSIONS[package]}", "torch==2.13.0"]
        subprocess.run([python, "-m", "pip", "install", "--quiet", *pins], check=True)
    return [python, Path(__file__).with_name(script), *arguments]
