"""The learners that keep more of the history than the pipeline's memory does, and cautious IQN."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from reverie import Policy, ReverieError
from reverie.choosing.fitting import fit_learners
from reverie.dataset.aim import AimParams
from reverie.nets.network import Placement
from reverie.serving.export import export_policy
from reverie.simulator.following import Packing
from reverie.simulator.noise import NoLuck
from reverie.training.params import TrainParams
from tests.pipeline import Lab, make_episodes, prepare, with_split
from tests.training.test_choosing import Scripted

either_kind = pytest.mark.parametrize("continuous", [False, True])
both = pytest.mark.parametrize("name", ["cem", "decision_transformer"])


@cache
def lab(continuous):
    return replace(Lab.of("test/Delayed-v0", continuous=continuous), world_updates=400)


@cache
def agent(name, continuous):
    short = {"plan_steps": 1} if name == "cem" else {"learning_rate": 0.005}
    return lab(continuous).agent({"name": name} | short, 300)


@both
@either_kind
def test_it_learns_a_reward_that_comes_after_its_plans_end(name, continuous):
    assert lab(continuous).score(agent(name, continuous)) > 0.6


@both
@either_kind
def test_live_steps_logged_episodes_and_a_saved_copy_agree(name, continuous, tmp_path):
    logs = lab(continuous).logs.take(np.arange(5))
    Policy(agent(name, continuous)).save(tmp_path)
    policy, memories, decided = Policy.load(tmp_path), None, agent(name, continuous).decisions(logs)
    for step in range(3):
        at = logs.starts + step
        rewards, taken = logs.reward[at - 1], logs.action[at - 1] if step else None
        actions, _, memories = policy.decide(logs.observation[at], memories, rewards, taken=taken)
        wanted = decided[at] if continuous else decided[at].argmax(1)
        assert np.array(actions) == pytest.approx(wanted, abs=1e-3)
    with pytest.raises(ReverieError, match="remembers rewards"):
        policy.act(logs.observation[0], memories[0])


def test_a_transformer_earns_the_return_that_it_is_asked_for():
    asked = {"name": "decision_transformer", "target_return": -1, "learning_rate": 0.005}
    assert lab(False).score(lab(False).agent(asked, 300)) < -0.6


def test_a_plan_scores_its_discounted_rewards_less_the_charge_plus_the_final_value():
    planner = lab(False).agent({"name": "cem", "gamma": 0.5, "support_penalty": 2}, 20).learner
    worlds, luck = planner.setup.worlds, NoLuck()
    start = worlds.start(torch.tensor([1.0, 0, 9]).expand(2, 1, 3), luck)
    belief, expected, worth = start, 0, 1
    for action in (torch.ones(2, 1).long(), torch.zeros(2, 1).long()):
        forecast, charge = worlds.forecast(belief, action, luck), worlds.novelty(belief, action)
        expected += worth * (forecast.signals[..., 0] - 2 * worlds.facts.novelty_cost[0] * charge)
        worth, belief = (
            worth * 0.5 * (1 - forecast.end),
            worlds.advance(belief, action, forecast.row, luck),
        )
    expected += worth * planner.state_value(belief)[:, 0] / planner.setup.problem.reward_scale
    with torch.no_grad():
        assert_close(planner.scores(start, torch.tensor([[[1, 0]]]))[0, 0], expected.mean())
    packing = Packing(worlds)
    assert_close(packing.unpack(packing.pack(start)), start, equal_nan=True)


def test_a_planners_value_hardly_follows_a_drift_of_its_memory(monkeypatch):
    def moved(planner):
        start = planner.setup.worlds.start(torch.tensor([1.0, 0, 9]).expand(2, 64, 3), NoLuck())
        drift = torch.randn(start.memories.shape, generator=torch.Generator().manual_seed(0))
        drifted = start._replace(memories=start.memories + 0.2 * drift)
        return (planner.state_value(drifted) - planner.state_value(start)).abs().mean()

    blurred = moved(agent("cem", False).learner)
    monkeypatch.setattr("reverie.algos.cem.BLUR", 0)
    assert blurred < moved(agent.__wrapped__("cem", False).learner) / 2


@pytest.mark.parametrize(
    ("name", "thrifty", "cut"), [("cem", True, True), ("cem", False, False), ("dqn", True, False)]
)
def test_only_a_thrifty_planner_is_validated_on_fewer_episodes(name, thrifty, cut, monkeypatch):
    monkeypatch.setattr("reverie.training.params.PLANNERS_STEPS", 1)
    place = lab(False)
    params = TrainParams(seeds=1, epochs=1, updates_per_epoch=2, thrifty=thrifty)
    given = {"asked": AimParams(), "placement": Placement(), "view": place.view}
    _, validator = fit_learners(place.data, place.ensembles, {"name": name}, params, **given)
    assert validator.episodes == (2 if cut else 20)


def test_a_planner_does_not_load_without_its_worlds_and_has_no_export(tmp_path):
    policy = Policy(agent("cem", False))
    policy.save(tmp_path)
    (tmp_path / "worlds.safetensors").unlink()
    with pytest.raises(ReverieError, match=r"lacks worlds\.safetensors"):
        Policy.load(tmp_path)
    with pytest.raises(ReverieError, match="plans has no ONNX form"):
        export_policy(policy, tmp_path / "policy.onnx")


@pytest.mark.parametrize(("worst_share", "best"), [(1, 1), (0.1, 0)])
def test_on_the_worst_tenth_iqn_gives_up_a_gamble_that_pays_on_average(worst_share, best):
    rng = np.random.default_rng(0)
    gambled = rng.integers(2, size=2000)
    rewards = np.where(gambled, rng.choice([-2, 6], 2000, p=[0.3, 0.7]), 1)
    columns = {"action": gambled.repeat(2), "observation": np.zeros((4000, 1))}
    logs = with_split(make_episodes(rewards[:, None], **columns))
    algo = {"name": "iqn", "worst_share": worst_share, "reward_scale": 10, "cql_weight": 0}
    learnt = Lab(None, logs, prepare(logs)).agent(algo, 500, validator=Scripted([0]))
    assert Policy(learnt).act([0.0])[0] == best
