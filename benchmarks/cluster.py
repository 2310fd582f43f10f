"""The tables of docs/cluster.md."""

import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.loopback import loopback
from benchmarks.online import CARTPOLE, over_seeds
from benchmarks.quality import Rows
from benchmarks.runs import arguments, publish, run
from reverie.envs.adapter import EnvAdapter
from reverie.envs.collection import collect
from reverie.envs.simulator import EnvParams, Simulator
from reverie.nets.network import Placement
from reverie.online.apex import ApeXLoop
from reverie.online.loop import OnlineLoop
from reverie.online.params import BehaviourParams
from reverie.online.starts import from_scratch
from reverie.online.trainer import OnlineTrainer
from reverie.policy.playing import play_episodes
from reverie.runtime.checkpoints import Checkpoints
from reverie.runtime.cluster import Cluster, ClusterParams

WORKERS = 4
SEEDS = range(3)


def view_of(env: str, cluster: Cluster | None = None) -> EnvAdapter:
    simulator = Simulator(EnvParams(id=env), cluster)
    return EnvAdapter(simulator, simulator.spec)


def novice(params: BehaviourParams) -> OnlineTrainer:
    return from_scratch(collect(view_of("CartPole-v1"), 1000, 0), params, 0, Placement())


def collection(view: EnvAdapter) -> np.ndarray:
    return collect(view, 16_384, 0).observation


def evaluation(view: EnvAdapter) -> np.ndarray:
    agent = novice(BehaviourParams()).agent
    five = replace(agent, learner=agent.learner.only([0] * 5))
    return play_episodes(five, view, 100, 0, "test").rewards


def learning(view: EnvAdapter) -> None:
    actors = WORKERS if view.simulator.cluster else None
    params = BehaviourParams(loop={"budget": {"steps": 15_000}, "apex": {"actors": actors}})
    with TemporaryDirectory() as folder:
        kind = ApeXLoop if actors else OnlineLoop
        kind(view, novice(params), params.logging, Path(folder), 0, Checkpoints()).learn()


def timed(work: Callable, cluster: Cluster | None) -> tuple[float, np.ndarray | None]:
    started = time.perf_counter()
    result = work(view_of("benchmarks.slow:SlowCartPole-v0", cluster))
    return time.perf_counter() - started, result


def speed_up() -> Rows:
    yield ["work", "one process", f"{WORKERS} workers", "ratio", "same result"]
    with loopback(WORKERS) as address:
        for name, work in (
            ("collecting 16,384 transitions", collection),
            ("evaluating 5 seeds on 100 episodes", evaluation),
            ("15,000 online steps: the plain loop, and Ape-X", learning),
        ):
            alone, expected = timed(work, None)
            with closing(Cluster(ClusterParams(address=address))) as cluster:
                spread, result = timed(work, cluster)
            same = "" if result is None else "yes" if np.array_equal(result, expected) else "no"
            yield [name, f"{alone:.0f} s", f"{spread:.0f} s", f"{alone / spread:.1f}×", same]


def apex() -> Rows:
    yield ["actors", f"test return over {len(SEEDS)} seeds", "most steps used"]
    changes = CARTPOLE | {"behaviour.loop.apex.actors": WORKERS}
    runs = [run("default", changes | {"seed": seed}, "behaviour") for seed in SEEDS]
    steps = max(each.metrics("behaviour")["steps"] for each in runs)
    yield [str(WORKERS), over_seeds(runs, "behaviour"), f"{steps:,}"]


if __name__ == "__main__":
    wanted = arguments(__doc__).only
    for table in (speed_up, apex):
        if not wanted or table.__name__ in wanted:
            header, *rows = table()
            publish("cluster.md", table.__name__, header, rows)
