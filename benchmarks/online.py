"""The tables of docs/online.md."""

import json
from typing import Any

import numpy as np

from benchmarks import peer
from benchmarks.quality import Rows, logged, number, score
from benchmarks.runs import Run, arguments, publish, run

SEEDS = range(5)
CARTPOLE = {"env.id": "CartPole-v1", "behaviour.loop.score_bar": 495}
PENDULUM = {
    "env.id": "Pendulum-v1",
    "behaviour.algo.name": "sac",
    "behaviour.loop.budget.steps": 20_000,
    "behaviour.loop.updates_per_step": 0.5,
    "behaviour.loop.score_bar": -175,
    "behaviour.loop.evaluation.every": 2000,
}


def over_seeds(runs: list[Run], stage: str, key: str = "mean") -> str:
    returns = [each.metrics(stage)["return"][key] for each in runs]
    return f"{number(np.mean(returns))} (worst {number(min(returns))})"


def from_scratch() -> Rows:
    yield ["learner", "task", "test return over 5 seeds", "most steps used"]
    for name, task in (("dqn", CARTPOLE), ("ppo", CARTPOLE), ("sac", PENDULUM)):
        runs = [
            run("default", task | {"behaviour.algo.name": name, "seed": s}, "behaviour")
            for s in SEEDS
        ]
        steps = max(each.metrics("behaviour")["steps"] for each in runs)
        yield [f"`{name}`", task["env.id"], over_seeds(runs, "behaviour"), f"{steps:,}"]


def timing() -> Rows:
    yield ["learner", "steps", "Reverie", "Stable-Baselines3", "ratio"]
    plain_dqn = CARTPOLE | {"behaviour.algo.double": False}  # as its peer's is
    for name, task, steps in (("dqn", plain_dqn, 30_000), ("sac", PENDULUM, 4000)):
        rounds = [race(name, task | {"seed": seed}, steps) for seed in SEEDS]
        ours, theirs = np.median(rounds, 0)
        yield [
            f"`{name}`",
            f"{steps:,}",
            f"{ours:.1f} s",
            f"{theirs:.1f} s",
            f"{theirs / ours:.1f}×",
        ]


def race(name: str, task: dict[str, Any], steps: int) -> tuple[float, float]:
    """Reverie's seconds, and then Stable-Baselines3's."""
    loop: dict[str, Any] = {"budget.steps": steps, "stop_when_solved": False, "test_episodes": 1}
    loop |= {"evaluation.every": 10**9, "evaluation.episodes": 1}
    ours = run("default", task | {f"behaviour.loop.{k}": v for k, v in loop.items()}, "behaviour")
    shared = ("lanes", "update_interval", "updates_per_step")
    job = {key: ours.params[f"behaviour.loop.{key}"] for key in shared}
    job |= {"algorithm": name.upper(), "env": task["env.id"], "steps": steps}
    job["warm_up"] = ours.params["behaviour.warm_up"]
    saved = ours.folder / "peer.json"
    if not saved.exists():
        saved.write_text(json.dumps(peer.call("stable-baselines3", "sb3_job.py", json.dumps(job))))
    return ours.seconds, json.loads(saved.read_text())["seconds"]


def fine_tuning() -> Rows:
    yield ["offline policy", "after fine-tuning", "from scratch"]
    steps = 3000
    poor = {
        "env.id": "Pendulum-v1",
        "collect.transitions": 10_000,
        "train.seeds": 1,
        "train.epochs": 1,
        "train.updates_per_epoch": 400,
    }
    online = {
        "budget.steps": steps,
        "updates_per_step": 0.5,
        "evaluation.every": 1000,
        "evaluation.episodes": 5,
    }
    tuned, fresh = [], []
    for seed in SEEDS:
        changes = {f"finetune.loop.{key}": value for key, value in online.items()}
        tuned.append(run("pendulum", poor | changes | {"seed": seed}, "finetune"))
        changes = {f"behaviour.loop.{key}": value for key, value in online.items()}
        fresh.append(
            run("pendulum", changes | {"seed": seed, "behaviour.algo.name": "sac"}, "behaviour")
        )
    yield [
        over_seeds(tuned, "finetune", "before"),
        over_seeds(tuned, "finetune"),
        over_seeds(fresh, "behaviour"),
    ]


def presets() -> Rows:
    yield ["preset", "logged", "return (95% over 5 seeds)", "worst seed"]
    for preset in ("replay-cql", "catch"):
        result = run(preset)
        yield [f"`{preset}`", logged(result), *score(result)]


def main() -> None:
    only = arguments(__doc__).only
    for table in (from_scratch, timing, fine_tuning, presets):
        if not only or table.__name__ in only:
            header, *rows = table()
            publish("online.md", table.__name__, header, rows)


if __name__ == "__main__":
    main()
