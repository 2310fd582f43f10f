"""What every algorithm must do."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import torch
from numpy.testing import assert_array_equal
from torch.testing import assert_close

from reverie import Policy
from reverie.algos.registry import ALGORITHMS
from reverie.algos.storage import load_learner, save_learner
from reverie.envs.collection import collect
from reverie.envs.rollout import Choice
from tests.pipeline import Lab, prepare, simulate, with_split


def over(algorithms):
    ids = [each.name + "-continuous" * each.continuous for each in algorithms]
    return pytest.mark.parametrize("algorithm", algorithms, ids=ids)


every_algorithm = over(ALGORITHMS)
discrete = over([each for each in ALGORITHMS if not each.continuous])
value_learners = over([each for each in ALGORITHMS if each.name != "bc"])


@cache
def lab(task, continuous=False):
    return Lab.of(f"test/{task}-v0", **{"continuous": True} if continuous else {})


@cache
def expert_lab(task, continuous):
    """Logs that follow the cue, for the algorithm that ignores rewards."""

    def follow(situation):
        up = situation.observation[:, 0] > 0
        return Choice(
            np.float32(10 + 20 * up[:, None]) if continuous else up.astype(int), np.ones(len(up))
        )

    view = simulate(f"test/{task}-v0", continuous=continuous)
    logs = with_split(collect(view, 1000, 0, lambda *_: follow))
    return Lab(view, logs, prepare(logs))


def settings(algorithm, **extra):
    quick = {
        "support_penalty": 0,
        "tau": 0.1,
        "bc_weight": 0.05,
        "advantage_temperature": 0.3,
    } | extra
    return {"name": algorithm.name} | {
        k: v for k, v in quick.items() if k in algorithm.Settings.model_fields
    }


@every_algorithm
@pytest.mark.parametrize(("task", "best"), [("Echo", 4), ("Delayed", 1)])
def test_it_learns(algorithm, task, best):
    place = (expert_lab if algorithm.name == "bc" else lab)(task, algorithm.continuous)
    assert place.score(place.agent(settings(algorithm), 200)) > 0.6 * best


@value_learners
def test_it_bootstraps_through_a_time_limit(algorithm):
    place = lab("Forever", algorithm.continuous)
    chosen = settings(algorithm, gamma=0.8, cql_weight=0, entropy_weight=1e-4)

    def value(place):
        return place.train(chosen, 200).entries[0].curve[-1]["mean_value"]

    ended = replace(place.logs, terminated=np.ones(len(place.logs), bool))
    assert value(place) == pytest.approx(1 / (1 - 0.8), rel=0.1)
    assert value(Lab(place.view, ended, prepare(ended))) < 3


@every_algorithm
def test_its_seed_fixes_it_and_its_members_are_independent(algorithm):
    place, chosen = lab("Echo", algorithm.continuous), settings(algorithm, clip_gradient=0.01)
    three, again, alone, other = (
        place.train(chosen, 6, seeds=seeds, seed=seed).kept
        for seeds, seed in [(3, 0), (3, 0), (1, 0), (1, 1)]
    )
    assert_close(three.state(), again.state(), atol=0, rtol=0)
    assert_close(three.only([0]).state(), alone.state(), atol=1e-4, rtol=1e-3)
    inputs = torch.ones(1, 1, 1)
    for different in (other, three.only([1])):
        assert not torch.allclose(different.prefer(inputs), alone.prefer(inputs))


@discrete
@pytest.mark.parametrize("acting", ["greedy", "epsilon", "softmax"])
def test_it_never_takes_an_illegal_action(algorithm, acting):
    place = lab("Masked")  # which fails on one
    score = place.score(place.agent(settings(algorithm, acting=acting), 150))
    assert score > (4 if acting == "greedy" and algorithm.name != "bc" else 0)


@over([each for each in ALGORITHMS if not each.continuous and each.name != "bc"])
def test_it_picks_the_best_of_changing_candidates(algorithm):
    place = lab("Menu")
    assert (
        place.score(place.agent(settings(algorithm, gamma=0.5), 200))
        > 0.1 * place.logs.returns().mean()
    )


@every_algorithm
def test_it_acts_the_same_after_save_and_load(algorithm, tmp_path):
    agent = lab("Delayed", algorithm.continuous).agent(settings(algorithm), 10)
    Policy(agent).save(tmp_path / "policy")
    observations = np.random.default_rng(0).normal(size=(50, 3))
    before, after = (
        each.decide(observations) for each in (Policy(agent), Policy.load(tmp_path / "policy"))
    )
    assert_array_equal(before.actions, after.actions)
    save_learner(tmp_path / "whole", agent.learner)
    assert_close(load_learner(tmp_path / "whole").state(), agent.learner.state(), atol=0, rtol=0)


OPTIONS = [
    {"n_step": 3, "double": False, "target_period": 10},
    {"critics": 3, "combine": "mean", "bootstrap": 0.7, "dueling": True, "accumulate": 2},
    {"critics": 2, "shared_encoder": True, "sarsa": True, "optimiser": "rmsprop", "reward_clip": 2},
]


@value_learners
@pytest.mark.parametrize("options", OPTIONS, ids=["n_step", "ensemble", "shared"])
def test_it_still_learns_with_the_shared_options(algorithm, options):
    place = lab("Echo", algorithm.continuous)
    assert place.score(place.agent(settings(algorithm, gamma=0.5, **options), 150)) > 1.5
