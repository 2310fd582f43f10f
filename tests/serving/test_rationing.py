import numpy as np
import pytest

from reverie import ReverieError
from reverie.algos.settings import ActingSettings
from reverie.policy.acting import Preferences
from reverie.serving.rationing import ration

FREE = np.zeros(3)


def rationed(worth, room, explore=0.0, seed=0, acting="greedy", allowed=None, prices=FREE):
    liked = Preferences(np, worth, ActingSettings(acting=acting, temperature=2))
    allowed = np.ones(worth.shape, bool) if allowed is None else allowed
    return ration(liked, allowed, worth, prices, room, explore, np.random.default_rng(seed)).choice


def test_it_goes_to_those_who_gain_most_and_the_rest_get_their_next_best():
    worth = np.array([[9.0, 8, 0], [5, 0, 1], [3, 0, 2], [0, 4, 1]])
    assert rationed(worth, {0: 1}).action.tolist() == [1, 0, 2, 1]
    assert rationed(worth, {0: 9}).action.tolist() == [0, 0, 0, 1]
    assert rationed(worth, {0: 0, 1: 1}).action.tolist() == [1, 2, 2, 2]


def test_a_quiet_day_has_no_price_and_a_day_with_no_ceiling_has():
    worth, prices = np.array([[5.0, 0, 1], [3, 0, 2]]), np.array([2.0, 0, 0])
    assert rationed(worth, {0: 2}, prices=prices).action.tolist() == [0, 0]
    assert rationed(worth, {1: 2}, prices=prices).action.tolist() == [0, 2]


@pytest.mark.parametrize(
    ("room", "explore", "acting"),
    [({0: 2}, 0.3, "greedy"), ({0: 1}, 1.0, "greedy"), ({0: 3, 1: 2}, 0.2, "softmax")],
)
def test_no_draw_passes_the_capacity_and_propensities_are_true(room, explore, acting):
    """Weighted by its propensity, each action that a row can get comes once a draw."""
    worth = np.random.default_rng(0).normal([2, 1, 0], 1, (8, 3))
    draws = [rationed(worth, room, explore, seed, acting) for seed in range(3000)]
    actions, propensities = map(np.array, zip(*draws, strict=True))
    assert all((actions == place).sum(1).max() <= most for place, most in room.items())
    weighed = np.array([(actions == place) / propensities for place in range(3)])
    errors = weighed.std(1) / len(draws) ** 0.5
    assert (abs(weighed.mean(1) - 1) < 4 * errors + 1e-9).all()


def test_rows_with_no_other_action_come_first_and_too_many_are_refused():
    worth, allowed = np.array([[9.0, 0, 0], [1, 0, 0]]), np.array([[1, 1, 1], [1, 0, 0]], bool)
    assert rationed(worth, {0: 1}, allowed=allowed).action.tolist() == [1, 0]
    with pytest.raises(ReverieError, match="room for 0"):
        rationed(worth, {0: 0}, allowed=allowed)


def test_a_row_that_can_take_only_scarce_actions_is_served_before_one_that_gains_more():
    worth, allowed = np.array([[2.0, 1, 0], [9, 0, 0]]), np.array([[1, 1, 0], [1, 1, 1]], bool)
    assert rationed(worth, {0: 1, 1: 0}, allowed=allowed).action.tolist() == [0, 2]
