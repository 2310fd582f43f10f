"""Logs in which the actions change nothing, shaped in ways that could flatter a policy."""

from dataclasses import replace

import numpy as np
import pytest

from reverie.choosing.validation import EstimatedValidator
from reverie.dataset.aim import Aim
from reverie.dataset.split import Part
from reverie.evaluation import records
from reverie.evaluation.assessment import Baseline, Simulated, assess
from reverie.evaluation.newest import NewestEpisodes
from reverie.ope.horizon import Horizon
from reverie.policy.agent import Agent
from reverie.policy.playing import Played
from reverie.policy.rule import Rule
from reverie.simulator.ensembles import Ensembles
from reverie.simulator.params import SimulatorParams
from tests.pipeline import Lab, make_episodes, prepare, with_split
from tests.training.test_choosing import Scripted

either_way = pytest.mark.parametrize("imagined", [False, True], ids=["model-free", "worlds"])


def lab(rewards, features=None, **ends):
    positions, rng = sum(map(len, rewards)) + len(rewards), np.random.default_rng(0)
    observation = rng.normal(size=(positions, 2)) if features is None else features
    action = rng.integers(2, size=positions)
    logs = with_split(make_episodes(rewards, observation=observation, action=action, **ends), 0.3)
    return Lab(None, logs, prepare(logs))


def assessed(place, imagined=False, simulated=None, twin=False):
    agent = Agent(
        place.data.memory, None, place.train({"name": "bc"}, 5, validator=Scripted([0])).kept
    )
    baseline = Baseline(agent, None) if twin else None
    return records.metrics(assess(agent, place.evaluator(imagined=imagined), simulated, baseline))


@either_way
def test_episodes_still_open_at_export_do_not_make_a_policy_look_better(imagined):
    rng = np.random.default_rng(1)
    lives, cuts = rng.geometric(0.1, 2000), rng.integers(1, 30, 2000)
    place = lab([np.ones(n) for n in np.minimum(lives, cuts)], terminated=lives <= cuts)
    metrics = assessed(place, imagined)
    truth = np.sum((0.9 * 0.99) ** np.arange(metrics["estimate"]["horizon"]))
    assert metrics["estimate"]["logged"] == pytest.approx(truth, rel=0.1)
    assert metrics["gain"]["ci_low"] < 0 < metrics["gain"]["ci_high"]


@either_way
def test_costs_over_a_fixed_length_do_not_shrink_into_a_gain(imagined):
    costs = np.random.default_rng(2).normal(-10, 1, (400, 20))
    gain = assessed(lab(costs, terminated=False, final_known=False), imagined)["gain"]
    assert -4 < gain["ci_low"] < 0 < gain["ci_high"] < 4


@either_way
def test_a_reward_on_the_last_step_of_a_time_out_counts(imagined):
    estimate = assessed(lab([[0, 0, 0, 5]] * 200, terminated=False, final_known=False), imagined)
    assert estimate["estimate"]["value"] == pytest.approx(5 * 0.99**3, rel=0.02)
    assert estimate["gain"]["detectable"] < 0.5
    assert estimate["better_than_logs"] != "yes"


def test_the_simulator_is_compared_over_as_many_steps_as_the_logs_have():
    played = Played(np.ones((1, 5, 40)), 200, np.zeros(1, bool))
    metrics = assessed(
        lab([np.ones(10)] * 100, terminated=False), False, Simulated(played, played, 0)
    )
    assert metrics["estimate"]["true"] == pytest.approx(metrics["estimate"]["logged"])
    assert metrics["better_than_logs"] != "yes"


def test_rollouts_start_all_over_sorted_logs_and_a_policy_gains_nothing_over_itself():
    segment = np.arange(2000) >= 1000
    place = lab(10.0 * segment[:, None].repeat(2, 1), features=segment.repeat(3)[:, None])
    metrics = assessed(place, imagined=True, twin=True)
    assert metrics["estimate"]["reliable"]
    assert abs(metrics["gain"]["value"]) < metrics["gain"]["detectable"] < 1
    assert metrics["baseline"]["gain"]["value"] == 0
    assert metrics["better_than_baseline"] == "cannot tell"


def test_test_episodes_have_no_say_in_a_choice_and_no_others_in_the_judges():
    def fitted(spoiled, name):
        place = lab(np.random.default_rng(3).normal(size=(60, 3)))
        for part in spoiled:
            place.logs.reward[place.logs.steps(part)] = -1000
        return getattr(place.ensembles, name).payoffs.weights

    assert fitted([], "choosers").equal(fitted([Part.TEST], "choosers"))
    judges = fitted([], "judges")
    assert judges.equal(fitted([Part.TRAINING, Part.VALIDATION], "judges"))
    assert not judges.equal(fitted([Part.TEST], "judges"))


def test_whatever_auto_finds_in_pure_noise_the_verdict_claims_nothing():
    place = lab(np.random.default_rng(2).normal(size=(1000, 1)))
    validator = EstimatedValidator(lambda: place.held_out(part=Part.VALIDATION, imagined=True))
    learner = place.train({"name": "auto"}, 200, validator=validator).kept
    shipped = Agent(place.data.memory, place.data.imitator, learner)
    verdict = assess(shipped, place.evaluator(), None, None).verdict
    assert (verdict.answer, verdict.doubts) == ("cannot tell", ())


@pytest.mark.parametrize("longest_ended", [False, True])
def test_the_horizon_does_not_rest_on_one_episode(longest_ended):
    lengths = [*np.random.default_rng(0).integers(1, 11, 1000), 300]
    logs = make_episodes(
        [*map(np.ones, lengths)], terminated=np.r_[np.zeros(1000, bool), longest_ended]
    )
    horizon = Horizon.of(logs, logs, Aim())
    assert (horizon.steps, horizon.is_cut) == (10, True)
    ended = replace(logs, terminated=np.ones(len(logs), bool))
    assert Horizon.of(ended, ended, Aim()).steps == 300


def test_an_episode_that_was_followed_past_the_horizon_was_not_cut_short():
    """All are open after 60 days. Nine in ten had a contact every 20 days, and the rest daily."""
    lengths = np.array([3] * 90 + [60] * 10)
    logs = make_episodes([*map(np.ones, lengths)], terminated=False)
    logs = replace(logs, gap=logs.spread(60 / lengths))
    aim = Aim(1, "day", 30, "day")
    worth = aim.worth(aim.elapsed(logs))
    assert Horizon.of(logs, logs, aim).logged(logs, worth).value == pytest.approx(0.9 * 2 + 3)


@pytest.mark.parametrize(("shown", "judged"), [(2, False), (9, True)])
def test_young_episodes_do_not_say_whether_to_replace_a_policy(shown, judged):
    rng = np.random.default_rng(0)
    rewards = [rng.normal(size=steps) for steps in [10] * 200 + [shown] * 100]
    place = lab(rewards, terminated=np.arange(300) < 200)
    ensembles = Ensembles(place.logs, SimulatorParams(judges=4, updates=2), seed=0)
    rules = Rule(place.logs.spec, 0), Rule(place.logs.spec, 1)
    newest = NewestEpisodes.of(*rules, np.arange(300) < 200, place.held_out(1), ensembles)
    assert (newest.verdict is not None) == judged
