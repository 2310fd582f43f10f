"""One d3rlpy training run, under d3rlpy's own Python. Prints its return and its timings as JSON.

The job names a config class (`algorithm`) and `updates`. It may give `hidden`, `gamma`, `stack`,
`seed`, other `options`, and an `env` to play in, of which the agent sees the features `observe`.
A decision transformer needs a `target_return`.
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
from frames import choices_in, following, stacked

EPISODES = 50


def make(job: dict, continuous: bool):
    config = getattr(d3rlpy.algos, job["algorithm"])
    encoder = d3rlpy.models.VectorEncoderFactory(job.get("hidden", [64, 64]))
    options = {f.name: encoder for f in dataclasses.fields(config) if "encoder_factory" in f.name}
    if "n_quantiles" in job:
        options["q_func_factory"] = d3rlpy.models.QRQFunctionFactory(n_quantiles=job["n_quantiles"])
    if continuous:
        options["action_scaler"] = d3rlpy.preprocessing.MinMaxActionScaler()
    if "target_return" in job:
        options["reward_scaler"] = d3rlpy.preprocessing.MultiplyRewardScaler(0.005)
    scaler = d3rlpy.preprocessing.StandardObservationScaler()
    options |= {"batch_size": 256, "gamma": job.get("gamma", 0.99), "observation_scaler": scaler}
    return config(**options | job.get("options", {})).create()


def mean_return(algorithm, job: dict, choices: int) -> float:
    seen, total = job.get("observe") or slice(None), 0.0
    for seed in range(EPISODES):
        env, over = gym.make(job["env"]), False
        act = following(algorithm.predict, job.get("stack", 1), choices, algorithm.action_size)
        asking = "target_return" in job and algorithm.as_stateful_wrapper(job["target_return"])
        observation, reward = env.reset(seed=seed)[0], 0.0
        while not over:
            action = (
                asking.predict(observation, reward) if asking else act(observation[None, seen])[0]
            )
            observation, reward, terminated, truncated, _ = env.step(action)
            total, over = total + reward, terminated or truncated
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
    data["observations"] = stacked(data, job.get("stack", 1))
    dataset, algorithm = d3rlpy.dataset.MDPDataset(**data), make(job, data["actions"].ndim > 1)
    started, quiet = time.perf_counter(), d3rlpy.logging.NoopAdapterFactory()
    updates = 1 if "repeat" in job else job["updates"]
    algorithm.fit(dataset, updates, updates, logger_adapter=quiet, show_progress=False)
    if "repeat" in job:
        repeat(algorithm, dataset, job)
    result = {"seconds": time.perf_counter() - started}
    return result | (
        {"return": float(mean_return(algorithm, job, choices_in(data)))} if "env" in job else {}
    )


if __name__ == "__main__":
    print(json.dumps(main(dict(np.load(sys.argv[1])), json.loads(sys.argv[2]))))
