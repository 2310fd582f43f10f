"""What is written down about a training run."""

from pathlib import Path
from typing import Any

import numpy as np

from reverie.algos.storage import save_learner
from reverie.choosing.race import Trained
from reverie.choosing.validation import Validator
from reverie.training.rewards import alterations
from reverie.training.scorers import removed_share

SCORES = ("td_loss", "td_error", "mean_value", "initial_value", "discounted_advantage", "agreement")
CURVES = ("epoch", "validation_return", "worst_validation_return", *SCORES)


def save_learners(folder: Path, trained: Trained) -> None:
    save_learner(folder, trained.kept)
    if trained.advantages:
        trained.advantages.save(folder)
    if any(entry.kept is not entry.last for entry in trained.entries):
        save_learner(folder / "last", trained.last)


def metrics(trained: Trained, validator: Validator) -> dict[str, Any]:
    """Means over the seeds, each at the epoch that was kept."""
    entries, settings = trained.entries, trained.kept.settings
    kept = _mean([entry.curve[entry.kept_epoch - 1] for entry in entries])
    last = _mean([entry.curve[-1] for entry in entries])
    validation = {"kept": kept.get("validation_return"), "last": last.get("validation_return")}
    return {
        **{name: kept.get(name) for name in SCORES},
        "validation_return": validation if validator.every_epoch else None,
        "epochs": len(entries[0].curve),
        "bcq_removed": removed_share(trained.experience, getattr(settings, "bcq_threshold", 0)),
        "choice": {
            "winner": trained.choice.winner.label,
            "reason": trained.choice.reason,
            "method": validator.method,
            "simulator_steps": validator.simulator_steps,
        },
    }


def curves(trained: Trained) -> list[dict[str, float]]:
    rows = []
    for epoch, seeds in enumerate(zip(*(entry.curve for entry in trained.entries), strict=True), 1):
        rows.append({"epoch": epoch} | _mean(list(seeds)))
        if "validation_return" in seeds[0]:
            rows[-1]["worst_validation_return"] = min(seed["validation_return"] for seed in seeds)
    return rows


def standings(trained: Trained) -> list[dict[str, Any]]:
    fates = dict.fromkeys(trained.dropped, "dropped early") | {trained.choice.winner: "chosen"}
    return [
        {
            "candidate": candidate.label,
            "score": score.estimate.value,
            "within_support": score.trusted,
            "fate": fates.get(candidate, "finished"),
        }
        for candidate, score in trained.table.items()
    ] + [
        {"candidate": c.label, "fate": "diverged"}
        for c in trained.diverged
        if c not in trained.table
    ]


def outcome(trained: Trained, validator: Validator) -> dict[str, Any]:
    """What evaluation needs to know."""
    settings = trained.kept.settings
    return {
        "shipped": trained.shipped,
        "kept_epochs": [each.kept_epoch for each in trained.entries],
        "winner": trained.choice.winner.label,
        "reason": trained.choice.reason,
        "method": validator.method,
        "diverged": [candidate.label for candidate in trained.diverged],
        "unused_reward": trained.experience.unused_reward,
        "alterations": alterations(settings, trained.experience.data.memory.numbers > 0),
        "frontier": [each._asdict() for each in trained.frontier],
    }


def _mean(rows: list[dict[str, float]]) -> dict[str, float]:
    return {name: float(np.mean([row[name] for row in rows])) for name in rows[0]}
