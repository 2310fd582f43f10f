"""Offline RL: every candidate setting and seed, and the choice among them."""

import logging
import time
from typing import Any

import numpy as np
import torch

from reverie.algos.registry import import_algorithms
from reverie.algos.storage import save_learner
from reverie.dataset.parquet import read_episodes
from reverie.nets.device import DeviceName, emulates_bfloat16, prepare_device
from reverie.nets.network import Placement
from reverie.ope.verdict import check_limits
from reverie.runtime.settings import Share
from reverie.training import records
from reverie.training.experience import Embedded
from reverie.training.fitting import fit_learners
from reverie.training.params import TrainParams
from stages.inputs import (
    EMBEDDED,
    IMITATOR,
    OWN_ALGORITHMS,
    load_ensembles,
    load_senses,
    open_simulator,
)
from stages.scratch import note_timings
from stages.stage import Stage, run, write_json

log = logging.getLogger("reverie")


def main(stage: Stage) -> None:
    import_algorithms(OWN_ALGORITHMS)
    params = stage.param("train", TrainParams)
    device = prepare_device(stage.param("device", DeviceName))
    stage.watch()
    memory, imitator = load_senses()
    imitated = None if imitator is None else np.load(IMITATOR / "probabilities.npy", mmap_mode="r")
    data = Embedded(read_episodes(EMBEDDED), memory, imitator, imitated)
    placement = Placement(device, getattr(torch, params.precision))
    if params.precision == "bfloat16" and emulates_bfloat16(device):
        log.warning("Warning: this processor only emulates bfloat16. float32 is faster.")
    started = time.perf_counter()
    trained, judge = fit_learners(
        data,
        load_ensembles(stage),
        stage.param("algo", dict[str, Any]),
        params,
        gamma=stage.param("evaluate.gamma", Share),
        placement=placement,
        view=open_simulator(stage, memory.encoder.spec),
        checkpoints=stage.checkpoints,
        limits=check_limits(stage.limits, data.episodes),
    )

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
