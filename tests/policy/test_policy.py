import copy
from concurrent.futures import ThreadPoolExecutor

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from reverie import EpisodeMemory, Policy, ReverieError, WithMemory
from reverie.dataset.rows import RowReader
from reverie.envs.adapter import EnvAdapter
from reverie.envs.rollout import play
from reverie.envs.tasks.shop import ORDERS, write_logs
from reverie.logs.importing import import_logs
from reverie.logs.params import LogsParams
from reverie.policy.agent import Agent
from tests.pipeline import Lab, make_memory, prepare, random_logs, simulate, with_split

ROW = {"store": "city", "stock": 3, "temperature": 12.5}


def learn_from(path, seed=0):
    logs = with_split(
        import_logs(LogsParams(path=str(path), ends="timeout", outcomes=("waste",))).episodes
    )
    data = prepare(logs, make_memory(logs, "mdn_rnn", previous_reward=True))
    place = Lab(EnvAdapter(simulate("reverie/Shop-v0").simulator, logs.spec), logs, data)
    return place, Policy(place.agent({"bcq_threshold": 0.05}, 40, seed=seed), seed=0)


@pytest.fixture(scope="module")
def shop_csv(tmp_path_factory):
    path = tmp_path_factory.mktemp("shop") / "shop.csv"
    write_logs(path, 40, seed=0)
    return path


@pytest.fixture(scope="module")
def shop(shop_csv):
    return learn_from(shop_csv)


@pytest.fixture
def policy(shop):
    return shop[1]


def test_rows_as_the_logs_had_them_are_handled_as_in_training(shop, shop_csv):
    place, policy = shop
    table, labels = pd.read_csv(shop_csv), policy.spec.actions.labels
    memories, served, taken, rewards = None, [], None, None
    for _, rows in table.groupby("step"):
        actions, _, memories = policy.decide(rows, memories, rewards, taken=taken)
        served.append(actions)
        taken, rewards = list(rows.action), list(rows.reward)
    bulk = policy.agent.decisions(place.logs)
    assert np.transpose(served).ravel().tolist() == [
        labels[a] for a in bulk.argmax(1)[place.logs.steps()]
    ]
    assert len(np.unique(served)) > 1


@pytest.mark.parametrize("change", [{"store": "airport"}, {"temperature": None}, {"stock": np.nan}])
def test_unseen_categories_and_missing_values_are_served(policy, change):
    assert policy.act(ROW | change)[0] in ORDERS


def test_memory_survives_bytes_and_saving_and_another_policy_refuses_it(policy, shop_csv, tmp_path):
    _, memory = policy.act(ROW)
    policy.save(tmp_path)
    restored = Policy.load(tmp_path).act(ROW, EpisodeMemory.from_bytes(memory.to_bytes()), reward=2)
    assert restored == policy.act(ROW, memory, reward=2) != policy.act(ROW, memory, reward=9)
    with pytest.raises(ReverieError, match="another policy"):
        learn_from(shop_csv, seed=1)[1].act(ROW, memory, reward=2)
    with pytest.raises(ReverieError, match="damaged"):
        policy.act(ROW, memory.to_bytes()[:-4], reward=2)


@pytest.mark.parametrize("label", ORDERS)
def test_legal_actions_are_given_by_label_or_by_mask(policy, label):
    mask = [each == label for each in policy.spec.actions.labels]
    for legal in ([label], {label}, mask, np.int8(mask)):
        assert policy.act(ROW, legal=legal)[0] == label


def test_exploring_draws_each_action_as_often_as_its_propensity_says(policy):
    actions, propensities, _ = policy.decide([ROW] * 3000, explore=0.3)
    assert sorted(set(propensities.round(6))) == [0.1, 0.8]
    assert_allclose(
        [actions.count(each) / 3000 for each in actions[:50]], propensities[:50], atol=0.03
    )


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda p: p.act([1, 2]), "has 2 values"),
        (lambda p: p.act({"store": "city"}), "stock"),
        (lambda p: p.act(ROW, p.act(ROW)[1]), "remembers rewards"),
        (lambda p: p.act(ROW, legal=[]), "None of the policy's actions is legal"),
        (lambda p: p.act(ROW, legal=[True, False]), "2 entries for 3 actions"),
        (lambda p: p.act(ROW, p.act(ROW)[1], [1, 2]), "must be one number"),
        (lambda p: p.decide([ROW], [p.act(ROW)[1]], [[1, 2]]), "must be one number"),
        (lambda p: p.decide([ROW], explore="some"), "explore cannot be used"),
        (lambda p: p.act(ROW, 1.5), "memory must be"),
        (lambda p: p.decide([ROW], rewards=[1, 2]), "1 observations, but 2 rewards"),
        (lambda p: p.decide([ROW], taken=["huge"]), "not one of the actions"),
        (lambda p: Policy.load("nowhere"), "nowhere holds no"),
    ],
)
def test_a_wrong_call_is_explained(policy, call, message):
    with pytest.raises(ReverieError, match=message):
        call(policy)


def test_what_was_served_can_be_logged_imported_and_learned_from_again(policy, tmp_path):
    env, rows = gym.make("reverie/Shop-v0"), []
    for episode in range(12):
        (morning, _), memory, reward = env.reset(seed=episode), None, None
        for step in range(28):
            row = morning | {"store": env.metadata["level_names"]["store"][morning["store"]]}
            (action,), (propensity,), (memory,) = policy.decide(
                [row], [memory], [reward], explore=0.5
            )
            morning, reward, _, _, info = env.step(list(ORDERS).index(action))
            rows.append(
                {
                    "episode": episode,
                    "step": step,
                    **row,
                    "action": action,
                    "reward": reward,
                    "propensity": propensity,
                    **info,
                }
            )
    pd.DataFrame(rows).to_csv(tmp_path / "served.csv", index=False)
    place, again = learn_from(tmp_path / "served.csv")
    assert_allclose(
        place.logs.propensity[place.logs.steps()], [row["propensity"] for row in rows], rtol=1e-6
    )
    assert again.act(ROW)[0] in ORDERS


def test_serving_matches_the_evaluation_loop_and_gives_the_environments_own_types():
    place = Lab.of("test/Recall-v0", memory="stack")
    agent = place.agent({}, 10)
    policy, env, actions = Policy(agent), gym.make("test/Recall-v0"), []
    with place.view.simulator.open(1) as envs:
        steps = play(envs, place.view, agent.follow(1, np.random.default_rng(0)), [7])
        looped = [
            step.choice.action[0]
            for step in (next(steps) for _ in range(70))
            if not step.closing[0]
        ]
    for episode in range(10):
        (observation, _), memory, ended = env.reset(seed=None if episode else 7), None, False
        while not ended:
            action, memory = policy.act(observation, memory)
            observation, _, ended, _, _ = env.step(action)
            actions.append(action)
    assert actions == looped
    assert {type(action) for action in actions} == {int}


def test_a_continuous_action_is_an_array_in_the_users_bounds():
    policy = Policy(
        Lab.of("test/Echo-v0", continuous=True).agent({"name": "td3_bc", "bc_weight": 0}), seed=0
    )
    assert_allclose([policy.act([cue])[0] for cue in (-1.0, 1.0)], [[10], [30]], atol=1)
    actions, density, _ = policy.decide([[1.0]] * 100, explore=0.5)
    assert 10 <= np.min(actions) < 25 < np.max(actions) <= 30
    assert density.max() == pytest.approx(1 / (5 * np.sqrt(2 * np.pi)), rel=0.01)


def test_parametric_actions_take_any_number_of_candidates():
    policy = Policy(Lab.of("test/Menu-v0").agent({"gamma": 0}))
    menu = [[-0.9, 0], [-0.5, 0], [0.1, 0], [-0.7, 0], [-0.2, 0], [0.9, 0]]
    assert_array_equal(policy.decide([[1.0]] * 2, candidates=[menu, menu[:2]]).actions, [5, 1])
    assert policy.act([1.0], candidates=menu, legal=[0, 2, 3])[0] == 2


def test_a_policy_trained_on_some_features_takes_those_or_the_whole_observation():
    place = Lab.of("CartPole-v1", 500)
    logs = place.logs.observing([0, 2])
    data = prepare(logs)
    trained = Lab(EnvAdapter(place.view.simulator, logs.spec), logs, data).train({}, 30)
    policy, whole = Policy(Agent(data.memory, data.imitator, trained.kept)), place.logs.observation
    assert policy.decide(whole).actions == policy.decide(whole[:, [0, 2]]).actions


def test_a_simulators_own_numbers_reach_the_levels_that_the_logs_named(shop_csv, policy, tmp_path):
    simulator = simulate("reverie/Shop-v0").spec
    spec = import_logs(LogsParams(path=str(shop_csv), outcomes=("waste",)), simulator).episodes.spec
    assert_array_equal(
        RowReader(spec)(ROW | {"store": 1}), RowReader(spec)(ROW | {"store": "suburb"})
    )
    policy.save(tmp_path)
    state, _ = WithMemory(gym.make("reverie/Shop-v0"), tmp_path).reset(seed=0)
    assert sorted(state[4:7]) == [0, 0, 1]


@pytest.mark.parametrize(
    ("memory", "window", "algo"),
    [
        ("none", None, {"name": "bc"}),
        ("stack", 3, {"name": "c51", "bcq_threshold": 0.9}),
        ("mdn_rnn", None, {"bcq_threshold": 0.95, "dueling": True}),
        ("mdn_rnn", 3, {"name": "qr_dqn", "bcq_threshold": 1}),
        ("mdn_rnn", None, {"name": "sac"}),
    ],
)
def test_the_quick_path_for_one_observation_is_the_general_one(memory, window, algo):
    continuous = algo.get("name") == "sac"
    view = simulate("Pendulum-v1" if continuous else "Acrobot-v1", max_steps=30)
    logs, rng = random_logs(view, 900), np.random.default_rng(0)
    place = Lab(view, logs, prepare(logs, make_memory(logs, memory, window, previous_reward=True)))
    policy, recalled, actions = Policy(place.agent(algo, 10)), None, []
    for row in logs.observation[:60]:
        legal = None if continuous else [None, {0, 1}, {1, 2}][rng.integers(3)]
        row, reward = np.where(rng.random(len(row)) < 0.1, np.nan, row), rng.normal()
        general = policy.decide([row], [recalled], [reward], legal=legal and [legal])
        action, recalled = policy.act(row, recalled, reward, legal=legal)
        assert_allclose(action, general.actions[0], atol=1e-5)
        quick, plain = (np.frombuffer(bytes(m), "<f4", offset=16) for m in (recalled, *general[2]))
        assert_allclose(quick, plain, atol=1e-5)
        actions.append(action)
    assert len(np.unique(actions)) > 1


def test_threads_and_copies_share_nothing_of_an_episode(policy):
    def episode(stock, policy=policy):
        memory = None
        for reward in range(150):
            _, memory = policy.act(ROW | {"stock": stock}, memory, reward)
        return memory

    alone = [episode(stock) for stock in range(4)]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(episode, range(4))) == alone
    assert episode(2, copy.deepcopy(policy)) == alone[2]
