"""The review's gate against known gains: which changes does it pass?

For each seed of the logs, `auto` is the base. It is trained again with another seed, and replaced
by a myopic DQN. It needs the suite (REVERIE_SUITE).
"""

from pathlib import Path
from typing import Any

import reverie
from benchmarks.runs import SCRATCH, arguments, run
from benchmarks.suite_tasks import Truth, problems, write_logs
from benchmarks.trials import results
from reverie.reporting.change import Bar, compare
from reverie.reporting.results import Results

TASKS, SEEDS = ["Pricing", "Retention"], range(100, 110)
CHANGES: dict[str, dict[str, Any]] = {
    "nothing that trains": {"evaluate.tree": None},
    "the seed": {"seed": 1},
    "a myopic DQN": {"algo.name": "dqn", "algo.gamma": 0.1},
}


def reviewed(task: str, seed: int) -> dict[str, tuple[str, float]]:
    """For each change, the gate's word and the share of the true gain that is lost."""
    (folder := SCRATCH / f"logs/{task}-{seed}").mkdir(parents=True, exist_ok=True)
    file, limit = write_logs(task, seed, folder)
    settings = {"env.id": None, "collect.source": "logs", "logs.path": str(file)}
    settings |= {"logs.max_steps": limit, "evaluate.gamma": problems.GAMMA, "evaluate.tree": False}

    def trained(change: dict[str, Any]) -> tuple[Results, float]:
        done = run("auto", settings | change).folder
        true = Truth(task).of_policy(reverie.Policy.load(done / "data/policy"))[0]
        return Results(done.name, lambda path: _read(done / path)), true

    (base, gain), found = trained({}), {}
    for name, change in CHANGES.items():
        changed, true = trained(change)
        found[name] = compare(base, changed, Bar()).word, 1 - true / gain
    return found


def _read(path: Path) -> bytes | None:
    return path.read_bytes() if path.is_file() else None


def main() -> None:
    rows = []
    for task, found in results(reviewed, TASKS, arguments(__doc__, True).seeds or SEEDS).items():
        for name in CHANGES:
            cases = [
                (word in ("better", "no worse"), lost) for word, lost in (x[name] for x in found)
            ]
            large = [passed for passed, lost in cases if lost >= 0.5]
            counts = ([passed for passed, _ in cases], large)
            rows.append([task, name, *(f"{sum(each)} of {len(each)}" for each in counts)])
    header = ["task", "what changed", "passed", "passed, of those that lose half the gain"]
    print(*(" | ".join(row) for row in (header, *rows)), sep="\n")


if __name__ == "__main__":
    main()
