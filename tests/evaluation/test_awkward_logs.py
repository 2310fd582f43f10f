"""Logs in which the actions change nothing, shaped in ways that could flatter a policy."""

import copy

import numpy as np
import pytest

from reverie.agent import Agent
from reverie.dataset.split import Part
from reverie.evaluation.assessment import Simulated, assess
from reverie.evaluation.estimator import Estimator
from reverie.evaluation.horizon import Horizon
from reverie.evaluation.returns import Played
from reverie.training.judges import EstimateJudge
from tests.pipeline import Lab, fit_model, make_episodes, prepare, with_split
from tests.training.test_choosing import Scripted


def examine(rewards, part=Part.TEST, remember=False, features=None, **ends):
    positions, rng = sum(map(len, rewards)) + len(rewards), np.random.default_rng(0)
    observation = rng.normal(size=(positions, 2)) if features is None else features
    logs = with_split(
        make_episodes(
            rewards, observation=observation, action=rng.integers(2, size=positions), **ends
        )
    )
    model = fit_model(logs, updates=60) if remember else None
    place = Lab(None, logs, prepare(logs, model.memory if model else None))
    return place, Estimator(logs, part, place.data.memory, place.data.imitator, model, 0.99, 0)


def assessed(place, estimator, simulated=None, twin=False):
    learner = place.train({"name": "bc"}, 5, judge=Scripted([0])).kept
    agent = Agent(place.data.memory, place.data.imitator, learner)
    baseline = Agent(copy.deepcopy(agent.memory), agent.imitator, learner) if twin else None
    return assess(agent, estimator, place.logs.returns(), simulated, baseline).metrics()


def test_episodes_still_open_at_export_do_not_make_a_policy_look_better():
    rng = np.random.default_rng(1)
    lives, cuts = rng.geometric(0.1, 4000), rng.integers(1, 30, 4000)
    metrics = assessed(
        *examine([np.ones(n) for n in np.minimum(lives, cuts)], terminated=lives <= cuts)
    )
    truth = np.sum((0.9 * 0.99) ** np.arange(metrics["estimate"]["horizon"]))
    assert metrics["estimate"]["logged"] == pytest.approx(truth, rel=0.1)
    assert metrics["better_than_logs"] != "yes"


def test_a_reward_on_the_last_step_of_a_time_out_counts():
    metrics = assessed(*examine([[0, 0, 0, 5]] * 200, terminated=False, final_known=False))
    assert metrics["estimate"]["value"] == pytest.approx(5 * 0.99**3, rel=0.02)


def test_the_simulator_is_compared_over_as_many_steps_as_the_logs_have():
    played = Played(np.ones((1, 5, 40)), 200, np.zeros(1, bool))
    metrics = assessed(
        *examine([np.ones(10)] * 100, terminated=False), Simulated(played, played, 0)
    )
    assert metrics["estimate"]["true"] == pytest.approx(metrics["estimate"]["logged"])
    assert metrics["better_than_logs"] != "yes"


def test_early_ends_stay_possible_when_a_clock_ends_the_rest():
    logs = make_episodes([np.ones(n) for n in [5] * 6 + [1, 2, 3, 4]])
    assert Horizon.of(logs, logs, 0.99) == Horizon(steps=5, shortest=1, clocked=True)


def test_rollouts_start_all_over_sorted_logs_and_a_policy_gains_nothing_over_itself():
    segment = np.arange(6000) >= 3000
    place, estimator = examine(
        10.0 * segment[:, None], remember=True, features=segment.repeat(2)[:, None]
    )
    metrics = assessed(place, estimator, twin=True)
    assert metrics["estimate"]["value"] == pytest.approx(metrics["estimate"]["logged"], abs=0.5)
    assert metrics["baseline"]["gain"]["value"] == pytest.approx(0, abs=0.05)


def test_test_episodes_have_no_say_in_a_choice():
    place, before = examine([[1.0, 0]] * 100, Part.VALIDATION)
    place.logs.reward[place.logs.steps(Part.TEST)] = -1000
    assert (
        Estimator(place.logs, Part.VALIDATION, place.data.memory, None, None, 0.99, 0).possible
        == before.possible
    )


def test_auto_finds_nothing_to_gain_in_pure_noise():
    noise = np.random.default_rng(2).normal(size=(600, 1))
    place, estimator = examine(noise, Part.VALIDATION, remember=True)
    assert place.train({"name": "auto"}, 200, judge=EstimateJudge(estimator)).choice.winner.fallback
