"""From tables as companies export them to policies that act in the tables' own terms."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import reverie
from reverie import Policy, ReverieError
from tests.logs.tables import decisions, panel, tank
from tests.recipes import change_auto, small

ROWS = pd.DataFrame({"level": [-1.5, 1.5], "count": 3})


@pytest.fixture(scope="module", autouse=True)
def quick():
    with pytest.MonkeyPatch.context() as patch:
        change_auto(patch, small(100, 60))
        yield


def learn(table, folder, **settings):
    logs = reverie.read_logs(table, **settings)
    reverie.fit(logs).save(folder)
    return logs, Policy.load(folder)


def test_two_named_choices_are_answered_as_a_dict(tmp_path):
    table = decisions(3000)
    table["channel"] = table.pop("action").map({0: "mail", 1: "push", 2: "sms"})
    table["tone"] = np.random.default_rng(1).choice(["plain", "warm"], len(table))
    table["reward"] += table.tone == "warm"
    logs, policy = learn(table, tmp_path, action=["channel", "tone"])
    best = [{"channel": "mail", "tone": "warm"}, {"channel": "sms", "tone": "warm"}]
    assert policy.decide(ROWS).actions == best
    only = {"channel": "push", "tone": "plain"}
    assert policy.act(ROWS.iloc[0], legal=[only])[0] == only
    rule = reverie.evaluate(lambda rows: {"channel": "push", "tone": ["warm"] * len(rows)}, logs)
    assert rule.low < 0.5 < rule.high
    assert reverie.evaluate(only, logs).answer == "no"


def test_a_mode_and_an_amount_are_answered_as_a_dict(tmp_path):
    table = decisions(3000)
    table["mode"] = table.pop("action").map({0: "cool", 1: "fan", 2: "heat"})
    table["flow"] = np.random.default_rng(1).uniform(0, 5, len(table)).round(2)
    table["reward"] -= 0.5 * table.flow
    logs, policy = learn(table, tmp_path, action=["mode", "flow"])
    actions, _, memories = policy.decide(ROWS)
    assert [action["mode"] for action in actions] == ["cool", "heat"]
    assert all(0 <= action["flow"] < 1.5 for action in actions)
    assert policy.act(ROWS.iloc[1])[0]["mode"] == "heat"
    explored = policy.decide(ROWS, memories, [1, 1], taken=actions, explore=1).actions
    assert {action["mode"] for action in explored} <= {"cool", "fan", "heat"}
    assert reverie.evaluate({"mode": "fan", "flow": 4.5}, logs).answer == "no"


@pytest.fixture(scope="module")
def faulty(tmp_path_factory):
    table = decisions(3000)
    table.loc[:20, "level"] = [-9999] * 19 + [3e7] * 2
    return learn(table.sample(frac=1, random_state=0), tmp_path_factory.mktemp("faulty"))[1]


def test_sentinels_erase_no_feature_and_are_missing_when_served(faulty):
    assert faulty.decide(ROWS).actions == [0, 2]
    for serve in (lambda row: faulty.act(row)[1], lambda row: faulty.decide([row]).memories[0]):
        wild, missing = (serve({"level": each, "count": 3}) for each in (-9999, None))
        assert_allclose(*(np.frombuffer(m.to_bytes()[16:], "f4") for m in (wild, missing)))


def test_a_renamed_or_absent_column_is_refused_though_it_may_be_blank(faulty):
    for table in (ROWS.rename(columns={"level": "height"}), ROWS.drop(columns="level")):
        with pytest.raises(ReverieError, match="no column level"):
            faulty.decide(table)
        with pytest.raises(ReverieError, match="no column level"):
            faulty.act(table.iloc[0])
    for slip in ("levels", "levle", "LEVL"):
        with pytest.raises(ReverieError, match=rf"no level\. Is it {slip}\?"):
            faulty.act({slip: 1, "count": 3})
    assert faulty.act({"count": 3})[0] == faulty.act({"count": 3, "level": None})[0]


def test_logs_with_no_reward_are_imitated_and_nothing_is_claimed(tmp_path):
    table = decisions().drop(columns="reward")
    logs, policy = learn(table.assign(action=1 * (table.level > 0)), tmp_path, reward="")
    assert policy.agent.learner.name == "bc"
    assert policy.decide(ROWS).actions == [0, 1]
    verdict = reverie.evaluate(policy, logs)
    assert verdict.answer == "cannot tell"
    assert "no reward" in verdict.doubts[0]


def test_no_yes_rests_on_a_feature_written_after_the_decision():
    table = panel(600).rename(columns={"unit": "episode", "n": "step"})
    table["so_far"] = table.groupby("episode").action.cumsum()

    def verdict(**settings):
        logs = reverie.read_logs(table, ends="terminal", **settings)
        return reverie.evaluate(lambda rows: 2 * (rows.level > 0), logs)

    assert verdict(ignore="so_far").answer == "yes"
    doubted = verdict()
    assert doubted.answer == "cannot tell"
    assert "so_far gives the action away" in doubted.doubts[0]


def test_a_series_that_never_ends_does_not_teach_that_doing_nothing_is_free():
    logs = reverie.read_logs(tank(4000))
    assert reverie.evaluate(0, logs).answer != "yes"
    assert reverie.evaluate(0, reverie.read_logs(tank(4000), max_steps=1)).answer == "yes"


def test_a_click_in_two_hundred_rows_is_judged():
    table = decisions(60_000)
    chance = 0.005 * (1 + 0.9 * np.sign(table.level) * (table.action - 1))
    table["reward"] = 1 * (np.random.default_rng(1).random(len(table)) < chance)
    verdict = reverie.evaluate(lambda rows: 2 * (rows.level > 0), reverie.read_logs(table))
    assert 0 < verdict.low < 0.0045 < verdict.high


def test_hundreds_of_actions_train_and_are_served(tmp_path, monkeypatch):
    change_auto(
        monkeypatch, {"algo.name": "dqn", "algo.bcq_threshold": 0.3, "algo.learning_rate": 0.02}
    )
    table, rng = decisions(3000), np.random.default_rng(1)
    table["item_id"] = np.where(
        rng.random(3000) < 0.5, table.pop("action"), rng.integers(400, size=3000)
    )
    table["reward"] *= table.item_id < 3
    _, policy = learn(table, tmp_path, action="item_id")
    assert policy.agent.memory.width < 100 < policy.spec.actions.size
    assert (
        policy.decide(ROWS).actions == [policy.act(row)[0] for _, row in ROWS.iterrows()] == [0, 2]
    )
