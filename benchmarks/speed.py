"""The real `dvc` in a fresh clone, beside d3rlpy on the same data. Run it on an idle machine."""

import subprocess
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks import peer
from benchmarks.runs import ROOT, Run, publish, timed
from reverie import Policy
from reverie.dataset.parquet import read_episodes
from reverie.imitator.fitting import ImitatorParams, fit_imitator

UPDATES, CALLS = 10_000, 500


def serving(folder: Path) -> list[list[str]]:
    """Medians of rounds taken in turn. The full forest is what narrow logs would leave."""
    policy, observation = Policy.load(folder / "data/policy"), np.zeros(2, np.float32)
    states = read_episodes(folder / "data/embed")
    learnable = (np.sin(3 * states.observation[:, :4]).sum(1) > 0).astype(np.int64)
    forest = fit_imitator(replace(states, action=learnable), ImitatorParams(), 0).forest
    policies = [policy, Policy(replace(policy.agent, imitator=forest))]

    def act(policy: Policy) -> float:
        memory, started = policy.act(observation)[1], time.perf_counter()
        for _ in range(CALLS):
            policy.act(observation, memory, reward=1.0)
        return time.perf_counter() - started

    job = {"algorithm": "DiscreteCQLConfig", "stack": 4, "repeat": "predict", "updates": CALLS}
    with peer.repeatable(folder / "peer.npz", job) as predict:
        times = np.median([[predict(), *map(act, policies)] for _ in range(15)], 0) / CALLS
    names = [f"`Policy.act`: LSTM, BCQ of {len(p.agent.imitator.roots)} trees" for p in policies]
    return [
        [name, f"{taken * 1e6:.0f} µs", f"{taken / times[0]:.2f}"]
        for name, taken in zip(
            ["d3rlpy's `predict`: no memory, no BCQ", *names], times, strict=True
        )
    ]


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
        latencies = serving(Path(folder))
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
    publish("performance.md", "serving", ["call", "time", "ratio"], latencies)


if __name__ == "__main__":
    main()
