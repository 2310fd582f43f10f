"""Other libraries, each run in an environment of its own, since they pin old Gymnasiums."""

import json
import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.runs import ROOT, Run
from reverie.dataset.parquet import read_episodes
from reverie.dataset.split import Part

VERSIONS = {"d3rlpy": "2.8.1", "stable-baselines3": "2.9.2"}


def call(package: str, script: str, *arguments: Any) -> dict[str, float]:
    """Run a script of this folder under the package's Python, and read its last line as JSON."""
    environment = ROOT / ".scratch" / package
    python = environment / "bin/python"
    if not list(environment.glob(f"lib/*/site-packages/{package.replace('-', '_')}")):
        subprocess.run([sys.executable, "-m", "venv", environment], check=True)
        pins = [f"{package}=={VERSIONS[package]}", "torch==2.13.0"]
        subprocess.run([python, "-m", "pip", "install", "--quiet", *pins], check=True)
    command = [python, Path(__file__).with_name(script), *arguments]
    output = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    return json.loads(output.splitlines()[-1])


def train(run: Run, **job: Any) -> dict[str, float]:
    """Train d3rlpy on a run's training episodes. `job` is described in peer_job.py."""
    data = run.folder / "peer.npz"
    if not data.exists():
        logs = read_episodes(run.folder / "data/collect")
        logs = logs.take(logs.members(Part.TRAINING))
        steps, last = logs.steps(), np.isin(logs.steps(), logs.ends - 1)
        terminals = logs.terminals()[steps]
        columns = {"observations": logs.observation, "actions": logs.action, "rewards": logs.reward}
        np.savez(
            data,
            **{k: v[steps] for k, v in columns.items()},
            terminals=terminals,
            timeouts=last & ~terminals,
        )
    return call("d3rlpy", "peer_job.py", data, json.dumps(job))
