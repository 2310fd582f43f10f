"""What the worlds imagine, on logs with every kind of column."""

from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest
import torch
from torch.testing import assert_close

from reverie import LearnedSimulator, ReverieError
from reverie.dataset.aim import Aim
from reverie.dataset.spec import ContinuousActions, Feature
from reverie.envs.collection import collect
from reverie.simulator import descent, fidelity, fitting
from reverie.simulator.fitting import fit_worlds
from reverie.simulator.noise import Noise
from reverie.simulator.recurrent import MEMORY, Recurrent, Sizes
from reverie.simulator.rollouts import draw_starts, imagine
from reverie.simulator.rows import Rows
from reverie.simulator.storage import SIMULATOR, save_worlds
from reverie.simulator.support import Support
from reverie.simulator.tasks import Inputs, emphasis_on_rare
from tests.pipeline import make_episodes, random_logs, simulate

NAMES = ("size", "week", "colour", "open", "visits", "level", "sine", "cosine")
SIZE, WEEK, COLOUR, OPEN, VISITS, LEVEL, SINE, COSINE = range(len(NAMES))
LIMIT = 10


def customers(seed, count=1500):
    """Action 2 is legal only while `open`. Action 1 pays, and costs. A churn pays −5."""
    rng, shape = np.random.default_rng(seed), (count, LIMIT + 1)
    angle = rng.uniform(0, 7, (count, 1)) + rng.normal(0.5, 0.2, shape).cumsum(1)
    level = np.where(rng.random(shape) < 0.2, np.nan, rng.normal(size=shape))
    columns = (
        *(
            rng.uniform(1, 2, (count, 1)),
            np.arange(LIMIT + 1),
            rng.choice(3, shape, p=[0.7, 0.2, 0.1]),
        ),
        *(
            rng.random(shape) < 0.5,
            rng.lognormal(1, 1, shape) // 1,
            level,
            np.sin(angle),
            np.cos(angle),
        ),
    )
    observation = np.stack(np.broadcast_arrays(*columns), -1)
    legal = np.stack([np.ones(shape, bool), np.ones(shape, bool), columns[OPEN]], -1)
    action = (rng.random(legal.shape) * legal).argmax(-1)
    lives = rng.geometric(0.08, count)
    lengths, reward = np.minimum(lives, LIMIT), (1 + (action == 1)) * rng.lognormal(0, 1, shape)
    reward[lives <= LIMIT, lives[lives <= LIMIT] - 1] = -5
    kept = np.arange(LIMIT + 1) <= lengths[:, None]
    logs = make_episodes(
        [each[:n] for each, n in zip(reward, lengths, strict=True)],
        terminated=lives <= LIMIT,
        labels=("none", "mail", "call"),
        observation=observation[kept],
        action=action[kept],
        legal=legal[kept],
        outcomes={"cost": 3.0 * (action == 1)[kept]},
    )
    features = [Feature(name=name, path=(name,)) for name in NAMES]
    features[COLOUR] = Feature(
        name="colour", path=("colour",), kind="categorical", levels=tuple("rgb")
    )
    return replace(logs, spec=logs.spec.model_copy(update={"features": tuple(features)}))


@pytest.fixture(scope="module")
def worlds():
    return fit_worlds(customers(0), 2, 300, seed=0)


@pytest.fixture(scope="module")
def folder(worlds, tmp_path_factory):
    save_worlds(folder := tmp_path_factory.mktemp("worlds"), SIMULATOR, worlds)
    return folder


def play(envs, steps=25):
    """Each step's observation, mask, action, next observation, reward, flags and cost."""
    (observation, info), rng, rows = envs.reset(seed=0), np.random.default_rng(0), []
    going = np.ones(envs.num_envs, bool)
    for _ in range(steps):
        mask = info["action_mask"]
        action = (rng.random(mask.shape) * mask).argmax(1)
        *after, info = envs.step(action)
        rows.append([each[going] for each in (observation, mask, action, *after, info["cost"])])
        observation, going = after[0], ~(after[2] | after[3])
    return [np.concatenate(column) for column in zip(*rows, strict=True)]


def test_imagined_rows_could_have_been_logged(worlds):
    before, mask, action, after, reward, ended, cut, cost = play(LearnedSimulator(worlds, 301))
    assert (after[:, SIZE] == before[:, SIZE]).all()
    assert (after[:, WEEK] == before[:, WEEK] + 1).all()
    assert np.bincount(after[:, COLOUR].astype(int)) / len(after) == pytest.approx(
        [0.7, 0.2, 0.1], abs=0.04
    )
    assert set(after[:, OPEN]) == {0, 1}
    visits = after[:, VISITS]
    assert (visits == visits.round().clip(0)).all()
    assert np.quantile(visits, [0.1, 0.5, 0.95]) == pytest.approx([0, 2, 14], rel=0.25)
    assert np.isnan(after).mean(0) == pytest.approx(0.2 * (np.arange(8) == LEVEL), abs=0.03)
    assert np.hypot(after[:, SINE], after[:, COSINE]) == pytest.approx(1, abs=1e-5)
    assert mask[:, :2].all() and (mask[:, 2] == before[:, OPEN]).all()
    assert set(reward[ended]) == {-5} and reward[~ended].min() >= 0
    assert ended.mean() == pytest.approx(0.08, abs=0.02)
    assert (cut == (~ended & (after[:, WEEK] == LIMIT))).all()
    assert set(cost) == {0, 3} and (cost == 3 * (action == 1)).all()


def test_the_mean_of_a_heavy_tailed_reward_is_found(worlds):
    starts = draw_starts(worlds, 500, 0)
    found = [
        imagine(
            worlds, starts, lambda belief, a=action: belief.age * 0 + a, 1, Aim(), 0
        ).signals.mean(0)
        for action in (0, 1)
    ]
    truths = [[0.92 * np.exp(0.5) * (1 + a) - 0.4, 3 * a] for a in (0, 1)]
    assert np.array(found) == pytest.approx(np.array(truths), abs=0.35)


def test_imagined_episodes_are_set_beside_real_ones(worlds, tmp_path):
    comparison = fidelity.compare(worlds, customers(1, 600), 0)
    metrics = comparison.metrics()
    for name in ("return", "length"):
        assert metrics[name]["imagined"] == pytest.approx(metrics[name]["real"], rel=0.15)
    assert metrics["unsupported"] < 0.05
    fidelity.draw_comparison(tmp_path / "imagined.png", worlds, comparison)
    assert (tmp_path / "imagined.png").read_bytes().startswith(b"\x89PNG")


def test_a_saved_simulator_plays_as_it_did_and_gymnasium_makes_it(worlds, folder):
    loaded = LearnedSimulator.load(folder, 5), gym.make_vec("reverie/Learned-v0", 5, path=folder)
    for envs in loaded:
        for ours, theirs in zip(play(envs), play(LearnedSimulator(worlds, 5)), strict=True):
            np.testing.assert_array_equal(ours, theirs)
    with pytest.raises(ReverieError, match="a number from 0 to 2"):
        envs.step(np.full(5, 3))


def test_the_one_rollout_loop_runs_in_it_unchanged(folder):
    logs = collect(simulate("reverie/Learned-v0", path=str(folder)), 500, 0)
    assert (logs.transitions, logs.lengths.max()) == (500, LIMIT)
    assert [feature.name for feature in logs.spec.features] == list(NAMES)
    assert logs.legal[logs.steps(), logs.action[logs.steps()]].all()


def test_the_worlds_read_past_actions_as_they_were_taught_and_repeats_add_ever_less(worlds):
    mails, noise, read = 8, Noise(0), []
    logs = make_episodes([[0] * mails], labels=("none", "mail", "call"), action=np.ones(9, int))
    taken = worlds.code.encode(torch.ones(9, dtype=torch.int64)).repeat(1, 2)
    taught = Inputs.of(torch.zeros(9, 0), taken, logs, worlds.facts).table[:, -18:]
    belief, mail = worlds.start(draw_starts(worlds, 1, 0), noise), torch.ones(2, 1).long()
    for _ in range(mails + 1):
        read.append(worlds.facts.levelled(belief.traces)[0, 0])
        belief = worlds.advance(belief, mail, belief.row, noise)
    slowest_of_mail = torch.stack(read)[:, -5]
    assert_close(slowest_of_mail, taught[:, -5])
    assert slowest_of_mail[-1] < 0.8 * belief.traces[0, 0, -1, 1]


def test_an_override_counts_for_more_than_a_step_that_follows_the_rule_but_not_without_limit():
    chances = torch.tensor([[0.96, 0.04], [0.96, 0.04], [1.0, 0.0]])
    usual, rare, impossible = emphasis_on_rare(torch.eye(2)[[0, 1, 1]], chances).tolist()
    assert 4 * usual < rare < impossible < 8 * usual


def test_a_reward_for_what_only_memory_holds_is_foreseen():
    worlds = fit_worlds(random_logs(simulate("test/Recall-v0"), 6000), 2, 300, seed=0)
    starts = draw_starts(worlds, 100, 0)
    cue = (starts[..., 0] > 0).long()
    assert imagine(worlds, starts, lambda _: cue, 6, Aim(), 0).signals.min() > 0.8


def test_a_reward_for_what_came_three_steps_ago_is_foreseen():
    rng = np.random.default_rng(0)
    card, action = rng.integers(3, size=(2, 600, 17))
    reward = (action == np.roll(card, 3, 1)) * (np.arange(17) >= 3)
    logs = make_episodes(
        reward[:, :-1], labels=(0, 1, 2), observation=card.reshape(-1, 1), action=action.ravel()
    )
    worlds, dealt = fit_worlds(logs, 2, 500, seed=0), []

    def recall(belief):
        dealt.append(belief.row[..., 0].long())
        return dealt[max(0, len(dealt) - 4)]

    assert imagine(worlds, draw_starts(worlds, 100, 0), recall, 16, Aim(), 0).signals.mean() > 11.5


def test_large_logs_are_read_a_shard_at_a_time_and_all_of_them_count(monkeypatch):
    monkeypatch.setattr(fitting, "SHARD_STEPS", 100)
    action = np.arange(12).repeat(50)
    paid = np.random.default_rng(0).normal(action % 2, 0.1).reshape(12, 50)[:, :-1]
    logs = make_episodes(paid, labels=range(12), observation=np.zeros((600, 1)), action=action)
    sizes, describe = [], Rows.of
    monkeypatch.setattr(Rows, "of", lambda *x: sizes.append(x[0].transitions) or describe(*x))
    taught, lanes = set(), descent._lanes
    monkeypatch.setattr(descent, "_lanes", lambda *x: taught.update(x[0].ids[x[1]]) or lanes(*x))
    fit_worlds(logs, 4, 12, seed=0)
    assert max(sizes) <= 100 and len(taught) == 12
    assert fitting.most_steps(10_000_000, 1000) >= 10 * fitting.most_steps(100_000, 1000)


def test_worlds_step_on_another_device(worlds):
    """The meta device computes shapes alone, and refuses tensors that were left on the CPU."""
    meta = torch.device("meta")
    moved, noise = worlds.to(meta), Noise(0, device=meta)
    belief = moved.start(draw_starts(worlds, 5, 0).to(meta), noise)
    action = moved.logging_policy(belief).draw(noise)
    forecast = moved.forecast(belief, action, noise)
    found = (
        *forecast,
        *moved.advance(belief, action, forecast.row, noise),
        moved.novelty(belief, action),
    )
    assert all(each.is_meta for each in found) and worlds.device.type == "cpu"


def test_observations_that_recur_are_drawn_whole():
    rng = np.random.default_rng(0)
    states = np.float32(rng.normal(size=(20, 5)))
    logs = make_episodes(np.zeros((200, 4)), observation=states[rng.integers(20, size=1000)])
    envs = LearnedSimulator(fit_worlds(logs, 2, 5, seed=0), 50)
    envs.reset(seed=0)
    assert {*map(tuple, envs.step(np.zeros(50, int))[0])} <= {*map(tuple, states)}


def test_the_environment_shows_large_readings_whole_and_names_a_callers_mistake():
    logs = make_episodes(np.zeros((20, 4)), observation=np.full((100, 1), 0.25))
    meter = Feature(name="meter", path=(0,), offset=5e7)
    logs = replace(logs, spec=logs.spec.model_copy(update={"features": (meter,)}))
    envs = LearnedSimulator(fit_worlds(logs, 2, 1, seed=0), 2)
    with pytest.raises(ReverieError, match="Call reset"):
        envs.step([0, 0])
    observation, _ = envs.reset(seed=0)
    assert observation.tolist() == [[5e7 + 0.25]] * 2
    assert envs.observation_space.contains(observation)
    with pytest.raises(ReverieError, match="each of the 2 lanes"):
        envs.step([0, [1, 1]])


@pytest.mark.parametrize(
    ("logs", "explored"), [("seldom changed", True), ("mostly at rest", False)]
)
def test_an_amount_that_is_often_the_same_may_or_may_not_have_been_explored(logs, explored):
    rng = np.random.default_rng(0)
    x = np.float32(rng.uniform(-1, 1, (2000, 1)))
    held, sharp = rng.uniform(-1, 1, (250, 1)).repeat(8, 0), np.sin(40 * x) * (x > 0.7)
    action = np.float32(held if logs == "seldom changed" else sharp)
    logs = make_episodes(np.zeros((50, 39)), observation=x, action=action)
    spec = logs.spec.model_copy(update={"actions": ContinuousActions(low=(-1,), high=(1,))})
    assert fit_worlds(replace(logs, spec=spec), 2, 200, seed=0).explored == explored


def test_the_gap_between_two_clusters_is_not_supported():
    rng = np.random.default_rng(0)
    points = torch.tensor(rng.normal(0, 0.1, (6000, 2)) + rng.choice([-1, 1], (6000, 1))).float()
    support = Support.fit(points, np.arange(6000) // 10, rng)
    inside, between, beyond = support.excess(torch.tensor([[1.0, 1], [0, 0], [4, 4]]))
    assert 0 == inside < 0.5 < between < beyond
    assert (support.excess(points) > 0).float().mean() < 0.02


def test_support_is_what_a_search_of_every_anchor_finds():
    rng = np.random.default_rng(0)
    logged, asked = torch.tensor(rng.standard_t(4, (2, 6000, 6))).float()
    support = Support.fit(logged, np.arange(6000) // 10, rng)
    asked = (1.5 * asked).clamp(support.low, support.high)
    plain = (torch.cdist(asked, support.anchors).amin(1) - support.edge).clamp(min=0)
    assert 0.02 < (plain > 0).float().mean() < 0.5
    torch.testing.assert_close(support.excess(asked), plain, atol=1e-3, rtol=0)
    assert not support.excess(support.anchors[:5]).any()


@pytest.mark.parametrize("looped", [False, True])
def test_reading_a_sequence_is_stepping_through_it_gradients_included(looped):
    sizes = Sizes(3, 3, 1, looped=looped)
    weights = Recurrent.untrained(sizes, [0, 1]).weights.requires_grad_()
    tokens, first = torch.randn(2, 7, 4, 3), torch.rand(2, 7, 4) < 0.3
    network, memories = Recurrent(sizes, weights), [torch.randn(2, 4, MEMORY)]
    for token, fresh in zip(tokens.unbind(1), first.unbind(1), strict=True):
        memories.append(network.step(memories[-1] * ~fresh[..., None], token))
    plain, fast = torch.stack(memories[1:], 1), network.read(memories[0], tokens, first)
    assert_close(fast, plain)
    assert_close(
        *(torch.autograd.grad(m.sin().sum(), weights, retain_graph=True) for m in (fast, plain))
    )


def test_recorded_updates_are_the_plain_ones(monkeypatch):
    logs = customers(0, 100)
    recorded = fit_worlds(logs, 2, 12, seed=0)
    monkeypatch.setattr(descent, "Recorded", lambda function: function)
    plain = fit_worlds(logs, 2, 12, seed=0)
    for name in ("behaviour", "rows", "payoffs"):
        assert_close(getattr(recorded, name).weights, getattr(plain, name).weights)
