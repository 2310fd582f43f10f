"""Small tables that say what some episodes hold."""

from typing import Any

import numpy as np

from reverie.dataset.episodes import Episodes

BINS, SAMPLE_ROWS = 20, 20_000
FEATURE_COLUMNS = ("feature", "kind", "missing", "mean", "deviation", "levels")


def return_histogram(episodes: Episodes) -> list[dict[str, Any]]:
    returns = episodes.returns()
    low, spread = returns.min(), max(np.ptp(returns), 1e-3 * abs(returns).max()) or 1
    counts, edges = np.histogram(returns.clip(max=low + spread), BINS, (low, low + spread))
    rows = zip(edges, edges[1:], counts, strict=False)
    return [dict(zip(("from", "to", "episodes"), row, strict=True)) for row in rows]


def feature_table(episodes: Episodes) -> list[dict[str, Any]]:
    """From steps spread evenly over the logs."""
    steps, rows = episodes.steps(), []
    sample = steps[:: -(-len(steps) // SAMPLE_ROWS)]
    for index, feature in enumerate(episodes.spec.features):
        values = episodes.observation[sample, index].astype(np.float64) + feature.offset
        known = values[~np.isnan(values)]
        row = {"feature": feature.name, "kind": feature.kind, "missing": np.isnan(values).mean()}
        if feature.kind == "categorical":
            row["levels"] = len(feature.levels)
        elif len(known):
            row |= {"mean": known.mean(), "deviation": known.std()}
        rows.append(row)
    return rows
