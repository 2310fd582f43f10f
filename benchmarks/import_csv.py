"""Time and memory to import a CSV, beside `pyarrow.csv.read_csv` on the same file.

    python -m benchmarks.import_csv --rows 1000000 10000000

Each run is a fresh process. Start-up, which is timed apart, is importing the libraries.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

EPISODE_STEPS = 100
BLOCK_ROWS = 100_000
BASELINE_ROWS = 2_000_000
"""`read_csv` holds the whole table, so it is not run on more."""


def write_csv(path: Path, rows: int, features: int) -> None:
    import numpy as np
    import pyarrow as pa
    import pyarrow.csv

    rng = np.random.default_rng(0)
    with path.open("wb") as file:
        for first in range(0, rows, BLOCK_ROWS):
            row = np.arange(first, min(first + BLOCK_ROWS, rows))
            columns = {
                "episode": row // EPISODE_STEPS,
                "step": row % EPISODE_STEPS,
                **{f"x{i}": rng.normal(size=len(row)).round(6) for i in range(features)},
                "action": rng.integers(4, size=len(row)),
                "reward": rng.normal(size=len(row)).round(3),
                "terminated": row % EPISODE_STEPS == EPISODE_STEPS - 1,
            }
            options = pyarrow.csv.WriteOptions(include_header=first == 0)
            pyarrow.csv.write_csv(pa.table(columns), file, options)


def anonymous_megabytes() -> float:
    """Resident memory that no file backs. Only Linux tells."""
    status = Path("/proc/self/status")
    lines = status.read_text().splitlines() if status.exists() else []
    return sum(int(line.split()[1]) / 1024 for line in lines if line.startswith("RssAnon"))


def measure(reader: str, path: str) -> dict[str, float]:
    began = time.perf_counter()
    import pandas  # noqa: F401 (Arrow imports it on first use, which is start-up too)
    import pyarrow.csv

    from reverie.logs.importing import import_logs
    from reverie.logs.params import LogsParams

    params, peak = LogsParams(path=path), [0.0]

    def watch() -> None:
        while True:
            peak[0] = max(peak[0], anonymous_megabytes())
            time.sleep(0.02)

    threading.Thread(target=watch, daemon=True).start()
    ready = time.perf_counter()
    if reader == "pyarrow":
        pyarrow.csv.read_csv(path)
    else:
        import_logs(params)
    return {"start_up": ready - began, "seconds": time.perf_counter() - ready, "peak": peak[0]}


def compare(path: Path, rows: int, repeats: int) -> str:
    runs: dict[str, list[dict[str, float]]] = {"reverie": []}
    if rows <= BASELINE_ROWS:
        runs["pyarrow"] = []
    for _ in range(repeats):
        for reader, results in runs.items():
            command = [sys.executable, "-m", "benchmarks.import_csv", "--one", reader, str(path)]
            results.append(json.loads(subprocess.check_output(command)))

    def median(reader: str, key: str) -> float:
        return statistics.median(result[key] for result in runs[reader])

    seconds = median("reverie", "seconds")
    line = (
        f"{rows:,} rows, {path.stat().st_size / 1e6:,.0f} MB: import {seconds:.2f} s, start-up "
        f"{median('reverie', 'start_up'):.2f} s, peak {median('reverie', 'peak'):,.0f} MB"
    )
    if "pyarrow" in runs:
        baseline = median("pyarrow", "seconds")
        line += f"; read_csv {baseline:.2f} s, ratio {seconds / baseline:.2f}"
    return line


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[100_000, 1_000_000])
    parser.add_argument("--features", type=int, default=32)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--one", nargs=2, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.one:
        print(json.dumps(measure(*arguments.one)))
        return
    for rows in arguments.rows:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "logs.csv")
            write_csv(path, rows, arguments.features)
            print(compare(path, rows, arguments.repeats), flush=True)


if __name__ == "__main__":
    main()
