"""Replayed updates and steps against the plain ones, on each device that is present."""

import copy
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from reverie.algos.learner import Batch, Member, OnPolicy, Problem, Setup
from reverie.algos.registry import ALGORITHMS, MODEL_BASED, ONLINE_ONLY
from reverie.nets.network import Placement
from reverie.nets.recording import Recorded, can_record, from_host

DEVICES = ["cpu", *["cuda"] * torch.cuda.is_available()]
MEMBERS, ROWS, WIDTH, ACTIONS = 2, 16, 18, 3
BY_NAME = {
    each.name + "-continuous" * each.continuous: each
    for each in ALGORITHMS + MODEL_BASED + ONLINE_ONLY
    if each.recordable
}
VARIANTS = [
    *((name, {}) for name in BY_NAME),
    ("dqn", {"target_period": 3, "dueling": True, "clip_gradient": 0.01, "cql_weight": 0}),
    ("dqn", {"optimiser": "sgd", "weight_decay": 0.1, "critics": 2, "shared_encoder": True}),
    ("dqn", {"precision": torch.bfloat16}),
    ("dqn", {"action_features": 2}),
    ("dqn", {"image": (2, 3, 3)}),
    ("c51", {"optimiser": "rmsprop", "critics": 2}),
    ("td3_bc-continuous", {"accumulate": 2}),
    ("sac-continuous", {"hidden": (200,)}),
]


def random_batch(learner):
    def normal(*shape):
        return torch.randn(MEMBERS, ROWS, *shape)

    batch = Batch(
        normal(WIDTH), normal(ACTIONS).tanh(), normal(), normal().sigmoid(), normal(WIDTH)
    )
    if not learner.continuous:
        legal = (normal(ACTIONS) > 0) | (torch.arange(ACTIONS) == 0)
        action = normal(ACTIONS).where(legal, -9).argmax(-1)
        batch = batch._replace(action=action, legal=legal, next_allowed=legal.flip(0))
    if features := learner.setup.problem.action_features:
        lists = normal(ACTIONS, features)
        batch = batch._replace(candidates=lists, next_candidates=-lists)
    if learner.name == "rebrac":
        batch = batch._replace(next_action=normal(ACTIONS).tanh())
    if learner.name == "ppo":
        batch = batch._replace(on_policy=OnPolicy(-normal().abs(), normal(), normal()))
    if learner.name == "imagine":
        anchor = normal(2 * ACTIONS) if learner.continuous else normal(ACTIONS).log_softmax(-1)
        targets = OnPolicy(
            -normal().abs(), normal(), normal(), anchor, normal().exp(), normal().exp()
        )
        batch = batch._replace(on_policy=targets, weight=normal().exp())
    device = learner.setup.placement.device
    return torch.utils._pytree.tree_map_only(torch.Tensor, lambda each: each.to(device), batch)


def start(name, device, changes):
    changes, algorithm = {"hidden": (8, 8)} | changes, BY_NAME[name]
    problem = Problem(WIDTH, ACTIONS, changes.pop("action_features", 0))
    problem = replace(problem, image=changes.pop("image", None))
    placement = Placement(torch.device(device), changes.pop("precision", torch.float32))
    members = [Member(seed, algorithm.Settings(**changes)) for seed in range(MEMBERS)]
    return algorithm(Setup(problem, members, placement))


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(("name", "changes"), VARIANTS)
def test_replayed_updates_are_the_plain_ones(name, changes, device):
    plain, replayed = start(name, device, changes), start(name, device, changes)
    before, losses = plain.state(), []
    for number in range(12):
        for learner in (plain, replayed):
            learner.anneal(1 / (1 + number))
            if number == 7:
                learner.reseed(1)
        batch = random_batch(plain)
        losses.append((replayed.step(batch), plain.update(batch)))
    tolerance = 0 if device == "cpu" else 1e-3  # a GPU adds some sums up in any order
    assert_close(*zip(*losses, strict=True), rtol=tolerance, atol=tolerance)
    assert_close(replayed.state(), plain.state(), rtol=tolerance, atol=tolerance)
    assert not all(torch.equal(before[key], value) for key, value in plain.state().items())


@pytest.mark.parametrize("device", DEVICES)
def test_a_replay_runs_no_python_but_what_comes_from_the_host(device):
    calls, counter = [], iter(range(9))

    def function(x):
        calls.append(x.shape)
        return [x * 2 + from_host(lambda: torch.tensor(float(next(counter))), x.device)]

    recorded = Recorded(function)
    results = [recorded(torch.full((2,), 10.0 * n, device=device))[0] for n in range(5)]
    assert [each[0].item() for each in results] == [0, 21, 42, 63, 84]
    assert len(calls) == 2
    assert recorded(torch.ones(3, device=device))[0].tolist() == [7, 7, 7]


@pytest.mark.parametrize("device", DEVICES)
def test_a_recording_outlives_those_made_before_it(device):
    matrix = torch.randn(64, 4096, device=device)

    def recorded():
        product = Recorded(lambda x: [x @ x.T])
        product(matrix), product(matrix)
        return product

    first, second = recorded(), recorded()
    del first
    for product in (recorded(), second):
        assert_close(product(2 * matrix)[0], (2 * matrix) @ (2 * matrix).T)


def test_what_depends_on_the_data_is_refused():
    for function in (lambda x: [x * x.sum().item()], lambda x: [x[x > 0]]):
        recorded = Recorded(function)
        recorded(torch.ones(2))
        with pytest.raises(RuntimeError, match="depend on the data"):
            recorded(torch.ones(2))


def test_a_learner_that_does_not_say_it_is_recordable_runs_its_python_every_time():
    class Counting(BY_NAME["dqn"]):
        calls = 0

        def update(self, batch):
            self.calls += 1
            return super().update(batch)

    learner = Counting(start("dqn", "cpu", {}).setup)
    for _ in range(5):
        learner.step(random_batch(learner))
    assert learner.calls == 5


def test_a_copy_leaves_the_original_alone():
    learner = start("dqn", "cpu", {})
    for _ in range(3):
        learner.step(random_batch(learner))
    before, twin = learner.state(), copy.deepcopy(learner)
    for _ in range(3):
        twin.step(random_batch(twin))
    assert_close(learner.state(), before, rtol=0, atol=0)
    assert not np.array_equal(twin.state()["critic.weights"], before["critic.weights"])


BREAKAGES = {
    "an import": lambda patch: patch.setitem(sys.modules, "reverie.nets.tape", None),
    "a private name": lambda patch: patch.setattr("reverie.nets.tape.bind", None),
    "a result": lambda patch: patch.setattr("reverie.nets.tape.bind", lambda *_: lambda: None),
    "the optimiser": lambda patch: patch.delattr(torch, "_fused_adamw_"),
}


@pytest.mark.parametrize("broken", BREAKAGES)
def test_when_torch_changes_training_goes_on_eagerly(broken, monkeypatch):
    plain, other = start("dqn", "cpu", {}), start("dqn", "cpu", {})
    batches = [random_batch(plain) for _ in range(5)]
    for batch in batches:
        plain.update(batch)
    BREAKAGES[broken](monkeypatch)
    monkeypatch.setattr("reverie.nets.recording.can_record", can_record.__wrapped__)
    for batch in batches:
        other.step(batch)
    assert_close(other.state(), plain.state())


def test_an_operation_that_cannot_be_taped_makes_that_function_eager(monkeypatch):
    assert can_record(torch.device("cpu"))
    BREAKAGES["a private name"](monkeypatch)
    recorded = Recorded(lambda x: [x * 2])
    assert [recorded(torch.tensor(float(n)))[0] for n in range(4)] == [0, 2, 4, 6]
