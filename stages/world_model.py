"""The MDN-RNN and the learned simulator, with how well they do. Other memories skip it."""

from pathlib import Path
from typing import Any

from reverie.memory.params import HistoryParams, MemoryKind
from reverie.simulator.params import ModelParams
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
    from reverie.memory.diagnosis import diagnose
    from reverie.memory.fitting import Learned, learn_memory
    from reverie.memory.storage import save_memory, save_world_model
    from reverie.nets.device import DeviceName, prepare_device
    from reverie.simulator.ensembles import Ensembles
    from reverie.simulator.fidelity import check_fidelity
    from reverie.simulator.storage import JUDGES, SIMULATOR

    stage.watch()
    params, history = stage.param("world_model", ModelParams), stage.param("history", HistoryParams)
    device, seed = prepare_device(stage.param("device", DeviceName)), stage.seed
    episodes = read_episodes(Path("data/collect"))

    ensembles = Ensembles(episodes, params.simulator, seed, device=device)

    def fit_memory() -> tuple[Learned, dict[str, Any]]:
        fitted = learn_memory(episodes, params, history, seed, device, stage.checkpoints)
        return fitted, diagnose(fitted, episodes, seed, stage.plots)

    fitted, metrics = ensembles.fit_beside(fit_memory, JUDGES, SIMULATOR, cluster=stage.cluster)

    save_world_model(stage.output, fitted.model)
    if fitted.pixels:
        save_memory(stage.output, fitted.pixels)
    ensembles.save(stage.output)
    stage.write_metrics(metrics | {"simulator": check_fidelity(ensembles, stage.plots)})
    stage.write_table("losses", fitted.curve)


if __name__ == "__main__":
    run("world_model", main)
