"""Small tables that say what some episodes hold. They go to git, so outliers are clipped."""

import csv
from collections.abc import Mapping, Sequence
from io import StringIO
from typing import Any

import numpy as np

from reverie.dataset.episodes import Episodes
from reverie.dataset.privacy import bin_edges, fences
from reverie.dataset.values import as_text
from reverie.runtime.tidying import tidy

BINS, SAMPLE_ROWS = 20, 20_000
FEATURE_COLUMNS = ("feature", "kind", "missing", "mean", "deviation", "levels")


def as_csv(rows: Sequence[Mapping[str, Any]], columns: Sequence[str] = ()) -> str:
    text = StringIO()
    writer = csv.DictWriter(text, columns or list(rows[0]), lineterminator="\n")
    writer.writeheader()
    writer.writerows({k: as_text(v) for k, v in tidy(row).items()} for row in rows)
    return text.getvalue()


def return_histogram(episodes: Episodes) -> list[dict[str, Any]]:
    returns = episodes.returns()
    edges = bin_edges(returns, BINS)
    counts, _ = np.histogram(returns.clip(edges[0], edges[-1]), edges)
    rows = zip(edges, edges[1:], counts, strict=False)
    return [dict(zip(("from", "to", "episodes"), row, strict=True)) for row in rows]


def feature_table(episodes: Episodes) -> list[dict[str, Any]]:
    """From steps spread evenly over the logs."""
    steps, rows = episodes.steps(), []
    sample = steps[:: -(-len(steps) // SAMPLE_ROWS)]
    episode = episodes.episode_at(sample)
    for index, feature in enumerate(episodes.spec.features):
        values = episodes.observation[sample, index].astype(np.float64) + feature.offset
        known = values.clip(*fences(values, episode)) if feature.kind == "numeric" else values
        known = known[~np.isnan(known)]
        row = {"feature": feature.name, "kind": feature.kind, "missing": np.isnan(values).mean()}
        if feature.kind == "categorical":
            row["levels"] = len(feature.levels)
        elif len(known):
            row |= {"mean": known.mean(), "deviation": known.std()}
        rows.append(row)
    return rows
