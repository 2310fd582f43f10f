"""What is judged is the rule that was written, on the values that were logged."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from reverie import ReverieError, read_logs
from reverie.dataset.parquet import read_episodes, write_episodes
from reverie.dataset.rows import RowReader
from reverie.envs.rollout import Situation
from reverie.policy.adapted import Adapted
from reverie.policy.rule import Rule

ROWS = 300


@pytest.fixture(scope="module")
def table():
    rng, at = np.random.default_rng(0), np.arange(ROWS)
    phone = rng.random(ROWS) < 0.5
    columns = {
        "store": [f"S{each}" for each in rng.integers(12, size=ROWS)],
        "price": rng.choice([9.95, 19.99, 499], ROWS),
        "load": np.where(at % 50 == 7, -9999, rng.normal(size=ROWS).round(2)),
        "meter": 5e7 + rng.uniform(-1, 1, ROWS),
        "serial": rng.integers(10**8, 10**9, ROWS),
        "share": rng.choice([1 / 3, 2 / 3], ROWS),
        "member": rng.choice(["yes", "no"], ROWS),
        "smoker": rng.integers(2, size=ROWS),
        "obese": rng.integers(2, size=ROWS),
        "tier": rng.choice(["1", "2", "3"], ROWS),
        "region": rng.choice(["NA", "EU", "APAC"], ROWS),
        "wait": pd.to_timedelta(rng.integers(9000, size=ROWS), unit="s"),
        "phone": phone,
        "action": np.where(phone, rng.choice(["none", "call"], ROWS), "none"),
        "reward": rng.normal(size=ROWS),
    }
    return pd.DataFrame(columns)


@pytest.fixture(scope="module")
def single(table, tmp_path_factory):
    """Through the stored dataset, as the pipeline has them."""
    folder = tmp_path_factory.mktemp("collect")
    write_episodes(folder, [read_logs(table, max_steps=1, max_levels=8).episodes])
    return read_episodes(folder)


def in_episodes(table, **settings):
    table = table.assign(episode=np.arange(ROWS) // 5)
    return read_logs(table, **{"ends": "terminal", "max_levels": 8} | settings).episodes


def calling(condition):
    return lambda rows: np.where(condition(rows), "call", "none")


def calls(rule, logs):
    chances = Rule(logs.spec, rule).tried_on(logs).decisions(logs)
    return chances[logs.steps(), logs.spec.actions.index("call")] == 1


CONDITIONS = {
    "pooled level": lambda rows: rows.store.isin(["S1", "S4", "S5", "S8", "S10", "S11"]),
    "dear price": lambda rows: rows.price > 100,
    "exact price": lambda rows: rows.price.isin([19.99]),
    "sentinel": lambda rows: rows.load == -9999,
    "large reading": lambda rows: rows.meter > 5e7 + 0.25,
    "long number": lambda rows: rows.serial % 2 == 0,
    "long fraction": lambda rows: rows.share.isin([1 / 3]),
    "yes": lambda rows: (rows.member == "yes") & (rows.price < 100),
    "yes, row by row": lambda rows: [each == "yes" for each in rows.member],
    "sum of flags": lambda rows: rows.smoker + rows.obese >= 2,
    "negated flag": lambda rows: ~rows.phone | (rows.price > 100),
    "numeral": lambda rows: rows.tier == "2",
    "name like a blank": lambda rows: rows.region.isin(["NA", "EU"]),
    "duration": lambda rows: rows.wait > pd.Timedelta(hours=1),
}


@pytest.mark.parametrize("condition", CONDITIONS.values(), ids=CONDITIONS)
def test_a_rule_acts_as_it_would_on_the_users_own_table(condition, table, single):
    assert (calls(calling(condition), single) == condition(table)).all()


def test_a_rule_may_go_by_the_median_of_its_rows(single):
    assert calls(calling(lambda rows: rows.meter > rows.meter.median()), single).mean() == 0.5


def test_a_rule_may_still_read_yes_as_true(table, single):
    assert (calls(calling(lambda rows: rows.member), single) == (table.member == "yes")).all()


@pytest.mark.parametrize(
    ("condition", "setting", "settings"),
    [
        ("pooled level", r"store .*logs\.max_levels", {"max_levels": 12}),
        ("sentinel", None, {}),
        ("long number", r"serial .*logs\.categorical", None),
        ("large reading", None, {}),
        ("yes", None, {}),
    ],
)
def test_imagined_rows_lead_to_the_same_actions_or_the_rule_is_refused(
    condition, setting, settings, table
):
    rule = calling(CONDITIONS[condition])
    if setting:
        with pytest.raises(ReverieError, match=setting):
            calls(rule, in_episodes(table))
    if settings is not None:
        logs = in_episodes(table, **settings)
        follower = Rule(logs.spec, rule).tried_on(logs).follow(ROWS, np.random.default_rng(0))
        now = Situation(logs.observation[logs.steps()], np.zeros(ROWS), np.ones(ROWS, bool))
        assert (np.array(logs.spec.actions.labels)[follower(now).action] == rule(table)).all()


def test_a_rule_that_draws_lots_is_not_taken_to_need_lost_values(table):
    rng = np.random.default_rng(0)
    assert calls(calling(lambda rows: rng.random(len(rows)) < 0.5), in_episodes(table)).mean() > 0.4


def test_a_dataset_that_lacks_the_pooled_values_gives_a_rule_none(single):
    older = replace(single, originals={}, spellings={})
    with pytest.raises(ReverieError, match=r"reads store.*Import the logs again"):
        calls(calling(CONDITIONS["pooled level"]), older)
    assert calls(calling(CONDITIONS["dear price"]), older).any()


def sorted_in_place(rows):
    rows.sort_values("meter", inplace=True)
    return np.where(rows.price > 100, "call", "none")


def by_price(rows):
    return rows.price.map(lambda price: "call" if price > 100 else "none")


@pytest.mark.parametrize(
    "rule",
    [
        lambda rows: by_price(rows.sort_values("meter")),
        lambda rows: rows.groupby("smoker").apply(by_price),
        lambda rows: pd.Series(["none", "none", "call"], [9.95, 19.99, 499]).loc[rows.price],
        sorted_in_place,
    ],
    ids=["sorted", "grouped", "looked up", "sorted in place"],
)
@pytest.mark.filterwarnings("ignore:The inplace keyword")
def test_a_series_is_read_by_its_index(rule, table, single):
    assert (calls(rule, single) == (table.price > 100)).all()


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        (lambda rows: [["call"] * (1 + i % 2) for i in rows.index], "differ in length"),
        (lambda rows: rows.smoker.map(lambda x: ["call"] * (1 + x)), "one action for each row"),
        (lambda rows: by_price(rows.sort_values("meter").set_index("store")), "which row"),
        (calling(lambda rows: rows.price > rows.price.shift(2)), "the other rows"),
        (calling(lambda rows: rows.meter.rank() < 100), "the other rows"),
        (lambda rows: rows.email, r"reads email.*logs\.columns\.observation"),
        (lambda rows: rows["email"], r"reads email.*logs\.columns\.observation"),
    ],
)
def test_a_result_that_cannot_be_read_is_explained(rule, message, single):
    with pytest.raises(ReverieError, match=message):
        calls(rule, single)


def test_a_rule_must_say_what_to_do_where_its_action_is_not_legal(table):
    logs = in_episodes(table.assign(legal=np.where(table.phone, "call|none", "none")))
    with pytest.raises(ReverieError, match=r'call is not legal.*rows\["legal\.call"\]'):
        calls("call", logs)
    assert (calls(calling(lambda rows: rows["legal.call"]), logs) == table.phone).all()

    rule = Rule(logs.spec, calling(lambda rows: rows.phone)).tried_on(logs)
    seen, legal = logs.observation[logs.steps()], np.tile([False, True], (ROWS, 1))
    with pytest.raises(ReverieError, match="not legal in the episodes that it leads to"):
        rule.follow(ROWS, np.random.default_rng(0))(
            Situation(seen, np.zeros(ROWS), np.ones(ROWS, bool), legal)
        )


def test_a_policy_of_other_logs_is_given_the_values_that_it_would_be_served(table):
    theirs = read_logs(table, max_steps=1, numeric="load").episodes
    agent = SimpleNamespace(spec=theirs.spec)
    later = table.assign(meter=table.meter + 20, store=table.store.str.lower())
    ours = read_logs(later, max_steps=1, max_levels=8).episodes
    served = [*map(RowReader(agent.spec), later.to_dict("records"))]
    assert ours.spec.features[3].offset != agent.spec.features[3].offset
    np.testing.assert_array_equal(Adapted(agent, ours.spec).seen(ours)[ours.starts], served)


def test_a_policy_that_goes_by_levels_which_a_simulator_would_pool_is_refused(table):
    def decisions(episodes):
        return np.eye(2)[episodes.observation[:, 0].astype(int) % 2]

    theirs = in_episodes(table, max_levels=12)
    agent, ours = (
        SimpleNamespace(spec=theirs.spec, decisions=decisions, guard=None),
        in_episodes(table),
    )
    with pytest.raises(ReverieError, match=r"values of store.*logs\.max_levels"):
        Adapted(agent, ours.spec).decisions(ours)
