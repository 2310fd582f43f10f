"""Updates a second beside d3rlpy, in turn on the same data and cores. Run it on an idle machine."""

import statistics
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path

import numpy as np
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from benchmarks import peer
from benchmarks.runs import publish
from reverie.algos.learner import Learner, Member, Setup
from reverie.algos.registry import find_algorithm, settle
from reverie.dataset.episodes import Episodes, concatenate
from reverie.dataset.spec import ContinuousActions, DiscreteActions, Feature, Spec
from reverie.dataset.split import Part
from reverie.memory.embedding import embed
from reverie.memory.params import HistoryParams
from reverie.memory.simple import simple_memory
from reverie.nets.device import prepare_device
from reverie.nets.network import Placement
from reverie.runtime.checkpoints import Checkpoints
from reverie.training.epochs import train_epoch
from reverie.training.experience import Embedded, Experience

EPISODES, LENGTH, FEATURES, ACTIONS = 1000, 100, 32, 4
ROUNDS, PEER_UPDATES = 5, 30
PEERS = {
    "dqn": "DoubleDQNConfig",
    "cql": "DiscreteCQLConfig",
    "sac": "SACConfig",
    "iql": "IQLConfig",
    "td3_bc": "TD3PlusBCConfig",
}


@dataclass(frozen=True)
class Work:
    name: str
    width: int
    seeds: int
    precision: str = "float32"
    device: str = "cpu"

    @property
    def continuous(self) -> bool:
        return self.name not in ("dqn", "cql")

    @property
    def hidden(self) -> list[int]:
        return [self.width] * 2

    def start(self) -> tuple[Learner, Experience]:
        """Each has its defaults, but `dqn` is plain double DQN, as its peer is."""
        data, algorithm = embedded(self.continuous), find_algorithm(self.name, self.continuous)
        given = {"bcq_threshold": 0, "cql_weight": 0} if self.name == "dqn" else {}
        settings = settle(algorithm, data.episodes.spec.actions, given | {"hidden": self.hidden})
        placement = Placement(prepare_device(self.device), getattr(torch, self.precision))
        experience = Experience(data, settings, placement.device)
        members = [Member(seed, settings) for seed in range(self.seeds)]
        return algorithm(Setup(experience.problem(1), members, placement)), experience


WORK = [
    *(Work("dqn", width, seeds) for width in (64, 256) for seeds in (1, 5)),
    *(Work("cql", width, 5) for width in (64, 256)),
    *(Work(name, width, 5) for name in ("sac", "iql", "td3_bc") for width in (64, 256)),
    *(Work(name, 256, 5, "bfloat16") for name in ("dqn", "sac", "iql", "td3_bc")),
]


@cache
def embedded(continuous: bool) -> Embedded:
    """Random logs: the time of an update does not depend on what they hold."""
    rng, positions = np.random.default_rng(0), EPISODES * (LENGTH + 1)
    features = tuple(Feature(name=str(index), path=(index,)) for index in range(FEATURES))
    if continuous:
        actions = ContinuousActions(low=(-1,) * ACTIONS, high=(1,) * ACTIONS)
        action, imitated = rng.uniform(-1, 1, (positions, ACTIONS)).astype(np.float32), None
    else:
        actions = DiscreteActions(labels=tuple(range(ACTIONS)))
        action = rng.integers(ACTIONS, size=positions)
        imitated = rng.dirichlet(np.ones(ACTIONS), positions).astype(np.float32)
    logs = Episodes(
        spec=Spec(features=features, actions=actions),
        ids=np.arange(EPISODES),
        lengths=np.full(EPISODES, LENGTH),
        terminated=np.ones(EPISODES, bool),
        final_known=np.ones(EPISODES, bool),
        observation=rng.standard_normal((positions, FEATURES), np.float32),
        action=action,
        reward=rng.standard_normal(positions),
    )
    memory = simple_memory(logs, False, HistoryParams())
    states = replace(concatenate(embed(memory, logs)), part=np.full(EPISODES, Part.TRAINING))
    return Embedded(states, memory, None, imitated)


def train(learner: Learner, experience: Experience, updates: int) -> None:
    """The pipeline's own loop, the drawing of batches included."""
    quiet = {"checkpoints": Checkpoints(), "name": "", "advance": lambda _: None}
    train_epoch(learner, experience, epoch=0, epochs=1, updates=updates, **quiet)


class Products(TorchDispatchMode):
    """Notes every matrix product, so that they can be timed with nothing between them."""

    def __init__(self) -> None:
        super().__init__()
        self.calls: list[Callable[[], object]] = []

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        result = function(*args, **(kwargs or {}))
        if "bmm" in function.__name__:
            left, right = (each.detach() for each in args[-2:])
            self.calls.append(partial(torch.bmm, left, right, out=torch.empty_like(result)))
        return result

    def run(self, times: int) -> None:
        for call in self.calls * times:
            call()


def seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def measure(work: Work, folder: Path) -> list[str]:
    learner, experience = work.start()
    with Products() as products:  # of two updates: TD3+BC moves its actor at every second one
        at = experience.rows[: 2 * work.seeds * 256].reshape(2, work.seeds, 256)
        for batch in experience.transitions.batches(at, learner.setup):
            learner.update(batch)
    train(learner, experience, 4)
    pairs = max(2, round(1.5 / seconds(partial(train, learner, experience, 2))))
    data = peer.export(experience.data.episodes, folder / f"{work.continuous}.npz")
    job = {"algorithm": PEERS[work.name], "hidden": work.hidden, "updates": PEER_UPDATES}
    job |= {"repeat": "update", "options": {"observation_scaler": None, "action_scaler": None}}
    with peer.repeatable(data, job) as peers_round:
        rounds = [
            (
                seconds(partial(train, learner, experience, 2 * pairs)) / (2 * pairs),
                seconds(partial(products.run, pairs)) / (2 * pairs),
                peers_round() / PEER_UPDATES,
            )
            for _ in range(ROUNDS)
        ]
    ours, limit, theirs = map(statistics.median, zip(*rounds, strict=True))
    return [
        f"`{work.name}`" + (f", {work.precision}" if work.precision != "float32" else ""),
        f"{work.width}×{work.width}",
        str(work.seeds),
        f"{work.seeds / ours:,.0f}",
        f"{1 / theirs:,.0f}",
        f"{work.seeds * theirs / ours:.1f}×",
        f"{limit / ours:.0%}",
    ]


def main() -> None:
    header = ["learner", "network", "seeds", "Reverie", "d3rlpy", "ratio", "in products"]
    with tempfile.TemporaryDirectory() as folder:
        publish("performance.md", "updates", header, [measure(w, Path(folder)) for w in WORK])


if __name__ == "__main__":
    main()
