"""The pipeline's own stages, run in scratch folders and in this process.

A stage's outputs are shared between runs whose params agree up to that stage. Unlike DVC's cache
this one ignores the code, so each benchmark empties it first unless it is given --resume.
"""

import argparse
import contextlib
import hashlib
import io
import json
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Mapping
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from reverie.runtime.params import read_params
from reverie.workspace.params_file import flatten, render
from stages.stage import Stage

ROOT = Path(__file__).parent.parent
SCRATCH = Path(os.environ.get("REVERIE_BENCHMARK_FOLDER", ROOT / ".scratch/benchmarks"))
SHARED_LOGS = Path(os.environ.get("REVERIE_SAMPLE_LOGS", ROOT.parent / "shared/logs"))
STAGES = YAML(typ="safe").load(ROOT / "dvc.yaml")["stages"]


@dataclass(frozen=True)
class Run:
    folder: Path
    params: dict[str, Any]

    def metrics(self, stage: str = "evaluate") -> dict[str, Any]:
        return json.loads((self.folder / f"metrics/{stage}.json").read_bytes())

    @property
    def seconds(self) -> float:
        """What its stages took, without their start-up."""
        return sum(float(file.read_text()) for file in self.folder.glob("*.seconds"))


def run(preset: str, changes: Mapping[str, Any] | None = None, until: str = "evaluate") -> Run:
    params = flatten(read_params(ROOT / f"presets/{preset}.yaml")) | dict(changes or {})
    chain, folder = [], None
    for name in [until] if until == "behaviour" else _order(params):
        stage = STAGES[name].get("do", STAGES[name])
        sections = stage["params"] + ["limits"] * ("${limits}" in stage["cmd"])
        read = tuple(f"{section}." for section in sections)
        chain.append([name, {k: v for k, v in params.items() if f"{k}.".startswith(read)}])
        key = hashlib.sha256(json.dumps(chain).encode()).hexdigest()[:12]
        before, folder = folder, SCRATCH / f"{name}-{key}"
        if not folder.exists():
            _run_stage(name, params, before, folder)
        if name == until:
            break
    return Run(folder, params)


def _order(params: dict[str, Any]) -> list[str]:
    usual = [name for name, stage in STAGES.items() if "do" not in stage and name != "link"]
    return ["behaviour"] * bool(params["behaviour.run"]) + usual + ["finetune"]


def arguments(description: str, seeded: bool = False) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("only", nargs="*", help="make only these tables")
    parser.add_argument("--resume", action="store_true", help="keep finished runs")
    if seeded:
        parser.add_argument("--seeds", nargs="+", type=int, help="in place of the usual ones")
    parsed = parser.parse_args()
    if not parsed.resume:
        shutil.rmtree(SCRATCH, ignore_errors=True)
    SCRATCH.mkdir(parents=True, exist_ok=True)
    return parsed


def timed(command: str, folder: str | Path) -> tuple[float, float]:
    """Seconds, and the peak resident gigabytes of the largest process."""
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    started = time.perf_counter()
    process = subprocess.Popen(command, shell=True, cwd=folder, env=os.environ | {"PATH": path})
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"`{command}` failed.")
    return time.perf_counter() - started, usage.ru_maxrss / 1e6


def number(value: float) -> str:
    return f"{value:.0f}" if abs(value) >= 100 else f"{value:.3g}"


def publish(page: str, name: str, header: list[str], rows: list[list[str]]) -> None:
    """Print a table, and put it between its markers in a page of the docs."""
    table = "\n".join(
        "| " + " | ".join(row) + " |" for row in [header, ["---"] * len(header), *rows]
    )
    print(f"\n{name}\n{table}", flush=True)
    path, start, end = ROOT / "docs" / page, f"<!-- {name} -->\n", f"\n<!-- /{name} -->"
    before, _, rest = path.read_text(encoding="utf-8").partition(start)
    path.write_text(before + start + table + rest[rest.index(end) :], encoding="utf-8")


def _run_stage(name: str, params: dict[str, Any], before: Path | None, folder: Path) -> None:
    draft = folder.with_suffix(f".{os.getpid()}")
    if before is not None:
        shutil.copytree(
            before,
            draft,
            symlinks=True,
            copy_function=os.link,
            ignore=shutil.ignore_patterns("params.yaml"),
        )
    for needed in (f"data/{name}", "data/baseline", "data/behaviour_policy"):
        (draft / needed).mkdir(parents=True, exist_ok=True)
    (draft / "params.yaml").write_text(render(params), encoding="utf-8")
    if not (draft / "dvc.yaml").exists():
        shutil.copy(ROOT / "dvc.yaml", draft)
        shutil.copy(ROOT / "benchmarks/rules.py", draft)
    main, started = import_module(f"stages.{name}").main, time.perf_counter()
    with contextlib.chdir(draft), contextlib.redirect_stdout(io.StringIO()):
        import_module("stages.link").main()
        main(Stage(name))
    (draft / f"{name}.seconds").write_text(str(time.perf_counter() - started))
    if not folder.exists():
        draft.rename(folder)
