from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from reverie import Policy
from reverie.evaluation import records
from reverie.evaluation.assessment import Baseline, Simulated, assess
from reverie.evaluation.cautions import warnings
from reverie.ope.evaluator import Evaluator
from reverie.policy.playing import Played, play_episodes
from reverie.policy.provenance import Provenance
from reverie.policy.rule import Rule
from reverie.reporting import summary as words
from reverie.runtime.tidying import tidy
from tests.pipeline import Lab, prepare, random_logs, simulate, with_split

TRAINING = {
    "winner": "dqn",
    "reason": "the only candidate",
    "method": "return",
    "alterations": ["support_penalty 1"],
    "unused_reward": 0,
}


@pytest.fixture(scope="module")
def assessment():
    """Four steps, each worth 1 to a policy that follows the cue. Pressing action 1 costs 2."""
    view = simulate("test/Echo-v0")
    logs = with_split(random_logs(view, 12_000), test=0.3)
    logs = replace(logs, outcomes={"cost": 2.0 * logs.action})
    place = Lab(view, logs, prepare(logs))
    agent = place.agent({"gamma": 0.5, "support_penalty": 0})
    baseline = Baseline(place.agent({"gamma": 0, "acting": "epsilon", "epsilon": 0.5}), None)
    return assess(agent, place.evaluator(0.5, imagined=True), None, baseline)


def summary(assessment, training):
    cautions = dict(enumerate(warnings(assessment, training)))
    return words.summary(tidy(records.metrics(assessment) | {"warnings": cautions}), training)


def doubted(assessment, **changes):
    evidence = replace(assessment.verdict.evidence, **changes)
    return replace(assessment, verdict=Evaluator(assessment.held_out).verdict(evidence))


def test_every_estimator_finds_a_known_value_from_the_logs_alone(assessment):
    values = {row["estimator"]: row["value"] for row in records.estimator_rows(assessment)}
    assert len(values) == 4
    assert values == pytest.approx(dict.fromkeys(values, 1.875), abs=0.25)
    estimate = records.metrics(assessment)["estimate"]
    assert [estimate[key] for key in ("reliable", "propensities", "horizon")] == [True, "logged", 4]
    assert (estimate["value"], estimate["logged"]) == pytest.approx((1.875, 0), abs=0.15)


def test_metrics_table_and_summary_all_show_the_one_verdict(assessment):
    verdict, metrics = assessment.verdict, records.metrics(assessment)
    gain, estimate = metrics["gain"], metrics["estimate"]
    assert (gain["value"], gain["ci_low"], gain["ci_high"]) == (
        verdict.gain,
        verdict.low,
        verdict.high,
    )
    assert metrics["better_than_logs"] == verdict.answer == "yes"
    assert estimate["value"] == pytest.approx(estimate["logged"] + gain["value"])
    assert estimate["logged_ci_low"] < estimate["logged"] < estimate["logged_ci_high"]
    (row,) = (
        row for row in records.estimator_rows(assessment) if row["note"] == "gives the verdict"
    )
    assert [row[key] for key in ("value", "ci_low")] == [estimate["value"], estimate["ci_low"]]
    lines = summary(assessment, TRAINING)
    assert lines[0].endswith("logs? Yes.")
    assert f"{tidy(gain)['confounding']:.1f} times likelier" in " ".join(lines)


def test_other_outcomes_and_a_baseline_are_estimated(assessment):
    metrics = records.metrics(assessment)
    assert metrics["outcomes"]["cost"]["value"] == pytest.approx(1.875, abs=0.25)
    gain = metrics["baseline"]["gain"]
    assert 0 < gain["ci_low"] < 1.875 / 2 < gain["ci_high"]
    assert metrics["better_than_baseline"] == "yes"


def test_a_policy_that_leaves_the_logs_gets_no_figure_anywhere(assessment):
    doubtful = doubted(assessment, unsupported=0.5)
    metrics, lines = records.metrics(doubtful), summary(doubtful, TRAINING)
    assert lines[0].endswith("These logs cannot tell.")
    assert "no figure for the gain: it leaves the logs' support" in " ".join(lines)
    assert metrics["answer"] == "cannot tell: gain unknown"
    assert not {"value", "chance"} & (metrics["gain"] | metrics["outcomes"]["cost"]).keys()
    assert doubtful.verdict.confounding is None and not records.estimator_rows(doubtful)
    assert records.ranking(doubtful)[-1]["kind"] == "policy"


def test_the_summary_warns_of_a_poor_or_stuck_policy(assessment):
    played = Played(np.full((2, 10, 4), -1.0), 80, np.ones(2, bool))
    poor = replace(assessment, simulated=Simulated(played, played, 0), one_action=True)
    text = " ".join(summary(poor, TRAINING | {"unused_reward": 1, "diverged": ["c51"]}))
    for phrase in (
        "logs? No.",
        "no better than the logs",
        "same action",
        "c51 diverged, so it was left out",
        "training cannot use",
        "altered the rewards",
    ):
        assert phrase in text
    assert "Warning" not in " ".join(summary(assessment, TRAINING))


@pytest.mark.parametrize(
    ("its_test", "doubt"), [(0.3, ""), (0.1, "learnt from 6"), (None, "may have learnt from any")]
)
def test_a_baseline_that_may_know_the_test_episodes_settles_nothing(assessment, its_test, doubt):
    logs = assessment.held_out.logs
    agent = Lab.of("test/Echo-v0", 300).agent({"name": "bc"}, 1)
    known = its_test and Provenance.of(with_split(logs, its_test))
    doubts = Baseline.of(Policy(agent, provenance=known), logs).doubts
    known = Baseline(Rule(logs.spec, 0), None, doubts)
    metrics = records.metrics(
        assess(assessment.shipped, Evaluator(assessment.held_out), None, known)
    )
    assert metrics["replace_baseline"] == ("no" if doubt else "yes")
    assert doubt in (metrics["baseline"]["reason"] or "")


def test_returns_are_reported_over_seeds():
    played = Played(np.array([[[1.0, 1], [3, 3]], [[4, 4], [6, 6]]]), 8, np.zeros(2, bool))
    metrics = Simulated(played, played, shipped=1).metrics(gamma=0.5)
    assert [metrics[k] for k in ("mean", "worst_seed", "shipped", "discounted")] == [7, 4, 10, 5.25]


def test_seeds_that_agree_do_not_hide_the_luck_of_their_episodes():
    returns = np.random.default_rng(0).normal(size=100)
    played = Played(np.tile(returns[:, None], (5, 1, 1)), 500, np.zeros(5, bool))
    metrics = Simulated(played, played, shipped=0).metrics(gamma=1)
    students = stats.ttest_1samp(returns, 0).confidence_interval()
    assert (metrics["ci_low"], metrics["ci_high"]) == pytest.approx(students)


def test_test_episodes_are_not_the_validation_ones():
    place = Lab.of("test/Echo-v0", 300)
    agent = place.agent({"name": "bc"}, 1)
    test, again, validation = (
        play_episodes(agent, place.view, 120, 0, p).rewards for p in ("test", "test", "validation")
    )
    assert test.shape == (1, 120, 4)
    assert (test == again).all()
    assert (test != validation).any()
