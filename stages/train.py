"""Offline RL: every candidate setting and seed, and the choice among them."""

import time
from typing import Any

from reverie.algos.registry import import_algorithms
from reverie.choosing import records
from reverie.choosing.fitting import fit_learners
from reverie.dataset.aim import AimParams
from reverie.nets.device import DeviceName
from reverie.nets.network import Placement
from reverie.runtime.settings import Finite, parse
from reverie.training.experience import Embedded
from reverie.training.params import TrainParams
from stages.inputs import EMBEDDED, IMITATOR, OWN_ALGORITHMS, load_ensembles, open_simulator
from stages.scratch import note_timings
from stages.stage import Stage, run, write_json


def main(stage: Stage) -> None:
    import_algorithms(OWN_ALGORITHMS)
    stage.watch()
    params, data = stage.param("train", TrainParams), Embedded.load(EMBEDDED, IMITATOR)
    aimed = {key: stage.param(f"evaluate.{key}", Any) for key in AimParams.model_fields}
    started = time.perf_counter()

    trained, validator = fit_learners(
        data,
        load_ensembles(stage),
        stage.param("algo", dict[str, Any]),
        params,
        asked=parse(AimParams, aimed, "evaluate"),
        placement=Placement.named(stage.param("device", DeviceName), params.precision),
        view=open_simulator(stage, data.memory.encoder.spec),
        checkpoints=stage.checkpoints,
        limits=stage.param("limits", dict[str, Finite]),
        guardrails=stage.param("guardrails", Any),
        capacity=stage.param("capacity", Any),
        cluster=stage.cluster,
    )

    records.save_learners(stage.output, trained)
    note_timings(stage.output, training_seconds=time.perf_counter() - started)
    write_json(stage.output / "outcome.json", records.outcome(trained, validator))
    stage.in_force["algo"] = trained.kept.description
    stage.write_metrics(records.metrics(trained, validator))
    stage.write_table("curves", records.curves(trained), records.CURVES)
    stage.write_table("candidates", records.standings(trained))


if __name__ == "__main__":
    run("train", main)
