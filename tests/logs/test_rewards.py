"""Rewards that are arithmetic, or absent."""

import numpy as np
import pytest

from reverie.runtime.errors import ReverieError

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
