"""The MDN-RNN and the learned simulator, with how well they do. Other memories skip it."""

from itertools import islice
from pathlib import Path

from reverie.dynamics.params import ModelParams
from reverie.memory.params import HistoryParams, MemoryKind
from stages.stage import Stage, run

NAMED_IN_METRICS = 10
INSIGHT_CELLS = 40_000
"""Steps times features: importance takes a pass over its sample for each feature."""


def main(stage: Stage) -> None:
    if stage.param("memory", MemoryKind) == "mdn_rnn":
        fit(stage)
    else:
        stage.write_metrics({"skipped": True})
        stage.write_table("losses", [], ["update", "observation", "reward", "termination"])


def fit(stage: Stage) -> None:
    """Imports its own libraries, so that a skipped stage never loads torch."""
    from reverie.dataset.parquet import read_episodes
    from reverie.dataset.split import Part
    from reverie.dynamics import fidelity
    from reverie.dynamics.ensembles import Ensembles
    from reverie.memory import fitting, insight, pictures
    from reverie.memory.storage import save_world_model
    from reverie.nets.device import DeviceName, prepare_device
    from reverie.runtime.seeding import generator

    params = stage.param("world_model", ModelParams)
    history, seed = stage.param("history", HistoryParams), stage.seed
    device = prepare_device(stage.param("device", DeviceName))
    stage.watch()
    episodes, rng = read_episodes(Path("data/collect")), generator(seed, "insight")
    model, curve = fitting.fit_world_model(
        episodes, params, history, seed, device, stage.checkpoints
    )
    save_world_model(stage.output, model)
    ensembles, likeness = Ensembles(episodes, params.simulator, seed), None
    ensembles.save(stage.output)
    if (worlds := ensembles.simulator) is not None:
        comparison = fidelity.compare(worlds, episodes.take(ensembles.sample(Part.TEST)), seed)
        fidelity.draw_comparison(stage.plots / "imagined.png", worlds, comparison)
        likeness = comparison.metrics()

    test = episodes.sample(Part.TEST, fitting.HELD_OUT_STEPS, rng)
    features = len(episodes.spec.features)
    few = test.sample(
        Part.TEST, max(200, INSIGHT_CELLS // (min(features, insight.MOST_MEASURED) + 8)), rng
    )
    importance, sensitivity = insight.importance(model, few), insight.sensitivity(model, few, rng)
    rankings = {
        "importance": importance.values,
        "change_importance": importance.changes,
        "sensitivity": sensitivity,
    }
    stage.write_metrics(
        {
            "held_out": fitting.held_out_losses(model, test),
            "trivial": fitting.trivial_losses(model, fitting.training_sample(episodes, seed), test),
            **{k: dict(islice(v.items(), NAMED_IN_METRICS)) for k, v in rankings.items()},
            "simulator": likeness,
        }
    )
    stage.write_table("losses", curve)
    pictures.draw_features(stage.plots / "features.png", importance, sensitivity)
    if features:
        pictures.draw_forecasts(stage.plots / "trajectories.png", model, test)


if __name__ == "__main__":
    run("world_model", main)
