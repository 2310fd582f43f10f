"""Time, memory and disk of every stage as the logs grow. Linux only, since it reads /proc.

    python -m benchmarks.scale                               # the tables of docs/scale.md
    python -m benchmarks.scale --rows 1000000 --sources csv  # one run, printed

Stages are timed, so run it on an idle machine. The largest run needs 15 GB in TMPDIR.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import psutil

from benchmarks import drift
from benchmarks.runs import ROOT, publish
from reverie.runtime.params import read_params
from reverie.workspace.params_file import flatten, render

STAGES = ("collect", "world_model", "embed", "imitator", "train", "evaluate")
SIZES = (100_000, 1_000_000, 10_000_000)
SOURCES = {
    "collected": ("default", {"env.id": drift.ENV_ID}),
    "csv": ("auto", {"env.id": None, "collect.source": "logs"}),
}
"""Each one's preset, and its changes to that."""
STEPS = {stage: f"stages.{stage}" for stage in STAGES}
STEPS["decide"] = "reverie decide data/logs/drift.csv -o next.csv"
RESULTS = ROOT / ".scratch/scale"
SAMPLE_SECONDS = 0.1


@dataclass(frozen=True)
class Cost:
    cpu_seconds: float
    wall_seconds: float
    memory: int
    """Peak resident bytes that no file on a disk backs, over all its processes."""
    spill: int
    """Peak bytes in temporary files."""
    output: int


Costs = dict[str, Cost]


def unbacked_bytes(pid: int) -> int:
    """A mapped file in a tmpfs counts as shared memory, so spilling there hides nothing."""
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return sum(1024 * int(x.split()[1]) for x in lines if x.startswith(("RssAnon", "RssShmem")))


def spilled_bytes(pids: list[int]) -> int:
    """The size of the open files that have no name."""
    files = [each.stat() for pid in pids for each in Path(f"/proc/{pid}/fd").iterdir()]
    return sum({file.st_ino: file.st_size for file in files if file.st_nlink == 0}.values())


def measure(stage: str, workspace: Path) -> Cost:
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    started, memory, spill, log = time.perf_counter(), 0, 0, workspace / f"{stage}.log"
    with log.open("wb") as output:
        command = [sys.executable, "-m", *STEPS[stage].split()]
        process = subprocess.Popen(
            command, cwd=workspace, env=environment, stdout=output, stderr=output
        )
    while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
        with suppress(OSError, psutil.Error):  # A file or a process has just gone.
            pids = [process.pid, *(each.pid for each in psutil.Process(process.pid).children())]
            memory = max(memory, sum(map(unbacked_bytes, pids)))
            spill = max(spill, spilled_bytes(pids))
        time.sleep(SAMPLE_SECONDS)
    _, process.returncode, usage = ended
    if process.returncode:
        sys.exit(f"{stage} failed:\n{log.read_text()}")
    written = sum(path.stat().st_size for path in (workspace / "data" / stage).rglob("*"))
    seconds = usage.ru_utime + usage.ru_stime
    return Cost(seconds, time.perf_counter() - started, memory, spill, written)


def run(source: str, rows: int, steps: int, changes: dict[str, Any]) -> Costs:
    preset, settings = SOURCES[source]
    params = flatten(read_params(ROOT / f"presets/{preset}.yaml")) | settings
    params |= {"collect.transitions": rows, "env.max_steps": steps} | changes
    costs = {}
    with tempfile.TemporaryDirectory() as folder:
        workspace = Path(folder)
        for name in ("logs", "baseline"):
            (workspace / "data" / name).mkdir(parents=True)
        shutil.copy(ROOT / "dvc.yaml", workspace)
        (workspace / "params.yaml").write_text(render(params), encoding="utf-8")
        for stage in STEPS if source == "csv" else STAGES:
            if source == "csv" and stage in ("collect", "decide"):
                drift.write_logs(workspace / "data/logs/drift.csv", rows, steps, stage == "decide")
            costs[stage] = cost = measure(stage, workspace)
            print(
                f"{source}, {rows:,} rows, {stage}: {cost.cpu_seconds:.1f} CPU s, "
                f"{cost.wall_seconds:.1f} s, {cost.memory / 1e9:.2f} GB of memory; "
                f"{cost.spill / rows:.0f} B a row spilled, {cost.output / rows:.0f} written",
                flush=True,
            )
    return costs


def publish_tables(runs: dict[tuple[str, int], Costs]) -> None:
    def cells(costs: Costs, show: Callable[[Cost], str]) -> list[str]:
        return [show(costs[step]) if step in costs else "" for step in STEPS]

    def total(costs: Costs) -> float:
        return sum(costs[stage].wall_seconds for stage in STAGES)

    def growth(source: str, rows: int) -> str:
        if (smaller := runs.get((source, rows // 10))) is None:
            return ""
        larger = runs[source, rows]
        return f"{total(larger) / total(smaller):.1f}×"

    times, memories, disks = [], [], []
    for (source, rows), costs in runs.items():
        label = [source, f"{rows:,}"]
        seconds = cells(costs, lambda x: f"{x.wall_seconds:.0f}")
        cores = sum(costs[stage].cpu_seconds for stage in STAGES) / total(costs)
        times.append([*label, *seconds, growth(source, rows), f"{cores:.1f}"])
        memories.append([*label, *cells(costs, lambda x: f"{x.memory / 1e9:.2f}")])
        if rows == SIZES[-1]:
            disks.append([source, "output", *(f"{costs[k].output / rows:.0f}" for k in STAGES)])
            disks.append([source, "temporary", *(f"{costs[k].spill / rows:.0f}" for k in STAGES)])
    publish("scale.md", "time", ["source", "rows", *STEPS, "growth", "cores in use"], times)
    publish("scale.md", "memory", ["source", "rows", *STEPS], memories)
    publish("scale.md", "disk", ["source", "files", *STAGES], disks)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.formatter_class = argparse.RawDescriptionHelpFormatter
    parser.add_argument("--rows", type=int, nargs="+", default=SIZES)
    parser.add_argument("--sources", nargs="+", choices=SOURCES, default=list(SOURCES))
    parser.add_argument("--steps", type=int, default=drift.STEPS, help="in an episode")
    parser.add_argument("--params", type=json.loads, default={}, help='as {"algo.name": "iqn"}')
    parser.add_argument("--resume", action="store_true", help="keep finished runs")
    arguments = parser.parse_args()
    standard = arguments.steps == drift.STEPS and not arguments.params
    files = {(s, rows): RESULTS / f"{s}-{rows}.json" for s in SOURCES for rows in SIZES}
    RESULTS.mkdir(parents=True, exist_ok=True)
    for source in arguments.sources:
        for rows in arguments.rows:
            file = files.get((source, rows)) if standard else None
            if not (arguments.resume and file and file.exists()):
                costs = run(source, rows, arguments.steps, arguments.params)
                if file:
                    file.write_text(json.dumps({k: asdict(cost) for k, cost in costs.items()}))
    if standard and all(file.exists() for file in files.values()):
        saved = {key: json.loads(file.read_bytes()) for key, file in files.items()}
        publish_tables({key: {k: Cost(**v) for k, v in run.items()} for key, run in saved.items()})


if __name__ == "__main__":
    main()
