"""An agent trained online from nothing, or a saved one, and the logs that it leaves."""

from pathlib import Path

from reverie.algos.registry import import_algorithms
from reverie.envs.adapter import EnvAdapter
from reverie.envs.collection import collect
from reverie.envs.simulator import EnvParams, Simulator
from reverie.nets.device import DeviceName
from reverie.nets.network import Placement
from reverie.online.params import BehaviourParams
from reverie.online.starts import from_scratch
from reverie.online.trainer import OnlineTrainer
from reverie.policy import Policy
from reverie.runtime.errors import ReverieError
from reverie.runtime.seeding import derive
from reverie.workspace.links import is_filled
from stages.inputs import OWN_ALGORITHMS
from stages.online import finish, make_loop
from stages.stage import Stage, run


def main(stage: Stage) -> None:
    import_algorithms(OWN_ALGORITHMS)
    params, seed = stage.param("behaviour", BehaviourParams), derive(stage.seed, "behaviour")
    placement = Placement.named(stage.param("device", DeviceName))
    simulator = Simulator(stage.param("env", EnvParams), stage.cluster)
    stage.watch()
    saved = Policy.load(params.policy).agent if is_filled(Path(params.policy)) else None
    # The logs hold every feature. `observe` hides some from the offline learner alone.
    view = EnvAdapter(simulator, simulator.spec if saved is None else saved.spec)
    if saved is None:
        warm_up = collect(view, params.warm_up, seed)
        trainer = from_scratch(warm_up, params, seed, placement)
    elif params.logging.extra_episodes:
        trainer = OnlineTrainer(saved, params.loop)
    else:
        raise ReverieError("Set behaviour.logging.extra_episodes to say how many episodes to log.")
    loop = make_loop(stage, view, trainer, params.logging, seed)
    if saved is None:
        if not loop.resumed:
            loop.count_in(warm_up)
        loop.learn()
        stage.in_force["behaviour.algo"] = trainer.learner.description
    loop.log_frozen(params.logging.extra_episodes)
    finish(stage, loop)


if __name__ == "__main__":
    run("behaviour", main)
