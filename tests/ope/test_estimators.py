"""The parts of the method, each against a plain version or a known value."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from reverie.dataset.aim import Aim
from reverie.ope.estimate import Estimate, Simulation
from reverie.ope.histories import Habit, Histories
from reverie.ope.regression import Regression, Terms
from reverie.ope.scores import Scores
from tests.ope.tabular import GAMMA, HORIZON, STATES, Tabular


def noise(mean, error, count=400, seed=0):
    values = np.random.default_rng(seed).normal(size=count)
    return Scores(mean + error * count**0.5 * (values - values.mean()) / values.std(ddof=1))


def test_scores_give_students_interval_and_pair_by_subtraction():
    ours, theirs = np.random.default_rng(0).normal(size=(2, 12))
    paired = stats.ttest_rel(ours, theirs).confidence_interval()
    assert (Scores(ours) - Scores(theirs)).interval() == pytest.approx(paired)


def test_equal_clusters_count_as_their_means_and_weights_as_copies():
    scores, units = np.random.default_rng(0).normal(size=60), np.arange(60) % 6
    clustered, means = Scores.of(scores, units, np.ones(60)), scores.reshape(10, 6).mean(0)
    assert clustered.interval() == pytest.approx(Scores(means).interval())
    copies = 1 + np.arange(60) % 3
    repeated = Scores.of(scores.repeat(copies), np.arange(60).repeat(copies), np.ones(120))
    assert Scores.of(scores, np.arange(60), copies).interval() == pytest.approx(repeated.interval())


def regressed(problem, episodes):
    state = episodes.observation[:, 0].astype(int)
    features, habit = np.float32(np.eye(STATES)[state]), Habit(problem.logging[state])
    histories = Histories(episodes, features, np.ones(len(state)), habit, episodes.reward[:, None])
    terms = Terms.of(histories, Aim(GAMMA), HORIZON, effects=100)
    return Regression(histories, terms)(problem.policy[state])[0]


def test_the_regressions_error_is_how_far_it_really_strays():
    problem = Tabular(1)
    true = problem.value - problem.value_of(problem.logging)
    found = [regressed(problem, problem.episodes(500, np.random.default_rng(s))) for s in range(80)]
    values, errors = np.transpose([(each.value, each.error) for each in found])
    assert values.mean() == pytest.approx(true, abs=errors.mean() / 2)
    assert values.std() == pytest.approx(errors.mean(), rel=0.2)


def test_the_regression_allows_for_episodes_that_the_logs_cut_short():
    problem, rng = Tabular(1), np.random.default_rng(0)
    whole = problem.episodes(20_000, rng)
    lengths = np.minimum(whole.lengths, rng.integers(1, 2 * HORIZON, len(whole)))
    kept = whole.step_numbers() <= whole.spread(lengths)
    columns = {name: getattr(whole, name)[kept] for name in ("observation", "action", "reward")}
    ended = whole.terminated & (lengths == whole.lengths)
    cut = replace(whole, lengths=lengths, terminated=ended, propensity=None, **columns)
    cut.reward[cut.ends] = 0
    assert regressed(problem, cut).value == pytest.approx(regressed(problem, whole).value, rel=0.05)


def corrected(real):
    """The worlds say 1, and the regression finds the same in their logs."""
    return Estimate(real, Simulation(1 + np.linspace(-0.1, 0.1, 8), noise(1, 0.01)))


def test_real_returns_correct_the_worlds_as_far_as_their_precision_allows():
    vague, sharp = (corrected(noise(1.1, error)) for error in (1, 0.01))
    assert vague.value == pytest.approx(1, abs=0.005)
    assert sharp.value == pytest.approx(1.1, abs=0.01)
    assert sharp.margin < 0.8 * vague.margin


def test_real_returns_overrule_worlds_that_agree_on_a_wrong_gain():
    _, low, high = corrected(noise(3, 0.4)).bounded
    assert 1.5 < low < 3 < high


@pytest.mark.parametrize(("real", "deviation"), [(3, 0.4), (0.25, 0.05)])
def test_a_gain_that_the_worlds_lack_is_no_surer_than_with_no_worlds_and_no_vaguer(real, deviation):
    assert corrected(noise(real, 0.001)).error == pytest.approx(deviation, rel=0.05)


def test_an_arm_with_no_events_has_wilsons_bound():
    skews = np.full(120, 1 / 120)
    bound = Estimate(Scores(np.zeros(120)), skews=skews).bounded
    wilson = stats.binomtest(0, 120).proportion_ci(method="wilson")
    assert (bound.low, bound.high) == pytest.approx(wilson, abs=0.002)


@pytest.mark.parametrize("skews", [None, np.full(400, 0.01)])
def test_the_chance_is_that_of_the_interval(skews):
    estimate = Estimate(noise(1, 0.1), skews=skews)
    assert estimate.chance > 0.999
    at_the_edge = replace(estimate, real=estimate.real.shifted(-estimate.bounded.low))
    assert at_the_edge.chance == pytest.approx(0.975)
