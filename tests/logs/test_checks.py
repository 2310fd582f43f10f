"""What would mislead, beside what only looks as if it would."""

import re

import numpy as np
import pandas as pd
import pytest

from reverie.dataset.parquet import read_episodes, write_episodes
from reverie.runtime.errors import ReverieError
from tests.logs.tables import decisions, panel


def csv(table):
    return table.rename(columns={"unit": "episode", "n": "step"}).to_csv(index=False)


@pytest.mark.parametrize("column", ["action", "reward"])
def test_a_running_total_that_counts_this_row_is_a_doubt(column, load, tmp_path):
    table = panel(300)
    total = table.groupby("unit")[column].cumsum()
    imported = load(csv(table.assign(so_far=total)), ends="terminal")
    assert f"The feature so_far gives the {column} away" in imported.warnings[0]
    write_episodes(tmp_path / "stored", [imported.episodes])
    assert "so_far" in read_episodes(tmp_path / "stored").doubts[0]
    vouched = load(csv(table.assign(so_far=total)), ends="terminal", known_before=["so_far"])
    honest = load(csv(table.assign(so_far=total - table[column])), ends="terminal")
    assert vouched.warnings == honest.warnings == []


def test_a_counter_that_is_sometimes_reset_still_shows(load):
    table = panel(300, longest=60)
    today = table.groupby(["unit", table.n // 24]).action.cumsum()
    assert (
        "today gives the action" in load(csv(table.assign(today=today)), max_steps=60).warnings[0]
    )


@pytest.mark.parametrize("usual", [0, np.nan])
def test_a_flag_that_only_last_steps_have_is_a_doubt_unless_the_clock_tells_it(usual, load):
    table = panel(300)
    last = table.unit != table.unit.shift(-1)
    left = csv(table.assign(left=np.where(last & (table.unit % 3 == 0), 1, usual)))
    (warning,) = load(left, max_steps=8).warnings
    assert "left is set only on an episode's last step" in warning
    assert load(left, max_steps=8, known_before=["left"]).warnings == []
    final_week = csv(table.assign(final=np.where(table.n == 7, 1, usual)))
    assert load(final_week, max_steps=8).warnings == []


def logged(chance_of_one):
    table = decisions(4000)
    chance = np.broadcast_to(chance_of_one(table.level), len(table))
    table["action"] = 1 * (np.random.default_rng(1).random(len(table)) < chance)
    return table, chance


CHANCES = {
    "seldom": lambda level: 0.2,
    "mostly": lambda level: 0.8,
    "by the state": lambda level: 1 / (1 + np.exp(-1.5 * level)),
}


@pytest.mark.parametrize("way", CHANCES)
def test_the_chance_of_treatment_is_not_taken_for_a_propensity(way, load):
    table, chance = logged(CHANCES[way])
    imported = load(csv(table.assign(pscore=chance)))
    assert "pscore is not the chance of the action taken: the mean of 1/p" in imported.warnings[0]
    assert imported.episodes.propensity is None


@pytest.mark.parametrize(
    "policy", [*CHANCES.values(), lambda level: 0.001, lambda level: 1.0 * (level > 0)]
)
def test_a_true_propensity_passes(policy, load):
    table, chance = logged(policy)
    imported = load(csv(table.assign(pscore=np.where(table.action, chance, 1 - chance).round(3))))
    assert imported.warnings == []
    assert imported.episodes.propensity is not None


@pytest.mark.parametrize("way", CHANCES)
@pytest.mark.parametrize("trace", ["shifted", "missing"])
def test_propensities_show_a_late_feature_through_its_noise(way, trace, load):
    table, chance = logged(CHANCES[way])
    table["pscore"], rng = np.where(table.action, chance, 1 - chance), np.random.default_rng(2)
    late = rng.normal(size=len(table)) + 2 * table.action * (trace == "shifted")
    if trace == "missing":
        late = late.mask(rng.random(len(table)) < 0.8 * table.action)
    (warning,) = load(csv(table.assign(waste=late))).warnings
    assert "waste follows the action more than the logged chances allow" in warning
    assert load(csv(table.assign(waste=late)), ignore=["waste"]).warnings == []
    assert load(csv(table.assign(waste=late)), ignore=["pscore"]).episodes.propensity is None


@pytest.mark.parametrize("wild", [[-9999] * 20 + [3e7], [999] * 300, [1e4, 5e5, -7e6, 2e9, 3e3]])
def test_sentinels_and_wild_values_are_missing(wild, load):
    table = decisions()
    table.loc[: len(wild) - 1, "level"] = wild
    imported = load(csv(table.sample(frac=1, random_state=0)))
    assert f"level has {len(wild)} values far from the rest" in imported.warnings[0]
    quoted = [x for x in sorted({*wild}) if f"{x:.0f}" in imported.warnings[0]]
    assert quoted == [x for x in (-9999, 999) if x in wild]
    level = imported.episodes.observation[imported.episodes.steps(), 0]
    assert np.isnan(level).sum() == len(wild)
    assert np.nanstd(level) == pytest.approx(1, abs=0.1)
    assert not np.isnan(load(csv(table), numeric=["level"], max_steps=1).episodes.observation).any()


def test_long_tails_and_rare_amounts_are_left_alone(load):
    table, rng = decisions(), np.random.default_rng(0)
    table["income"] = rng.lognormal(10, 1.5, len(table))
    table["refund"] = rng.uniform(500, 900, len(table)) * (rng.random(len(table)) < 0.01)
    table["year"] = rng.integers(2020, 2025, len(table))
    assert load(csv(table)).warnings == []


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"ignore": ["levle"]}, "logs.ignore names levle.*Did you mean level"),
        ({"ignore": ["level", "next_*"]}, r"logs.ignore names next_\*"),
        ({"ignore": ["action", "ward"], "columns": {"action": "count"}}, "names ward"),
        ({"known_before": ["cuont"]}, "logs.known_before names cuont"),
        ({"date_format": "%d"}, "logs.date_format is set.*logs.columns.time"),
        ({"timezone": "UTC"}, "logs.timezone is set.*logs.columns.time"),
        ({"fallback_action": 0}, "logs.fallback_action.*logs.columns.legal"),
        ({"columns": {"legal": "count", "action": "level"}}, "logs.columns.legal cannot be kept"),
        ({"stages": [{"action": "action", "observation": "levle"}]}, "logs.stages names levle"),
    ],
)
def test_a_setting_that_finds_nothing_to_act_on_is_refused(settings, message, load):
    with pytest.raises(ReverieError, match=message):
        load(csv(decisions(100)), **settings)


def test_reveries_own_table_takes_only_the_settings_that_made_it(load, tmp_path):
    write_episodes(tmp_path / "own", [load(csv(decisions(100)), ignore="count").episodes])
    assert len(load(tmp_path / "own", ignore="count", columns={"action": "action"}).episodes) == 100
    with pytest.raises(ReverieError, match=r"Leave out logs\.ignore"):
        load(tmp_path / "own", ignore=["level"])


WINDOWS = {
    "sum": lambda x: x.rolling(7, min_periods=1).sum(),
    "mean": lambda x: x.rolling(28, min_periods=1).mean(),
    "so far": lambda x: x.expanding().mean(),
    "decayed": lambda x: x.ewm(alpha=0.2, adjust=False).mean(),
}


@pytest.mark.parametrize("column", ["action", "reward"])
@pytest.mark.parametrize("window", WINDOWS)
def test_a_window_that_counts_this_step_is_a_doubt(window, column, load):
    table = panel(60, longest=30)
    table["action"] %= 2
    table["recent"] = table.groupby("unit")[column].transform(WINDOWS[window])
    (doubt,) = load(csv(table), ends="terminal").episodes.doubts
    assert f"recent gives the {column} away" in doubt
    assert load(csv(table), ends="terminal", known_before="recent").warnings == []
    table["recent"] = table.groupby("unit").recent.shift()
    assert load(csv(table), ends="terminal").warnings == []


@pytest.mark.parametrize("shape", ["episodes", "single decisions"])
def test_a_window_shows_though_it_was_filled_before_the_logs_began(shape, load):
    table = panel(60, longest=40)
    table["reward"] = 1 * (table.reward > 0.5)
    table["recent"] = table.reward.rolling(12).sum()
    table = table[table.n >= 12] if shape == "episodes" else table[12:].drop(columns=["unit", "n"])
    doubts = load(csv(table), max_steps=40 if shape == "episodes" else 1).episodes.doubts
    assert "recent gives the reward away" in doubts[0]


def test_guessed_features_that_add_up_to_the_reward_are_a_doubt(load):
    table = decisions(300)
    table["sales"] = table.reward + 2 * table["count"] + 0.5 * table.action
    (doubt,) = load(csv(table)).episodes.doubts
    assert "worked out from the action and count, sales," in doubt
    assert load(csv(table), ignore="sales").warnings == []


def test_a_randomised_test_shows_a_total_that_was_corrected_later(load):
    table, rng = decisions(3000).assign(propensity=1 / 3), np.random.default_rng(1)
    table["reward"] = rng.normal(size=3000) * (4 + 1.5 * table.action)
    total = rng.normal(50, 4, 3000)
    assert load(csv(table.assign(total=total))).warnings == []
    (doubt,) = load(csv(table.assign(total=total + table.reward))).episodes.doubts
    assert "total follows the action" in doubt


def test_a_weight_of_unknown_meaning_is_a_doubt_and_no_feature(load):
    table = decisions(200)
    episodes = load(csv(table.assign(row_weight=1 + table["count"] % 3))).episodes
    assert "weighted by row_weight" in episodes.doubts[0]
    assert [feature.name for feature in episodes.spec.features] == ["level", "count"]
    assert load(csv(table.assign(sample_weight=1.0, weight=70 + table.level))).warnings == []


def test_no_warning_gives_a_row_away(load, tmp_path):
    header = "episode,timestamp,action,propensity,reward,terminated"
    rows = ["ann,2031-05-07,a,0,7771,1", "ann,2031-05-09,b,0.5,1,0", "ann,2031-05-10,,,7772,0"]
    (tmp_path / "ann.csv").write_text("\n".join([header, *rows]))
    (tmp_path / "bob.csv").write_text(f"{header},age\nbob,2031-05-08,a,0.5,1,1,44")
    imported = load(tmp_path)
    assert len(imported.warnings) == 4
    assert not re.search(r"ann|bob|2031|777|row \d", " ".join(imported.warnings))


def test_a_feature_that_the_reward_or_the_logging_policy_follows_is_no_leak(load):
    table, rng = decisions(), np.random.default_rng(0)
    table["price"], table["ticket"] = rng.choice([5, 10, 25], 2000), rng.integers(2, size=2000)
    table["action"] = table.ticket ^ (rng.random(2000) < 0.02)
    table["reward"] = table.price * rng.choice([1, 0.9, 0.7], 2000)
    assert load(csv(table)).warnings == []
    table["bought"] = 1 * (rng.random(2000) < 0.2)
    (warning,) = load(csv(table.assign(reward=table.bought * table.reward))).warnings
    assert "bought gives the reward away" in warning


def test_features_that_nobody_named_are_marked_as_guessed(load, tmp_path):
    text = csv(decisions(100))
    imported = load(text)
    assert imported.observation_guessed
    write_episodes(tmp_path / "stored", [imported.episodes])
    assert read_episodes(tmp_path / "stored").guessed == ("level", "count")
    assert load(text, known_before=["count"]).episodes.guessed == ("level",)
    listed = load(text, columns={"observation": ["level"]})
    usual = load(text.replace("level", "obs_0"))
    assert listed.episodes.guessed == usual.episodes.guessed == ()
    assert not listed.observation_guessed


@pytest.mark.parametrize("late", [False, True])
def test_a_reward_that_is_a_sum_of_the_state_and_the_action_is_no_doubt(late, load):
    table = panel(300)
    change = table["count"] - 2 * table.action
    table["queue"] = change.groupby(table.unit).cumsum() - change * (not late)
    table["reward"] = -table.queue - 2 * table.action
    doubts = load(csv(table.drop(columns="count")), ends="terminal").episodes.doubts
    assert ["worked out from the action and queue" in doubt for doubt in doubts] == [True] * late


def test_steps_that_all_share_their_day_are_no_copies(load):
    table = panel(300).drop(columns=["n", "level", "count"])
    table = table.assign(date="2024-03-01", age=table.unit % 60, reward=1 * (table.reward > 2))
    assert load(csv(table), ends="terminal").episodes.doubts == ()


def test_steps_that_only_a_counter_tells_apart_are_no_copies(load):
    unit = np.arange(900) // 3
    table = pd.DataFrame({"unit": unit, "tenure": np.arange(900) % 3, "income": 1.5 * unit})
    table = table.assign(action=unit % 2, reward=1 * (table.index % 40 == 0))
    assert load(csv(table), max_steps=3).episodes.doubts == ()
    assert load(csv(table.assign(date="2024-03-01")), max_steps=3).episodes.doubts == ()


def test_popular_products_are_no_copies(load):
    rng = np.random.default_rng(0)
    price = rng.lognormal(3, 1, 5000).round(2)[rng.zipf(1.3, 3000) % 5000]
    table = pd.DataFrame({"price": price, "action": rng.integers(2, size=3000)})
    assert load(csv(table.assign(reward=price * rng.integers(1, 4, 3000)))).warnings == []


def test_some_decisions_that_stand_twice_are_a_doubt_though_the_reward_is_coarse(load):
    table = decisions(1000).assign(reward=lambda x: 1 * (x.reward > 1), user_id=range(1000))
    assert load(csv(table)).warnings == []
    doubled = table.loc[table.index.repeat(1 + (table.index % 8 == 0))]
    assert "Remove the copies" in load(csv(doubled)).episodes.doubts[0]


@pytest.mark.parametrize("unit", ["user_id", "store_id"])
def test_an_export_sorted_by_arm_is_no_series(unit, load):
    table, rng = decisions(3000), np.random.default_rng(1)
    table[unit] = rng.permutation(3000) % (3000 if unit == "user_id" else 40)
    moments = pd.Timestamp("2024-03-01") + pd.to_timedelta(table.index * 864, "s")
    table["date"] = moments if unit == "user_id" else moments.floor("D")
    table["action"] = table[unit] % 2
    order = ["action"] if unit == "user_id" else ["action", unit]
    assert len(load(csv(table.sort_values(order, kind="stable"))).episodes) == 3000
