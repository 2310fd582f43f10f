"""Small tables of the kinds that companies export."""

import numpy as np
import pandas as pd


def decisions(rows=2000, seed=0):
    rng = np.random.default_rng(seed)
    level, action = rng.normal(size=rows).round(3), rng.integers(3, size=rows)
    reward = (level * (action - 1) + rng.normal(size=rows)).round(3)
    columns = {"level": level, "count": rng.poisson(3, rows), "action": action, "reward": reward}
    return pd.DataFrame(columns)


def panel(units=100, longest=8, seed=0):
    lengths = np.random.default_rng(seed).integers(2, longest + 1, units)
    table = pd.DataFrame({"unit": np.repeat(np.arange(units), lengths)})
    return table.assign(n=table.groupby("unit").cumcount()).join(decisions(len(table), seed))


def tank(hours, seed=0):
    """Pumping costs now, and keeps the tank from running low later."""
    rng, level, rows = np.random.default_rng(seed), 5.0, []
    for when in pd.date_range("2024-01-01", periods=hours, freq="h"):
        pump = int(rng.random() < np.clip(0.5 + 0.2 * (6 - level), 0.15, 0.85))
        rows.append(
            (
                when,
                round(level, 2),
                pump,
                round(-pump - 2 * max(3 - level, 0) - rng.random() / 9, 2),
            )
        )
        level += pump - 0.08 * level + rng.normal(0, 0.1)
    return pd.DataFrame(rows, columns=["when", "level", "action", "reward"])
