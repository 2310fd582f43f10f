"""Without a simulator: gains and times on tasks whose truth is known.

Trials are timed, so run it on an idle machine. It needs what benchmarks/worlds.py does.
"""

import json
import shutil
import time
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import torch

import reverie
from benchmarks import peer
from benchmarks.runs import SCRATCH, Run, arguments, number, publish, timed
from benchmarks.stacking import Stacking, as_numbers
from benchmarks.suite_businesses import BUSINESSES
from benchmarks.suite_tasks import TASKS, Truth
from benchmarks.trials import ALL_TASKS, read, table, true_gain
from reverie.workspace.params_file import update

SEED, PEER_TASKS = 120, [task for task in ALL_TASKS if task != "Placebo"]
TIMED_TASKS, MINUTES = ("Pricing",), (0.5, 1, 2)
RESULTS = SCRATCH / "suite"


class Trial(NamedTuple):
    task: str
    kind: str = "auto"
    """A preset to train with, "d3rlpy", or so many "minutes" of `fit`."""

    def result(self) -> dict[str, Any]:
        stored = RESULTS / f"{self.task}-{self.kind}.json"
        if not stored.exists():
            folder = stored.with_suffix("")
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir(parents=True)
            special = {"d3rlpy": self._peer, "minutes": self._timed}
            stored.write_text(json.dumps(special.get(self.kind.split()[-1], self._policy)(folder)))
            shutil.rmtree(folder)
        return json.loads(stored.read_bytes())

    def _policy(self, folder: Path) -> dict[str, Any]:
        """Through the real `dvc`, in a new workspace."""
        rows, settings, gamma = table(self.task, SEED)
        rows.to_parquet(folder / "logs.parquet")
        options = " ".join(f"-S {_key(name)}='{json.dumps(x)}'" for name, x in settings.items())
        timed(f"reverie init work --logs logs.parquet --preset {self.kind} {options}", folder)
        run = Run(folder / "work", {})
        update(run.folder / "params.yaml", {"seed": SEED, "evaluate.gamma": gamma})
        seconds, _ = timed("dvc repro", run.folder)
        policy = reverie.Policy.load(run.folder / "data/policy")
        true, error = true_gain(self.task, policy)
        stages = {x.stem: x.read_text() for x in run.folder.glob(".scratch/timings/*.json")}
        found = {"seconds": seconds, "stages": stages, "true": true, "error": error}
        return run.metrics()["gain"] | found

    def _timed(self, _: Path) -> dict[str, Any]:
        (logs, gamma), started = read(self.task, SEED), time.perf_counter()
        policy = reverie.fit(logs, SEED, float(self.kind.split()[0]), gamma=gamma)
        return {"seconds": time.perf_counter() - started, "true": true_gain(self.task, policy)[0]}

    def _peer(self, folder: Path) -> dict[str, Any]:
        episodes = read(self.task, SEED)[0].episodes
        spec, seen = episodes.spec, episodes.observation
        seen = as_numbers(spec, seen) if self.task in BUSINESSES else seen
        data = peer.export(replace(episodes, observation=seen), folder / "peer.npz", part=None)
        result = peer.call("d3rlpy", "peer_suite_job.py", data)

        def true(name: str) -> float:
            network = torch.jit.load(folder / f"{name}.pt")
            if self.task in TASKS:
                return Truth(self.task).of_stacking(network, spec.actions)[0]
            return true_gain(self.task, Stacking(network, spec))[0]

        return result | {"true": {name: true(name) for name in result["estimates"]}}


def _key(keyword: str) -> str:
    """Of params.yaml, for a keyword of `read_logs`."""
    return f"logs.{keyword}" if keyword in ("max_steps", "time_unit") else f"logs.columns.{keyword}"


def beside_peer() -> None:
    rows, totals = [], [0.0, 0.0]
    for task in PEER_TASKS:
        ours, theirs = (Trial(task, kind).result() for kind in ("auto", "d3rlpy"))
        chosen, best = (max(theirs[key], key=theirs[key].get) for key in ("estimates", "true"))
        gains = (f"{number(theirs['true'][name])} ({name})" for name in (chosen, best))
        times = [each["seconds"] for each in (ours, theirs)]
        rows.append([task, number(ours["true"]), *gains, *_times(*times)])
        totals = [*map(sum, zip(totals, times, strict=True))]
    header = ["task", "Reverie", "d3rlpy's choice", "its best", "Reverie, s", "d3rlpy, s", "ratio"]
    publish("results.md", "peer", header, [*rows, ["all", "", "", "", *_times(*totals)]])


def _times(ours: float, theirs: float) -> list[str]:
    return [f"{ours:.0f}", f"{theirs:.0f}", f"{ours / theirs:.2f}"]


def planning() -> None:
    found = Trial("Heating", "cem").result()
    figures = (number(found[key]) for key in ("true", "error", "ci_low", "ci_high"))
    row = ["Heating", "{} ± {}".format(*islice(figures, 2)), " to ".join(figures), found["answer"]]
    publish("results.md", "planning_gain", ["task", "true gain", "interval", "answer"], [row])


def minutes() -> None:
    rows = []
    for task in TIMED_TASKS:
        for granted in MINUTES:
            found = Trial(task, f"{granted} minutes").result()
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
