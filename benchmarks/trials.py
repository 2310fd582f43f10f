"""Measurements on the suite that take long and are not timed. Each core runs trials of its own, and
each result is kept."""

import json
from collections.abc import Callable, Sequence
from functools import cache
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from joblib.externals.loky import get_reusable_executor

import reverie
from benchmarks import suite_businesses as businesses
from benchmarks.runs import SCRATCH
from benchmarks.suite_tasks import RULES, TASKS, Truth, exports, problems
from reverie.nets.device import prepare_device

outside = import_module("outside")

ALL_TASKS = [*businesses.BUSINESSES, *outside.TASKS, *problems.TASKS]
PLACEBOS, POLICY_SEEDS = ("Placebo", "placebo_costs"), range(140, 143)
ALL_RULES = {name: businesses.legal_rules(name) for name in businesses.BUSINESSES} | RULES
ALL_RULES["Retention"] = RULES["Retention"] | {"always none": 0}


class Trial(NamedTuple):
    measure: Callable[[str, int], Any]
    task: str
    seed: int

    def result(self) -> Any:
        stored = SCRATCH / f"worlds/{self.measure.__name__}-{self.task}-{self.seed}.json"
        if not stored.exists():
            prepare_device("cpu")
            torch.set_num_threads(1)
            stored.parent.mkdir(exist_ok=True)
            stored.write_text(json.dumps(self.measure(self.task, self.seed)))
        return json.loads(stored.read_bytes())


def results(measure: Callable, tasks: Sequence[str], seeds: Sequence[int]) -> dict[str, list]:
    trials = [Trial(measure, task, seed) for seed in seeds for task in tasks]
    found = list(get_reusable_executor().map(Trial.result, trials))
    return {task: found[place :: len(tasks)] for place, task in enumerate(tasks)}


def table(task: str, seed: int) -> tuple[pd.DataFrame, dict[str, Any], float]:
    """The logged rows, the keywords that read them, and the discount at which gains are known."""
    if business := businesses.BUSINESSES.get(task):
        return business.timeline(business.tables(seed)), business.timeline_settings, 1.0
    source, kind = (
        (outside, outside.TASKS[task]) if task in outside.TASKS else (problems, TASKS[task])
    )
    return source.logs(kind, seed), {"max_steps": kind.horizon}, problems.GAMMA


def read(task: str, seed: int) -> tuple[reverie.Logs, float]:
    """The logs, and their discount."""
    if task == "placebo_costs":
        with TemporaryDirectory() as folder:
            rng = np.random.default_rng([seed, exports.CASES.index(exports.placebo_costs)])
            case = exports.placebo_costs(Path(folder), rng)
            limit = case.settings["logs.max_steps"]
            return reverie.read_logs(Path(folder, case.file), max_steps=limit), problems.GAMMA
    rows, settings, gamma = table(task, seed)
    return reverie.read_logs(rows, **settings), gamma


def fitted(task: str, seed: int) -> reverie.Policy:
    """What `auto` ships."""
    if not (folder := SCRATCH / f"policies/{task}-{seed}").exists():
        logs, gamma = read(task, seed)
        reverie.fit(logs, seed, gamma=gamma).save(folder)
    return reverie.Policy.load(folder)


def shipped(task: str, seed: int) -> dict[str, Any]:
    policy = fitted(task, seed)
    gain, error = true_gain(task, policy)
    return {"gain": gain, "error": error, "learner": policy.agent.learner.description}


def true_gain(task: str, policy: reverie.Policy) -> tuple[float, float]:
    """And its standard error."""
    if task in PLACEBOS:
        return 0.0, 0.0
    if task in businesses.BUSINESSES:
        return businesses.true_gain(task, policy)
    if task not in outside.TASKS:
        return Truth(task, share=policy.agent.sample_share).of_policy(policy)
    ours, theirs = (outside.outcomes(outside.TASKS[task], each) for each in (policy, "habit"))
    return float((ours - theirs).mean()), float((ours - theirs).sem())


@cache
def true_rule_gains(task: str) -> dict[str, float]:
    return Trial(rule_truths, task, 0).result()


def rule_truths(task: str, _: int) -> dict[str, float]:
    if task in PLACEBOS:
        return dict.fromkeys(ALL_RULES[task], 0.0)
    if task in businesses.BUSINESSES:
        rules = businesses.BUSINESSES[task].rules
        return {name: businesses.true_gain(task, rule)[0] for name, rule in rules.items()}
    truth = Truth(task)
    return {name: truth.of_rule(rule)[0] for name, rule in ALL_RULES[task].items()}
