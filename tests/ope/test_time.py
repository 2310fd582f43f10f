"""A discount and a horizon in days."""

import numpy as np
import pandas as pd
import pytest

import reverie
from reverie.dataset.aim import Aim
from tests.recipes import change_auto, small


@pytest.fixture(scope="module")
def jobs():
    """A long job pays 3 and takes four days. A short one pays 2 and takes one. Each of a worker's
    eight is drawn by lot, so long ones pay more by the step, and short ones by the day."""
    long = np.random.default_rng(0).random((500, 8)) < 0.5
    days = 1 + 3 * long
    table = {"worker": np.arange(500).repeat(8), "day": (days.cumsum(1) - days).ravel()}
    table |= {"action": np.where(long, "long", "short").ravel(), "reward": 2.0 + long.ravel()}
    table |= {"terminated": np.tile(np.arange(8) == 7, 500), "x": 0.0}
    return reverie.read_logs(pd.DataFrame(table), episode="worker", time="day", time_unit="day")


def test_a_return_counts_each_reward_by_the_day_of_its_decision(jobs):
    episodes, aim = jobs.episodes, Aim(0.5, "week", 1).for_logs(jobs.episodes)
    rewards = episodes.reward[:8]
    days = np.r_[0, np.where(rewards == 3, 4, 1).cumsum()[:-1]]
    assert aim.returns(episodes)[0] == pytest.approx((rewards * 0.5 ** (days / 7))[days < 7].sum())


def test_the_verdict_turns_on_what_the_horizon_counts(jobs, monkeypatch):
    change_auto(monkeypatch, small(world_updates=100, updates=1))
    by_step, by_day = (
        reverie.evaluate("short", jobs, per=per, horizon=6) for per in ("step", "day")
    )
    assert by_step.answer == "no" and by_step.gain == pytest.approx(-3, abs=0.3)
    assert by_day.answer == "yes" and by_day.value.value == pytest.approx(12, abs=0.5)
    assert "over the first 6 days" in str(by_day)


@pytest.mark.parametrize(("per", "best"), [("step", "long"), ("day", "short")])
def test_a_policy_aims_at_the_discount_that_is_asked_for(jobs, monkeypatch, per, best):
    changes = {"algo.name": "imagine", "train.epochs": 1}
    change_auto(monkeypatch, small(world_updates=60, updates=200) | changes)
    assert reverie.fit(jobs, gamma=0.7, per=per).act({"x": 0.0})[0] == best


def test_days_need_a_clock():
    table = pd.DataFrame({"episode": np.arange(40) // 2, "x": np.arange(40.0), "action": 1})
    logs = reverie.read_logs(table.assign(reward=1.0), ends="terminal")
    with pytest.raises(reverie.ReverieError, match=r"Set logs\.time_unit"):
        reverie.evaluate(1, logs, per="day")
