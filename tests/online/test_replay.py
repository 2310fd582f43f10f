import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from reverie.online.params import ReplayParams
from reverie.online.priorities import Priorities
from reverie.online.replay import NOWHERE, Replay
from reverie.training.rewards import accumulate, n_step


def filled(capacity, prioritised=0.0):
    """A whole episode, then three lanes of short ones. A state is 100 × its episode + its step."""
    replay, rng = (
        Replay(ReplayParams(capacity=capacity, prioritised=prioritised)),
        np.random.default_rng(0),
    )
    replay.add_episodes({"state": np.arange(4), "closing": np.arange(4) == 3}, np.arange(4) < 3)
    state, before, episode = np.array([100, 200, 300]), np.full(3, NOWHERE), 4
    for _ in range(30):
        closing = (state % 100 > 0) & (rng.random(3) < 0.3)
        before = replay.add_step({"state": state, "closing": closing}, before)
        state = np.where(closing, 100 * (episode + np.arange(3)), state + 1)
        episode += 3
    return replay


@pytest.mark.parametrize("capacity", [17, 200])
@pytest.mark.parametrize("prioritised", [0, 0.6])
def test_the_ring_is_bounded_and_never_joins_two_episodes(capacity, prioritised):
    replay = filled(capacity, prioritised)
    state, at = replay.columns["state"], replay.draw((500,), np.random.default_rng(0)).at
    assert len(replay) == min(capacity, 94)
    assert set(at) == set(np.flatnonzero(replay.usable))
    assert_array_equal(state[replay.following[at]], state[at] + 1)
    assert set(state[at] - state[replay.previous[at]]) == {0, 1}
    ones = np.ones((capacity, 1))
    steps, _, arrival = n_step(at, ones, ones[:, 0], replay.usable, 3, replay.following)
    assert_array_equal(state[arrival], state[at] + steps[:, 0])
    assert set(steps[:, 0]) == {1, 2, 3}


def test_priorities_match_a_plain_search():
    rng, priorities = np.random.default_rng(0), Priorities(1000)
    values = rng.random(1000) * (rng.random(1000) < 0.5)
    priorities[np.arange(1000)] = values
    quantiles = np.r_[0, rng.random(300)]
    assert_array_equal(
        priorities.find(quantiles),
        np.searchsorted(values.cumsum(), quantiles * values.sum(), "right"),
    )


def test_a_large_error_is_drawn_often_and_weighted_down():
    replay = filled(200, prioritised=1)
    replay.reprioritise(np.array([1]), np.array([100.0**2]))
    at, weight = replay.draw((2000,), np.random.default_rng(0))
    assert (at == 1).mean() == pytest.approx(100 / (99 + replay.usable.sum()), abs=0.04)
    assert_allclose(weight, np.where(at == 1, 0.1, 1), rtol=1e-3)


def test_a_restored_buffer_draws_and_wraps_as_the_original_does():
    original, restored = filled(17, 0.5), Replay(ReplayParams(capacity=17, prioritised=0.5))
    restored.restore(original.snapshot())
    for replay in (original, restored):
        replay.add_episodes({"state": np.arange(2), "closing": np.arange(2) == 1}, np.arange(2) < 1)
    assert_array_equal(original.columns["state"], restored.columns["state"])
    assert_array_equal(
        *(each.draw((50,), np.random.default_rng(0)).at for each in (original, restored))
    )


def test_advantages_accumulate_along_each_lane():
    total = accumulate(
        np.array([1.0, 10, 2, 20, 4]), np.array([0.5, 0.5, 0.5, 0, 0]), np.array([2, 3, 4, 3, 4])
    )
    assert total.tolist() == [3, 20, 4, 20, 4]
