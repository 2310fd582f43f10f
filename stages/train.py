"""Offline RL: every candidate setting and seed, and the choice among them."""

import logging
import time
from typing import Any

import numpy as np
import torch

from reverie.algos.registry import import_algorithms
from reverie.algos.storage import save_learner
from reverie.dataset.parquet import read_episodes
from reverie.dataset.split import Part
from reverie.nets.device import DeviceName, emulates_bfloat16, prepare_device
from reverie.nets.network import Placement
from reverie.training import records
from reverie.training.candidates import list_candidates
from reverie.training.experience import Embedded
from reverie.training.judges import EstimateJudge, Judge, SimulatorJudge
from reverie.training.offline import train_offline
from reverie.training.params import TrainParams
from stages.inputs import (
    COLLECTED,
    EMBEDDED,
    IMITATOR,
    OWN_ALGORITHMS,
    load_senses,
    make_estimator,
    open_simulator,
)
from stages.scratch import note_timings
from stages.stage import Stage, run, write_json

log = logging.getLogger("reverie")


def main(stage: Stage) -> None:
    import_algorithms(OWN_ALGORITHMS)
    params, seed = stage.param("train", TrainParams), stage.seed
    device = prepare_device(stage.param("device", DeviceName))
    stage.watch()
    memory, imitator = load_senses()
    spec = memory.encoder.spec
    imitated = None if imitator is None else np.load(IMITATOR / "probabilities.npy", mmap_mode="r")
    data = Embedded(read_episodes(EMBEDDED), memory, imitator, imitated)

    rows = len(data.episodes.complete_steps(Part.TRAINING))
    candidates = list_candidates(stage.param("algo", dict[str, Any]), spec.actions, rows)

    judge: Judge
    if view := open_simulator(stage, spec):
        judge = SimulatorJudge(
            view, params.episodes(view.simulator.limit or int(data.episodes.lengths.max())), seed
        )
    else:
        logs = read_episodes(COLLECTED)
        judge = EstimateJudge(make_estimator(stage, logs, Part.VALIDATION, memory, imitator))
    placement = Placement(device, getattr(torch, params.precision))
    if params.precision == "bfloat16" and emulates_bfloat16(device):
        log.warning("Warning: this processor only emulates bfloat16. float32 is faster.")
    started = time.perf_counter()
    trained = train_offline(data, candidates, judge, params, seed, placement, stage.checkpoints)

    save_learner(stage.output, trained.kept)
    note_timings(stage.output, training_seconds=time.perf_counter() - started)
    if any(entry.kept is not entry.last for entry in trained.entries):
        save_learner(stage.output / "last", trained.last)
    write_json(stage.output / "outcome.json", records.outcome(trained, judge))
    stage.in_force["algo"] = {"name": trained.kept.name, **trained.kept.settings.model_dump()}
    stage.write_metrics(records.metrics(trained, judge))
    stage.write_table("curves", records.curves(trained), records.CURVES)
    stage.write_table("candidates", records.standings(trained))


if __name__ == "__main__":
    run("train", main)
