"""The pipeline on 100,000 logged rows with very many features or actions, and no simulator."""

import numpy as np
import pandas as pd

from benchmarks import runs
from benchmarks.runs import SCRATCH, arguments, publish

ROWS, LENGTH = 100_000, 20
SHAPES = {"features": (1000, 4), "actions": (8, 5000)}


def write(name: str) -> str:
    """The reward follows the first feature, and one action in four is twice as good."""
    (features, actions), rng = SHAPES[name], np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(ROWS, features)).astype(np.float32)).add_prefix("x")
    action = rng.integers(actions, size=ROWS)
    reward = table.x0 + 1 + (action % 4 == 0) + rng.normal(size=ROWS)
    episode, step = np.divmod(np.arange(ROWS), LENGTH)
    steps = pd.DataFrame({"episode": episode, "step": step, "action": action, "reward": reward})
    table.join(steps).to_parquet(SCRATCH / f"{name}.parquet")
    return str(SCRATCH / f"{name}.parquet")


def main() -> None:
    rows = []
    for name in arguments(__doc__).only or SHAPES:
        settings = {"collect.source": "logs", "logs.path": write(name), "env.id": None}
        for preset in ("default", "auto"):
            run = runs.run(preset, settings | {"logs.max_steps": LENGTH})
            seconds = {f.stem: float(f.read_text()) for f in run.folder.glob("*.seconds")}
            slowest = max(seconds, key=seconds.__getitem__)
            shown = f"{run.seconds:.0f}", f"{slowest}, {seconds[slowest]:.0f}"
            rows.append([f"{max(SHAPES[name]):,} {name}", preset, *shown])
    publish("logs.md", "wide", ["logs", "preset", "seconds", "slowest stage"], rows)


if __name__ == "__main__":
    main()
