"""Episodes that no column's name gives away, series that never end, and single decisions."""

import numpy as np
import pandas as pd
import pytest

from reverie.dataset.split import Part, SplitParams
from reverie.runtime.errors import ReverieError
from tests.logs.tables import decisions, panel, tank


def csv(table):
    return table.to_csv(index=False)


def names(imported):
    return [feature.name for feature in imported.episodes.spec.features]


def assert_same_episodes(imported, table):
    expected = table.sort_values("n").groupby("unit").reward.agg(tuple)
    episodes = imported.episodes
    found = [
        tuple(episodes.reward[a:b]) for a, b in zip(episodes.starts, episodes.ends, strict=True)
    ]
    assert sorted(found) == sorted(expected)
    assert names(imported) == ["level", "count"]
    assert imported.warnings == []


ORDERS = {
    "by id": lambda table: table,
    "by step": lambda table: table.sort_values("n", kind="stable"),
    "shuffled": lambda table: table.sample(frac=1, random_state=0),
}
CLOCKS = {
    "numbers": lambda n: n + 1,
    "dates": lambda n: (pd.Timestamp("2024-03-04") + pd.to_timedelta(7 * n, "D")).dt.date,
    "weeks": lambda n: [f"2024-W{week + 9:02}" for week in n],
    "month names": lambda n: pd.to_datetime((n + 1).astype(str), format="%m").dt.strftime(
        "%b 2024"
    ),
    "months, day first": lambda n: [f"28/{month + 1:02}/24" for month in n],
}


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize("clock", CLOCKS)
def test_an_id_and_a_clock_are_known_by_their_shape(order, clock, load, small_batches):
    table = ORDERS[order](panel(units=40))
    shown = table.assign(unit=5000 + 3 * table.unit, n=CLOCKS[clock](table.n))
    imported = load(csv(shown.rename(columns={"unit": "acct", "n": "due_date"})), ends="terminal")
    assert_same_episodes(imported, table)
    assert "The id is acct: it repeats, and due_date never does in it" in "".join(imported.lines())


def test_a_panel_is_never_read_as_single_decisions_unless_asked(load):
    text = csv(panel())
    with pytest.raises(ReverieError, match=r"(?s)logs\.ends.*The id is unit.*logs\.max_steps: 1"):
        load(text)
    assert load(text, max_steps=1).episodes.lengths.max() == 1


def test_a_known_id_finds_the_dates_that_order_it(load):
    table = ORDERS["shuffled"](panel())
    shown = table.assign(n=CLOCKS["dates"](table.n)).rename(columns={"unit": "episode"})
    assert_same_episodes(load(csv(shown), ends="terminal"), table)


@pytest.mark.parametrize("given", [True, False])
def test_a_key_may_have_several_columns(given, load):
    table = ORDERS["by step"](panel())
    key = {"shop": table.unit % 10, "item": "i" + (table.unit // 10).astype(str)}
    shown = table.drop(columns=["unit", "n"]).assign(date=CLOCKS["dates"](table.n), **key)
    imported = load(csv(shown), ends="terminal", columns={"episode": [*key] if given else None})
    assert_same_episodes(imported, table)
    assert imported.episodes.ids[0] == "0|i0"


def events():
    """Each unit's rows come at its own odd moments, and the file is in the order of time."""
    table, rng = panel(), np.random.default_rng(1)
    seconds = pd.Series(rng.integers(1, 10**6, len(table))).groupby(table.unit).cumsum()
    table["timestamp"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(seconds, "s")
    return table.sort_values("timestamp")


def test_events_at_odd_times_are_episodes_if_they_end_and_else_in_doubt(load):
    table = events()
    text = csv(table.drop(columns="n").rename(columns={"unit": "account_id"}))
    assert_same_episodes(load(text, ends="terminal"), table)
    (doubt,) = load(text, categorical=["count"]).episodes.doubts
    assert "account_id repeats as an id does" in doubt
    assert "logs.columns.episode" in doubt
    assert load(text, max_steps=1).episodes.doubts == ()


def test_end_flags_show_which_column_is_the_id(load):
    table = events()
    table["done"] = ~table.duplicated("unit", keep="last") & (table.unit % 3 == 0)
    text = csv(table.drop(columns="n").rename(columns={"unit": "account_id"}))
    assert_same_episodes(load(text, ends="terminal"), table)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("even", [True, False])
def test_single_decisions_in_the_order_of_time_stay_so(seed, even, load):
    table, rng = decisions(seed=seed), np.random.default_rng(seed)
    seconds = np.arange(len(table)) * 60 if even else rng.integers(1, 120, len(table)).cumsum()
    table["timestamp"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(seconds, "s")
    table["hour"], table["age"] = table.timestamp.dt.hour, rng.integers(18, 80, len(table))
    table["region"] = rng.choice([f"r{i}" for i in range(30)], len(table))
    table["action"] = np.where(table.hour % 6 < 3, table.action, 1 * (table.level > 0))
    imported = load(csv(table))
    assert imported.episodes.lengths.max() == 1
    assert imported.warnings == []


def test_one_series_is_cut_by_time_with_no_false_end(load):
    table = tank(2350)
    imported = load(csv(table.sample(frac=1, random_state=0)))
    episodes = imported.episodes
    assert episodes.lengths.tolist() == [100] * 23 + [50]
    assert not episodes.terminated.any()
    np.testing.assert_allclose(episodes.reward[episodes.steps()], table.reward)
    closing, opening = episodes.ends[:-1], episodes.starts[1:]
    np.testing.assert_array_equal(episodes.observation[closing], episodes.observation[opening])
    assert episodes.final_known.tolist() == [True] * 23 + [False]
    assert imported.parts(SplitParams(test=0.25)).tolist() == [0] * 16 + [1] * 2 + [2] * 6
    assert imported.warnings == []


def test_sites_are_cut_and_split_at_the_same_moments(load):
    sites = [
        tank(900, seed)[late:].assign(plant=f"p{seed}") for seed, late in enumerate([0, 30, 150])
    ]
    table = pd.concat(sites).sort_values("when", kind="stable")
    table["reward"] = (table.when - table.when.min()) / pd.Timedelta(hours=1)
    imported = load(csv(table), known_before=["*"])
    episodes, part = imported.episodes, imported.parts(SplitParams())
    assert episodes.transitions == len(table)
    assert not episodes.terminated.any()
    hours = [
        episodes.reward[episodes.steps()][np.repeat(part == p, episodes.lengths)] for p in Part
    ]
    assert [(each.min(), each.max()) for each in hours] == [(0, 699), (700, 799), (800, 899)]


def test_rows_that_lead_to_one_another_with_no_clock_need_a_setting(load):
    text = csv(tank(600).drop(columns="when"))
    with pytest.raises(ReverieError, match=r"changes the next row's level.*logs\.ends: timeout"):
        load(text)
    assert load(text, ends="timeout").episodes.lengths.tolist() == [25] * 24
    assert load(text, max_steps=40).episodes.lengths.tolist() == [40] * 15


def test_rows_that_only_resemble_one_another_are_in_doubt(load):
    table = decisions()
    table["level"] = table.level.rolling(20, min_periods=1).mean()
    (doubt,) = load(csv(table)).episodes.doubts
    assert "each row is like the one before in level" in doubt


def test_next_observations_link_the_rows(load):
    table = panel()
    after = table.groupby("unit")[["level", "count"]].shift(-1).fillna(9).add_prefix("next_")
    assert_same_episodes(
        load(csv(table.join(after).drop(columns=["unit", "n"])), ends="terminal"), table
    )


def test_the_time_limit_cuts_episodes_that_run_into_the_next(load):
    table = panel(longest=6)
    table["terminal"] = ~table.duplicated("unit", keep="last") & (table.n < 5)
    imported = load(csv(table.drop(columns=["unit", "n"])), max_steps=6)
    assert_same_episodes(imported, table)
    assert (imported.episodes.terminated == (imported.episodes.lengths < 6)).all()


def test_single_decisions_that_are_sorted_by_action_and_a_feature_stay_so(load):
    imported = load(csv(decisions(5000).sort_values(["action", "count"])))
    assert (imported.episodes.lengths.max(), imported.warnings) == (1, [])


def test_rows_of_one_id_that_stand_together_with_no_clock_are_in_doubt(load):
    assert "unit repeats as an id does" in load(csv(panel().drop(columns="n"))).episodes.doubts[0]


def test_a_series_may_count_its_hours(load):
    imported = load(csv(tank(600).drop(columns="when").assign(hour=range(600))))
    assert (len(imported.episodes), names(imported)) == (24, ["level"])


@pytest.mark.parametrize("order", [["unit", "n"], ["session", "unit", "n"]])
def test_a_count_of_each_persons_visits_is_not_taken_for_the_id(order, load):
    table = panel(40)
    table = table.assign(session=table.n // 3 + 1).sort_values(order)
    text = csv(table.assign(unit="p" + table.unit.astype(str)).drop(columns="n"))
    with pytest.raises(ReverieError, match=r"each unit has the same values of session.*episode"):
        load(text, ends="terminal")
    assert len(load(text, ends="terminal", columns={"episode": "unit"}).episodes) == 40


def test_a_true_session_beside_its_user_and_a_category_is_the_id(load):
    table = panel(60).drop(columns="n").rename(columns={"unit": "session"})
    table["user_id"], table["page"] = table.session // 3, "p" + table["count"].astype(str)
    assert len(load(csv(table), ends="terminal").episodes) == 60


def side_by_side():
    """Four environments, a row for each at every tick."""
    table = panel(80, longest=6)
    table["env"], table["terminated"] = table.unit % 4, table.n.diff(-1) != -1
    table["tick"] = table.groupby("env").cumcount()
    table["terminated"] &= table.n < 5
    return table.sort_values(["tick", "env"])


@pytest.mark.parametrize("step", [None, "n", "tick"])
def test_environments_that_take_turns_keep_their_own_episodes(step, load):
    table = side_by_side()
    shown = table.drop(columns=["unit", "n", "tick"]).assign(
        **{"step": table[step]} if step else {}
    )
    imported = load(csv(shown), max_steps=6)
    assert_same_episodes(imported, table)
    assert (imported.episodes.terminated == (imported.episodes.lengths < 6)).all()


def test_turns_under_another_name_are_a_doubt(load):
    table = side_by_side().query("tick < 60")
    table = table.assign(done=table.terminated | (table.n == 5)).rename(columns={"env": "lane"})
    shown = table.drop(columns=["unit", "n", "tick", "terminated"])
    assert "lane take turns" in load(csv(shown), max_steps=6).episodes.doubts[0]
    named = load(csv(shown.assign(step=table.n)), max_steps=6, columns={"episode": "lane"})
    assert_same_episodes(named, table)


def test_episodes_that_each_environment_numbers_for_itself_are_not_merged(load):
    table = side_by_side()
    text = csv(table.assign(episode=table.unit // 4).drop(columns=["unit", "n", "tick"]))
    with pytest.raises(ReverieError, match=r"or else to \[env, episode\]"):
        load(text, max_steps=6)
    assert_same_episodes(load(text, max_steps=6, columns={"episode": ["env", "episode"]}), table)


def test_shuffled_episodes_may_have_an_id_that_is_called_an_environment(load):
    table = ORDERS["shuffled"](panel(30))
    text = csv(table.rename(columns={"unit": "env_id", "n": "step"}))
    assert_same_episodes(load(text, max_steps=8, columns={"episode": "env_id"}), table)


def test_an_environment_for_each_whole_episode_stays_a_feature(load):
    table = side_by_side().sort_index().drop(columns=["unit", "n", "tick"])
    assert "env" in names(load(csv(table), max_steps=6))


def dated(steps_a_day=1):
    table = panel(60).rename(columns={"unit": "episode"})
    return table.assign(date=CLOCKS["dates"](table.pop("n") // steps_a_day))


@pytest.mark.parametrize("share", [1, 0.2])
def test_steps_that_a_join_doubled_are_refused(share, load):
    ratings = pd.DataFrame({"episode": [*range(60), *range(int(60 * share))]})
    text = csv(dated().merge(ratings.assign(rating=ratings.index % 7)))
    with pytest.raises(ReverieError, match="the id, time and action of the row before"):
        load(text, ends="terminal")


def test_steps_that_a_join_to_their_payments_doubled_are_refused(load):
    table = dated().loc[lambda rows: rows.index.repeat(1 + rows.index % 2)]
    with pytest.raises(ReverieError, match="as if a join"):
        load(csv(table.assign(reward=range(len(table)))), ends="terminal")


def test_steps_may_share_a_date(load):
    table = dated(steps_a_day=3)
    table["reward"] = 1 * (table.reward > 1.5)
    assert load(csv(table), ends="terminal").warnings == []


def test_single_decisions_that_stand_twice_are_a_doubt(load):
    table = decisions(400)
    doubled = pd.concat([table, table[:100]]).sample(frac=1, random_state=0)
    assert "40% of the rows" in load(csv(doubled)).episodes.doubts[0]
    coarse = table.assign(level=table.level.round(1), reward=1 * (table.reward > 0))
    assert load(csv(coarse)).warnings == []
    exact = table.assign(level=table.level.round(2), reward=table.level.round(2) * table.action)
    assert load(csv(exact)).warnings == []


def test_runs_that_each_number_their_episodes_from_zero_are_not_merged(load, tmp_path):
    for run in (1, 2):
        (tmp_path / f"run={run}").mkdir()
        table = panel(10, seed=run).drop(columns="n").rename(columns={"unit": "episode"})
        table.to_csv(tmp_path / f"run={run}/logs.csv", index=False)
    with pytest.raises(ReverieError, match=r"the ids begin again.*\[run, episode\]"):
        load(tmp_path, ends="terminal")
    for key, count in ((["run", "episode"], 20), ("episode", 10)):
        assert len(load(tmp_path, ends="terminal", columns={"episode": key}).episodes) == count


def test_an_id_is_found_among_many_columns_of_whole_numbers(load):
    table, rng = ORDERS["by step"](panel(40)), np.random.default_rng(0)
    sides = [
        pd.DataFrame(rng.integers(5, size=(len(table), 15)), table.index).add_prefix(prefix)
        for prefix in "xz"
    ]
    shown = table.assign(n=CLOCKS["dates"](table.n)).rename(columns={"unit": "account_id"})
    text = csv(pd.concat([sides[0], shown, sides[1]], axis=1))
    assert len(load(text, ends="terminal").episodes) == 40


def test_two_columns_that_could_be_the_action_must_agree(load):
    table = decisions(200)
    assert names(load(csv(table.assign(action_name="a" + table.action.astype(str))))) == [
        "level",
        "count",
    ]
    text = csv(table.assign(action_taken=table.action.where(table.level > -1, 0)))
    with pytest.raises(ReverieError, match=r"both action and action_taken.*logs\.columns\.action"):
        load(text)
    assert "action" in names(load(text, columns={"action": "action_taken"}))


def test_environments_with_numbered_names_need_not_keep_their_turns(load):
    table = side_by_side()
    table = table.iloc[np.argsort(table.tick + np.random.default_rng(0).random(len(table)))]
    shown = table.drop(columns=["unit", "n", "tick"]).assign(env="env_" + table.env.astype(str))
    assert_same_episodes(load(csv(shown), max_steps=6), table)


def test_turns_are_a_doubt_though_some_environments_stop_early(load):
    table = side_by_side().query("env > 0 or tick < 55").rename(columns={"env": "lane"})
    shown = table.drop(columns=["unit", "n", "tick"])
    assert "lane take turns" in load(csv(shown), max_steps=6).episodes.doubts[0]


def test_a_feature_between_a_first_and_a_second_action_is_a_doubt(load):
    table = decisions(300).rename(columns={"action": "second_dose"})
    table.insert(0, "first_dose", table.index % 2)
    columns = {"action": ["first_dose", "second_dose"]}
    assert "logs.stages" in load(csv(table), columns=columns, actions="discrete").episodes.doubts[0]
