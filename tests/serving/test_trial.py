import re
from contextlib import suppress

import numpy as np
import pandas as pd
import pytest

from reverie import ReverieError
from reverie.dataset.aim import Aim
from reverie.logs.formats.files import frame_source
from reverie.serving.reading import read_fresh
from reverie.serving.readout import read_out
from reverie.serving.trial import arms, episodes_per_arm, measure, measure_despite, shortfall
from tests.serving.conftest import customers


@pytest.mark.parametrize("power", [0.8, 0.95])
def test_trials_of_the_size_asked_for_find_the_gain_as_often_as_promised(power):
    rng, size = np.random.default_rng(0), episodes_per_arm(0.3, (1, 1.5), power)

    def found(gain):
        trials = (
            measure(gain - 0.5 + rng.exponential(1.5, size), rng.exponential(1, size))
            for _ in range(2000)
        )
        return np.mean([each.answer == "yes" for each in trials])

    assert found(0.3) == pytest.approx(power, abs=0.03)
    assert found(0) < 0.035


def test_arms_are_even_never_change_and_differ_between_trials():
    spring, autumn = (arms(range(4000), name) == "policy" for name in ("spring", "autumn"))
    assert spring.mean() == pytest.approx(0.5, abs=0.03)
    assert (spring == autumn).mean() == pytest.approx(0.5, abs=0.03)
    assert arms(["7", 7]).tolist() == [arms([7])[0]] * 2
    assert "".join(arm[0] for arm in arms(range(12))) == "cpcccpcpccpp"


def trial_logs(treated_of):
    """A call about an open ticket is worth 2, and any other call costs 1."""
    table = customers(600, seed=3)
    treated = treated_of(table.customer)
    table.loc[treated, "offer"] = np.where(table.ticket, "call", "none")[treated]
    called = table.offer == "call"
    noise = np.random.default_rng(0).normal(size=len(table))
    return table.assign(cost=1.0 * called, revenue=5 + 3 * table.ticket * called + noise), treated


def read(policy, table, name="trial", horizon=6, settings=(), **more):
    reading = policy.provenance.reading | dict(settings)
    logs = read_fresh([frame_source(table)], reading, policy.spec, False)
    return read_out(policy, logs, name, aim=Aim(), horizon=horizon, **more)


def by_hash(ids):
    return arms(ids) == "policy"


def test_a_trials_logs_give_the_gain_by_the_hash_or_by_a_column(policy):
    table, _ = trial_logs(by_hash)
    found = read(policy, table)
    assert found.measured.low < 6 * (1 - 0.5 / 3) < found.measured.high
    assert (sum(found.sizes), found.incomplete, found.lost) == (600, 0, 0)
    with pytest.raises(ReverieError, match="follows the policy no more than the control"):
        read(policy, table, "another name")
    table, treated = trial_logs(lambda ids: ids.str.endswith("7").to_numpy())
    table["policy"] = np.where(treated, "new", "habit")
    with pytest.raises(ReverieError, match=r"too uneven.*--enrolled"):
        read(policy, table)
    found = read(policy, table, enrolled=600)
    assert (found.sizes, found.measured.answer) == ((60, 540), "yes")
    table.loc[table.customer.duplicated(), "policy"] = None
    assert read(policy, table, enrolled=600).sizes == (60, 540)
    table.loc[0, "policy"] = None
    with pytest.raises(ReverieError, match="names the arms is blank in 1 of"):
        read(policy, table, enrolled=600)


@pytest.fixture(scope="module")
def no_effect():
    """Every step loses 5, give or take 3, in either arm."""
    table, treated = trial_logs(by_hash)
    revenue = np.random.default_rng(1).normal(-5, 3, len(table))
    return table.assign(cost=0.0, revenue=revenue, treated=treated)


def answer(*arguments, **more):
    try:
        return read(*arguments, **more).measured.answer
    except ReverieError as error:
        assert re.search("unfinished or lack rows|uneven|--enrolled is", str(error))
        return "cannot tell"


def test_blank_rewards_are_refused_until_their_meaning_is_given(policy, no_effect):
    blank = no_effect.treated & (no_effect.index % 2 == 0)
    table = no_effect.assign(revenue=no_effect.revenue.mask(blank))
    with pytest.raises(ReverieError, match=r"reward is blank.*logs.empty_reward"):
        read(policy, table)
    assert answer(policy, table, settings={"empty_reward": -5.0}) == "cannot tell"


@pytest.mark.parametrize("share", [0.015, 0.2])
@pytest.mark.parametrize("flagged", [False, True])
def test_an_arm_that_lost_its_worst_rows_does_not_win(share, flagged, policy, no_effect):
    table = no_effect.assign(terminated=no_effect.index >= 5 * 600) if flagged else no_effect
    assert answer(policy, table) == "cannot tell"
    worst = table.treated & (table.revenue < table.revenue.quantile(share))
    assert answer(policy, table[~worst]) == "cannot tell"


@pytest.mark.parametrize("share", [0.08, 0.15, 0.4])
@pytest.mark.parametrize("enrolled", [None, 600])
def test_an_arm_that_lost_its_worst_episodes_does_not_win(share, enrolled, policy, no_effect):
    total = no_effect.groupby("customer").revenue.transform("sum")
    worst = no_effect.treated & (total < total.quantile(share))
    assert answer(policy, no_effect[~worst], enrolled=enrolled) == "cannot tell"


def test_a_true_gain_outlasts_a_few_missing_rows(policy):
    table, _ = trial_logs(by_hash)
    found = read(policy, table.drop(index=range(1200, 1210)))
    assert (found.measured.answer, found.incomplete) == ("yes", 10)
    assert found.measured.low < read(policy, table).measured.low


def test_episodes_that_began_too_late_are_left_out_and_an_early_reading_says_its_steps(policy):
    table, _ = trial_logs(by_hash)
    late = pd.to_timedelta(14 * (table.index % 600 >= 400), "D")
    staggered = table.assign(week=(pd.to_datetime(table.week) + late).astype(str))
    found = read(policy, staggered[staggered.week <= table.week.max()])
    assert (found.too_young, sum(found.sizes), found.measured.answer) == (200, 400, "yes")
    with pytest.raises(ReverieError, match=r"unfinished.*--steps"):
        read(policy, table.head(3 * 600))
    assert read(policy, table.head(3 * 600), horizon=3).measured.answer == "yes"


def test_episodes_that_end_where_their_rows_do_are_whole(policy):
    table, treated = trial_logs(by_hash)
    churned = table[treated | (table.index % 3 > 0) | (table.index < 1200)]
    found = read(policy, churned, settings={"ends": "terminal"})
    assert (found.measured.answer, sum(found.sizes)) == ("yes", 600)
    assert answer(policy, churned, settings={"ends": "terminal"}, end_early=False) == "cannot tell"


def test_a_late_reward_that_has_not_come_is_not_the_last_one_again(policy):
    table, _ = trial_logs(by_hash)
    table[["revenue", "cost"]] = table.groupby("customer")[["revenue", "cost"]].shift()
    assert answer(policy, table, settings={"late_rewards": True}) == "cannot tell"
    assert answer(policy, table, settings={"late_rewards": True}, horizon=5) == "yes"


@pytest.mark.parametrize("size", [30, 300])
def test_allowing_for_lost_episodes_costs_a_sound_trial_little_power(size):
    rng, gain, found = np.random.default_rng(0), 2.8 * (2 / size) ** 0.5, 0
    for ours in rng.binomial(2 * size, 0.5, 500):
        returns = rng.normal(gain, 1, ours), rng.normal(0, 1, 2 * size - ours)
        with suppress(ReverieError):
            lost = shortfall(*returns, (ours, 2 * size - ours))
            found += measure_despite(*returns, *lost).answer == "yes"
    assert found / 500 > 0.74


def test_steps_at_irregular_times_are_no_gaps(policy):
    table, _ = trial_logs(by_hash)
    days = pd.to_timedelta(np.random.default_rng(0).choice([0, 0, 0, 6], len(table)), "D")
    found = read(policy, table.assign(week=(pd.to_datetime(table.week) + days).astype(str)))
    assert (found.incomplete, sum(found.sizes)) == (0, 600)


def test_stores_that_were_put_in_an_arm_whole_count_as_one_each(policy):
    table, treated = trial_logs(lambda ids: pd.factorize(ids)[0] % 2 == 0)
    store = pd.factorize(table.customer)[0] % 10
    luck = np.array([3, -2, 1, 0, -1, 2, 2, -3, 0, -1])[store]
    table = table.assign(store=store, policy=np.where(treated, "new", "habit"), cost=0.0)
    table["revenue"] = luck + np.random.default_rng(0).normal(size=len(table))
    settings = {"columns": policy.provenance.reading["columns"] | {"cluster": "store"}}
    assert read(policy, table).measured.answer == "yes"
    assert read(policy, table, settings=settings).measured.answer == "cannot tell"
    with pytest.raises(ReverieError, match="one arm has under 3"):
        read(policy, table.assign(store=store % 4), settings=settings)


def test_an_episode_is_finished_once_no_further_reward_counts(policy):
    table, _ = trial_logs(by_hash)
    reading = policy.provenance.reading | {"time_unit": "day"}
    reading["columns"] = reading["columns"] | {"time": "week"}
    logs = read_fresh([frame_source(table)], reading, policy.spec, False)
    found = read_out(policy, logs, "trial", Aim(1, "day", 20), horizon=52)
    assert sum(found.sizes) == 600
    assert found.measured.gain == pytest.approx(read(policy, table, horizon=3).measured.gain)
