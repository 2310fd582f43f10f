import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal

from reverie import ReverieError
from reverie.dataset.parquet import read_episodes
from reverie.envs.collection import collect
from reverie.nets.network import Placement
from reverie.online.exploration import Explorer
from reverie.online.loop import OnlineLoop
from reverie.online.params import (
    BehaviourParams,
    ExplorationParams,
    FinetuneParams,
    LoggingParams,
)
from reverie.online.starts import from_offline, from_scratch
from reverie.runtime.checkpoints import Checkpoints
from tests.pipeline import Lab, simulate

QUICK = {"hidden": [32], "batch_size": 64, "learning_rate": 0.01}


def start(folder, task="Echo", algo=(), loop=(), logging=(), checkpoints=None, **kwargs):
    view = simulate(f"test/{task}-v0", **kwargs)
    loop = {
        "budget": {"steps": 1000},
        "exploration": {"steps": 500},
        "evaluation": {"every": 400},
    } | dict(loop)
    params = BehaviourParams(algo=QUICK | dict(algo), loop=loop, logging=dict(logging))
    warm_up = collect(view, 200, 0)
    trainer = from_scratch(warm_up, params, 0, Placement())
    online = OnlineLoop(view, trainer, params.logging, folder, 0, checkpoints or Checkpoints())
    if not online.resumed:
        online.count_in(warm_up)
    return online


PPO = {"name": "ppo", "rollout_steps": 128}
LEARNERS = {
    "dqn": ({}, {}, False),
    "prioritised n-step c51": (
        {"name": "c51", "n_step": 2},
        {"replay": {"prioritised": 0.6}},
        False,
    ),
    "softmax qr_dqn": ({"name": "qr_dqn"}, {"exploration": {"kind": "softmax"}}, False),
    "ppo": (PPO, {}, False),
    "continuous ppo": (PPO, {}, True),
    "sac": ({"name": "sac"}, {}, True),
    "td3": ({"name": "td3_bc"}, {}, True),
}


@pytest.mark.parametrize(("algo", "loop", "continuous"), LEARNERS.values(), ids=LEARNERS)
def test_each_learner_learns_a_delayed_reward_from_nothing(algo, loop, continuous, tmp_path):
    online = start(tmp_path, "Delayed", algo, loop, continuous=continuous)
    online.learn()
    assert online.score(exploring=False).mean() > 0.7


@pytest.mark.parametrize("algo", [{}, PPO])
@pytest.mark.parametrize("task", ["Masked", "Menu"])
def test_masks_and_candidates_hold_online(algo, task, tmp_path):
    online = start(tmp_path, task, algo)  # which fails on an illegal action
    online.learn()
    logs = read_episodes(tmp_path)
    assert online.score(exploring=False).mean() > logs.returns()[:50].mean()


def test_it_bootstraps_through_a_time_limit(tmp_path):
    online = start(tmp_path, "Forever", {"gamma": 0.8, "tau": 0.2})
    online.learn()
    assert_allclose(online.agent.prefer(torch.ones(1, 1)), 5, rtol=0.1)


def test_logs_hold_whole_episodes_with_true_propensities_and_the_schedule_advances(tmp_path):
    online = start(
        tmp_path,
        "Counting",
        loop={"budget": {"steps": 9000}, "updates_per_step": 0.001, "evaluation": {"every": 5000}},
    )
    online.learn()
    logs = read_episodes(tmp_path)
    steps, step = logs.steps(), logs.step_numbers()
    assert_array_equal(logs.ids, np.arange(len(logs)))
    assert_array_equal(logs.observation[:, 0], step)
    assert_array_equal(logs.reward[steps], 100 + step[steps])
    assert 9000 - 8 * 5 < logs.transitions <= online.tally.steps
    assert set(logs.propensity[steps[-2000:]].astype(float).round(3)) == {0.025, 0.975}
    assert (1 / logs.propensity[steps]).mean() == pytest.approx(2, abs=0.2)


@pytest.mark.parametrize(
    ("schedule", "amounts"),
    [("constant", [0.8] * 3), ("linear", [0.8, 0.1, 0.1]), ("multiplicative", [0.8, 0.4, 0.1])],
)
def test_schedules(schedule, amounts, tmp_path):
    params = ExplorationParams(schedule=schedule, start=0.8, floor=0.1, steps=10)
    assert [
        Explorer(start(tmp_path).agent, params).amount(step) for step in (0, 10, 99)
    ] == pytest.approx(amounts)


def test_bursts_are_random(tmp_path):
    exploration = {"start": 0, "floor": 0, "burst_every": 200, "burst_steps": 50}
    start(tmp_path, loop={"exploration": exploration}, logging={"from_episode": 51}).learn()
    logs = read_episodes(tmp_path)
    assert (logs.propensity[logs.steps()] == 0.5).mean() == pytest.approx(0.25, abs=0.06)


@pytest.mark.parametrize(("budget", "limit"), [("steps", 500), ("episodes", 90), ("updates", 21)])
def test_each_budget_stops_it(budget, limit, tmp_path):
    online = start(tmp_path, loop={"budget": {"steps": None, budget: limit}})
    online.learn()
    assert (
        limit
        <= (online.trainer.updates if budget == "updates" else getattr(online.tally, budget))
        <= limit + 8
    )


def test_an_expert_dataset_is_logged_by_the_policy_frozen_at_the_score_bar(tmp_path):
    loop = {
        "score_bar": 3.9,
        "exploration": {"steps": 1, "floor": 0},
        "evaluation": {"every": 400, "steps": 70},
    }
    online = start(tmp_path, loop=loop, logging={"while_learning": False})
    online.learn()
    updates = online.trainer.updates
    online.log_frozen(21)
    assert online.tally.solved_at == online.tally.steps < 1000
    assert read_episodes(tmp_path).returns().tolist() == [4] * 21
    assert online.trainer.updates == updates


def test_logging_can_start_from_a_score(tmp_path):
    start(tmp_path, logging={"from_score": 3.9}, algo={"gamma": 0}).learn()
    assert read_episodes(tmp_path).returns().mean() > 3


def test_a_resumed_run_keeps_its_learner_buffer_schedule_counters_and_logs(tmp_path):
    checkpoints = Checkpoints(tmp_path / "saved")
    first = start(tmp_path, loop={"budget": {"steps": 600}}, checkpoints=checkpoints)
    first.learn()
    second = start(tmp_path, checkpoints=checkpoints)
    assert second.tally == first.tally
    assert (len(second.trainer.replay), second.trainer.updates) == (
        len(first.trainer.replay),
        first.trainer.updates,
    )
    assert second.agent.learner.state()["critic.optimiser.calls"] == first.trainer.updates
    second.learn()
    logs = read_episodes(tmp_path)
    assert_array_equal(logs.ids, np.arange(len(logs)))
    assert 900 < logs.transitions <= second.tally.steps < 1010


@pytest.mark.parametrize("keep", [False, True])
def test_fine_tuning_goes_on_with_memory_the_logs_and_no_constraints_unless_asked(keep, tmp_path):
    place = Lab.of("test/Recall-v0", 1000, "stack")
    offline = place.agent({}, 3)
    params = FinetuneParams(keep_constraints=keep, loop={"budget": {"steps": 100}})
    trainer = from_offline(offline, place.data.episodes, params, Placement())
    assert torch.equal(
        trainer.learner.critic.network.weights, offline.learner.critic.network.weights
    )
    assert trainer.replay.usable.sum() > 700
    OnlineLoop(place.view, trainer, LoggingParams(), tmp_path, 0, Checkpoints()).learn()
    fresh = trainer.replay.usable & (
        np.arange(len(trainer.replay.usable)) > len(trainer.replay) - 50
    )
    assert trainer.replay.columns["signals"][fresh, 1].all() == keep
    assert (
        bool(trainer.learner.settings.bcq_threshold)
        == ("imitated" in trainer.replay.columns)
        == keep
    )
    assert trainer.updates > 10


@pytest.mark.parametrize(
    ("algo", "loop", "message"),
    [
        ({"name": "bc"}, {}, "needs logs to learn from"),
        ({"name": "sac"}, {}, "behaviour.algo.name sac does not apply to discrete"),
        (PPO | {"tau": 0.1}, {}, "behaviour.algo.tau does not apply to ppo"),
        ({}, {"exploration": {"kind": "gaussian"}}, "needs exploration.kind epsilon or softmax"),
    ],
)
def test_a_setting_that_cannot_apply_is_explained(algo, loop, message, tmp_path):
    with pytest.raises(ReverieError, match=message):
        start(tmp_path, algo=algo, loop=loop)
