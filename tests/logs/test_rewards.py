"""Rewards that are arithmetic, blank or absent."""

import numpy as np
import pandas as pd
import pytest

from reverie.runtime.errors import ReverieError
from tests.logs.forms import json_lines

SALES = """
    x,action,Net Revenue,cost,co2-kg,net_revenue_cost
    5,0,10,4,2,7
    6,1,$20,0,1,8
"""


@pytest.mark.parametrize(
    ("formula", "rewards", "used"),
    [
        ("-cost", [-4, 0], ["cost"]),
        ("net revenue - cost", [6, 20], ["Net Revenue", "cost"]),
        ("(Net Revenue-cost)/2 - 1e-1*`co2-kg`**2", [2.6, 9.9], ["Net Revenue", "cost", "co2-kg"]),
        ("co2-kg", [2, 1], ["co2-kg"]),
    ],
)
def test_a_reward_is_worked_out_and_its_columns_are_no_features(formula, rewards, used, load):
    episodes = load(SALES, columns={"reward": formula}, outcomes=["cost"]).episodes
    np.testing.assert_allclose(episodes.returns(), rewards)
    assert episodes.returns(reward=episodes.outcomes["cost"]).tolist() == [4, 0]
    others = {"x", "Net Revenue", "co2-kg", "net_revenue_cost"} - set(used)
    assert {feature.name for feature in episodes.spec.features} == others


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("x - cots", "names cots.*Did you mean cost"),
        ("x -", "is not arithmetic"),
        ("x(cost)", "is not arithmetic"),
        ("__import__('os').getcwd()", "names __import__"),
        ("x / cost", "row 3, column x / cost: inf is infinite"),
        ("x * 9**9**9", "is infinite"),
    ],
)
def test_a_formula_that_cannot_be_worked_out_says_why(formula, message, load):
    with pytest.raises(ReverieError, match=message):
        load(SALES, columns={"reward": formula})


def test_logs_with_no_reward_are_read_once_that_is_said(load):
    with pytest.raises(ReverieError, match=r"logs\.columns\.reward .*-cost, or ''"):
        load(SALES)
    episodes = load(SALES, columns={"reward": ""}).episodes
    assert episodes.returns().tolist() == [0, 0]
    assert "no reward" in episodes.doubts[0]


def test_one_action_with_a_list_of_rewards_is_refused(load):
    with pytest.raises(ReverieError, match="row 1, column reward: one action has a list"):
        load(json_lines([{"x": 1, "action": 0, "reward": [1, 2]}]), max_steps=2)


BLANKS = {
    "single decisions": ("x,action,reward", "1,a, 2,b,5 3,a,4", {}),
    "flagged ends": ("action,reward,terminated", "a,0,0 a,,1 b,5,1 a,4,1", {}),
    "stated ends": ("episode,action,reward", "1,a,0 1,a, 2,b,5 3,a,4", {"ends": "terminal"}),
    "limit": ("episode,action,reward", "1,a,0 1,a, 2,b,0 2,b,5 3,a,0 3,a,4", {"max_steps": 2}),
}


@pytest.mark.parametrize("way", BLANKS)
def test_a_blank_last_reward_is_dropped_only_once_it_is_said_to_be_unknown(way, load):
    header, rows, settings = BLANKS[way]
    text = "\n".join([header, *rows.split()])
    with pytest.raises(ReverieError, match=r"column reward: 1 of 3 .*logs\.empty_reward"):
        load(text, **settings)
    assert load(text, empty_reward=-1, **settings).episodes.returns().tolist() == [-1, 5, 4]
    assert load(text, empty_reward="unknown", **settings).unused == {"no_reward": 1}


@pytest.mark.parametrize(
    "text",
    [
        "episode,action,reward,terminated 1,a,1,0 1,a,,0 2,b,1,0 2,b,,0 3,a,5,1",
        "date,action,reward 2024-01-09,a, 2024-01-08,b, 2024-01-01,a,5 2024-01-02,b,1",
    ],
)
def test_open_episodes_and_the_newest_decisions_may_wait_for_their_reward(text, load):
    imported = load(text.replace(" ", "\n"))
    assert (imported.unused, imported.warnings) == ({"no_reward": 2}, [])


def test_outcomes_that_never_reached_a_service_are_a_doubt(load):
    text = "episode,action,late_reward,terminated\n1,a,,0\n2,b,,0\n2,,5,1\n"
    assert "logs.empty_reward" in load(text).episodes.doubts[0]
    episodes = load(text, empty_reward=0).episodes
    assert (episodes.returns().tolist(), episodes.doubts) == ([0, 5], ())


def test_a_blank_revenue_still_pays_its_cost_and_a_blank_change_is_none(load):
    text = "action,before,after,cost\na,50,,2\nb,40,45,1\n"
    for formula, returns in (("after - cost", [-2, 44]), ("after - before", [0, 5])):
        episodes = load(text, columns={"reward": formula}, empty_reward=0).episodes
        assert episodes.returns().tolist() == returns


def trial(first, second, randomised=False, rows=600):
    """Those who start low are treated, and drift back up whatever is done."""
    rng = np.random.default_rng(0)
    start = rng.normal(50, 10, rows)
    action = 1 * (rng.normal(50, 10, rows) > (50 if randomised else start))
    end = 25 + start / 2 + rng.normal(0, 5, rows) + 3 * action * randomised
    columns = {"age": rng.integers(20, 70, rows), first: start, "action": action, second: end}
    return pd.DataFrame(columns).to_csv(index=False)


@pytest.mark.parametrize(
    ("first", "observation", "settings"),
    [
        ("may", ["age", "may"], {}),
        ("may", ["age", "ma*"], {}),
        ("may", None, {"known_before": "may"}),
        ("june_before", None, {}),
    ],
)
def test_a_baseline_in_the_reward_stays_a_feature(first, observation, settings, load):
    columns = {"reward": f"june - {first}", "observation": observation}
    episodes = load(trial(first, "june"), columns=columns, **settings).episodes
    assert [feature.name for feature in episodes.spec.features] == ["age", first]
    assert episodes.doubts == ()


@pytest.mark.parametrize("formula", ["june - may", "may * june"])
def test_a_baseline_that_nobody_named_is_a_doubt_if_the_action_goes_with_it(formula, load):
    text, columns = trial("may", "june"), {"reward": formula}
    (doubt,) = load(text, columns=columns).episodes.doubts
    assert "both go with the action" in doubt
    assert load(text, columns=columns, outcomes=["may", "june"]).warnings == []
    assert load(trial("may", "june", randomised=True), columns=columns).warnings == []


def test_money_before_a_cost_is_no_baseline(load):
    imported = load(trial("pre_tax_sales", "tax"), columns={"reward": "pre_tax_sales - tax"})
    assert [feature.name for feature in imported.episodes.spec.features] == ["age"]
    assert imported.warnings == []


def test_results_that_are_added_together_hold_no_baseline(load):
    assert load(trial("web", "store"), columns={"reward": "web + store"}).warnings == []
