"""One d3rlpy training run, under d3rlpy's own Python. Prints its return and its timings as JSON.

The job names a config class (`algorithm`) and `updates`. It may give `hidden`, `gamma`, `stack`,
`seed`, other `options`, and an `env` to play in, of which the agent sees the features `observe`.
Observations are standardised and actions scaled, as d3rlpy advises; all else is its default.

With `repeat`, "update" or "predict", it does that `updates` times for each line that it reads,
on one thread and on all, and reports the faster.
"""

import dataclasses
import json
import sys
import time

import d3rlpy
import gymnasium as gym
import numpy as np
import torch

EPISODES = 20


def stacked(observations: np.ndarray, steps: int) -> np.ndarray:
    """Each of an episode's observations joined with those before it, and zeros before the start."""
    padded = np.pad(observations, [(steps - 1, 0), (0, 0)])
    return np.hstack([padded[lag : lag + len(observations)] for lag in range(steps)])


def make(job: dict, continuous: bool):
    config = getattr(d3rlpy.algos, job["algorithm"])
    encoder = d3rlpy.models.VectorEncoderFactory(job.get("hidden", [64, 64]))
    options = {f.name: encoder for f in dataclasses.fields(config) if "encoder_factory" in f.name}
    if "n_quantiles" in job:
        options["q_func_factory"] = d3rlpy.models.QRQFunctionFactory(n_quantiles=job["n_quantiles"])
    if continuous:
        options["action_scaler"] = d3rlpy.preprocessing.MinMaxActionScaler()
    scaler = d3rlpy.preprocessing.StandardObservationScaler()
    options |= {"batch_size": 256, "gamma": job.get("gamma", 0.99), "observation_scaler": scaler}
    return config(**options | job.get("options", {})).create()


def mean_return(algorithm, job: dict) -> float:
    envs = [gym.make(job["env"]) for _ in range(EPISODES)]
    seen, steps, total = job.get("observe") or slice(None), job.get("stack", 1), 0.0
    histories = {env: [env.reset(seed=seed)[0][seen]] for seed, env in enumerate(envs)}
    while histories:
        states = np.array([stacked(np.array(h[-steps:]), steps)[-1] for h in histories.values()])
        for env, action in zip(list(histories), algorithm.predict(states), strict=True):
            observation, reward, terminated, truncated, _ = env.step(action)
            histories[env].append(observation[seen])
            total += reward
            if terminated or truncated:
                del histories[env]
    return total / EPISODES


def repeat(algorithm, dataset, job: dict) -> None:
    observation = dataset.episodes[0].observations[:1]
    work = {
        "update": lambda: algorithm.update(dataset.sample_transition_batch(256)),
        "predict": lambda: algorithm.predict(observation),
    }[job["repeat"]]

    def seconds(threads: int) -> float:
        torch.set_num_threads(threads)
        started = time.perf_counter()
        for _ in range(job["updates"]):
            work()
        return time.perf_counter() - started

    choices = {1, torch.get_num_threads()}
    for _ in sys.stdin:
        print(json.dumps({"seconds": min(map(seconds, choices))}), flush=True)


def main(data: dict, job: dict) -> dict:
    d3rlpy.seed(job.get("seed", 0))
    ends = np.flatnonzero(data["terminals"] | data["timeouts"])[:-1] + 1
    episodes = np.split(data["observations"], ends)
    data["observations"] = np.vstack([stacked(each, job.get("stack", 1)) for each in episodes])
    dataset, algorithm = d3rlpy.dataset.MDPDataset(**data), make(job, data["actions"].ndim > 1)
    started, quiet = time.perf_counter(), d3rlpy.logging.NoopAdapterFactory()
    updates = 1 if "repeat" in job else job["updates"]
    algorithm.fit(dataset, updates, updates, logger_adapter=quiet, show_progress=False)
    if "repeat" in job:
        repeat(algorithm, dataset, job)
    result = {"seconds": time.perf_counter() - started}
    return result | ({"return": float(mean_return(algorithm, job))} if "env" in job else {})


if __name__ == "__main__":
    print(json.dumps(main(dict(np.load(sys.argv[1])), json.loads(sys.argv[2]))))
