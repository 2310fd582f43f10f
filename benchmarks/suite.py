"""Without a simulator: gains and times on tasks whose truth is known.

Trials are timed, so run it on an idle machine. It needs the suite (REVERIE_SUITE) and
`pip install icu-sepsis`.
"""

import json
import shutil
import time
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import torch

import reverie
from benchmarks import peer
from benchmarks.runs import SCRATCH, Run, arguments, number, publish, timed
from benchmarks.suite_tasks import Truth, problems, write_logs
from reverie.workspace.params_file import update

PEER_SEED, PEER_TASKS = 2, [task for task in problems.TASKS if task != "Placebo"]
TIMED_TASKS, MINUTES = ("Pricing",), (0.5, 1, 2)
RESULTS = SCRATCH / "suite"


class Trial(NamedTuple):
    task: str
    seed: int
    """Of the logs, and of Reverie."""
    kind: str = "auto"
    """A preset to train with, "d3rlpy", or so many "minutes" of `fit`."""

    def result(self) -> dict[str, Any]:
        stored = RESULTS / f"{self.task}-{self.seed}-{self.kind}.json"
        if not stored.exists():
            folder = stored.with_suffix("")
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir(parents=True)
            special = {"d3rlpy": self._peer, "minutes": self._timed}
            measure = special.get(self.kind.split()[-1], self._policy)
            stored.write_text(json.dumps(measure(*write_logs(self.task, self.seed, folder))))
            shutil.rmtree(folder)
        return json.loads(stored.read_bytes())

    def _policy(self, file: Path, limit: int) -> dict[str, Any]:
        """Through the real `dvc`, in a new workspace."""
        options = f"--logs {file.name} --max-steps {limit} --preset {self.kind}"
        timed(f"reverie init work {options}", file.parent)
        run = Run(file.with_name("work"), {})
        update(run.folder / "params.yaml", {"seed": self.seed, "evaluate.gamma": problems.GAMMA})
        seconds, _ = timed("dvc repro", run.folder)
        metrics = run.metrics()
        shipped = metrics["gain"] | {"reason": metrics["estimate"].get("reason")}
        result = {
            "seconds": seconds,
            "stages": {x.stem: x.read_text() for x in run.folder.glob(".scratch/timings/*.json")},
            "winner": run.metrics("train")["choice"]["winner"],
            "candidates": (run.folder / "metrics/train/candidates.csv").read_text(),
        }
        policy = reverie.Policy.load(run.folder / "data/policy")
        true, error = Truth(self.task, share=policy.agent.sample_share).of_policy(policy)
        return result | {"actors": {"shipped": shipped | {"true": true, "error": error}}}

    def _timed(self, file: Path, limit: int) -> dict[str, Any]:
        logs, started = reverie.read_logs(file, max_steps=limit), time.perf_counter()
        policy = reverie.fit(logs, self.seed, float(self.kind.split()[0]), gamma=problems.GAMMA)
        seconds = time.perf_counter() - started
        return {"seconds": seconds, "true": Truth(self.task).of_policy(policy)[0]}

    def _peer(self, file: Path, limit: int) -> dict[str, Any]:
        episodes, truth = reverie.read_logs(file, max_steps=limit).episodes, Truth(self.task)
        data = peer.export(episodes, file.with_name("peer.npz"), part=None)
        result = peer.call("d3rlpy", "peer_suite_job.py", data)
        policies = {
            name: torch.jit.load(file.with_name(f"{name}.pt")) for name in result["estimates"]
        }
        actions = episodes.spec.actions
        return result | {"true": {k: truth.of_stacking(x, actions)[0] for k, x in policies.items()}}


def beside_peer() -> None:
    rows = []
    for task in PEER_TASKS:
        ours, theirs = (Trial(task, PEER_SEED, kind).result() for kind in ("auto", "d3rlpy"))
        chosen, best = (max(theirs[key], key=theirs[key].get) for key in ("estimates", "true"))
        gains = (f"{theirs['true'][name]:.3g} ({name})" for name in (chosen, best))
        times = (f"{each['seconds']:.0f}" for each in (ours, theirs))
        rows.append([task, f"{ours['actors']['shipped']['true']:.3g}", *gains, *times])
    header = ["task", "Reverie", "d3rlpy's choice", "its best", "Reverie, s", "d3rlpy, s"]
    publish("results.md", "peer", header, rows)


def planning() -> None:
    found = Trial("Heating", 0, "cem").result()["actors"]["shipped"]
    figures = (number(found[key]) for key in ("true", "error", "ci_low", "ci_high"))
    row = ["Heating", "{} ± {}".format(*islice(figures, 2)), " to ".join(figures), found["answer"]]
    publish("results.md", "planning_gain", ["task", "true gain", "interval", "answer"], [row])


def minutes() -> None:
    rows = []
    for task in TIMED_TASKS:
        for granted in MINUTES:
            found = Trial(task, 0, f"{granted} minutes").result()
            rows.append([task, str(granted), f"{found['seconds'] / 60:.2f}", number(found["true"])])
    publish("python.md", "minutes", ["task", "`minutes`", "taken", "true gain"], rows)


def main() -> None:
    given = arguments(__doc__)
    tables = {
        "peer": beside_peer,
        "planning": planning,
        "minutes": minutes,
    }
    for name in given.only or tables:
        tables[name]()


if __name__ == "__main__":
    main()
