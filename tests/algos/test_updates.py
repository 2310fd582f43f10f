"""The newer algorithms' losses, worked out by hand from their networks' own outputs."""

import math

import pytest
import torch
from torch import tensor
from torch.testing import assert_close

from reverie.algos.decision_transformer import DecisionTransformer, DiscreteDecisionTransformer
from reverie.algos.iqn import COSINES, IQN
from reverie.algos.learner import Batch, Member, Problem, Setup
from reverie.algos.losses import quantile_loss
from reverie.algos.rebrac import ReBRAC
from reverie.algos.sac import SAC


def make(algorithm, actions=2, **settings):
    members = [Member(0, algorithm.Settings(**{"hidden": (8,)} | settings))]
    return algorithm(Setup(Problem(state_width=3, actions=actions), members))


def huber(error):
    return error**2 / 2 if abs(error) < 1 else abs(error) - 0.5


def test_rebrac_charges_its_target_for_leaving_the_next_logged_action():
    learner = make(ReBRAC, critic_bc_weight=3, critics=1)
    learner.noise = lambda *shape: torch.full((1, *shape), 9.0)  # clipped to 0.5
    state, following, action = torch.randn(1, 2, 3), torch.randn(1, 2, 3), torch.zeros(1, 2, 2)
    logged = tensor([[[1.0, -1], [math.nan, math.nan]]])
    ours = (learner.prefer(following) + 0.5).clamp(-1, 1)
    charge = tensor([3 * ((ours[0, 0, 0] - 1) ** 2 + (ours[0, 0, 1] + 1) ** 2).item() / 2, 0])
    target = tensor([0.1, 0.2]) + 0.5 * (learner.value(following, ours)[0] - charge)
    expected = [huber(each) for each in (learner.value(state, action)[0] - target).tolist()]
    rewards, discounts = tensor([[0.1, 0.2]]), torch.full((1, 2), 0.5)
    loss = learner.update(Batch(state, action, rewards, discounts, following, next_action=logged))
    assert loss.flatten().tolist() == pytest.approx(expected, abs=1e-6)


def test_layer_norm_bounds_a_critics_values_far_from_any_data_and_leaves_the_actor_alone():
    plain, normalised = make(SAC), make(SAC, layer_norm=True)
    far, action = torch.full((1, 1, 3), 1e6), torch.zeros(1, 1, 2)
    assert abs(normalised.value(far, action)) < 10 < 1000 < abs(plain.value(far, action))
    assert_close(plain.prefer(far / 1e6), normalised.prefer(far / 1e6))


def quantile(learner, state, level):
    """[actions], as the paper writes it."""
    psi, psi_bias, head, head_bias, phi, phi_bias = (x[0] for x in learner.critic.network.layers)
    cosines = tensor([math.cos(math.pi * i * level) for i in range(COSINES)])
    joined = (state @ psi + psi_bias).relu() * (cosines @ phi + phi_bias).relu()
    return (joined @ head + head_bias)[0].detach()


def test_iqn_regresses_quantiles_at_drawn_levels_on_those_of_the_most_cautious_action():
    learner, levels = make(IQN, 3, quantiles=2, worst_share=0.2), [[0.3, 0.9], [0.6, 0.1]]
    learner.noise = lambda *_: torch.special.ndtri(tensor(levels))[None, :, None]
    state, following = torch.randn(2, 3)
    cautious = (quantile(learner, following, 0.05) + quantile(learner, following, 0.15)) / 2
    assert_close(learner.prefer(following[None, None])[0, 0], cautious)
    targets = [1 + 0.5 * quantile(learner, following, x)[cautious.argmax()] for x in levels[1]]
    errors = [(x, float(t - quantile(learner, state, x)[2])) for x in levels[0] for t in targets]
    expected = sum(abs(level - (error < 0)) * huber(error) for level, error in errors) / 4
    columns = state, tensor(2), tensor(1.0), tensor(0.5), following
    loss = learner.update(Batch(*(each[None, None] for each in columns)))
    assert loss.item() == pytest.approx(expected, abs=1e-5)


def test_the_quantile_loss_takes_its_levels_from_each_row():
    loss = quantile_loss(torch.zeros(2, 1), tensor([[3.0], [-3.0]]), tensor([[0.1], [0.4]]))
    assert_close(loss, tensor([0.1 * 2.5, 0.6 * 2.5]))


def context(ages, before):
    """One state, from its frames oldest first."""
    frames = torch.cat([torch.randn(3, 3), before, torch.randn(3, 1), tensor(ages)[:, None]], 1)
    return frames.flip(0).flatten()[None, None]


@pytest.mark.parametrize(("ages", "counted"), [([5.0, 6, 7], [0, 1, 2]), ([0.0, 0, 1], [1, 2])])
@pytest.mark.parametrize("algorithm", [DecisionTransformer, DiscreteDecisionTransformer])
def test_a_transformer_predicts_each_real_step_from_what_came_before_it(algorithm, ages, counted):
    learner, taken = make(algorithm, context=3), torch.eye(2)[[0, 1, 0, 1]]
    state = context(ages, taken[:3])
    outputs = learner._predict(*learner._frames(state))[0, 0].detach()
    if learner.continuous:
        errors, action = (outputs.tanh() - taken[1:]).square().mean(1), taken[3]
    else:
        errors, action = -(outputs.log_softmax(1) * taken[1:]).sum(1), tensor(1)
    changed = state.clone()
    changed[..., :7] += 1  # the newest frame
    later = learner._predict(*learner._frames(changed))[0, 0]
    assert_close(later[:2], outputs[:2])
    assert not later[2].allclose(outputs[2])
    loss = learner.update(Batch(state, action[None, None], None, None, state))
    assert_close(loss[0, 0], errors[counted].mean())
