"""`reverie decide` and `Policy.recall`, each held to the steps of `decide` one at a time."""

from functools import partial

import numpy as np
import openpyxl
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
    def decide(table, *options, status=0, policy=saved, name="next.csv", read=pd.read_csv):
        table.to_csv(logs := tmp_path / "open.csv", index=False)
        (output := tmp_path / name).unlink(missing_ok=True)
        arguments = ["decide", logs, "-o", output, "--policy", policy, *options]
        result = CliRunner().invoke(app, [*map(str, arguments)], catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result.output if status else read(output)

    return decide


def test_every_open_episode_gets_the_action_that_single_steps_give(policy, decide):
    table = opened()
    closed = customers(5, seed=2)
    decided = decide(pd.concat([table, closed]).sample(frac=1, random_state=0))
    assert [*decided.columns] == [
        "customer",
        "action",
        "propensity",
        "advantage",
        "runner_up",
        "reason",
    ]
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


HARMLESS = ["+471008", "-10%", "-10% off", "+47 22 33 44", "007", "Åse, Ås"]
FORMULAS = ["=1+1", "@SUM(A1)", "+1+1", "-2+3+cmd|' /C calc'!A0", "-A1", '=HYPERLINK("x")']


def test_in_a_csv_only_what_a_spreadsheet_would_run_is_changed(decide):
    ids = [*HARMLESS, *FORMULAS]
    table = customers(12).head(12).assign(customer=ids, offer=None, cost=None, revenue=None)
    assert decide(table).customer.tolist() == [*HARMLESS, *(f"'{each}" for each in FORMULAS)]


@pytest.mark.parametrize(
    ("name", "read"),
    [
        ("next.parquet", pd.read_parquet),
        ("next.jsonl", partial(pd.read_json, lines=True, dtype=False)),
        ("next.jsonl.gz", partial(pd.read_json, lines=True, dtype=False)),
        ("next.json", partial(pd.read_json, dtype=False)),
        ("NEXT.XLSX", pd.read_excel),  # which gives nothing for a formula
    ],
)
def test_other_formats_hold_every_id_as_it_was(name, read, decide):
    ids = [*HARMLESS, *FORMULAS]
    table = customers(12).head(12).assign(customer=ids, offer=None, cost=None, revenue=None)
    decided, plain = (
        decide(table, "--trial", "a", **x) for x in ({"name": name, "read": read}, {})
    )
    assert decided.customer.tolist() == ids
    assert decided.action.fillna("").tolist() == plain.action.fillna("").tolist()


def test_excel_gets_a_long_id_as_text_since_it_would_round_a_number(decide):
    def cells(path):
        return [cell.value for cell in openpyxl.load_workbook(path).active["A"]]

    decided = decide(opened(1).assign(customer=2**60 + 1), name="next.xlsx", read=cells)
    assert decided == ["customer", str(2**60 + 1)]


def test_a_format_that_is_not_written_is_refused(decide):
    assert "does not write" in decide(opened(), name="next.xls", status=1)


def test_the_shell_refuses_without_the_legal_actions_that_the_policy_learnt_with(
    limited, decide, tmp_path
):
    limited.save(folder := tmp_path / "limited")
    decide = partial(decide, policy=folder)
    table = customers(4).head(4).assign(ticket=1, offer=None, cost=None, revenue=None)
    assert "row 2 does not say which actions are legal" in decide(table, status=1)
    assert decide(table, "--legal", "all").action.tolist() == ["call"] * 4
    table["allowed"] = ["mail", "call|mail", None, "none"]
    assert "row 4 does not say which actions are legal" in decide(table, status=1)
    assert decide(table, "--legal", "all").action.tolist() == ["mail", "call", "call", "none"]
    for nothing in ("[]", "[0, 0, 0]"):
        assert "no action is legal" in decide(table.assign(allowed=nothing), status=1)


@pytest.mark.parametrize("blank", [{}, {"offer": None, "cost": None, "revenue": None}])
def test_a_list_of_new_customers_comes_back_with_its_ids(blank, limited, decide, tmp_path):
    limited.save(folder := tmp_path / "limited")
    new = {"customer_id": [9001, 9002], "ticket": 1, "plan": "pro", "usage": 0.5}
    decided = decide(pd.DataFrame(new | blank | {"allowed": ["mail", "none"]}), policy=folder)
    assert dict(zip(decided.customer_id, decided.action, strict=True)) == {
        9001: "mail",
        9002: "none",
    }


def test_a_column_that_a_setting_names_must_be_there(decide):
    assert "names allowd, which" in decide(opened(), "-S", "logs.columns.legal=allowd", status=1)


def test_an_episode_whose_earlier_steps_are_missing_is_refused(decide):
    table = opened().assign(step=lambda rows: rows.groupby("customer").cumcount())
    assert decide(table).equals(decide(opened()))
    today = table[table.offer.isna()]
    assert "has only 0 rows before this step" in decide(today, status=1)
    assert len(decide(today, "--partial-history")) == 40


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


def test_a_recalled_history_reads_a_blank_reward_as_the_logs_did(policy):
    rows = customers(1).assign(cost=0.0, revenue=[5, np.nan, 5, 5, 5, 5])
    policy.provenance.reading["empty_reward"] = 2.0
    assert policy.recall(rows) == policy.recall(rows.fillna({"revenue": 2}))
