import math

import torch
from torch import distributions, tensor
from torch.testing import assert_close

from reverie.algos import losses
from reverie.algos.actors import GaussianActor
from reverie.algos.learner import Member, Problem, Setup
from reverie.algos.models import ActionValues, TargetedModel
from reverie.algos.settings import QSettings


def setup(**settings):
    return Setup(Problem(state_width=2, actions=3), [Member(0, QSettings(hidden=(4,), **settings))])


def test_td_loss_is_huber_and_a_terminal_ignores_the_next_value():
    loss = losses.td_loss(
        tensor([1.0, 0.0]),
        reward=tensor([0.5, 3.0]),
        discount=tensor([0.5, 0.0]),
        next_value=tensor([2.0, 99.0]),
    )
    assert_close(loss, tensor([0.125, 2.5]))


def test_the_backup_takes_the_best_allowed_action_or_the_logged_one():
    values, allowed = tensor([[9.0, 2, 1], [1, 2, 9]]), tensor([[False, True, True], [True] * 3])
    assert losses.backup_action(values, None).tolist() == [0, 2]
    assert losses.backup_action(values, allowed).tolist() == [1, 2]
    assert losses.backup_action(values, allowed, tensor([-1, 0])).tolist() == [1, 0]


def test_the_cql_term_sums_over_legal_actions_only():
    values, legal = (
        tensor([[0.0, math.log(3), 99], [5, 5, 5]]),
        tensor([[True, True, False], [True] * 3]),
    )
    assert_close(losses.log_loss(values, tensor([0, 2]), legal), tensor([math.log(4), math.log(3)]))


def test_the_projection_keeps_mass_that_lands_on_an_atom_or_beyond_the_ends():
    support, mass = tensor([0.0, 1, 2]), tensor([[0.2, 0.3, 0.5]] * 3)
    moved = tensor([[0.0, 1, 2], [-5, 0.25, 7], [2, 2, 2]])
    expected = tensor([[0.2, 0.3, 0.5], [0.425, 0.075, 0.5], [0, 0, 1]])
    assert_close(losses.project(moved, mass, support), expected)


def test_the_quantile_loss_weighs_errors_by_midpoint_level():
    # Levels 1/4 and 3/4: 3 too low costs 2.5 / 4, and 1/2 too high costs 0.125 / 4.
    assert_close(losses.quantile_loss(tensor([[0.0, 3.5]]), tensor([[3.0]])), tensor([2.625 / 8]))


def test_one_quantile_is_half_the_td_loss():
    value, target, zero = torch.randn(9) * 3, torch.randn(9), torch.zeros(9)
    td = losses.td_loss(value, reward=target, discount=zero, next_value=zero)
    assert_close(losses.quantile_loss(value[:, None], target[:, None]), td / 2)


def test_the_expectile_loss_weighs_underestimates_more():
    assert_close(
        losses.expectile_loss(tensor([0.0, 4]), tensor([2.0, 2]), tensor(0.75)), tensor([3.0, 1])
    )


def test_advantage_weights_ignore_the_reward_scale_and_are_capped():
    assert_close(losses.advantage_weights(tensor([-50.0, 50]), tensor(1)), tensor([-1.0, 1]).exp())
    assert_close(losses.advantage_weights(tensor([-1.0, 1]), tensor(0.01))[1], tensor(100.0))


def test_the_squashed_density_is_torchs():
    actor, state = GaussianActor(setup()), torch.randn(1, 5, 2)
    action, log_density = actor.sample_squashed(state, torch.randn(1, 5, 3).clamp(-2, 2))
    mean, log_sigma = actor.distribution(state)
    plain = distributions.TransformedDistribution(
        distributions.Normal(mean, log_sigma.exp()), distributions.TanhTransform()
    )
    assert_close(log_density, plain.log_prob(action).sum(-1), atol=1e-3, rtol=1e-3)


def test_a_soft_update_moves_by_tau_and_leaves_equal_weights_alone():
    model = TargetedModel(setup(tau=0.25), "q", 2, 3)
    before = model.target.weights.clone()
    model.minimise(model(torch.ones(1, 1, 2))[..., 0])
    moved = model.network.weights != before
    assert torch.equal(model.target.weights[~moved], before[~moved])
    assert_close(model.target.weights, 0.75 * before + 0.25 * model.network.weights)
    assert 0 < moved.sum() < moved.numel()


def test_a_periodic_update_copies_whole():
    model, equal = TargetedModel(setup(target_period=2), "q", 2, 3), []
    for _ in range(4):
        model.minimise(model(torch.ones(1, 1, 2))[..., 0])
        equal.append(torch.equal(model.target.weights, model.network.weights))
    assert equal == [False, True, False, True]


def test_critics_combine_by_min_or_mean():
    values, atoms = tensor([[[1.0, 4]], [[3.0, 2]]]), tensor([[[[1.0], [4]]], [[[3.0], [2]]]])
    for how, expected in (("min", [[1.0, 2]]), ("mean", [[2.0, 3]])):
        critic = ActionValues(setup(critics=2, combine=how))
        assert critic.combine(values).tolist() == expected
        assert critic.combine_distributions(atoms, values)[..., 0].tolist() == expected
