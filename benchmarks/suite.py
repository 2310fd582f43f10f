"""Without a simulator: true gains, answers and coverage on tasks whose truth is known.

Each trial runs the pipeline's stages in a process of its own, on one thread, with as many at once
as there are cores. It needs the suite (REVERIE_SUITE) and `pip install icu-sepsis`.
"""

import json
import os
import resource
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from benchmarks import runs
from benchmarks.runs import SCRATCH, arguments, publish
from benchmarks.suite_tasks import RULES, TASKS, Truth, problems, write_logs

SEEDS, PLACEBO_SEEDS = 3, 20
PLACEBOS, PRESETS = ("Placebo", "placebo_costs"), ("auto", "default")
RESULTS = SCRATCH / "suite"


class Trial(NamedTuple):
    task: str
    seed: int
    preset: str = "auto"

    @property
    def file(self) -> Path:
        return RESULTS / f"{self.task}-{self.seed}-{self.preset}.json"

    def result(self) -> dict[str, Any]:
        if not self.file.exists():
            command = [sys.executable, "-m", "benchmarks.suite", "--trial", *map(str, self)]
            subprocess.run(command, check=True, env=os.environ | {"OMP_NUM_THREADS": "1"})
        return json.loads(self.file.read_bytes())


def measure(trial: Trial) -> dict[str, Any]:
    import reverie

    runs.SCRATCH = folder = trial.file.with_suffix("")
    folder.mkdir(parents=True, exist_ok=True)
    file, limit = write_logs(trial.task, trial.seed, folder)
    settings = {"collect.source": "logs", "logs.path": str(file), "logs.max_steps": limit}
    run = runs.run(trial.preset, settings | {"env.id": None, "seed": trial.seed})
    metrics = run.metrics()
    shipped = {key: metrics["gain"][key] for key in ("value", "ci_low", "ci_high")}
    shipped |= {"answer": metrics["better_than_logs"], "reason": metrics["estimate"].get("reason")}
    result = {
        "seconds": run.seconds,
        "gigabytes": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20,
        "winner": run.metrics("train")["choice"]["winner"],
        "candidates": (run.folder / "metrics/train/candidates.csv").read_text(),
        "actors": {"shipped": shipped | {"true": 0.0, "error": 0.0}},
    }
    if trial.task in TASKS and trial.preset == "auto" and trial.seed < SEEDS:
        logs, truth = reverie.read_logs(file, max_steps=limit), Truth(trial.task)
        result["spread"] = logs.episodes.returns(problems.GAMMA).std()
        truths = {"shipped": truth.of_policy(reverie.Policy.load(run.folder / "data/policy"))}
        for name, rule in RULES[trial.task].items():
            verdict, truths[name] = (
                reverie.evaluate(rule, logs, seed=trial.seed),
                truth.of_rule(rule),
            )
            result["actors"][name] = {
                "value": verdict.gain,
                "ci_low": verdict.low,
                "ci_high": verdict.high,
                "answer": verdict.answer,
                "reason": "; ".join(verdict.doubts),
                "estimators": {
                    k: (g.value, g.margin() - g.doubt, g.doubt)
                    for k, g in verdict.findings.gains.items()
                },
            }
        for name, (true, error) in truths.items():
            exact = trial.task in PLACEBOS
            result["actors"][name] |= {
                "true": 0.0 if exact else true,
                "error": 0.0 if exact else error,
            }
    shutil.rmtree(folder)
    return result


def gains(results: dict[str, list[dict[str, Any]]]) -> None:
    rows = []
    for task, seeds in results.items():
        shipped = [result["actors"]["shipped"] for result in seeds]
        rows.append(
            [
                task,
                f"{np.mean([each['true'] for each in shipped]):.3g}",
                ", ".join(f"{each['true']:.3g}" for each in shipped),
                ", ".join(f"{each['ci_low']:.2g} to {each['ci_high']:.3g}" for each in shipped),
                f"{sum(each['answer'] == 'yes' for each in shipped)} of {len(seeds)}",
                ", ".join(dict.fromkeys(result["winner"].split()[0] for result in seeds)),
                f"{max(result['seconds'] for result in seeds):.0f}",
                f"{max(result['gigabytes'] for result in seeds):.1f}",
            ]
        )
    header = ["task", "true gain", "by seed", "intervals", '"yes"', "shipped", "s", "GB"]
    publish("estimates.md", "gains", header, rows)


def coverage(results: dict[str, list[dict[str, Any]]]) -> None:
    def row(task: str, seeds: list[dict[str, Any]]) -> list[str]:
        cases = [
            each | {"width": (each["ci_high"] - each["ci_low"]) / result["spread"], "name": name}
            for result in seeds
            for name, each in result["actors"].items()
        ]
        covered = sum(each["ci_low"] <= each["true"] <= each["ci_high"] for each in cases)
        wrong = sum(each["answer"] == ("no" if each["true"] > 0 else "yes") for each in cases)
        widths = (
            np.median([each["width"] for each in cases if (each["name"] == "shipped") == shipped])
            for shipped in (True, False)
        )
        return [task, f"{covered} of {len(cases)}", *(f"{w:.2f}" for w in widths), str(wrong)]

    rows = [row(task, seeds) for task, seeds in results.items()]
    rows.append(row("all", [result for seeds in results.values() for result in seeds]))
    header = ["task", "covered", "width: policy", "width: rules", "wrong answers"]
    publish("estimates.md", "coverage", header, rows)


def placebos(results: dict[Trial, dict[str, Any]]) -> None:
    rows = []
    for task in PLACEBOS:
        for preset in PRESETS:
            found = [
                results[Trial(task, seed, preset)]["actors"]["shipped"]
                for seed in range(PLACEBO_SEEDS)
            ]
            yes = sum(each["answer"] == "yes" for each in found)
            covered = sum(each["ci_low"] <= 0 <= each["ci_high"] for each in found)
            rows.append([task, preset, *(f"{count} of {len(found)}" for count in (yes, covered))])
    publish("estimates.md", "placebos", ["logs", "preset", '"yes"', "interval holds 0"], rows)


def main() -> None:
    if sys.argv[1:2] == ["--trial"]:
        task, seed, preset = sys.argv[2:]
        trial = Trial(task, int(seed), preset)
        trial.file.write_text(json.dumps(measure(trial), indent=1))
        return
    tables = arguments(__doc__).only or ["gains", "placebos"]
    trials = [Trial(task, seed) for seed in range(SEEDS) for task in TASKS] * ("gains" in tables)
    if "placebos" in tables:
        trials += [
            Trial(t, seed, p) for seed in range(PLACEBO_SEEDS) for t in PLACEBOS for p in PRESETS
        ]
    trials = list(dict.fromkeys(trials))
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        results = dict(zip(trials, pool.map(Trial.result, trials), strict=True))
    if "gains" in tables:
        by_task = {task: [results[Trial(task, seed)] for seed in range(SEEDS)] for task in TASKS}
        gains(by_task)
        coverage(by_task)
    if "placebos" in tables:
        placebos(results)


if __name__ == "__main__":
    main()
