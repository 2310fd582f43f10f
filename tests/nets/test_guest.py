"""Reverie in a program that has its own ideas about torch."""

import csv
import logging
import multiprocessing
import os
import random
import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager

import gymnasium as gym
import numpy as np
import pytest
import torch

import reverie
from reverie.simulator.ensembles import Ensembles
from reverie.simulator.params import SimulatorParams
from tests.recipes import change_auto, small
from tests.serving.conftest import SETTINGS, customers
from tests.stages.workspace import ROOT

QUICK = small(10, 10) | {"algo.name": "dqn", "imitator.trees": 2, "train.epochs": 1}
SHOP = ROOT / "tests/released/f8b6aa1/shop/policy"
ROW = {"ticket": 1, "plan": "plus", "usage": 0.5}


def process():
    return {
        "denormals": int((torch.full([2**17], 1e-30, device="cpu") * 1e-9).count_nonzero()),
        "random": random.getstate(),
        "numpy": (np.random.get_state()[1].tobytes(), np.random.get_state()[2], np.geterr()),
        "torch": torch.get_rng_state().tolist(),
        "defaults": (torch.get_default_dtype(), torch.get_default_device()),
        "precision": torch.get_float32_matmul_precision(),
        "modes": (torch.is_grad_enabled(), torch.is_autocast_enabled("cpu")),
        "threads": torch.get_num_threads(),
        "children": multiprocessing.active_children(),
        "environment": dict(os.environ),
        "warnings": [*warnings.filters],
        "logging": ([*logging.getLogger("reverie").handlers], logging.getLogger("reverie").level),
        "csv": csv.field_size_limit(),
    }


@contextmanager
def opinions():
    with ExitStack() as stack:
        stack.callback(torch.set_default_dtype, torch.float32)
        stack.callback(torch.set_float32_matmul_precision, "highest")
        stack.callback(csv.field_size_limit, csv.field_size_limit(1000))
        torch.set_default_dtype(torch.float64)
        torch.set_float32_matmul_precision("medium")
        torch.set_flush_denormal(False)
        stack.enter_context(torch.inference_mode())
        stack.enter_context(torch.autocast("cpu"))
        stack.enter_context(torch.device("meta"))
        stack.enter_context(np.errstate(all="raise"))
        yield


@pytest.fixture(scope="module", autouse=True)
def quick():
    with pytest.MonkeyPatch.context() as patch:
        change_auto(patch, QUICK)
        yield


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    customers(100).to_csv(path := tmp_path_factory.mktemp("logs") / "logs.csv", index=False)
    return path


@pytest.fixture(scope="module")
def logs(table):
    return reverie.read_logs(table, **SETTINGS)


@pytest.fixture(scope="module")
def policy(logs):
    return reverie.fit(logs)


def test_fit_and_evaluate_ignore_the_programs_settings_and_leave_them(policy, table):
    with opinions():
        before = process()
        logs = reverie.read_logs(table, **SETTINGS)
        fitted = reverie.fit(logs)
        verdict = reverie.evaluate(fitted, logs)
        assert process() == before
    assert fitted.fingerprint == policy.fingerprint
    assert verdict.gain == reverie.evaluate(policy, logs).gain


def test_so_do_policies_and_simulators(policy, logs, tmp_path):
    policy.save(tmp_path)
    Ensembles(logs.episodes, SimulatorParams(worlds=2, judges=4, updates=2), 0).save(tmp_path)
    history = customers(1)

    def use():
        loaded, simulator = reverie.Policy.load(tmp_path), reverie.LearnedSimulator.load(tmp_path)
        simulator.reset(seed=0)
        memory = loaded.act(ROW, loaded.recall(history), 1.0)[1]
        shop = reverie.WithMemory(gym.make("reverie/Shop-v0"), SHOP)
        shop.reset(seed=0)
        stepped = simulator.step([1])[1].tolist(), shop.step(1)[0].tolist()
        return loaded.decide([ROW], [memory], [1.0]).memories, stepped

    with opinions():
        before = process()
        result = use()
        assert process() == before
    assert result == use()


def test_a_fit_keeps_to_its_seed_beside_another_and_beside_the_programs_own_draws(policy, logs):
    with ThreadPoolExecutor(2) as pool:
        fits = [pool.submit(reverie.fit, logs) for _ in range(2)]
        while wait(fits, 0.001).not_done:
            torch.rand(1)
    assert {each.result().fingerprint for each in fits} == {policy.fingerprint}


SCRIPT = """
import numpy as np, pytest
from sklearn.ensemble import HistGradientBoostingRegressor
HistGradientBoostingRegressor(max_iter=2).fit(np.eye(50), np.arange(50))
print("started")

import torch, reverie
from tests.nets.test_guest import QUICK, SETTINGS, change_auto, customers, process
change_auto(pytest.MonkeyPatch(), QUICK | {"algo.name": "auto"})
logs, before = reverie.read_logs(customers(100), **SETTINGS), process()
two = reverie.fit(logs)
assert before["threads"] == 2 and before["denormals"]
assert not (changed := {k: (before[k], x) for k, x in process().items() if x != before[k]}), changed
torch.set_num_threads(1)
assert reverie.fit(logs).fingerprint == two.fingerprint
"""


@pytest.mark.slow
def test_a_script_with_no_main_guard_fits_on_two_cores_after_scikit_learn(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    environment = os.environ | {"OMP_NUM_THREADS": "2", "PYTHONPATH": str(ROOT)}
    command = [sys.executable, tmp_path / "script.py"]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)
    assert (done.returncode, done.stdout) == (0, "started\n"), done.stderr
    assert "could not do its work" not in done.stderr


@pytest.mark.slow
def test_importing_the_api_leaves_the_global_random_alone():
    script = (
        "import random; a = random.getstate(); import reverie.api; exit(a != random.getstate())"
    )
    assert subprocess.run([sys.executable, "-c", script], cwd=ROOT).returncode == 0
