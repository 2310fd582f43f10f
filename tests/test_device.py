"""`device` without a GPU: all of the work runs on a stand-in, which refuses what a GPU would."""

import numpy as np
import pytest
import torch

import reverie
from reverie.envs.tasks.club import warehouse
from tests.algos.test_recording import VARIANTS, random_batch, start
from tests.fake_device import DEVICE, FakeDevice, WrongDevice, is_there
from tests.recipes import change_auto, small
from tests.test_api import COLUMNS, customers

CLUB = {
    "tables": {
        "members": {"key": "member_id", "starts": "joined_at", "ends": "left_at"},
        "payments": {"time": "paid_at"},
    },
    "episode": "member_id",
    "time": "sent_at",
    "reward": "payments.amount - cost",
    "known_before": "members.*",
    "ignore": "leave_reason",
}


@pytest.mark.parametrize(
    "fault",
    [
        lambda there: there + torch.ones(3),
        lambda there: torch.cat([there[1:].exp(), torch.ones(3)]),
        lambda there: there.numpy(),
        lambda there: np.asarray(there),
        lambda there: torch.ones(3)[there.long()],
        lambda there: torch.rand(3, device=there.device, generator=torch.Generator()),
        lambda there: torch.nn.Linear(3, 1)(there),
    ],
)
def test_the_stand_in_catches_planted_faults(fault):
    fault(torch.ones(3))
    with FakeDevice(), pytest.raises(WrongDevice):
        fault(torch.ones(3).to(DEVICE))


@pytest.mark.parametrize(("name", "changes"), VARIANTS)
def test_every_learner_updates_on_the_device(name, changes):
    with FakeDevice():
        learner = start(name, DEVICE, changes)
        batch = random_batch(learner)
        assert is_there(learner.update(batch))
        assert is_there(learner.prefer(batch.state, batch.candidates))
        assert not any(map(is_there, learner.on_the_cpu().state().values()))


def club():
    constraints = {"call": {"at_most": 1, "per": "14d", "never_when": "age > 60"}}
    logs = reverie.read_logs(warehouse(120, 0), **CLUB)
    return logs, {"guardrails": constraints, "capacity": {"call": 3}}


def amounts():
    table = customers(100)
    table["offer"] = np.random.default_rng(0).normal(size=len(table))
    return reverie.read_logs(table, **COLUMNS, max_steps=5), {}


@pytest.mark.slow
@pytest.mark.parametrize("problem", [club, amounts])
def test_auto_and_its_report_run_on_the_device_and_the_policy_comes_home(problem, monkeypatch):
    (logs, constraints), played = problem(), set()
    forecast = reverie.simulator.worlds.Worlds.forecast

    def watched(worlds, belief, *more):
        played.add(is_there(belief.row))
        return forecast(worlds, belief, *more)

    change_auto(monkeypatch, small(4, 3) | {"world_model.updates": 3, "train.epochs": 2})
    monkeypatch.setattr("reverie.simulator.worlds.Worlds.forecast", watched)
    monkeypatch.setattr("reverie.api.settings.prepare_device", lambda name: DEVICE)
    monkeypatch.setattr("reverie.nets.recording.can_record", lambda device: False)
    monkeypatch.setattr("reverie.nets.cores.can_start_processes", lambda: False)
    with FakeDevice():
        policy = reverie.fit(logs, **constraints, device="cuda")
        report = reverie.report(policy, logs, device="cuda")
    assert played == {True} and "<h1>" in report.html
    held = [*policy.agent.learner.state().values(), *policy.agent.memory.state_dict().values()]
    assert not any(map(is_there, held))
