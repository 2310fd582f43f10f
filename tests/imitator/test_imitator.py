from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from reverie.imitator.fitting import ImitatorParams, fit_imitator, imitation_scores
from reverie.imitator.forest import Forest
from reverie.imitator.groups import GROUPS, at_positions
from reverie.imitator.mask import allowed
from tests.pipeline import make_episodes, random_logs, simulate, with_split


def logs_of(rule, rows=3000):
    observation = np.random.default_rng(0).normal(size=(2 * rows, 3))
    action = rule(observation).astype(np.int64)
    return with_split(
        make_episodes([[0]] * rows, labels=(0, 1, 2, 3), observation=observation, action=action)
    )


RULES = {
    "one action": lambda x: np.full(len(x), 2),
    "two": lambda x: 3 * (x[:, 0] * x[:, 1] > 0),
    "three of four": lambda x: np.array([0, 2, 3])[x.argmax(1)],
}


@pytest.mark.parametrize("rule", RULES.values(), ids=RULES)
def test_stored_trees_predict_what_scikit_learn_does(rule, tmp_path):
    logs = logs_of(rule)
    forest, by_sklearn, _ = fit_imitator(logs, ImitatorParams(trees=15), 0)
    forest.save(tmp_path)
    assert_allclose(
        Forest.load(tmp_path).probabilities(logs.observation, None, None), by_sklearn, atol=1e-6
    )
    assert by_sklearn.shape[1] == 4
    assert not by_sklearn[:, 1].any(), "an action that was never logged has a column, of zeros"
    assert imitation_scores(logs, by_sklearn)["held_out"]["accuracy"] > 0.9


@pytest.mark.parametrize("rule", RULES.values(), ids=RULES)
def test_one_row_scores_as_it_does_in_a_batch(rule):
    logs = logs_of(rule)
    forest, rows = fit_imitator(logs, ImitatorParams(trees=15), 0).forest, logs.observation[:200]
    assert_allclose([forest.row_scores(row) for row in rows], forest.scores(rows), atol=1e-6)


def test_parametric_candidates_are_imitated_by_their_features():
    logs = random_logs(simulate("test/Menu-v0"), 6000)
    logs = replace(logs, action=np.where(logs.legal, logs.candidates[..., 1], -9).argmax(1))
    forest, by_sklearn, _ = fit_imitator(logs, ImitatorParams(trees=15), 0)
    assert_allclose(
        forest.probabilities(logs.observation, logs.legal, logs.candidates), by_sklearn, atol=1e-6
    )
    assert not by_sklearn[~logs.legal].any()
    assert imitation_scores(logs, by_sklearn)["held_out"]["accuracy"] > 0.9


def test_random_actions_cannot_be_predicted_on_held_out_rows():
    logs = logs_of(lambda x: np.random.default_rng(1).integers(2, size=len(x)))
    scores = imitation_scores(
        logs, fit_imitator(logs, ImitatorParams(learning_rate=1), 0).probabilities
    )
    assert scores["held_out"]["accuracy"] < 0.57 < scores["training"]["accuracy"]
    assert scores["majority"]["log_loss"] == pytest.approx(np.log(2), abs=0.01)


def test_large_logs_are_sampled():
    assert fit_imitator(logs_of(RULES["two"]), ImitatorParams(trees=2, max_rows=500), 0).rows == 500


@pytest.mark.parametrize(
    ("threshold", "legal", "kept"),
    [
        (0, None, [1, 1, 1, 1]),
        (0.3, None, [1, 1, 0, 0]),
        (1, None, [1, 0, 0, 0]),
        (0, [0, 1, 1, 0], [0, 1, 1, 0]),
        (0.3, [0, 0, 1, 1], [0, 0, 1, 0]),
        (0.3, [0, 0, 0, 1], [0, 0, 0, 1]),
    ],
)
def test_bcq_compares_with_the_likeliest_legal_action(threshold, legal, kept):
    legal = None if legal is None else np.array([legal], bool)
    assert allowed(np.array([[0.7, 0.25, 0.05, 0]]), legal, threshold).tolist() == [kept]


def test_hundreds_of_actions_cost_a_few_trees_and_are_still_imitated(tmp_path):
    rng, rows = np.random.default_rng(0), 6000
    observation = rng.normal(size=(2 * rows, 2))
    action = 300 * (observation[:, 0] > 0) + rng.integers(300, size=2 * rows)
    legal = rng.random((2 * rows, 600)) < 0.9
    legal[np.arange(2 * rows), action] = True
    columns = {"observation": observation, "action": action, "legal": legal}
    logs = with_split(make_episodes([[0]] * rows, labels=tuple(range(600)), **columns))
    forest, of_groups, _ = fit_imitator(logs, ImitatorParams(trees=10, learning_rate=0.5), 0)
    forest.save(tmp_path)
    assert len(forest.roots) <= 10 * GROUPS
    at = logs.steps()[:200]
    chances = at_positions(forest, of_groups, legal)[at]
    plain = Forest.load(tmp_path).probabilities(logs.observation[at], legal[at], None)
    assert_allclose(chances, plain, atol=1e-6)
    assert np.mean((chances[:, 300:].sum(1) > 0.5) == (observation[at, 0] > 0)) > 0.95
