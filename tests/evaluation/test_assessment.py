from dataclasses import replace

import numpy as np
import pytest

from reverie import ReverieError
from reverie.agent import Agent
from reverie.dataset.spec import DiscreteActions
from reverie.dataset.split import Part
from reverie.evaluation.assessment import Simulated, assess
from reverie.evaluation.estimator import Estimator
from reverie.evaluation.evidence import Evidence, foreign_decisions
from reverie.evaluation.headline import headline
from reverie.evaluation.intervals import Estimate
from reverie.evaluation.returns import Played, play_episodes
from reverie.evaluation.summary import summary
from tests.pipeline import Lab, fit_model, prepare, random_logs, simulate

TRAINING = {
    "winner": "dqn",
    "reason": "the only candidate",
    "method": "return",
    "alterations": ["support_penalty 1"],
    "mean_value": 1,
    "unused_reward": 0,
    "possible_values": (0, 2),
}


@pytest.fixture(scope="module")
def echo():
    """Four steps, each worth 1 to a policy that follows the cue. Pressing action 1 costs 2."""
    view = simulate("test/Echo-v0")
    logs = random_logs(view, 12_000)
    logs = replace(logs, outcomes={"cost": 2.0 * logs.action})
    model = fit_model(logs, updates=150)
    place = Lab(view, logs, prepare(logs, model.memory))
    estimator = Estimator(logs, Part.TEST, model.memory, place.data.imitator, model, 0.5, 0)
    return place, estimator, place.agent({"gamma": 0.5, "support_penalty": 0})


@pytest.fixture(scope="module")
def assessment(echo):
    place, estimator, agent = echo
    forgetful = Lab(place.view, place.logs, prepare(place.logs))
    baseline = forgetful.agent({"gamma": 0, "acting": "epsilon", "epsilon": 0.5})
    return assess(agent, estimator, place.logs.returns(), None, baseline)


def test_every_estimator_finds_a_known_value_from_the_logs_alone(assessment):
    values = {name: each.value for name, each in assessment.findings.estimates.items()}
    assert len(values) == 8
    assert values == pytest.approx(dict.fromkeys(values, 1.875), abs=0.25)
    estimate = assessment.metrics()["estimate"]
    assert (estimate["reliable"], estimate["propensities"], estimate["horizon"]) == (
        True,
        "logged",
        4,
    )
    assert (estimate["value"], estimate["logged"]) == pytest.approx((1.875, 0), abs=0.15)
    assert summary(assessment, TRAINING)[0].endswith("logs? Yes.")


def test_other_outcomes_and_a_baseline_are_estimated(assessment):
    metrics = assessment.metrics()
    assert metrics["outcomes"]["cost"]["value"] == pytest.approx(1.875, abs=0.25)
    gain = metrics["baseline"]["gain"]
    assert 0 < gain["ci_low"] < gain["ci_high"]
    assert gain["value"] == pytest.approx(1.875 / 2, abs=0.2)
    assert metrics["better_than_baseline"] == "yes"


@pytest.mark.parametrize(
    ("estimates", "changes", "doubt"),
    [
        ({"fitted_q": 1e6}, {}, "outside the possible range"),
        ({"model_rollouts": 0}, {}, "the estimators disagree"),
        ({}, {"unsupported_actions": 0.5}, "leaves the logs' support"),
        ({}, {"unsupported_states": 0.5}, "leaves the logs' support"),
    ],
)
def test_a_doubtful_estimate_says_why_and_decides_nothing(assessment, estimates, changes, doubt):
    planted = {name: Estimate(np.full(21, value)) for name, value in estimates.items()}
    findings = replace(
        assessment.findings, estimates=assessment.findings.estimates | planted, **changes
    )
    doubted = replace(
        assessment, findings=findings, headline=headline(assessment.estimator, findings)
    )
    lines = summary(doubted, TRAINING)
    assert lines[0].endswith("These logs cannot tell.")
    assert doubt in doubted.metrics()["estimate"]["reason"]
    assert doubted.headline.value <= 1.875


def test_a_wild_estimator_outside_the_headline_is_flagged(assessment):
    wild = assessment.findings.estimates | {"doubly_robust": Estimate(np.full(21, 1e6))}
    rows = replace(
        assessment, findings=replace(assessment.findings, estimates=wild)
    ).estimator_rows()
    assert {row["estimator"]: row["note"] for row in rows}[
        "doubly_robust"
    ] == "outside the possible range"


def test_a_policy_that_leaves_narrow_logs_is_not_trusted():
    place = Lab.of("test/Echo-v0", 600)
    logs = replace(place.logs, action=0 * place.logs.action, propensity=None)
    data = prepare(logs)
    agent = Agent(data.memory, None, place.train({"gamma": 0}).kept)
    estimator = Estimator(logs, Part.TEST, data.memory, data.imitator, None, 0.9, 0)
    assert estimator.propensities == "imitator"
    assert "almost never take" in headline(estimator, estimator.examine(agent)).doubts[0]


def test_the_summary_warns_of_a_poor_stuck_or_deluded_policy(assessment):
    played = Played(np.full((2, 10, 4), -1.0), 80, np.ones(2, bool))
    poor = replace(assessment, simulated=Simulated(played, played, 0), one_action=True)
    text = " ".join(summary(poor, TRAINING | {"mean_value": 50, "unused_reward": 1}))
    for phrase in (
        "logs? No.",
        "no better than the logs",
        "same action",
        "training cannot use",
        "outside what the rewards allow",
        "altered the rewards",
    ):
        assert phrase in text
    assert "Warning" not in " ".join(summary(assessment, TRAINING))


def test_returns_are_reported_over_seeds():
    played = Played(np.array([[[1.0, 1], [3, 3]], [[4, 4], [6, 6]]]), 8, np.zeros(2, bool))
    metrics = Simulated(played, played, shipped=1).metrics(gamma=0.5)
    assert [metrics[key] for key in ("mean", "worst_seed", "shipped", "discounted")] == [
        7,
        4,
        10,
        5.25,
    ]


def test_test_episodes_are_not_the_validation_ones():
    place = Lab.of("test/Echo-v0", 300)
    agent = place.agent({"name": "bc"}, 1)
    test, again, validation = (
        play_episodes(agent, place.view, 120, 0, p).rewards for p in ("test", "test", "validation")
    )
    assert test.shape == (1, 120, 4)
    assert (test == again).all()
    assert (test != validation).any()


def test_a_baseline_may_order_its_levels_and_actions_differently():
    place = Lab.of("reverie/Shop-v0", 600, "stack")
    agent, logs = place.agent({"bcq_threshold": 0}, 30), place.logs
    stock, store, temperature = logs.spec.features
    features = (temperature, store.model_copy(update={"levels": (2, 1, 0)}), stock)
    spec = logs.spec.model_copy(
        update={"features": features, "actions": DiscreteActions(labels=(1, 2, 0))}
    )
    observation = logs.observation[:, ::-1] * np.float32([1, -1, 1]) + np.float32([0, 2, 0])
    reordered = replace(logs, spec=spec, observation=observation, action=(logs.action + 2) % 3)
    own = Evidence(logs, agent.memory, agent.imitator).decisions(agent)
    assert (foreign_decisions(agent, reordered)[1] == own[:, [1, 2, 0]]).all()
    with pytest.raises(ReverieError, match="needs the feature stock"):
        foreign_decisions(agent, reordered.observing([0, 1]))
