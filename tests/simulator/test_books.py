"""Imagined rows keep what every logged row keeps, under a policy that the logs never followed."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch

from reverie import LearnedSimulator
from reverie.dataset.aim import Aim
from reverie.simulator.describing import Description
from reverie.simulator.fitting import fit_worlds
from reverie.simulator.legality import Legality
from reverie.simulator.noise import Noise
from reverie.simulator.relations import Search, Wanted
from reverie.simulator.rollouts import draw_starts, imagine
from reverie.simulator.stakes import Stakes
from reverie.simulator.storage import SIMULATOR, save_worlds
from tests.pipeline import make_episodes
from tests.simulator.businesses import CALL_COST, TERM, WEEK, debts, stores


def play(envs, act, steps):
    """A row for each step of each lane's first episode. `next_` marks what followed it."""
    (observation, info), going, rows = envs.reset(seed=0), np.ones(envs.num_envs, bool), []
    for _ in range(steps):
        now, action = pd.DataFrame(observation, columns=envs.metadata["feature_names"]), act(info)
        legal = info["action_mask"].all(1) if "action_mask" in info else True
        observation, reward, ended, cut, info = envs.step(action)
        then = pd.DataFrame(observation, columns="next_" + now.columns)
        step = {"action": action.ravel(), "reward": reward, "ended": ended, "all_legal": legal}
        rows.append(now.join(then).assign(**step, gap=info.get("gap"))[going])
        going = going & ~(ended | cut)
    return pd.concat(rows).rename_axis("lane").reset_index()


def same(ours, theirs):
    return np.allclose(ours, theirs, rtol=1e-4, atol=0.03)


@pytest.fixture(scope="module")
def debt_worlds():
    return fit_worlds(debts().episodes, 2, 250, seed=0)


@pytest.fixture(scope="module")
def chased(debt_worlds, tmp_path_factory):
    save_worlds(folder := tmp_path_factory.mktemp("worlds"), SIMULATOR, debt_worlds)
    envs, rng = LearnedSimulator.load(folder, 600), np.random.default_rng(0)
    rows = play(envs, lambda info: (rng.random((600, 2)) * info["action_mask"]).argmax(1), 15)
    return rows.assign(call=rows.action == envs.metadata["action_names"].index("call"))


def test_totals_clocks_and_resets_follow_from_the_action_and_the_gap(chased):
    rows = chased[~chased.ended]
    assert same(rows.next_days, rows.days + rows.gap) and rows.next_days.max() < TERM
    assert same(rows.next_calls, rows.calls + rows.call)
    assert same(rows.next_idle, (rows.idle + rows.gap) * ~rows.call)


def test_a_count_in_a_window_of_days_is_kept_and_so_is_the_mask_that_follows_from_it(chased):
    earlier = chased.merge(chased[chased.call][["lane", "days"]], on="lane", suffixes=("", "_then"))
    within = (earlier.days - earlier.days_then).between(1, WEEK - 1)
    counts = within.groupby([earlier.lane, earlier.days]).sum()
    assert same(chased.set_index(["lane", "days"]).calls_7d[counts.index], counts)
    assert counts.max() == 2 and (chased.all_legal == (chased.calls_7d < 2)).all()


def test_no_case_pays_more_than_it_owes(chased):
    rows, paid = chased[~chased.ended], chased.reward + CALL_COST * chased.call
    assert same(paid[~chased.ended], rows.balance - rows.next_balance)
    assert rows.next_balance.between(0, rows.balance).all()
    assert (chased.reward.groupby(chased.lane).sum() <= chased.groupby("lane").amount.max()).all()
    assert 0.5 < (rows.next_balance == rows.balance).mean() < 0.85


def test_the_gap_and_the_chance_of_a_payment_depend_on_the_action(chased):
    rows = chased[~chased.ended & (chased.days < 20)]
    assert rows.groupby("call").gap.mean().tolist() == pytest.approx([5, 2.5], abs=0.2)
    paid = (rows.next_balance < rows.balance).groupby(rows.call).mean()
    assert paid.tolist() == pytest.approx([0.15, 0.45], abs=0.08)


def test_a_steps_mean_reward_counts_the_chance_of_a_payment_and_not_its_luck(debt_worlds):
    start, noise = debt_worlds.facts.starts[:1].expand(2, 4000, -1), Noise(0)
    calls = torch.full((2, 4000), debt_worlds.spec.actions.labels.index("call"))
    forecast = debt_worlds.forecast(debt_worlds.start(start, noise), calls, noise)
    drawn, mean = debt_worlds.earned(forecast.row)[..., 0, 0], forecast.signals[..., 0]
    assert forecast.end.max() < 0.02
    assert torch.allclose(mean.mean(1), drawn.mean(1), rtol=0.1)
    assert mean.std(1).max() < 0.4 * drawn.std(1).min()


def sales(rng, action):
    units = rng.binomial(2, 0.15, action.shape)
    return units, np.array([4, 10])[action] * units


def insurance(rng, action):
    failed = rng.random(action.shape) < 0.3
    return failed, np.where(action, -1, -10 * failed)


def fees(rng, action):
    paid = rng.choice([0, 20, 50, 100], action.shape, p=[0.6, 0.1, 0.1, 0.2])
    return paid, paid - (rng.random(action.shape) < 0.3) * rng.uniform(0, 5, action.shape)


def commissions(rng, action):
    paid = (rng.random(action.shape) < 0.3) * rng.lognormal(4, 1, action.shape)
    return paid, paid * (1 - (rng.random(action.shape) < 0.3) * rng.uniform(0, 0.2, action.shape))


def options(rng, action):
    price = rng.normal(size=action.shape)
    return price, price.clip(0)


@pytest.mark.parametrize("business", [sales, insurance, fees, commissions, options])
def test_each_actions_mean_reward_is_the_logged_one_however_the_next_row_bounds_it(business):
    rng, noise = np.random.default_rng(0), Noise(0)
    action = rng.integers(2, size=(1500, 7))
    shown, reward = business(rng, action)
    seen = np.roll(shown, 1, 1).reshape(-1, 1)
    logs = make_episodes(reward[:, :-1], False, observation=seen, action=action.ravel())
    worlds = fit_worlds(logs, 1, 100, seed=0)
    belief = worlds.start(draw_starts(worlds, 8000, 0), noise)
    for each in (0, 1):
        found = worlds.forecast(belief, torch.full((1, 8000), each), noise).signals.mean()
        assert found == pytest.approx(reward[action == each].mean(), rel=0.2)


def test_a_horizon_in_days_counts_fewer_long_steps_than_short_ones(debt_worlds):
    starts, aim = draw_starts(debt_worlds, 200, 0), Aim(1, "week", 2, logged_in="day")
    wait = debt_worlds.spec.actions.index("wait")
    waiting, calling = (
        imagine(debt_worlds, starts, act, 15, aim, 0).steps.mean()
        for act in (lambda b: b.age * 0 + wait, lambda b: (b.legal.all(-1) != bool(wait)).long())
    )
    assert waiting == pytest.approx(3.2, abs=0.3) and calling > 4


@pytest.fixture(scope="module")
def overstocked():
    envs = LearnedSimulator(fit_worlds(stores().episodes, 2, 250, seed=0), 300)
    rng = np.random.default_rng(0)
    return play(envs, lambda _: rng.uniform(8, 20, (300, 1)), 29)


def test_shipments_stocks_and_takings_balance(overstocked):
    rows = overstocked
    assert same(rows.next_near, rows.far) and same(
        rows.next_far, rows[["action", "depot"]].min(axis=1)
    )
    assert same(rows.next_depot, rows.depot - rows.next_far + 10)
    assert same(rows.next_stock, (rows.stock + rows.near - rows.next_demand).clip(0))
    sold = rows.stock + rows.near - rows.next_stock
    assert same(rows.reward, 2 * sold - rows.next_far - 0.1 * rows.next_stock)


def test_demand_keeps_its_season_when_the_orders_no_longer_follow_it(overstocked):
    demand = overstocked.groupby(overstocked.groupby("lane").cumcount()).next_demand.mean()
    assert demand.to_numpy() == pytest.approx(10 + 6 * np.sin(np.arange(29) / 2), abs=1.3)


def test_a_bonus_on_a_last_step_that_has_no_next_row_is_not_audited_away():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(400, 6))
    reward = np.diff(x) + 10 * (np.arange(5) == 4)
    logs = make_episodes(reward, False, False, observation=x.reshape(-1, 1))
    worlds = fit_worlds(logs, 2, 100, seed=0)
    found = imagine(worlds, draw_starts(worlds, 200, 0), None, 5, Aim(), 0)
    assert found.signals.mean() == pytest.approx(10, abs=1)


def drawn_columns(logs):
    return np.flatnonzero(~Description.of(logs, np.zeros((len(logs.reward), 2), "f")).audited.exact)


def test_a_reward_keeps_its_relation_though_every_time_out_comes_in_the_high_season():
    sold = np.random.default_rng(0).normal(size=(400, 25)) + 4 * np.cos(np.arange(25) * np.pi / 12)

    def is_exact(bonus):
        reward = 3 * sold[:, 1:] + bonus * (np.arange(24) == 23)
        logs = make_episodes(reward, False, False, observation=sold.reshape(-1, 1))
        return 1 not in drawn_columns(logs)

    assert is_exact(0) and not is_exact(10) and not is_exact(-10)


def test_a_cap_that_few_rows_reach_does_not_spoil_a_relation():
    growth = np.random.default_rng(0).normal(size=(300, 11))
    cap, total = np.quantile(growth.cumsum(1), 0.997), np.zeros((300, 11))
    for step in range(1, 11):
        total[:, step] = np.minimum(total[:, step - 1] + growth[:, step], cap)
    assert 3 <= (total == cap).sum() < 20
    seen = np.stack([growth, total], -1).reshape(-1, 2)
    assert 1 not in drawn_columns(make_episodes(np.zeros((300, 10)), False, observation=seen))


def test_the_smaller_of_two_sums_is_found_though_the_first_rows_do_not_show_all_its_terms():
    order, stock = np.random.default_rng(0).uniform(0, 20, (2, 5000))
    returned = 5.0 * (np.arange(5000) > 4900)
    sources = np.c_[np.ones(5000), order, stock, returned]
    search = Search(sources, np.c_[np.zeros(4, int), np.arange(4)])
    sent = Wanted(np.minimum(order, stock + returned), tolerance=0.01)
    weights, sign = search.piecewise(sent, np.ones(4, bool))
    assert sign == -1 and np.allclose((sources @ weights).min(1), sent.values)


def test_a_relation_that_one_row_breaks_is_not_taken_for_exact():
    x = np.random.default_rng(0).normal(size=(6000, 2))
    x[:, 1] = np.roll(x[:, 0], 1)
    logs = make_episodes(np.zeros((1000, 5)), observation=x)
    broken = replace(
        logs,
        observation=logs.observation
        + np.float32(np.arange(6000) == 3001)[:, None] * np.float32([0, 1]),
    )
    assert [1 in fit_worlds(each, 2, 1, 0).columns.mixed for each in (logs, broken)] == [
        False,
        True,
    ]


def test_columns_of_one_step_move_together():
    rng = np.random.default_rng(0)
    shock, flag = rng.normal(size=(4000, 1)), rng.random((4000, 1)) < 0.5
    flags = flag ^ (rng.random((4000, 2)) < 0.05)
    logs = make_episodes(
        np.zeros((800, 4)), observation=np.c_[shock + rng.normal(0, 0.3, (4000, 2)), flags]
    )
    envs = LearnedSimulator(fit_worlds(logs, 2, 60, seed=0), 2000)
    envs.reset(seed=0)
    imagined, logged = (
        np.corrcoef(x.T) for x in (envs.step(np.zeros(2000, int))[0], logs.observation)
    )
    assert imagined == pytest.approx(logged, abs=0.1)


def test_a_mask_is_read_off_the_state_only_where_the_logs_always_agree():
    rng = np.random.default_rng(0)
    x = np.float32(rng.integers(10, size=(500, 3)))
    legal = np.c_[(x[:, 0] >= 4) | (x[:, 2] == 0), rng.random(500) < 0.5, np.ones(500, bool)]
    legality = Legality.fit(x, legal)
    found = legality(torch.from_numpy(x), torch.ones(500, 3, dtype=torch.bool))
    assert legality.actions.tolist() == [0] and (found[:, 0].numpy() == legal[:, 0]).all()


def test_the_stake_grows_with_the_size_that_scales_the_reward_and_with_no_other():
    rng = np.random.default_rng(0)
    sizes = rng.lognormal(0, 0.6, (5000, 2))
    stakes = Stakes.fit(sizes, sizes[:, :1] * rng.normal(size=(5000, 1)))
    found = stakes(torch.tensor([[1.0, 1], [3, 1], [1, 3]]))[:, 0]
    assert found.tolist() == pytest.approx([1, 3, 1], rel=0.1)
