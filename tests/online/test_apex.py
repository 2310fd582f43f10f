"""Ape-X with its workers in this process. tests/stages/test_cluster.py has them on Ray."""

from itertools import count

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal

from reverie import ReverieError
from reverie.dataset.parquet import read_episodes
from reverie.envs.collection import collect
from reverie.nets.network import Placement
from reverie.online import actors
from reverie.online.apex import ApeXLoop
from reverie.online.params import BehaviourParams, LoopParams
from reverie.online.replay import SMALLEST_ERROR
from reverie.online.starts import from_scratch
from reverie.runtime.checkpoints import Checkpoints
from reverie.runtime.settings import parse
from reverie.runtime.workers import InProcess, WorkerLost
from tests.pipeline import simulate

QUICK = {"hidden": [32], "batch_size": 64, "learning_rate": 0.01}


def start(folder, task="Echo", algo=(), apex=(), checkpoints=None, continuous=False, **loop):
    view = simulate(f"test/{task}-v0", **({"continuous": True} if continuous else {}))
    loop = {"budget": {"steps": 1000}, "evaluation": {"every": 400}} | loop
    loop["apex"] = {"actors": 2, "pull_every": 50, "send_every": 20} | dict(apex)
    params = BehaviourParams(algo=QUICK | dict(algo), loop=loop)
    trainer = from_scratch(collect(view, 200, 0), params, 0, Placement())
    return ApeXLoop(view, trainer, params.logging, folder, 0, checkpoints or Checkpoints())


def kill(monkeypatch, method, calls):
    """The workers that get these calls of a method, counted from 0, answer no more."""
    start_worker, numbers = InProcess.start, count()

    def lost():
        raise WorkerLost

    def start_mortal(host, *arguments):
        worker = start_worker(host, *arguments)
        ask, worker.dead = worker.ask, False

        def ask_mortal(name, *arguments):
            worker.dead |= name == method and next(numbers) in calls
            return lost if worker.dead else ask(name, *arguments)

        worker.ask = ask_mortal
        return worker

    monkeypatch.setattr(InProcess, "start", start_mortal)


@pytest.mark.parametrize(
    "algo", [{}, {"name": "c51", "n_step": 2}, {"name": "sac"}], ids=["dqn", "c51", "sac"]
)
def test_it_learns_a_delayed_reward(algo, tmp_path):
    online = start(tmp_path, "Delayed", algo, continuous=algo.get("name") == "sac")
    online.learn()
    assert online.score(exploring=False).mean() > 0.7
    assert [row["step"] // 400 for row in online.tally.curve] == [0, 1, 2, 2]


def test_each_actor_logs_the_propensities_of_its_own_epsilon(tmp_path):
    start(tmp_path, apex={"actors": 3, "epsilon": 0.5, "alpha": 2}).learn()
    logs = read_episodes(tmp_path)
    halves = np.array([0.5, 0.25, 0.125]) / 2
    assert set(logs.propensity[logs.steps()]) == {*halves, *(1 - halves)}


def test_new_steps_have_the_priority_that_the_learner_would_give_them(tmp_path):
    online = start(tmp_path, "Delayed", updates_per_step=1e-9, budget={"steps": 200})
    trainer, replay = online.trainer, online.trainer.replay
    preloaded = len(replay)
    online.learn()
    at = preloaded + np.flatnonzero(replay.usable[preloaded:])
    batch = next(trainer.transitions().batches(at[None, None], trainer.learner.setup))
    error = torch.sqrt(trainer.learner.update(batch)).ravel().numpy()
    assert_allclose(replay.snapshot()["priorities"][at], (error + SMALLEST_ERROR) ** 0.6, 1e-3)


@pytest.mark.parametrize(("pull_every", "pulls"), [(20, 10), (100, 2), (10_000, 1)])
def test_an_actor_pulls_weights_at_its_interval(pull_every, pulls, tmp_path):
    online, pulled = start(tmp_path, apex={"pull_every": pull_every}), []

    def newest():
        pulled.append(actors.weights_of(online.agent.learner))
        return pulled[-1]

    actor = actors.ApeXActor(actors.Blueprint.of(online.view, online.trainer), 4, 0.1, 0, 0, None)
    for _ in range(10):
        actor.play(range(5), newest)
    assert len(pulled) == pulls


def test_a_lost_actors_episodes_are_closed_and_none_is_joined_to_another(tmp_path, monkeypatch):
    kill(monkeypatch, "play", {0, 7, 12, 13, 20})
    online = start(tmp_path, "Counting", apex={"send_every": 12})
    online.learn()
    logs, replay = read_episodes(tmp_path), online.trainer.replay
    assert_array_equal(logs.observation[:, 0], logs.step_numbers())
    assert (logs.lengths[~logs.terminated] < 4).any()
    assert 0 <= online.tally.episodes - len(logs) <= 8
    assert 0 <= online.tally.steps - logs.transitions <= 8 * 4
    assert online.recorder.transitions == logs.transitions
    shown, at = replay.columns["state"][:, 0], np.flatnonzero(replay.usable)
    assert (shown[replay.following[at]] > shown[at]).all()


def test_a_lost_evaluator_changes_nothing(tmp_path, monkeypatch):
    calm = start(tmp_path / "calm")
    calm.learn()
    kill(monkeypatch, "score", {1})
    stormy = start(tmp_path / "stormy")
    stormy.learn()
    assert stormy.tally == calm.tally


def test_an_actor_that_keeps_dying_ends_the_run(tmp_path, monkeypatch):
    kill(monkeypatch, "play", range(3, 1000))
    with pytest.raises(ReverieError, match="lost its worker 4 times"):
        start(tmp_path).learn()


@pytest.mark.parametrize(("budget", "limit"), [("steps", 500), ("episodes", 90), ("updates", 21)])
def test_each_budget_stops_it(budget, limit, tmp_path):
    online = start(tmp_path, budget={"steps": None, budget: limit})
    online.learn()
    used = online.trainer.updates if budget == "updates" else getattr(online.tally, budget)
    assert limit <= used <= limit + 8


def test_it_keeps_the_weights_that_were_scored_and_not_later_ones(tmp_path, monkeypatch):
    scored = {}

    def score(agent, view, params, seed, step):
        scored[step] = actors.weights_of(agent.learner)
        return float(len(scored) == 2)

    monkeypatch.setattr(actors, "validation_score", score)
    online = start(tmp_path, score_bar=1, budget={"steps": 5000})
    online.learn()
    assert online.tally.solved_at // 400 == 1
    assert online.tally.steps // 400 == 3
    for name, weights in actors.weights_of(online.agent.learner).items():
        assert_array_equal(weights, scored[online.tally.solved_at][name])


def test_it_resumes_from_a_checkpoint(tmp_path):
    checkpoints = Checkpoints(tmp_path / "saved")
    first = start(tmp_path, checkpoints=checkpoints, budget={"steps": 600})
    first.learn()
    second = start(tmp_path, checkpoints=checkpoints)
    assert second.tally == first.tally
    second.learn()
    logs = read_episodes(tmp_path)
    assert_array_equal(logs.ids, np.arange(len(logs)))
    assert 900 < logs.transitions <= second.tally.steps < 1008


def test_settings_that_cannot_apply_are_explained(tmp_path):
    with pytest.raises(ReverieError, match="ppo learns only from its newest policy"):
        start(tmp_path, algo={"name": "ppo"}).learn()
    with pytest.raises(ReverieError, match="raise lanes from 8"):
        parse(LoopParams, {"apex": {"actors": 9}}, "loop")
