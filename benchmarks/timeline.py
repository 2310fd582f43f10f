"""A warehouse's timeline at a million decisions, and whether it agrees with an expert's.

The businesses need the suite (REVERIE_SUITE). The row for Spark needs Java and pyspark 4.
"""

import sqlite3
import sys
import time
from contextlib import closing
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

import reverie
from benchmarks.runs import ROOT, arguments, publish, timed

STEPS, EVENTS = 20, 10
"""Decisions in an episode, and events for each decision."""
SETTINGS = {
    "tables": {
        "cases": {"key": "case_id", "ends": "closed_at"},
        "payments": {"time": "paid_at"},
        "visits": {"time": "seen_at", "by": "page"},
    },
    "episode": "case_id",
    "time": "sent_at",
    "action": "channel",
    "reward": "payments.amount - cost",
}


def write(folder: Path, decisions: int) -> None:
    rng, cases = np.random.default_rng(0), decisions // STEPS
    opened = np.datetime64("2025-01-01", "s") + rng.integers(300 * 86400, size=cases)
    life = 3 * 86400 * STEPS

    def events(count: int, time: str, **columns: np.ndarray) -> dict:
        owner = rng.integers(cases, size=count)
        return {"case_id": owner, time: opened[owner] + rng.integers(life, size=count)} | columns

    def labels(count: int, *names: str) -> pd.Categorical:
        return pd.Categorical.from_codes(rng.integers(len(names), size=count), names)

    owner, paid = np.arange(cases).repeat(STEPS), decisions * EVENTS // 5
    tables = {
        "cases": {
            "case_id": np.arange(cases),
            "debt": rng.lognormal(5, 1, cases).round(2),
            "closed_at": np.where(rng.random(cases) < 0.9, opened + life, np.datetime64("NaT")),
        },
        "contacts": {
            "case_id": owner,
            "sent_at": opened[owner] + np.tile(np.arange(STEPS), cases) * (life // STEPS),
            "channel": labels(decisions, "call", "email", "none"),
            "cost": rng.random(decisions).round(2),
        },
        "payments": events(paid, "paid_at", amount=rng.lognormal(2, 1, paid).round(2)),
        "visits": events(4 * paid, "seen_at", page=labels(4 * paid, "help", "pay")),
    }
    folder.mkdir()
    for name, columns in tables.items():
        pd.DataFrame(columns).to_parquet(folder / f"{name}.parquet")


def read_in_duckdb(folder: str) -> None:
    print(reverie.read_logs(folder, **SETTINGS))


def read_in_spark(folder: str) -> None:
    from pyspark.sql import SparkSession

    local = {
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.memory": "2g",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.sql.shuffle.partitions": "4",
        "spark.sql.warehouse.dir": f"{folder}-spark",
    }
    session = SparkSession.builder.master("local[2]").config(map=local).getOrCreate()
    for file in Path(folder).iterdir():
        session.read.parquet(str(file)).createTempView(file.stem)
    theirs, ours = (reverie.read_logs(each, **SETTINGS).episodes for each in (session, folder))
    assert agree(theirs, ours)
    assert np.allclose(theirs.observation, ours.observation, atol=1e-4, equal_nan=True)


def agree(ours, theirs) -> bool:
    """In their episodes, steps, actions, rewards and ends."""
    same = all(
        np.array_equal(getattr(ours, field), getattr(theirs, field))
        for field in ("ids", "lengths", "terminated")
    )
    return same and all(
        np.allclose(*(getattr(each, field)[each.steps()] for each in (ours, theirs)), atol=1e-3)
        for field in ("action", "reward")
    )


def speed() -> None:
    runs, rows = [("DuckDB", 10**5), ("DuckDB", 10**6)], []
    with TemporaryDirectory() as scratch:
        for engine, decisions in runs + [("Spark", 10**5)] * bool(find_spec("pyspark")):
            if not (folder := Path(scratch, str(decisions))).exists():
                timed(_calling(f"write(Path({str(folder)!r}), {decisions})"), ROOT)
            seconds, peak = timed(_calling(f"read_in_{engine.lower()}({str(folder)!r})"), ROOT)
            memory = f"{peak:.1f} GB" if engine == "DuckDB" else ""
            rows.append(
                [engine, f"{decisions:,}", f"{EVENTS * decisions:,}", f"{seconds:.0f}", memory]
            )
    header = ["engine", "decisions", "events", "seconds", "peak memory"]
    publish("warehouse.md", "timeline", header, rows)


def agreement() -> None:
    from benchmarks.suite_businesses import BUSINESSES
    from benchmarks.trials import read

    for name, business in BUSINESSES.items():
        tables, expert = business.tables(100), read(name, 100)[0].episodes
        with TemporaryDirectory() as folder:
            Path(folder, "csv").mkdir()
            with closing(sqlite3.connect(f"{folder}/warehouse.db")) as database:
                for label, table in tables.items():
                    table.to_sql(label, database, index=False)
                    table.to_csv(f"{folder}/csv/{label}.csv", index=False)
            sources = {"frames": tables, "CSV": f"{folder}/csv", "SQLite": f"{folder}/warehouse.db"}
            for label, source in sources.items():
                started = time.perf_counter()
                assert agree(reverie.read_logs(source, **business.settings).episodes, expert)
                print(f"{name} from {label} agrees, in {time.perf_counter() - started:.1f} s")


def _calling(call: str) -> str:
    return f'{sys.executable} -c "from benchmarks.timeline import *; {call}"'


if __name__ == "__main__":
    only = arguments(__doc__).only
    for part in (agreement, speed):
        if part.__name__ in (only or [part.__name__]):
            part()
