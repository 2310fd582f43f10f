"""The shipped offline learner, continued online with the logs in its replay buffer."""

import json

from reverie.algos.registry import import_algorithms
from reverie.algos.storage import load_learner
from reverie.dataset.parquet import read_episodes
from reverie.envs.simulator import EnvParams, Simulator
from reverie.envs.translation import Translation
from reverie.evaluation.returns import play_episodes
from reverie.nets.device import DeviceName, prepare_device
from reverie.nets.network import Placement
from reverie.online.params import FinetuneParams, LoggingParams
from reverie.online.starts import from_offline
from reverie.policy.agent import Agent
from reverie.runtime.seeding import derive
from stages.inputs import EMBEDDED, OWN_ALGORITHMS, TRAINED, load_senses
from stages.online import finish, make_loop
from stages.stage import Stage, run


def main(stage: Stage) -> None:
    import_algorithms(OWN_ALGORITHMS)
    params, seed = stage.param("finetune", FinetuneParams), derive(stage.seed, "finetune")
    placement = Placement(prepare_device(stage.param("device", DeviceName)))
    stage.watch()
    shipped = json.loads((TRAINED / "outcome.json").read_bytes())["shipped"]
    offline = Agent(*load_senses(), load_learner(TRAINED)).only(shipped)
    view = Translation(Simulator(stage.param("env", EnvParams), stage.cluster), offline.spec)
    teacher = from_offline(offline, read_episodes(EMBEDDED), params, placement)
    loop = make_loop(stage, view, teacher, LoggingParams(), seed, params.warm_up)
    loop.learn()
    before = play_episodes(offline, view, params.loop.test_episodes, seed, "test")
    finish(stage, loop, before=before.returns().mean())


if __name__ == "__main__":
    run("finetune", main)
