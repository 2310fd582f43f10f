"""The tables of docs/results.md: what each memory, constraint, algorithm and recipe scores."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import peer
from benchmarks.controllers import swing_up
from benchmarks.runs import SCRATCH, SHARED_LOGS, Run, arguments, number, publish, run
from reverie import Policy
from reverie.choosing.race import Diverged
from reverie.dataset.parquet import read_episodes, write_episodes
from reverie.envs.adapter import EnvAdapter
from reverie.envs.collection import collect
from reverie.envs.rollout import Choice, Follower, Situation
from reverie.envs.simulator import EnvParams, Simulator
from reverie.envs.tasks.shop import write_logs
from reverie.evaluation.latency import latency

Rows = Iterator[list[str]]
SCORE = ["mean return", "worst seed"]


def logs(path: Path, env_id: str, max_steps: int) -> dict[str, Any]:
    return {
        "collect.source": "logs",
        "logs.path": str(path),
        "logs.max_steps": max_steps,
        "env.id": env_id,
    }


EXPERT = logs(SHARED_LOGS / "expert-npz", "CartPole-v1", 500)
ACROBOT = logs(SHARED_LOGS / "acrobot-csv", "Acrobot-v1", 500)
SHOP = logs(SCRATCH / "shop.csv", "reverie/Shop-v0", 28) | {"logs.outcomes": ["waste"]}
UNCONSTRAINED = {"algo.support_penalty": 0, "algo.bcq_threshold": 0, "algo.cql_weight": 0}


def score(result: Run) -> list[str]:
    played = {key: number(value) for key, value in result.metrics()["return"].items()}
    return [played["mean"], played["worst_seed"]]


def score_unless_diverged(changes: dict[str, Any]) -> list[str]:
    try:
        return score(run("default", changes))
    except Diverged:
        return ["diverges", ""]


def logged(result: Run) -> str:
    return number(result.metrics("collect")["return"]["mean"])


def seeds() -> Rows:
    yield ["`seed`", *SCORE]
    for seed in range(5):
        yield [str(seed), *score(run("default", {"seed": seed}))]


def ablation() -> Rows:
    yield ["change from the defaults", *SCORE]
    for changes in (
        {},
        {"memory": "stack"},
        {"memory": "none"},
        {"algo.support_penalty": 0},
        {"algo.bcq_threshold": 0},
        {"algo.cql_weight": 0},
    ):
        name = ", ".join(f"`{key}: {value}`" for key, value in changes.items()) or "none"
        yield [name, *score_unless_diverged(changes)]


def precision() -> Rows:
    yield ["preset", "`train.precision`", *SCORE]
    for preset in ("default", "pendulum"):
        for name in ("float32", "bfloat16"):
            yield [f"`{preset}`", name, *score(run(preset, {"train.precision": name}))]


def own_logs() -> Rows:
    yield ["logs", "logged", "settings", *SCORE]
    plain = {"algo.support_penalty": 0}
    free = plain | {"algo.bcq_threshold": 0}
    for name, data, changes in (
        ("expert-npz", EXPERT, plain),
        ("expert-npz", EXPERT, UNCONSTRAINED),
        ("acrobot-csv", ACROBOT, plain | {"memory": "none", "train.updates_per_epoch": 1500}),
        ("shop", SHOP, free | {"history.previous_reward": True}),
        ("shop", SHOP, free | {"memory": "none"}),
    ):
        collected = run("default", data, "collect")
        settings = ", ".join(f"`{key}: {str(value).lower()}`" for key, value in changes.items())
        yield [name, logged(collected), settings, *score_unless_diverged(data | changes)]


def tasks() -> Rows:
    yield ["preset", "logged", *SCORE, "median"]
    presets = (
        "string-game",
        "repeat-previous",
        "pendulum",
        "blind-pendulum",
        "join-order",
        "pocman",
    )
    for preset, changes in [*((each, {}) for each in presets), ("pocman", {"memory": "none"})]:
        result = run(preset, changes)
        name = f"`{preset}`" + (" with `memory: none`" if changes else "")
        yield [name, logged(result), *score(result), number(result.metrics()["return"]["median"])]


def peer_return(result: Run, algorithm: str, **job: Any) -> str:
    """d3rlpy on the same training episodes, with the same network, discount and update count."""
    params = result.params
    job |= {"algorithm": algorithm, "gamma": params["algo.gamma"]}
    job["updates"] = params["train.epochs"] * params["train.updates_per_epoch"]
    if params["env.id"] == "reverie/BlindCartPole-v1":
        job |= {"env": "CartPole-v1", "observe": [0, 2], "stack": 4}
    saved = result.folder / f"{algorithm}.json"
    if not saved.exists():
        saved.write_text(json.dumps(peer.train(result, **{"env": params["env.id"]} | job)))
    return f"{number(json.loads(saved.read_text())['return'])} ({algorithm.removesuffix('Config')})"


def discrete() -> Rows:
    yield ["`algo.name`", *SCORE, "d3rlpy"]
    peers: dict[str, tuple[str, dict[str, Any]]] = {
        "dqn": ("DoubleDQNConfig", {}),
        "qr_dqn": ("DQNConfig", {"n_quantiles": 8}),
        "cql": ("DiscreteCQLConfig", {}),
    }
    for name in ("dqn", "c51", "qr_dqn", "iqn", "cql"):
        result = run("default", {"algo.name": name})
        theirs = "not run"
        if name in peers:
            # At its default of 8,000 the target network would never move in so few updates.
            options = {"target_update_interval": 100, "learning_rate": 1e-3}
            theirs = peer_return(result, peers[name][0], options=options, **peers[name][1])
        yield [f"`{name}`", *score(result), theirs]


def noisy_expert() -> dict[str, Any]:
    """Logs of a good policy, with Gaussian noise of half its torque."""
    folder = SCRATCH / "noisy-expert"
    if not folder.exists():
        expert = run("pendulum", {"algo.name": "td3_bc", "algo.bc_weight": 0})
        agent = Policy.load(expert.folder / "data/policy").agent
        view = EnvAdapter(Simulator(EnvParams(id="Pendulum-v1")), agent.spec)
        episodes = collect(
            view, 100_000, 0, lambda lanes, rng: agent.follow(lanes, rng, explore=0.5)
        )
        write_episodes(folder, [episodes])
    return logs(folder, "Pendulum-v1", 200)


def continuous() -> Rows:
    yield ["`algo.name`", "logs", "logged", *SCORE, "d3rlpy"]
    for name, kind, theirs in (
        ("sac", "random", "SACConfig"),
        ("cql", "random", "CQLConfig"),
        ("awac", "noisy expert", "AWACConfig"),
        ("iql", "noisy expert", "IQLConfig"),
        ("td3_bc", "noisy expert", "TD3PlusBCConfig"),
        ("bc", "noisy expert", "BCConfig"),
    ):
        data = {} if kind == "random" else noisy_expert()
        result = run("pendulum", data | {"algo.name": name})
        options = {"n_action_samples": 2} if name == "cql" else {}
        yield [
            f"`{name}`",
            kind,
            logged(result),
            *score(result),
            peer_return(result, theirs, options=options),
        ]


def mixed_pendulum() -> dict[str, Any]:
    """Logs of a hand-written controller, whose noise grows from lane to lane until it drowns it."""

    def follow(lanes: int, rng: np.random.Generator) -> Follower:
        def act(now: Situation) -> Choice:
            noisy = swing_up(*now.observation.T) + rng.normal(0, np.geomspace(0.2, 20, lanes))
            return Choice(np.float32(noisy.clip(-2, 2)[:, None]), np.ones(lanes))

        return act

    if not (folder := SCRATCH / "mixed-pendulum").exists():
        simulator = Simulator(EnvParams(id="Pendulum-v1"))
        write_episodes(folder, [collect(EnvAdapter(simulator, simulator.spec), 100_000, 0, follow)])
    return logs(folder, "Pendulum-v1", 200)


def newer() -> Rows:
    yield ["`algo.name`", "logs", "logged", *SCORE, "d3rlpy"]
    mixed, seeds = mixed_pendulum(), {"train.seeds": 3}
    result = run("pendulum", mixed | seeds | {"algo.name": "rebrac"})
    theirs = peer_return(result, "ReBRACConfig", hidden=[64, 64, 64])
    yield ["`rebrac`", "mixed Pendulum", logged(result), *score(result), theirs]
    same = {"batch_size": 64, "context_size": 4, "num_layers": 2, "learning_rate": 1e-3}
    for name, data, config, target in (
        ("mixed Pendulum", mixed, "DecisionTransformerConfig", 0),
        ("expert-npz", EXPERT, "DiscreteDecisionTransformerConfig", 500),
    ):
        result = run("decision-transformer", data | seeds)
        theirs = peer_return(result, config, hidden=[64], options=same, target_return=target)
        yield ["`decision_transformer`", name, logged(result), *score(result), theirs]


def planning() -> Rows:
    yield ["task", "logged", "`cem`", "ms a decision"]
    for name, changes in (("CartPole-v1", {"env.id": "CartPole-v1"}), ("the default task", {})):
        result = run("cem", changes)
        policy = Policy.load(result.folder / "data/policy")
        delay = 1000 * latency(policy, read_episodes(result.folder / "data/collect"))
        yield [name, logged(result), score(result)[0], f"{delay:.0f}"]


def pixels() -> Rows:
    yield ["`memory`", "logged", *SCORE]
    for memory in ("mdn_rnn", "none"):
        result = run("catch-memory", {"memory": memory, "train.seeds": 3})
        yield [f"`{memory}`", logged(result), *score(result)]


def layer_norm() -> Rows:
    yield ["`algo.name`", "logs", "without", "with"]
    for name, kind, preset, data in (
        ("dqn", "the default task", "default", {}),
        ("sac", "random Pendulum", "pendulum", {}),
        ("td3_bc", "mixed Pendulum", "pendulum", mixed_pendulum()),
        ("rebrac", "mixed Pendulum", "pendulum", mixed_pendulum()),
    ):
        changes = data | {"algo.name": name, "train.seeds": 3}
        results = (run(preset, changes | {"algo.layer_norm": on}) for on in (False, True))
        yield [f"`{name}`", kind, *(score(each)[0] for each in results)]


TABLES = (seeds, ablation, precision, own_logs, tasks, discrete, continuous)
TABLES += (newer, planning, pixels, layer_norm)


def main() -> None:
    only = arguments(__doc__).only
    if not Path(SHOP["logs.path"]).exists():
        write_logs(Path(SHOP["logs.path"]), episodes=2000, seed=0)
    for table in TABLES:
        if not only or table.__name__ in only:
            header, *rows = table()
            publish("results.md", table.__name__, header, rows)


if __name__ == "__main__":
    main()
