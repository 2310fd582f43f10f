from dataclasses import replace

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from torch.testing import assert_close

from reverie import ReverieError
from reverie.algos.dqn import DQN
from reverie.algos.learner import Member, Setup
from reverie.algos.settings import QSettings
from reverie.nets.device import CPU
from reverie.training.experience import Experience
from reverie.training.rewards import n_step, returns_to_go, shaped
from reverie.training.scorers import held_out_scores, removed_share
from reverie.training.support_penalty import SupportPenalty
from tests.pipeline import Lab, make_episodes, prepare


@pytest.fixture(scope="module")
def counting():
    return Lab.of("test/Counting-v0")


def first_batch(data, *variations, **shared):
    members = [
        Member(0, QSettings(**{"support_penalty": 0} | shared | each))
        for each in variations or [{}]
    ]
    experience = Experience(data, members[0].settings, CPU)
    setup = Setup(experience.problem(0), members)
    return next(
        experience.transitions.batches(np.tile(experience.rows[:256], (1, len(members), 1)), setup)
    ), setup


def test_n_step_returns_stop_at_an_episodes_end():
    logs = make_episodes([[1, 2, 4], [8, 16], [32, 64]], [True, False, False], [True, True, False])
    at, usable = logs.complete_steps(), np.isin(np.arange(10), logs.complete_steps())
    reward, discount, arrival = n_step(at, logs.reward[:, None], logs.discounts(0.5), usable, 3)
    assert reward[:, 0].tolist() == [3, 4, 4, 16, 16, 32]
    assert discount.tolist() == [0, 0, 0, 0.25, 0.5, 0.5]
    assert arrival.tolist() == [3, 3, 3, 6, 6, 8]


def test_returns_to_go_match_the_recursion():
    logs = make_episodes([[1, 2, 3, 4, 5], [3]], terminated=[True, False])
    assert_allclose(returns_to_go(logs, logs.reward, 0.5), [3.5625, 5.125, 6.25, 6.5, 5, 6])


def test_rewards_are_boosted_by_label_and_then_clipped():
    logs = make_episodes([[1, 1, -9]], labels=("a", "b"), action=np.array([0, 1, 0, 0]))
    assert shaped(
        logs.reward, logs.action, logs.spec.actions, QSettings(reward_boost={"b": 5}, reward_clip=4)
    )[:3].tolist() == [1, 4, -4]
    with pytest.raises(ReverieError, match="reward_boost: 'c' is not one of"):
        shaped(logs.reward, logs.action, logs.spec.actions, QSettings(reward_boost={"c": 1}))


def test_a_batchs_columns_belong_to_one_transition(counting):
    batch, _ = first_batch(counting.data, reward_scale=1, bcq_threshold=0, sarsa=True)
    encoder = counting.data.memory.encoder
    now, then = (
        (s[..., 0] * encoder.scale + encoder.mean).round() for s in (batch.state, batch.next_state)
    )
    assert_close(then, now + 1)
    assert_close(batch.reward, now + 100)
    assert torch.equal(batch.legal, torch.arange(3) != now[..., None] % 3)
    assert torch.equal(batch.next_allowed, torch.arange(3) != then[..., None] % 3)
    assert (batch.next_action[then == 4] == -1).all()
    assert (batch.discount[then == 4] > 0).all()


def test_members_differ_in_threshold_and_penalty(counting):
    batch, _ = first_batch(
        counting.data, {"bcq_threshold": 0}, {"bcq_threshold": 1, "support_penalty": 1}
    )
    assert batch.next_allowed.sum(-1).float().mean(1).tolist() == pytest.approx([2, 1], abs=0.3)
    assert (batch.reward[1] < batch.reward[0]).all()


def test_bcq_at_zero_is_double_dqn(counting):
    batch, setup = first_batch(counting.data, bcq_threshold=0, cql_weight=0)
    learner = DQN(setup)
    learner.critic.target.weights.normal_(0, 0.1)
    online, target = (
        learner.critic.each(batch.next_state, None, t)[0, ..., 0] for t in (False, True)
    )
    best = online.masked_fill(~batch.next_allowed, -1e9).argmax(-1, keepdim=True)
    value = learner.critic.each(batch.state, None)[0, ..., 0].gather(-1, batch.action[..., None])
    wanted = batch.reward[..., None] + batch.discount[..., None] * target.gather(-1, best)
    expected = torch.nn.functional.huber_loss(value, wanted, reduction="none")[..., 0]
    assert_close(learner.update(batch)[0], expected.detach())


def test_bcq_holds_in_the_target_and_when_acting():
    place = Lab.of("test/Echo-v0")
    action = (np.random.default_rng(0).random(len(place.logs.reward)) < 0.1).astype(int)
    logs = replace(place.logs, action=action, reward=action * 1.0)
    place = Lab(place.view, logs, prepare(logs))
    for threshold, taken in ((0, 1), (0.5, 0)):
        algo = {"bcq_threshold": threshold, "support_penalty": 0, "cql_weight": 0, "tau": 0.1}
        agent, experience = place.agent(algo), place.train(algo, 1).experience
        assert agent.probabilities(torch.ones(1, 1))[0, taken] == 1
        assert (held_out_scores(agent, experience)["initial_value"] > 2) == bool(taken)
        assert removed_share(experience, threshold) == pytest.approx(threshold, abs=0.01)


def test_the_support_penalty_grows_with_distance_and_ignores_categories():
    rng = np.random.default_rng(0)
    logged = np.c_[rng.normal(size=(5000, 2)), rng.integers(2, size=5000)]
    support, probes = (
        SupportPenalty(logged, numbers=2),
        np.array([[0, 0, 0], [0, 0, 50], [2, 0, 0], [99, 0, 0]]),
    )
    assert_allclose(support.penalty(probes), [0, 0, 2 / 3, 10 / 3], atol=0.03)


def test_too_little_data_for_a_batch_is_explained(counting):
    with pytest.raises(ReverieError, match=r"Too little data for a batch.*algo.batch_size"):
        first_batch(counting.data, batch_size=10**6)
