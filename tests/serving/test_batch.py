"""`reverie decide` and `Policy.recall`, each held to the steps of `decide` one at a time."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from typer.testing import CliRunner

from reverie import ReverieError
from reverie.cli.main import app
from reverie.serving.trial import arms
from tests.serving.conftest import customers


def opened(count=40):
    """Episodes of every length, down to a first row. The last row of each awaits its action."""
    table = customers(count, seed=1)
    age, last = table.groupby("customer").cumcount(), table.index % count % 6
    table = table[age <= last].copy()
    table.loc[(age == last)[table.index], ["offer", "cost", "revenue"]] = None
    return table


def step_by_step(policy, history):
    """The last action, and the memory that it was chosen with."""
    memory = reward = taken = None
    for row in history.to_dict("records"):
        before = memory, reward, taken
        (action,), _, (memory,) = policy.decide([row], [memory], [reward], taken=[taken])
        reward, taken = row["revenue"] - row["cost"], row["offer"]
    return action, memory, before


@pytest.fixture
def decide(saved, tmp_path):
    def decide(table, *options, status=0):
        table.to_csv(tmp_path / "open.csv", index=False)
        files = [
            str(tmp_path / "open.csv"),
            "-o",
            str(tmp_path / "next.csv"),
            "--policy",
            str(saved),
        ]
        result = CliRunner().invoke(app, ["decide", *files, *options], catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result.output if status else pd.read_csv(tmp_path / "next.csv")

    return decide


def test_every_open_episode_gets_the_action_that_single_steps_give(policy, decide):
    table = opened()
    closed = customers(5, seed=2)
    decided = decide(pd.concat([table, closed]).sample(frac=1, random_state=0))
    assert [*decided.columns] == ["customer", "action", "propensity"]
    expected = {name: step_by_step(policy, rows)[0] for name, rows in table.groupby("customer")}
    assert dict(zip(decided.customer, decided.action, strict=True)) == expected
    assert len(set(expected.values())) > 1


def test_a_file_with_few_levels_and_actions_is_read_in_the_policys_terms(policy, decide):
    table = opened().query("customer == 'c1-2'").assign(plan="pro", usage=np.nan)
    assert decide(table).action.tolist() == [step_by_step(policy, table)[0]]


def test_a_recalled_memory_goes_on_as_the_episodes_own(policy):
    for _, rows in opened(12).groupby("customer"):
        action, memory, (_, reward, _) = step_by_step(policy, rows)
        recalled = policy.recall(rows[::-1])
        assert (recalled is None) == (len(rows) == 1)
        again, after = policy.act(rows.iloc[-1], recalled, reward)
        assert again == action
        assert_allclose(
            *(np.frombuffer(m.to_bytes()[16:], "f4") for m in (after, memory)), atol=1e-5
        )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda rows: rows.drop(columns="usage"), "no column usage"),
        (lambda rows: rows.drop(columns="offer"), "no column offer"),
        (lambda rows: rows.drop(columns="cost"), "remembers rewards"),
        (lambda rows: rows.assign(offer="fax"), "'fax' is not one of the actions"),
        (lambda rows: rows.assign(customer=range(6)), "one episode"),
        (lambda rows: rows.to_dict("records"), "must be a DataFrame"),
    ],
)
def test_a_history_that_cannot_be_recalled_says_why(change, message, policy):
    with pytest.raises(ReverieError, match=message):
        policy.recall(change(customers(1)))


def test_exploring_draws_other_actions_as_often_as_the_propensities_say(decide):
    table = opened(1500)
    greedy, mixed = decide(table), decide(table, "--explore", "0.3", "--seed", "0")
    assert (mixed.action != greedy.action).mean() == pytest.approx(0.2, abs=0.03)
    assert_allclose(mixed.propensity, np.where(mixed.action == greedy.action, 0.8, 0.1))


def test_legal_actions_hold_and_a_trial_leaves_the_control_blank(decide):
    decided = decide(opened().assign(legal="mail|none"), "--trial", "spring")
    assert decided.arm.tolist() == arms(decided.customer, "spring").tolist()
    assert decided.action.isna().tolist() == (decided.arm == "control").tolist()
    assert set(decided.action.dropna()) <= {"mail", "none"}


def test_an_id_cannot_become_a_formula(decide):
    assert decide(opened(1).assign(customer="=1+1")).customer.tolist() == ["'=1+1"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda rows: rows.dropna(subset="offer"), "No episode is open"),
        (lambda rows: rows.rename(columns={"usage": "use"}), "names usage, which"),
        (lambda rows: rows.replace({"offer": {"mail": "fax"}}), "column offer: 'fax' is not one"),
        (lambda rows: rows.drop(columns="revenue"), "remembers rewards"),
    ],
)
def test_logs_that_cannot_be_decided_on_say_why(change, message, decide):
    assert message in decide(change(opened()), status=1)
