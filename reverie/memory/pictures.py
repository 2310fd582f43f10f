"""Pictures of what the world model has learned."""

from pathlib import Path

import numpy as np

from reverie.dataset.episodes import Episodes
from reverie.dataset.privacy import FEWEST
from reverie.memory.insight import WARM_UP, Importance, forecast
from reverie.memory.world_model import WorldModel
from reverie.runtime.figures import figure

MOST_BARS, MOST_FEATURES, EPISODES, STEPS, LONGEST_LABEL = 15, 3, 200, 40, 32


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
    """The error on the first few features that change, as it grows. It draws no episode."""
    longest = np.argsort(-episodes.lengths, kind="stable")[:EPISODES]
    real, predicted = forecast(model, episodes.take(longest), STEPS)
    changes = (abs(np.diff(real, axis=0)) > 0).any((0, 1))
    shown = np.argsort(~changes, kind="stable")[: np.clip(changes.sum(), 1, MOST_FEATURES)]
    guesses = {"the model": predicted[WARM_UP:], "as last seen": real[WARM_UP - 1 : WARM_UP]}
    with figure(path, 9.6, 2.9) as drawing:
        for number, index in enumerate(shown, 1):
            axes, feature = (
                drawing.add_subplot(1, len(shown), number),
                episodes.spec.features[index],
            )
            numeric = feature.kind == "numeric"
            for label, guess in guesses.items():
                errors = abs(real[WARM_UP:, :, index] - guess[..., index])
                ahead = np.flatnonzero((~np.isnan(errors)).sum(1) >= FEWEST)
                typical = [
                    np.nanmedian(x) if numeric else np.nanmean(x.clip(0, 1)) for x in errors[ahead]
                ]
                axes.plot(ahead + 1, typical, ".-", label=label)
            axes.set(title=feature.name[:LONGEST_LABEL], xlabel="steps ahead", ylim=(0, None))
            axes.set_ylabel("median error" if numeric else "share wrong")
        axes.legend()
        drawing.suptitle(
            f"Test episodes, predicted from {WARM_UP} observations and the logged actions"
        )
