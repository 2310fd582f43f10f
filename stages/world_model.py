"""The MDN-RNN and the learned simulator, with how well they do. Other memories skip it."""

from pathlib import Path

from reverie.dynamics.params import ModelParams
from reverie.memory.params import HistoryParams, MemoryKind
from stages.stage import Stage, run


def main(stage: Stage) -> None:
    if stage.param("memory", MemoryKind) == "mdn_rnn":
        fit(stage)
    else:
        stage.write_metrics({"skipped": True})
        stage.write_table("losses", [], ["update", "observation", "reward", "termination"])


def fit(stage: Stage) -> None:
    """Imports its own libraries, so that a skipped stage never loads torch."""
    from reverie.dataset.parquet import read_episodes
    from reverie.dynamics.ensembles import Ensembles
    from reverie.dynamics.fidelity import check_fidelity
    from reverie.memory.diagnosis import diagnose
    from reverie.memory.fitting import fit_world_model
    from reverie.memory.storage import save_world_model
    from reverie.nets.device import DeviceName, prepare_device

    stage.watch()
    params, history = stage.param("world_model", ModelParams), stage.param("history", HistoryParams)
    device, seed = prepare_device(stage.param("device", DeviceName)), stage.seed
    episodes = read_episodes(Path("data/collect"))

    model, curve = fit_world_model(episodes, params, history, seed, device, stage.checkpoints)
    ensembles = Ensembles(episodes, params.simulator, seed)

    save_world_model(stage.output, model)
    ensembles.save(stage.output)
    metrics = diagnose(model, episodes, seed, stage.plots)
    stage.write_metrics(metrics | {"simulator": check_fidelity(ensembles, stage.plots)})
    stage.write_table("losses", curve)


if __name__ == "__main__":
    run("world_model", main)
