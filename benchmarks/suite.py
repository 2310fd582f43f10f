"""Without a simulator: answers, coverage and times on tasks whose truth is known.

Trials are timed, so run it on an idle machine. It needs the suite (REVERIE_SUITE) and
`pip install icu-sepsis`.
"""

import json
import shutil
import time
from collections.abc import Collection, Sequence
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch

import reverie
from benchmarks import peer
from benchmarks.runs import SCRATCH, Run, arguments, number, publish, timed
from benchmarks.suite_tasks import RULES, TASKS, Truth, problems, write_logs
from reverie.workspace.params_file import update

SEEDS, PLACEBO_SEEDS = range(3), range(20)
PLACEBOS, PRESETS = ("Placebo", "placebo_costs"), ("auto", "default")
PEER_SEED, PEER_TASKS = 2, [task for task in problems.TASKS if task not in PLACEBOS]
TIMED_TASKS, MINUTES = ("Pricing",), (0.5, 1, 2)
RESULTS = SCRATCH / "suite"


class Trial(NamedTuple):
    task: str
    seed: int
    """Of the logs, and of Reverie."""
    kind: str = "auto"
    """A preset to train with, "rules", "d3rlpy", or so many "minutes" of `fit`."""

    def result(self) -> dict[str, Any]:
        stored = RESULTS / f"{self.task}-{self.seed}-{self.kind}.json"
        if not stored.exists():
            folder = stored.with_suffix("")
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir(parents=True)
            special = {"rules": self._rules, "d3rlpy": self._peer, "minutes": self._timed}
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
            "spread": problems.returns(pd.read_parquet(file)).std() if self.task in TASKS else None,
        }
        true, error = 0.0, 0.0
        if self.task not in PLACEBOS:
            policy = reverie.Policy.load(run.folder / "data/policy")
            true, error = Truth(self.task, share=policy.agent.sample_share).of_policy(policy)
        return result | {"actors": {"shipped": shipped | {"true": true, "error": error}}}

    def _timed(self, file: Path, limit: int) -> dict[str, Any]:
        logs, started = reverie.read_logs(file, max_steps=limit), time.perf_counter()
        policy = reverie.fit(logs, self.seed, float(self.kind.split()[0]), gamma=problems.GAMMA)
        seconds = time.perf_counter() - started
        return {"seconds": seconds, "true": Truth(self.task).of_policy(policy)[0]}

    def _rules(self, file: Path, limit: int) -> dict[str, Any]:
        logs, truth, actors = reverie.read_logs(file, max_steps=limit), Truth(self.task), {}
        for name, rule in RULES[self.task].items():
            verdict = reverie.evaluate(rule, logs, gamma=problems.GAMMA, seed=self.seed)
            true, error = (0.0, 0.0) if self.task in PLACEBOS else truth.of_rule(rule)
            actors[name] = {
                "value": verdict.gain,
                "ci_low": verdict.low,
                "ci_high": verdict.high,
                "answer": verdict.answer,
                "reason": "; ".join(verdict.doubts),
                "true": true,
                "error": error,
            }
        return {"spread": logs.episodes.returns(problems.GAMMA).std(), "actors": actors}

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


def coverage(seeds: Sequence[int]) -> None:
    def row(label: str, tasks: Collection[str]) -> list[str]:
        trials = [Trial(task, seed) for task in tasks for seed in seeds]
        trials += [Trial(task, seeds[-1], "rules") for task in tasks]
        cases = [
            each | {"width": (each["ci_high"] - each["ci_low"]) / result["spread"], "name": name}
            for result in map(Trial.result, trials)
            for name, each in result["actors"].items()
        ]
        covered = sum(each["ci_low"] <= each["true"] <= each["ci_high"] for each in cases)
        wrong = sum(each["answer"] == ("no" if each["true"] > 0 else "yes") for each in cases)
        widths = (
            np.median([each["width"] for each in cases if (each["name"] == "shipped") == shipped])
            for shipped in (True, False)
        )
        return [label, f"{covered} of {len(cases)}", *(f"{w:.2f}" for w in widths), str(wrong)]

    rows = [*(row(task, [task]) for task in TASKS), row("all", TASKS)]
    header = ["task", "covered", "width: policy", "width: rules", "wrong answers"]
    publish("estimates.md", "coverage", header, rows)


def placebos(seeds: Sequence[int]) -> None:
    rows = []
    for task in PLACEBOS:
        for preset in PRESETS:
            found = [Trial(task, seed, preset).result()["actors"]["shipped"] for seed in seeds]
            yes = sum(each["answer"] == "yes" for each in found)
            covered = sum(each["ci_low"] <= 0 <= each["ci_high"] for each in found)
            rows.append([task, preset, *(f"{count} of {len(found)}" for count in (yes, covered))])
    publish("estimates.md", "placebos", ["logs", "preset", '"yes"', "interval holds 0"], rows)


def main() -> None:
    given = arguments(__doc__, seeded=True)
    tables = {
        "coverage": partial(coverage, given.seeds or SEEDS),
        "placebos": partial(placebos, given.seeds or PLACEBO_SEEDS),
        "peer": beside_peer,
        "planning": planning,
        "minutes": minutes,
    }
    for name in given.only or tables:
        tables[name]()


if __name__ == "__main__":
    main()
