"""The shipped offline learner, continued online with the logs in its replay buffer."""

from reverie.algos.registry import import_algorithms
from reverie.dataset.parquet import read_episodes
from reverie.envs.adapter import EnvAdapter
from reverie.envs.simulator import EnvParams, Simulator
from reverie.nets.device import DeviceName
from reverie.nets.network import Placement
from reverie.online.params import FinetuneParams, LoggingParams
from reverie.online.starts import from_offline
from reverie.policy.playing import play_episodes
from reverie.runtime.seeding import derive
from stages.inputs import EMBEDDED, OWN_ALGORITHMS, TRAINED, load_agent, load_outcome
from stages.online import finish, make_loop
from stages.stage import Stage, run


def main(stage: Stage) -> None:
    import_algorithms(OWN_ALGORITHMS)
    params, seed = stage.param("finetune", FinetuneParams), derive(stage.seed, "finetune")
    placement = Placement.named(stage.param("device", DeviceName))
    stage.watch()
    offline = load_agent(TRAINED).only(load_outcome()["shipped"])
    view = EnvAdapter(Simulator(stage.param("env", EnvParams), stage.cluster), offline.spec)
    trainer = from_offline(offline, read_episodes(EMBEDDED), params, placement)
    loop = make_loop(stage, view, trainer, LoggingParams(), seed, params.warm_up)
    loop.learn()
    before = play_episodes(offline, view, params.loop.test_episodes, seed, "test")
    finish(stage, loop, before=before.returns().mean())


if __name__ == "__main__":
    run("finetune", main)
