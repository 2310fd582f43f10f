"""How well the memory's model predicts test episodes, and what it goes by."""

from itertools import islice
from pathlib import Path
from typing import Any

from reverie.dataset.episodes import Episodes
from reverie.dataset.split import Part
from reverie.memory import fitting, insight, pictures
from reverie.runtime.seeding import generator

NAMED_IN_METRICS = 10
INSIGHT_CELLS = 40_000
"""Steps times features: importance takes a pass over its sample for each feature."""


def diagnose(fit: fitting.Learned, episodes: Episodes, seed: int, plots: Path) -> dict[str, Any]:
    """Draws its pictures, and returns its metrics."""
    model, episodes = fit.model, fit.pixels.frames.encode(episodes) if fit.pixels else episodes
    rng, features = generator(seed, "insight"), len(episodes.spec.features)
    test = episodes.sample(Part.TEST, fitting.HELD_OUT_STEPS, rng)
    steps = INSIGHT_CELLS // (min(features, insight.MOST_MEASURED) + 8)
    few = test.sample(Part.TEST, max(200, steps), rng)
    importance, sensitivity = insight.importance(model, few), insight.sensitivity(model, few, rng)
    pictures.draw_features(plots / "features.png", importance, sensitivity)
    if features:
        pictures.draw_forecasts(plots / "trajectories.png", model, test)
    rankings = {
        "importance": importance.values,
        "change_importance": importance.changes,
        "sensitivity": sensitivity,
    }
    return {
        "held_out": fitting.held_out_losses(model, test),
        "trivial": fitting.trivial_losses(model, fitting.training_sample(episodes, seed), test),
        **{k: dict(islice(v.items(), NAMED_IN_METRICS)) for k, v in rankings.items()},
    }
