"""Rules, reasons, limits and next month's policy, through the stages, where the truth is known."""

import json

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from reverie import Policy
from reverie.cli.main import app
from tests.stages.workspace import Workspace

WEEKS = 4
SETTINGS = {
    **{
        "collect.source": "logs",
        "env.id": None,
        "logs.max_steps": WEEKS,
        "logs.outcomes": ["cost"],
    },
    **{"collect.split.test": 0.3, "train.seeds": 1, "train.updates_per_epoch": 100},
    **{"world_model.simulator.updates": 150, "algo.batch_size": 128, "algo.gamma": 0.3},
    **{"algo.bcq_threshold": 0, "algo.support_penalty": 0, "algo.learning_rate": 0.01},
    "evaluate.rules": {"tickets": {"function": "rules:tickets"}, "never": {"always": "none"}},
}
RULES = "def tickets(rows):\n    return rows.ticket.map({True: 'call', False: 'none'})\n"


def customers(count, first=0, worth=1.0):
    """A call costs 1. About a ticket it earns twice the customer's size, and else it loses 1."""
    rng, rows = np.random.default_rng(first), WEEKS * count
    ticket, called = rng.random((2, rows)) < 0.5
    size, age = rng.uniform(1, 3, count).repeat(WEEKS), rng.integers(18, 80, count).repeat(WEEKS)
    episode, step = np.divmod(np.arange(rows), WEEKS)
    reward = 5 + worth * called * np.where(ticket, 2 * size, -1) + rng.normal(0, 0.5, rows)
    return pd.DataFrame(
        {"episode": episode + first, "step": step, "ticket": 1 * ticket, "size": size, "age": age}
        | {"action": np.where(called, "call", "none"), "reward": reward, "cost": 1.0 * called}
    )


def truth(folder):
    """The gain and the cost of a policy, by its first decisions."""
    rows = customers(4000, first=10**6).query("step == 0")
    called = np.equal(Policy.load(folder / "data/policy").decide(rows).actions, "call")
    worth = np.where(rows.ticket, 2 * rows["size"], -1)
    return WEEKS * np.mean((called - 0.5) * worth), WEEKS * called.mean()


def reverie(workspace, *arguments, status=0):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(workspace.folder)
        result = CliRunner().invoke(app, arguments, catch_exceptions=False, env={"COLUMNS": "200"})
    assert result.exit_code == status, result.output
    return result.output


def reasons(workspace):
    return json.loads((workspace.folder / "metrics/evaluate/reasons.json").read_bytes())


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    workspace = Workspace.create(tmp_path_factory.mktemp("calls"), changes=SETTINGS)
    customers(1500).to_csv(workspace.folder / "data/logs/may.csv", index=False)
    (workspace.folder / "rules.py").write_text(RULES)
    workspace.run_here()
    return workspace


@pytest.fixture
def workspace(finished, tmp_path):
    return finished.copy(tmp_path / "copy")


def test_rules_get_the_policys_verdict_and_are_ranked_with_paired_differences(finished):
    rules = finished.metrics("evaluate")["rules"]
    for name, gain, answer in (("tickets", 1.25 * WEEKS, "yes"), ("never", -0.75 * WEEKS, "no")):
        assert rules[name]["ci_low"] < gain < rules[name]["ci_high"]
        assert rules[name]["answer"] == answer
    ranking = reasons(finished)["ranking"]
    assert [row.get("name") or row["kind"] for row in ranking[-2:]] == ["logs", "never"]
    (tickets,) = (row for row in ranking if row.get("name") == "tickets")
    assert -0.3 < tickets["lead"]["ci_low"] <= tickets["lead"]["ci_high"] < 0.3
    assert rules["tickets"]["gain"] != pytest.approx(  # the lead is on the test episodes alone
        finished.metrics("evaluate")["gain"]["value"] - tickets["lead"]["gain"], abs=2e-3
    )


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("def ticket(rows): ...", "evaluate.rules.tickets: rules.py has no tickets. Did you mean"),
        ("def tickets(rows):\n  return rows.tickets", "rules.py, line 2: AttributeError"),
        ("def tickets(rows): return 'fax'", "evaluate.rules.tickets: The rule's action 'fax'"),
        ("def tickets(", "SyntaxError"),
    ],
)
def test_a_mistake_in_a_rule_is_named(code, message, workspace):
    (workspace.folder / "rules.py").write_text(code)
    with pytest.raises(SystemExit, match=message):
        workspace.run_here(["evaluate"])


def test_the_reasons_are_the_policys_own(finished):
    found = reasons(finished)
    first, *others = found["importance"]
    assert first["feature"] == "ticket"
    assert first["share"] == pytest.approx(0.5, abs=0.06)
    assert [each["share"] < 0.02 for each in others] == [True, True]
    assert {(leaf["when"], leaf["do"]) for leaf in found["tree"]} == {
        ("ticket is yes", "call"),
        ("ticket is no", "none"),
    }
    assert [row["share"] for row in found["switches"]] == pytest.approx([0.25, 0.25], abs=0.04)
    assert "size is over" in found["segments"][0]["who"]
    assert all(row["ci_low"] < row["gain"] < row["ci_high"] for row in found["segments"])
    total = sum(row["share"] * row["gain"] for row in found["segments"])
    assert total == pytest.approx(finished.metrics("evaluate")["gain"]["value"], rel=0.01)
    printed = reverie(finished, "explain")
    assert all(each in printed for each in ("Yes: the new policy", "ticket is yes", "Rule: never"))
    assert "Episode " not in printed and "Episode " in reverie(finished, "explain", "--rows")
    assert "examples" not in found


def test_the_tree_ships_in_place_of_the_network(workspace, finished):
    workspace.set({"evaluate.ship": "tree", "evaluate.rules": {}})
    workspace.run_here(["evaluate"])
    metrics, policy = workspace.metrics("evaluate"), Policy.load(workspace.folder / "data/policy")
    assert policy.agent.learner.name == "tree"
    assert metrics["gain"]["value"] == finished.metrics("evaluate")["tree"]["gain"]
    assert metrics["network"]["answer"] == "yes"
    action, memory = policy.act({"ticket": 1, "size": 2, "age": 30})
    assert (action, policy.act({"ticket": 0, "size": 2, "age": 30}, memory)[0]) == ("call", "none")
    assert policy.act({"ticket": 1, "size": 2, "age": 30}, legal=["none"])[0] == "none"


@pytest.mark.slow
def test_a_limit_is_kept_and_the_budget_goes_where_it_earns_most(workspace):
    workspace.set({"limits": {"cost": 1.0}, "evaluate.rules": {}, "evaluate.tree": False})
    workspace.run_here(["train", "evaluate"])
    (gain, cost), limit = truth(workspace.folder), workspace.metrics("evaluate")["limits"]["cost"]
    assert 0.25 < cost < 1.05
    assert gain > cost * 4.5 - 0.75 * WEEKS, "calls to the average ticket would earn 4 each"
    assert limit["met"] == (limit["ci_high"] <= 1)
    tries = reasons(workspace)["frontier"]
    assert [each["within"] for each in tries if each["chosen"]] == [True]
    assert not tries[0]["within"]


@pytest.mark.slow
def test_a_limit_that_cannot_be_met_is_said_to_be(workspace):
    workspace.set({"limits": {"cost": -1}, "evaluate.rules": {}, "evaluate.tree": False})
    workspace.run_here(["train", "evaluate"])
    metrics = workspace.metrics("evaluate")
    assert metrics["limits"]["cost"]["met"] is False
    assert any("limit of -1 on cost cannot be met" in each for each in metrics["warnings"].values())


def test_a_limit_on_what_is_no_outcome_is_refused(workspace):
    workspace.set({"limits": {"costs": 1}})
    with pytest.raises(SystemExit, match=r"not among logs\.outcomes\. Did you mean cost"):
        workspace.run_here(["train"])


def test_a_trial_is_sized_by_the_verdict(finished):
    assert "needs 30 episodes per arm" in reverie(finished, "trial")
    planned = reverie(finished, "trial", "--gain", "0.5", "--per-day", "100")
    deviations = [
        finished.metrics("evaluate")["estimate"][k] for k in ("deviation", "logged_deviation")
    ]
    size = int(planned.split()[3].replace(",", ""))
    left = finished.metrics("evaluate")["estimate"]["unforeseen"]
    assert left < 1
    assert size == pytest.approx(8.075 * left**2 * np.sum(np.square(deviations)) / 0.25, abs=3)
    assert f"enrolling takes {2 * size / 100:.0f} days" in planned


@pytest.mark.slow
@pytest.mark.parametrize(("worth", "answer"), [(1, "No"), (-1, "Yes")])
def test_next_months_logs_replace_the_live_policy_only_if_the_world_has_changed(
    worth, answer, workspace
):
    customers(2500, 1500, worth).to_csv(workspace.folder / "data/logs/next.csv", index=False)
    workspace.set({"evaluate.rules": {}, "evaluate.tree": False})
    live = (workspace.folder / "data/policy/manifest.json").read_bytes()
    workspace.commit()
    printed = workspace.shell("reverie retrain data/policy")
    assert f"Replace the live policy? {answer}." in printed
    assert (workspace.folder / "data/baseline/manifest.json").read_bytes() == live
    if answer == "No":
        assert "said to keep the policy" in reverie(workspace, "retrain", "data/policy", status=1)
    newest = workspace.metrics("evaluate")["newest"]
    assert newest["episodes"] == pytest.approx(2500, abs=10)
    assert [*newest.get("drift", ())] == ["(reward)"] * (worth < 0)
