"""The review's gate against known gains: which changes does it pass?

For each seed of the logs, `auto` is the base. It is judged again, replaced by a myopic DQN, and on
Pricing trained again with another seed. It needs the suite (REVERIE_SUITE).
"""

from pathlib import Path
from typing import Any

import reverie
from benchmarks.runs import SCRATCH, arguments, publish, run
from benchmarks.suite_tasks import Truth, problems
from benchmarks.trials import results, table
from reverie.reporting.change import Bar, compare
from reverie.reporting.results import Results

SEEDS = range(120, 130)
ON_BOTH: dict[str, dict[str, Any]] = {
    "nothing that trains": {"evaluate.tree": None},
    "a myopic DQN": {"algo.name": "dqn", "algo.gamma": 0.1},
}
CHANGES = {"Pricing": ON_BOTH | {"the seed": {"seed": 1}}, "Retention": ON_BOTH}


def reviewed(task: str, seed: int) -> dict[str, tuple[str, float]]:
    """For each change, the gate's word and the share of the true gain that is lost."""
    (folder := SCRATCH / f"logs/{task}-{seed}").mkdir(parents=True, exist_ok=True)
    rows, reading, _ = table(task, seed)
    rows.to_parquet(file := folder / "logs.parquet")
    settings = {"env.id": None, "collect.source": "logs", "logs.path": str(file)}
    settings |= {"logs.max_steps": reading["max_steps"], "evaluate.tree": False}
    settings["evaluate.gamma"] = problems.GAMMA

    def trained(change: dict[str, Any]) -> tuple[Results, float]:
        done = run("auto", settings | change).folder
        true = Truth(task).of_policy(reverie.Policy.load(done / "data/policy"))[0]
        return Results(done.name, lambda path: _read(done / path)), true

    (base, gain), found = trained({}), {}
    for name, change in CHANGES[task].items():
        changed, true = trained(change)
        found[name] = compare(base, changed, Bar()).word, 1 - true / gain
    return found


def _read(path: Path) -> bytes | None:
    return path.read_bytes() if path.is_file() else None


def main() -> None:
    rows, seeds = [], arguments(__doc__, seeded=True).seeds or SEEDS
    for task, found in results(reviewed, [*CHANGES], seeds).items():
        for name in CHANGES[task]:
            cases = [
                (word in ("better", "no worse"), lost) for word, lost in (x[name] for x in found)
            ]
            large = [passed for passed, lost in cases if lost >= 0.5]
            counts = ([passed for passed, _ in cases], large)
            rows.append([task, name, *(f"{sum(each)} of {len(each)}" for each in counts)])
    header = ["task", "what changed", "passed", "passed, of those that lose half the gain"]
    publish("review.md", "gate", header, rows)


if __name__ == "__main__":
    main()
