"""Time and memory to import a CSV, beside `pyarrow.csv.read_csv` on the same file.

Each run is a fresh process, and its imports are not timed. Run it on an idle machine.
"""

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
SHAPES = ((1_000_000, 4, 3), (1_000_000, 32, 3), (10_000_000, 32, 1))
"""Rows, features, and how many runs the median is of."""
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
    return {"seconds": time.perf_counter() - ready, "peak": peak[0]}


def compare(path: Path, rows: int, repeats: int) -> list[str]:
    runs: dict[str, list[dict[str, float]]] = {"reverie": []}
    if rows <= BASELINE_ROWS:
        runs["pyarrow"] = []
    for _ in range(repeats):
        for reader, results in runs.items():
            command = [sys.executable, "-m", "benchmarks.import_csv", reader, str(path)]
            results.append(json.loads(subprocess.check_output(command)))

    def median(reader: str, key: str) -> float:
        return statistics.median(result[key] for result in runs[reader])

    return [
        f"{path.stat().st_size / 1e6:,.0f} MB",
        f"{median('reverie', 'seconds'):.1f} s",
        f"{median('pyarrow', 'seconds'):.1f} s" if "pyarrow" in runs else "not run",
        f"{median('reverie', 'peak'):,.0f} MB",
    ]


def main() -> None:
    from benchmarks.runs import publish

    table = []
    for rows, features, repeats in SHAPES:
        with tempfile.TemporaryDirectory() as folder:
            write_csv(path := Path(folder, "logs.csv"), rows, features)
            table.append([f"{rows:,}", str(features), *compare(path, rows, repeats)])
    header = ["rows", "features", "file", "import", "`pyarrow.csv.read_csv`", "peak memory"]
    publish("logs.md", "import_csv", header, table)


if __name__ == "__main__":
    if sys.argv[1:]:
        print(json.dumps(measure(*sys.argv[1:])))
    else:
        main()
