"""d3rlpy 2.8.1, run in an environment of its own because it pins an old Gymnasium."""

import json
import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.runs import ROOT, Run
from reverie.dataset.parquet import read_episodes
from reverie.dataset.split import Part

ENVIRONMENT = ROOT / ".scratch/d3rlpy"
REQUIREMENTS = ("d3rlpy==2.8.1", "torch==2.13.0")


def python() -> Path:
    interpreter = ENVIRONMENT / "bin/python"
    if not (ENVIRONMENT / "bin/d3rlpy").exists():
        subprocess.run([sys.executable, "-m", "venv", ENVIRONMENT], check=True)
        subprocess.run([interpreter, "-m", "pip", "install", "-q", *REQUIREMENTS], check=True)
    return interpreter


def train(run: Run, **job: Any) -> dict[str, float]:
    """Train on a run's training episodes. `job` is described in peer_job.py."""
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
    command = [python(), Path(__file__).with_name("peer_job.py"), data, json.dumps(job)]
    output = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    return json.loads(output.splitlines()[-1])
