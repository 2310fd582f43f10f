"""A value means the same in training and in serving, whatever its type or spelling."""

import datetime
import uuid
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from reverie import ReverieError, read_logs
from reverie.dataset.parquet import read_episodes, write_episodes
from reverie.dataset.rows import RowReader
from reverie.logs.formats.files import find_sources, frame_source
from reverie.serving.reading import read_fresh
from tests.logs.tables import decisions, panel

ROWS = 240
IDS = [uuid.UUID(int=(number + 1) * 7**44) for number in range(3)]


def with_column(values, name="x"):
    """Single decisions, with these values in turn."""
    array = values if isinstance(values, pa.Array) else pa.array(values)
    column = array.take(np.arange(ROWS) % len(array))
    return pa.table(decisions(ROWS)[["action", "reward"]]).append_column(name, column)


def read(table, **settings):
    return read_logs(table, **{"max_steps": 1} | settings).episodes


def feature(episodes, name):
    return {each.name: each for each in episodes.spec.features}.get(name)


@pytest.mark.parametrize(
    ("logged", "served"),
    [
        (
            pa.array([Decimal("19.99"), Decimal("0")], pa.decimal128(38, 9)),
            [19.99, "19.990", Decimal("19.99"), np.float32(19.99)],
        ),
        (np.float32([19.99, 9.95]), [19.99, "19.99", float(np.float32(19.99))]),
        (
            pa.array([Decimal(9 * 10**18 + 1), Decimal(9 * 10**18)], pa.decimal128(38, 9)),
            [9 * 10**18 + 1, Decimal(9 * 10**18 + 1)],
        ),
        (["St Ives", "Oslo"], ["ST IVES", " st  ives "]),
        (["02134", "90210"], ["02134", 2134]),
        (["(0, 10]", "(10, 20]"], [pd.Interval(0, 10), pd.Interval(0.0, 10.0)]),
        (pa.array([each.bytes for each in IDS], pa.uuid()), [IDS[0], str(IDS[0]).upper()]),
    ],
    ids=["decimal", "float32", "long decimal", "capitals", "padding", "interval", "uuid"],
)
def test_a_known_level_is_served_as_that_level(logged, served):
    episodes = read(with_column(logged), categorical="x")
    first, second = episodes.observation[episodes.starts[:2], 0]
    assert first != second
    assert first < len(episodes.spec.features[0].levels)
    assert [RowReader(episodes.spec)({"x": each})[0] for each in served] == [first] * len(served)


def test_levels_that_differ_only_in_case_stay_apart_if_both_are_common():
    episodes = read(with_column(["mA", "MA", "V"]))
    served = [RowReader(episodes.spec)({"x": each})[0] for each in ("mA", "MA", "v", "ma")]
    assert served == [*episodes.observation[episodes.starts[:3], 0], 3]


@pytest.mark.parametrize(
    ("name", "values"),
    [("tier", pd.Categorical([30, 10, 20] * 80)), ("store_id", [30, 10, 20] * 80)],
)
def test_a_category_of_numbers_is_no_quantity(name, values):
    table = decisions(ROWS).assign(**{name: values})
    assert feature(read(table), name).levels == (10, 20, 30)
    assert feature(read(table, numeric=name), name).kind == "numeric"


@pytest.mark.parametrize("as_csv", [False, True])
def test_a_duration_is_a_feature_in_seconds(as_csv, tmp_path):
    table = decisions(ROWS).assign(wait=pd.to_timedelta(90 + 7 * np.arange(ROWS), unit="min"))
    table.to_csv(tmp_path / "logs.csv", index=False)
    episodes = read(tmp_path / "logs.csv" if as_csv else table, observation="wait")
    assert episodes.observation[0].tolist() == [5400]
    spellings = [table.wait[0], table.wait.to_numpy("m8[ns]")[0], str(table.wait[0]), 5400]
    for wait in [*spellings, "1:30:00", datetime.timedelta(minutes=90)]:
        assert RowReader(episodes.spec)({"wait": wait}).tolist() == [5400]


def test_a_listed_date_is_refused_and_not_dropped():
    table = decisions(ROWS).assign(joined=pd.date_range("2024-01-01", periods=ROWS))
    with pytest.raises(ReverieError, match=r"joined, which holds dates.*logs\.categorical"):
        read(table, observation=["level", "joined"])


@pytest.mark.parametrize("values", [5e7 + np.arange(40) / 64, 20240101 + np.arange(28)])
def test_large_readings_keep_their_digits_wherever_they_are_read(values, tmp_path):
    table = with_column(values)
    write_episodes(tmp_path, [read(table)])
    episodes = read_episodes(tmp_path)
    held = episodes.observation[episodes.starts]
    assert (held[:, 0].astype(float) + episodes.spec.features[0].offset == table["x"]).all()
    assert RowReader(episodes.spec)({"x": values[3]}) == held[3]
    assert RowReader(episodes.spec)(np.array([values[3]], float)) == held[3]
    fresh = read_fresh([frame_source(table[5:9])], episodes.reading, episodes.spec, True).episodes
    assert (fresh.observation[fresh.starts] == held[5:9]).all()


def test_ordinary_numbers_are_stored_as_float32_and_nothing_more():
    rng = np.random.default_rng(0)
    table = decisions(ROWS).assign(noise=rng.normal(size=ROWS), year=rng.integers(2020, 2025, ROWS))
    episodes = read(table)
    expected = table.drop(columns=["action", "reward"]).to_numpy(np.float32)
    assert (episodes.observation[episodes.starts] == expected).all()
    assert not episodes.originals
    assert "offset" not in episodes.spec.model_dump_json()


@pytest.mark.parametrize("prices", [[9, 19, 9, 19, 499], [5, 9, 5, 9, 99], [*range(5, 13), 499]])
def test_a_dear_price_is_no_sentinel(prices):
    episodes = read(with_column(prices))
    assert episodes.observation.max() == prices[-1]


@pytest.mark.parametrize(
    "prices",
    [
        pa.array([Decimal("19.99"), Decimal("9.95")], pa.decimal128(38, 9)),
        np.float32([19.99, 9.95]),
    ],
)
def test_a_few_fractional_actions_are_choices_called_as_they_were_logged(prices):
    actions = read(with_column(prices, "price"), action="price", ignore="action").spec.actions
    assert actions.labels == (9.95, 19.99)
    assert {actions.index(x) for x in (19.99, "19.990", np.float32(19.99), Decimal("19.99"))} == {1}


@pytest.mark.parametrize("values", [("diet", "shake"), (-1, 1)])
def test_numbered_columns_of_choices_are_their_combinations(values):
    rng = np.random.default_rng(0)
    table = decisions(ROWS).drop(columns="action")
    table["A1"], table["A2"] = rng.choice(values, (2, ROWS))
    settings = {"action": ["A1", "A2"]}
    if values == (-1, 1):
        assert "logs.actions" in read(table, **settings).doubts[0]
        settings["actions"] = "discrete"
    episodes = read(table, **settings)
    taken = [episodes.spec.actions.label(each) for each in episodes.action[episodes.starts]]
    assert taken == table[["A1", "A2"]].to_dict("records")
    assert not episodes.doubts
    ones = table[table.A1.eq(values[1]) & table.A2.eq(values[1])]
    fresh = read_fresh([frame_source(ones)], episodes.reading, episodes.spec, True).episodes
    assert episodes.spec.actions.label(fresh.action[0]) == dict.fromkeys(["A1", "A2"], values[1])


def test_amounts_that_float32_cannot_tell_apart_are_refused():
    with pytest.raises(ReverieError, match="amounts in action are too large"):
        read(decisions(ROWS).assign(action=5e7 + np.linspace(0, 1, ROWS)))


def people():
    table = panel(60, longest=9)
    person = table.unit.map(lambda unit: "abcdefgh"[unit // 8] + "abcdefgh"[unit % 8])
    return table.assign(
        email=person + "@example.org",
        name="Marked " + person,
        store=np.where(table.unit == 7, "Marked Smith", np.where(table.unit % 2, "Oslo", "Rome")),
        account=np.where(table.n % 2, "ACC-48213", "ACC-77161"),
        seen=[{"shared": 1, f"{each}@example.org": 2} for each in person],
    )


PEOPLE = {"episode": "unit", "step": "n", "ends": "terminal", "max_steps": None}


def test_no_persons_value_gets_into_the_spec_or_a_warning():
    logs = read_logs(people(), **PEOPLE)
    names = [each.name for each in logs.episodes.spec.features]
    assert names == ["level", "count", "store", "account", "seen.shared"]
    assert feature(logs.episodes, "store").levels == ("Oslo", "Rome")
    shown = logs.episodes.spec.model_dump_json() + str(logs.warnings)
    assert not any(mark in shown for mark in ("Marked", "example.org", "48213"))


def test_a_name_is_private_though_its_owner_made_many_single_decisions():
    episodes = read(with_column(["Ada Marked", "Bob Marked"], "customer_name"))
    assert "Marked" not in episodes.spec.model_dump_json()
    assert RowReader(episodes.spec)({"customer_name": "Bob Marked"}) == 1


def test_a_private_level_that_is_asked_for_is_kept_as_a_digest():
    table = people()
    episodes = read(table, **PEOPLE, observation=["email", "name"], min_level_count=1)
    assert not any(mark in episodes.spec.model_dump_json() for mark in ("Marked", "example.org"))
    held = episodes.observation[episodes.steps()]
    assert len(np.unique(held[:, 0])) == 60
    assert (RowReader(episodes.spec)(table.iloc[-1]) == held[-1]).all()


@pytest.mark.parametrize("confounded", [True, False])
def test_pooled_levels_that_moved_both_action_and_reward_raise_a_doubt(confounded):
    rng = np.random.default_rng(0)
    store, size = np.arange(3000) % 150, rng.normal(size=150)
    table = pd.DataFrame({"store": [f"store {each}" for each in store], "size": size[store]})
    table["action"] = rng.random(3000) < np.where(table["size"] > 0, 0.8, 0.2)
    table["reward"] = np.sign(table["size"]) + rng.normal(size=3000)
    table = table.drop(columns=["size"] * confounded)
    doubts = read(table, max_levels=20).doubts
    assert ["values of store" in each and "logs.max_levels" in each for each in doubts] == [
        True
    ] * confounded
    assert not read(table, max_levels=150).doubts


def test_ids_that_differ_are_never_merged():
    ids = ["007", "7", "+471008", "471008", "1,000", "1"]
    table = with_column(ids, "episode")
    assert read(table, max_steps=None, ends="terminal").ids.tolist() == ids


def fresh_keys(new, logs, tmp_path=None, **settings):
    """Of a list of new customers, which has no action and no reward. With `tmp_path`, as a CSV."""
    episodes, sources = read(logs, **settings), [frame_source(new)]
    if tmp_path:
        new.to_csv(tmp_path / "new.csv", index=False)
        sources = find_sources(tmp_path / "new.csv")
    fresh = read_fresh(sources, episodes.reading, episodes.spec, episodes.lengths.max() == 1)
    assert fresh.waiting.all()
    return {name: keys.tolist() for name, keys in fresh.keys.items()}


@pytest.mark.parametrize("as_csv", [False, True])
@pytest.mark.parametrize(
    "ids", [[9001, 9002], ["9001", "9002"], ["007", "7"], ["+471008", "+471009"], IDS[:2]], ids=str
)
def test_new_customers_keep_their_ids(ids, as_csv, tmp_path):
    new = pd.DataFrame({"customer_id": ids, "level": 0.5, "count": 3})
    expected = [each if isinstance(each, int) else str(each) for each in ids]
    expected = [9001, 9002] if as_csv and ids[0] == "9001" else expected
    logs = decisions(ROWS).assign(customer_id=np.arange(ROWS))
    keys = fresh_keys(new, logs, as_csv and tmp_path, empty_action=0)
    assert keys == {"customer_id": expected, "episode": [1, 2]}


def test_a_key_of_several_columns_comes_back_as_it_was():
    logs, key = panel().assign(shop="a"), {"shop": ["a|b", " a"], "unit": [7, 8]}
    new = pd.DataFrame(key | {"level": 0.5, "count": 3})
    assert fresh_keys(new, logs, **PEOPLE | {"episode": ["shop", "unit"]}) == key
