"""Pictures of what the world model has learned."""

from pathlib import Path

import numpy as np

from reverie.dataset.episodes import Episodes
from reverie.memory.insight import WARM_UP, Importance, forecast
from reverie.memory.world_model import WorldModel
from reverie.runtime.figures import figure

MOST_BARS, MOST_FEATURES, EPISODES, STEPS, LONGEST_LABEL = 15, 4, 2, 40, 32


def draw_features(path: Path, importance: Importance, sensitivity: dict[str, float]) -> None:
    inputs = importance.values | {f"change in {k}": v for k, v in importance.changes.items()}
    panels = {
        "Importance: rise in loss with an input held constant": inputs,
        "Sensitivity: change in prediction with actions shuffled": sensitivity,
    }
    with figure(path, 10, 1 + 0.25 * min(len(inputs), MOST_BARS)) as drawing:
        for axes, (title, scores) in zip(drawing.subplots(1, 2), panels.items(), strict=True):
            names = sorted(scores, key=scores.__getitem__)[-MOST_BARS:]
            labels = [name[:LONGEST_LABEL] for name in names]
            axes.barh(
                range(len(names)), [scores[name] for name in names], tick_label=labels or None
            )
            axes.set_title(title, fontsize=9)


def draw_forecasts(path: Path, model: WorldModel, episodes: Episodes) -> None:
    """The first few features of the longest episodes."""
    features = episodes.spec.features[:MOST_FEATURES]
    longest = np.argsort(-episodes.lengths, kind="stable")[:EPISODES]
    with figure(path, 4.5 * len(longest), 0.8 + 1.5 * len(features)) as drawing:
        grid = drawing.subplots(len(features), len(longest), sharex="col", squeeze=False)
        for column, index in zip(grid.T, longest, strict=True):
            episode = episodes.take(np.array([index]))
            predicted = forecast(model, episode, STEPS)
            for number, (axes, feature) in enumerate(zip(column, features, strict=True)):
                axes.plot(episode.observation[: len(predicted), number], ".-", label="actual")
                axes.plot(predicted[:, number], "--", label="predicted")
                axes.set_ylabel(feature.name[:LONGEST_LABEL])
            column[-1].set_xlabel("step")
        grid[0, 0].legend()
        drawing.suptitle(
            f"Test episodes, predicted from {WARM_UP} observations and the logged actions"
        )
