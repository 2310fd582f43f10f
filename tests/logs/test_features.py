"""Which columns are features, and of what kind."""

import numpy as np
import pandas as pd
import pytest

from reverie.dataset.rows import RowReader
from reverie.dataset.spec import DiscreteActions, Feature, Spec
from reverie.runtime.errors import ReverieError
from tests.logs.forms import json_lines

SHOP = """
    id,store_id,state,temp_in,temp_out,cost,next_temp_in,order,profit
    1,30,CA,20.5,3,4,21,yes,1
    2,10,NY,21,5,6,22,no,2
"""
NAMED = {"action": "order", "reward": "profit"}


def names(imported):
    return [feature.name for feature in imported.episodes.spec.features]


def test_the_account_says_what_became_of_each_column(load):
    imported = load(SHOP, columns=NAMED, outcomes=["cost"])
    assert names(imported) == ["store_id", "state", "temp_in", "temp_out"]
    lines = [" ".join(line.split()) for line in imported.lines()]
    assert {"action order", "reward profit", "outcomes cost"} <= set(lines)
    assert "left out id (a row number)" in lines
    assert "left out next_temp_in (known only after the action)" in lines
    assert "categorical features store_id (2 levels), state (2 levels)" in lines


@pytest.mark.parametrize(
    ("observation", "expected"),
    [(["TEMP *", "state"], ["temp_in", "temp_out", "state"]), (["cost", "id"], ["id"]), ([], [])],
)
def test_features_can_be_chosen_but_never_among_outcomes(observation, expected, load):
    imported = load(SHOP, columns=NAMED | {"observation": observation}, outcomes=["cost"])
    assert names(imported) == expected
    assert imported.episodes.observation.shape == (4, len(expected))


def test_a_role_can_be_switched_off(load):
    text = "step,action,reward\n5,0,1\n5,1,1\n"
    assert names(load(text, columns={"step": ""})) == ["step"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({}, r"logs\.columns\.action to one of: id, store_id"),
        ({"columns": NAMED | {"reward": "proft"}}, "Did you mean profit"),
        ({"columns": NAMED, "categorical": ["stor_id"]}, "Did you mean store_id"),
        ({"columns": NAMED, "numeric": ["state"]}, "row 2, column state: 'CA' is not a number"),
    ],
)
def test_a_setting_that_does_not_fit_the_file_is_named(settings, message, load):
    with pytest.raises(ReverieError, match=message):
        load(SHOP, **settings)


def test_a_declared_category_pools_rare_levels_and_serves_alike(load):
    stores = ["30", "30.0", "10", "10", "10", "77", ""]
    text = "store,action,reward\n" + "".join(f"{store},0,1\n" for store in stores)
    episodes = load(text, categorical=["store"], min_level_count=2).episodes
    assert episodes.spec.features[0].levels == (10, 30)
    observation = episodes.observation[episodes.steps()]
    np.testing.assert_array_equal(observation[:, 0], [1, 1, 0, 0, 0, 2, np.nan])
    served = [RowReader(episodes.spec)({"store": store}) for store in stores]
    np.testing.assert_array_equal(served, observation)


def test_only_the_commonest_levels_are_kept(load):
    text = "city,action,reward\n" + "".join(f"{city},0,1\n" for city in "abbccc")
    assert load(text, max_levels=2).episodes.spec.features[0].levels == ("b", "c")


def test_text_that_cannot_be_a_category_is_left_out(load):
    rows = [f"req-{i},shop,2024-01-0{i + 1},,{i},0,1\n" for i in range(6)]
    imported = load("request,app,due,notes,x,action,reward\n" + "".join(rows), min_level_count=2)
    assert names(imported) == ["x"]
    assert set(imported.report.left_out) == {"request", "app", "due", "notes"}


def test_two_spellings_of_a_level_are_pointed_out(load):
    imported = load("city,action,reward\nOslo,0,1\nOSLO,1,1\n")
    assert imported.warnings[0].startswith("city has values that differ only in case")
    assert "oslo" not in imported.warnings[0].lower()


@pytest.mark.parametrize("pack", [lambda value: value, str], ids=["map", "map in a string"])
def test_a_map_may_nest_and_gain_keys(pack, load, small_batches):
    states = [{"city": "Oslo", "at": [1, 2]}] * 9 + [{"at": [3, 4], "new": 5, "city": "Rome"}]
    rows = [{"state": pack(state), "action": 0, "reward": 1} for state in states]
    episodes = load(json_lines(rows)).episodes
    paths = [feature.path[1:] for feature in episodes.spec.features]
    assert paths == [("at", 0), ("at", 1), ("city",), ("new",)]
    expected = [[1, 2, 0, np.nan], [3, 4, 1, 5]]
    np.testing.assert_array_equal(episodes.observation[[0, -2]], expected)
    np.testing.assert_array_equal([RowReader(episodes.spec)(rows[i]) for i in (0, -1)], expected)


@pytest.mark.parametrize(
    ("odd", "message"),
    [("[1, 2, 3]", "has 3 values"), ("[1 ... 2]", "shortened"), ("[exit(), 2]", "not a list")],
)
def test_an_odd_list_is_named_by_row(odd, message, load):
    rows = [{"obs": text, "action": 0, "reward": 1} for text in ("[1, 2]", "[3, 4]", odd)]
    with pytest.raises(ReverieError, match=rf"row 3, column obs: .*{message}"):
        load(json_lines(rows))


def test_the_simulator_gives_kinds_and_order(load):
    card = Feature(name="card", path=(0,), kind="categorical", levels=(4, 5, 6))
    simulator = Spec(
        features=(card, Feature(name="bet", path=(1,))), actions=DiscreteActions(labels=(0, 1))
    )
    episodes = load("bet,card,action,reward\n1,6,0,1\n0,4,1,1\n", simulator=simulator).episodes
    assert [(f.name, f.kind) for f in episodes.spec.features] == [
        ("card", "categorical"),
        ("bet", "numeric"),
    ]
    assert episodes.observation[episodes.steps()].tolist() == [[2, 1], [0, 0]]


def test_a_feature_that_gives_the_action_or_reward_away_is_warned_of(load):
    rng = np.random.default_rng(0)
    stock, reward = rng.normal(size=(2, 200))
    action = np.where(stock < 0, "order", "wait")  # A policy may follow a feature exactly.
    columns = {"stock": stock, "crates": 5 * (action == "order"), "cents": 100 * reward}
    text = pd.DataFrame({**columns, "action": action, "reward": reward}).to_csv()
    assert [warning.split(" away")[0] for warning in load(text).warnings] == [
        "The feature crates gives the action",
        "The feature cents gives the reward",
    ]


@pytest.mark.parametrize("text", ["1.5 -2 3", "1.5,-2,3", "1,5;-2;3", "np.float32(1.5), -2, 3"])
def test_a_list_in_a_string_needs_no_brackets(text, load):
    row = {"obs": f"[{text}]" if "np" in text else text, "action": 0, "reward": 1}
    episodes = load(json_lines([row])).episodes
    assert episodes.observation[0].tolist() == [1.5, -2, 3]
    assert RowReader(episodes.spec)(row).tolist() == [1.5, -2, 3]


def test_brackets_alone_do_not_make_a_list(load):
    episodes = load("age,action,reward\n[0-10],0,1\n[10-20],1,1\n").episodes
    assert episodes.spec.features[0].levels == ("[0-10]", "[10-20]")


@pytest.mark.parametrize("name", ["day", "time"])
def test_a_doubtful_name_orders_steps_only_if_it_never_repeats(name, load):
    def rows(*values):
        return f"episode,{name},action,reward\n" + "".join(f"0,{x},0,{x}\n" for x in values)

    assert load(rows(3, 1, 2), ends="timeout").episodes.reward.tolist() == [1, 2, 3, 0]
    assert names(load(rows(3, 1, 3), ends="timeout")) == [name]


def test_everyday_names_are_not_mistaken_for_a_tools_conventions(load):
    header = "observation_count,customers,new_customers,timeout"
    assert names(load(f"{header},action,reward\n4,5,6,30,0,1\n")) == header.split(",")


@pytest.mark.parametrize("flat", [True, False])
def test_a_dict_observation_takes_the_simulators_order(flat, load):
    theirs = ["speed[0]", "speed[1]", "angle[0]", "Zone"]
    features = tuple(Feature(name=name, path=(name,)) for name in theirs)
    seen = {"obs": {"angle": [3], "speed": [1, 2], "Zone": 4}}
    if flat:
        seen = {"obs_angle_0": 3, "obs_zone": 4, "obs_speed_0": 1, "obs_speed_1": 2}
    simulator = Spec(features=features, actions=DiscreteActions(labels=(0, 1)))
    episodes = load(json_lines([seen | {"action": 0, "reward": 1}]), simulator=simulator).episodes
    assert episodes.observation[0].tolist() == [1, 2, 3, 4]


@pytest.mark.parametrize("printed", [False, True])
def test_nested_values_take_roles_by_dotted_names(printed, load):
    rows = [
        {
            "at": {"id": 10**20 + i // 2, "n": i % 2},
            "e": {"x": {"a": i}, "do": "go", "got": {"in": 5, "out": i}},
        }
        for i in range(4)
    ]
    text = pd.DataFrame(rows).to_csv(index=False) if printed else json_lines(rows)
    roles = {"episode": "at.id", "step": "at.n", "action": "e.do", "reward": "e.got.in - e.got.out"}
    episodes = load(text, columns=roles, ends="terminal").episodes
    assert episodes.returns().tolist() == [9, 5]
    assert [feature.name for feature in episodes.spec.features] == ["e.x.a"]
    assert RowReader(episodes.spec)(rows[3]).tolist() == [3]
