import copy
import math

import gymnasium as gym
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from reverie.envs.collection import collect
from reverie.envs.tasks.pocman import CELLS, Ghost, PocMan
from tests.pipeline import simulate


def test_blind_cartpole_is_cartpole_without_velocities_in_both_its_forms():
    full, blind = gym.make("CartPole-v1"), gym.make("reverie/BlindCartPole-v1")
    vector = gym.make_vec("reverie/BlindCartPole-v1", 1)
    seen = [env.reset(seed=3)[0] for env in (full, blind, vector)]
    for action in [0, 1, 1, 0, 1, 0]:
        assert_array_equal(seen[1], seen[0][[0, 2]])
        assert_allclose(seen[2][0], seen[1], atol=1e-6)
        seen = [full.step(action)[0], blind.step(action)[0], vector.step(np.array([action]))[0]]


@pytest.mark.parametrize(("string", "score"), [("ABBABB", 10), ("BBAAAA", 0), ("ABBBBA", -5)])
def test_string_game_scores(string, score):
    env = gym.make("reverie/StringGame-v0")
    env.reset()
    steps = [env.step("AB".index(letter)) for letter in string]
    assert sum(step[1] for step in steps) == score
    assert [step[2] for step in steps] == [False] * 5 + [True]


def test_random_pocman_scores_what_it_does_in_horizon():
    assert list(CELLS.values()).count(".") == 19
    assert -80 < collect(simulate("reverie/PocMan-v0"), 30_000, 0).returns().mean() < -70


@pytest.mark.parametrize(("power", "reward", "ended"), [(0, -101, True), (5, -1 + 25 + 10, False)])
def test_meeting_a_ghost(power, reward, ended):
    env = PocMan()
    env.reset(seed=0)
    env.ghosts, env.power = [Ghost((0, 1))], power
    assert env.step(1)[1:3] == (reward, ended)


@pytest.mark.parametrize("seed", range(6))
def test_the_best_of_all_join_orders_has_a_return_of_zero(seed):
    env = gym.make("reverie/JoinOrder-v0").unwrapped
    _, info = env.reset(seed=seed)

    def best(env, mask):
        returns = []
        for action in np.flatnonzero(mask):
            branch = copy.copy(env)
            _, reward, ended, _, info = branch.step(action)
            returns.append(reward + (0 if ended else best(branch, info["action_mask"])))
        return max(returns)

    assert math.isclose(best(env, info["action_mask"]), 0, abs_tol=1e-9)
