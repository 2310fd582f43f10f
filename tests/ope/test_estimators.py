from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from reverie.ope import importance
from reverie.ope.fqe import fitted_q
from reverie.ope.intervals import average, mean_of
from reverie.ope.linear_q import Moments, weights_at
from tests.ope.tabular import ACTIONS, GAMMA, HORIZON, STATES, Tabular


def every_estimate(problem, count, rng):
    training, episodes = problem.episodes(count, rng), problem.episodes(count, rng)
    logs = problem.trajectories(episodes, model_error=rng.normal(0, 0.3, (STATES, ACTIONS)))
    fitted = fitted_q(problem.pairs(training), problem.pairs(episodes), GAMMA, HORIZON)
    weighted = importance.doubly_robust(replace(logs, q=fitted.q, v=fitted.v), weighted=True)
    return {
        "fitted_q": fitted.held_out[0],
        "direct_method": fitted.direct,
        "per_decision_is": importance.importance_sampling(logs, weighted=False),
        "weighted_is": importance.importance_sampling(logs, weighted=True),
        "doubly_robust": importance.doubly_robust(logs, weighted=False),
        "weighted_doubly_robust": importance.doubly_robust(logs, weighted=True),
        "magic": importance.magic(logs),
        "headline": average([fitted.held_out[0], weighted]),
    }


@pytest.mark.parametrize("seed", [0, 1])
def test_every_estimator_converges_to_the_truth(seed):
    problem = Tabular(seed)
    values = {
        k: e.value for k, e in every_estimate(problem, 20_000, np.random.default_rng(0)).items()
    }
    assert values == pytest.approx(dict.fromkeys(values, problem.value), abs=0.06)
    assert (
        abs(problem.episodes(5000, np.random.default_rng(0)).returns(GAMMA).mean() - problem.value)
        > 0.3
    )


def test_every_interval_covers_the_truth_in_85_of_100_trials():
    covered = {}
    for trial in range(100):
        problem = Tabular(trial)
        for name, estimate in every_estimate(
            problem, 300, np.random.default_rng(1000 + trial)
        ).items():
            covered[name] = covered.get(name, 0) + (
                abs(estimate.value - problem.value) <= estimate.margin()
            )
            assert estimate.margin() < 2, "an interval must not cover by being vast"
    assert min(covered.values()) >= 85, covered


def two_episodes(**changes):
    ones = np.ones(3)
    logs = importance.Trajectories(
        np.array([2, 1]), np.array([1.0, 4, 8]), np.array([2, 0.5, 1]), 0 * ones, 0 * ones, 0.5
    )
    return replace(logs, **changes)


def test_importance_sampling_by_eye():
    logs = two_episodes()
    assert importance.importance_sampling(logs, False).value == pytest.approx(
        (2 * 1 + 0.5 * 4 + 8) / 2
    )
    # The short episode keeps its weight of 1 at the second step.
    assert importance.importance_sampling(logs, True).value == pytest.approx(10 / 3 + 0.5 * 4 / 2)
    even, skewed = (two_episodes(gamma=0.0, ratio=np.array([r, 1.0, 1])) for r in (1, 0))
    assert [importance.effective_episodes(each) for each in (even, skewed)] == [2, 1]


@pytest.mark.parametrize("weighted", [False, True])
def test_doubly_robust_is_importance_sampling_without_a_model_and_exact_with_a_perfect_one(
    weighted,
):
    plain = importance.importance_sampling(two_episodes(), weighted)
    assert importance.doubly_robust(two_episodes(), weighted).value == pytest.approx(plain.value)
    perfect = two_episodes(q=np.array([3.0, 4, 8]), v=np.array([3.0, 4, 8]))
    assert importance.doubly_robust(perfect, weighted).value == pytest.approx(5.5)


def test_the_interval_of_a_few_values_is_students():
    values = np.array([1.0, 4, 2, 8, 5])
    assert mean_of(values).interval() == pytest.approx(
        stats.ttest_1samp(values, 0).confidence_interval()
    )
    assert (mean_of(values + 1) - mean_of(values)).interval() == pytest.approx((1, 1))


def test_the_horizon_is_exact_and_an_unstable_backup_is_damped():
    features = np.array([[1.0, -1], [1, 1]])
    steady = Moments(features.T @ features, features.T @ features, features.T @ np.ones((2, 1)))
    assert weights_at(steady, 0.5, np.arange(4))[:, 0, 0] == pytest.approx(
        [0, 1, 1.5, 1.75], abs=1e-3
    )
    doubling = Moments(steady.gram, features.T @ (features * [1, 2]), features.T @ [[0.0], [1]])
    assert np.abs(weights_at(doubling, 0.9, np.arange(200))).max() < 10
