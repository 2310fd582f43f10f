"""What a verdict assumes when it is told nothing."""

import numpy as np
import pandas as pd
import pytest

import reverie
from reverie.dataset.aim import AimParams
from tests.recipes import change_auto, small


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    change_auto(monkeypatch, small(100, 60) | {"train.epochs": 2})


def sell_or_keep(count=200, steps=4):
    """Selling pays 6 at once, and keeping pays 10 at the end."""
    step, sells = np.tile(range(steps), count), np.arange(count).repeat(steps) % 2 == 1
    rows = pd.DataFrame({"episode": np.arange(count).repeat(steps), "age": step})
    rows["sold"], rows["legal"] = sells & (step > 0), np.where(step == 0, "sell|keep", "keep")
    rows["action"] = np.where(sells & (step == 0), "sell", "keep")
    rows["reward"] = 6 * (sells & (step == 0)) + 10 * (~sells & (step == steps - 1))
    return rows.assign(reward=rows.reward + np.random.default_rng(0).normal(0, 0.1, len(rows)))


def test_episodes_that_end_are_judged_in_totals_and_a_discount_is_named():
    logs = reverie.read_logs(sell_or_keep(), ends="terminal")
    plain, hasty = (
        reverie.evaluate(lambda rows: np.where(rows.step == 0, "sell", "keep"), logs, gamma=gamma)
        for gamma in (None, 0.5)
    )
    assert (plain.answer, plain.aim.gamma, hasty.answer) == ("no", 1, "yes")
    assert plain.gain == pytest.approx(-2, abs=0.3)
    assert "discount" not in str(plain) and "discounted by 0.5" in str(hasty)


@pytest.mark.parametrize(("gamma", "action"), [(None, "keep"), (0.5, "sell")])
def test_fit_aims_at_what_is_judged(gamma, action, monkeypatch):
    change_auto(monkeypatch, {"algo.name": "imagine"})
    policy = reverie.fit(reverie.read_logs(sell_or_keep(), ends="terminal"), gamma=gamma)
    assert policy.agent.learner.settings.gamma == (gamma or 1)
    assert policy.act({"age": 0, "sold": False}, legal=["sell", "keep"])[0] == action


def test_a_task_that_never_ends_keeps_a_discount():
    rng = np.random.default_rng(0)
    series = pd.DataFrame(rng.normal(size=(600, 3)), columns=["x", "action", "reward"])
    logs = reverie.read_logs(series.assign(episode=1), ends="timeout")
    assert AimParams().aim(logs.episodes).gamma == 0.99


def offers(steps, rows=3000):
    """An offer earns 1, and brings two complaints, which cost 1 each and stand in its own row."""
    rng = np.random.default_rng(0)
    offered, age = rng.random(rows) < 0.5, rng.normal(size=rows)
    complaints = 2 * offered + rng.normal(0, 2, rows)
    return pd.DataFrame(
        {"episode": np.arange(rows) // steps, "age": age, "complaints": complaints}
        | {"action": 1 * offered, "reward": age + offered - complaints + rng.normal(size=rows)}
    )


@pytest.mark.parametrize("steps", [1, 3])
def test_an_answer_that_turns_on_a_guessed_feature_waits_for_the_users_word(steps):
    def verdict(**settings):
        logs = reverie.read_logs(offers(steps), max_steps=steps, ends="terminal", **settings)
        return reverie.evaluate(1, logs)

    withheld = verdict()
    assert withheld.answer == "cannot tell" and "turns on complaints, which" in withheld.doubts[0]
    if steps == 1:
        assert verdict(known_before=["complaints"]).answer == "yes"
        assert verdict(ignore=["complaints"]).answer == "no"


def test_a_guessed_feature_that_does_not_decide_the_answer_needs_no_word():
    rows = offers(1)
    rows["reward"] += 6 * rows.action
    assert reverie.evaluate(1, reverie.read_logs(rows, max_steps=1)).answer == "yes"
