import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from reverie import ReverieError, read_logs
from reverie.logs.params import LogsParams, passwords_in, without_password
from reverie.timeline.importing import as_of
from reverie.timeline.snapshot import Asked
from tests.timeline.conftest import PASSWORD
from tests.timeline.warehouses import DAY, HOUR, SETTINGS, START, debts, plain_timeline, stored

FORMS = ["frames", "csv", "parquet", "sqlite", "duckdb", "postgres"]


def read(source, **changes):
    return read_logs(source, **SETTINGS | changes)


def in_order(logs):
    return logs.to_pandas().sort_values(["case_id", "sent_at"], ignore_index=True)


def assert_same(found, expected):
    pd.testing.assert_frame_equal(found[expected.columns], expected, check_dtype=False, atol=1e-3)


@pytest.fixture(scope="module")
def expected():
    return plain_timeline(debts())


@pytest.mark.parametrize("form", FORMS)
def test_every_source_gives_what_plain_loops_do(form, expected, tmp_path, request):
    logs = read(stored(debts(), form, tmp_path, request))
    assert_same(in_order(logs), expected)
    assert "cases.close_reason (filled in with cases.closed_at)" in repr(logs)
    assert {"segment", "amount"} <= {*logs.to_pandas()} - {"close_reason", "cost"}


def cut_off(tables, moment):
    """As they would have stood then."""
    times = {"scores": "scored_at", "contacts": "sent_at", "payments": "paid_at"}
    times |= {"tickets": "raised_at"}
    cases = tables["cases"][tables["cases"].opened_at <= moment].copy()
    cases.loc[cases.closed_at >= moment, ["closed_at", "close_reason"]] = None
    return (
        tables
        | {x: tables[x][tables[x][time] < moment] for x, time in times.items()}
        | {"cases": cases}
    )


@pytest.mark.parametrize("seed", range(3))
def test_no_cut_off_changes_an_earlier_feature_and_deciding_sees_what_training_saw(seed):
    tables, rng = debts(seed), np.random.default_rng(seed)
    logs = read(tables)
    whole, spec = logs.to_pandas().set_index(["case_id", "sent_at"]), logs.episodes.spec
    names, params = [each.name for each in spec.features], LogsParams(**logs.episodes.reading)
    moments = rng.choice(whole.index.get_level_values(1), 2)
    for moment, source in zip(map(pd.Timestamp, moments), (cut_off, lambda x, _: x), strict=True):
        seen = as_of(source(tables, moment), params, spec, Asked(moment)).table.to_pandas()
        seen = seen.set_index(["case_id", "sent_at"])
        shared = seen.index.intersection(whole.index)
        assert moment in shared.get_level_values(1) and len(shared) > 5
        assert_same(seen.loc[shared], whole.loc[shared, names])


@pytest.mark.parametrize("form", ["frames", "postgres"])
def test_names_and_values_from_the_data_stay_text(form, expected, tmp_path, request):
    tables, odd = debts(), """x'); DROP TABLE cases; -- {0} \\ "%s" """.strip()
    tables["tickets"]["kind"] = tables["tickets"].kind.replace("query", odd)
    tables["customers"] = tables["customers"].rename(columns={"segment": odd})
    found = in_order(read(stored(tables, form, tmp_path, request)))
    assert_same(found, expected)
    assert found[f"tickets.{odd}.count"].max() == 2 and {*found[odd]} == {"shop", "home"}


@pytest.mark.parametrize("form", ["frames", "sqlite", "postgres"])
def test_one_long_table_is_taken_apart_by_queries(form, tmp_path, request):
    tables = debts()
    parts = [
        tables["contacts"].rename(columns={"sent_at": "moment", "channel": "what"}),
        tables["payments"].rename(columns={"paid_at": "moment"}).assign(what="payment"),
    ]
    source = stored({"log": pd.concat(parts)}, form, tmp_path, request)
    payments = {"query": "select case_id, moment, paid from log where what = 'payment';"}
    logs = read_logs(
        source,
        query="select case_id, moment, what from log where what <> 'payment'",
        tables={"payments": payments | {"time": "moment"}},
        episode="case_id",
        action="what",
        reward="payments.paid",
        ends="terminal",
    )
    first = tables["payments"].case_id.map(tables["contacts"].groupby("case_id").sent_at.min())
    earned = tables["payments"].paid[tables["payments"].paid_at >= first].sum()
    assert logs.to_pandas().reward.sum() == pytest.approx(earned)


@pytest.mark.parametrize("form", ["frames", "postgres"])
def test_a_schedule_makes_doing_nothing_a_decision_and_follows_the_wall_clock(
    form, tmp_path, request
):
    """New York's clocks go forward on 9 March."""
    tables = debts()
    contacts = tables["contacts"].sort_values("sent_at").drop_duplicates("case_id")
    tables["contacts"] = contacts = contacts[
        (contacts.case_id % 2 == 0) & (contacts.channel != "none")
    ]
    schedule = {"every": "7d", "empty_action": "none", "timezone": "America/New_York"}
    found = in_order(read(stored(tables, form, tmp_path, request), until="2025-07-01", **schedule))
    assert found.case_id.nunique() == 80 and (found.sent_at.dt.hour == 0).all()
    assert (found.channel != "none").sum() == len(contacts)
    assert (found[found.case_id % 4 > 0].groupby("case_id").size() == 5).all()
    complaints = (tables["tickets"].kind == "complaint").sum()
    total = tables["payments"].paid.sum() - contacts.cost.sum() - 40 * complaints
    assert found.reward.sum() == pytest.approx(total)


def test_episodes_with_no_decision_stand_in_the_way_of_a_verdict():
    tables = debts()
    tables["contacts"] = tables["contacts"].query("case_id % 2 == 0")
    doubt, *_ = read(tables).episodes.doubts
    assert "40 of 80 episodes have no decision" in doubt and "logs.every" in doubt


def test_what_follows_an_end_counts_until_the_follow_up_is_over(expected):
    tables = debts()
    paid = tables["payments"].merge(tables["cases"])
    after = paid.paid[paid.paid_at > paid.closed_at + DAY].sum()
    found = read(tables, follow_up="1d", until="2025-12-01").to_pandas()
    assert after > 0 and found.reward.sum() == pytest.approx(expected.reward.sum() - after)


def test_an_event_with_only_a_date_is_not_known_to_that_days_decision():
    tables = debts()
    tables["contacts"]["sent_at"] += HOUR
    tables["payments"] = tables["contacts"][["case_id"]].assign(
        paid_at=tables["contacts"].sent_at.dt.normalize(), paid=1.0 + np.arange(400) % 7
    )
    found = read(tables).to_pandas()
    assert (found[found.step == 0]["payments.count"] == 0).all()


def test_a_fact_that_is_kept_up_to_date_is_left_out():
    tables = debts(count=300)
    total = tables["payments"].groupby("case_id").paid.sum()
    tables["cases"]["collected"] = tables["cases"].case_id.map(total)
    assert "cases.collected (it counts all the paid of payments" in repr(read(tables))


def twice(tables):
    tables["customers"] = pd.concat([tables["customers"]] * 2)


def clashing(tables):
    tables["contacts"] = pd.concat(
        [tables["contacts"], tables["contacts"][:1].assign(channel="fax")]
    )


def zoned(tables):
    tables["payments"]["paid_at"] = tables["payments"].paid_at.dt.tz_localize("UTC")


def handed_over(tables):
    tables["contacts"]["agent_id"] = np.arange(len(tables["contacts"])) % 2
    tables["agents"] = pd.DataFrame({"agent_id": [0, 1], "team": ["front", "legal"]})


def all_closed(tables):
    tables["cases"]["closed_at"] = tables["cases"].opened_at + 30 * DAY


@pytest.mark.parametrize(
    ("spoil", "changes", "message"),
    [
        (twice, {}, "customers has several rows for customer_id 0"),
        (clashing, {}, "case_id 100 has two different values of channel"),
        (zoned, {}, "names no time zone, but payments.paid_at does"),
        (
            handed_over,
            {"tables": SETTINGS["tables"] | {"agents": {"key": "agent_id"}}},
            "contacts.agent_id changes within the episode",
        ),
        (all_closed, {}, "closed_at is never blank.*close_reason.*known_before"),
        (len, {"every": "28d", "empty_action": "none"}, "two different values.*Shorten logs.every"),
        (len, {"reward": "payments.payd"}, "payments.payd.*payments.paid"),
        (len, {"query": "select 1); drop table cases; select (1"}, "must be a single SELECT"),
        (len, {"query": "select * from read_csv('params.yaml')"}, "could not give"),
    ],
)
def test_what_would_give_a_wrong_timeline_is_refused_by_name(spoil, changes, message):
    spoil(tables := debts())
    with pytest.raises(ReverieError, match=message):
        read(tables, **changes)


def test_a_password_reaches_no_setting_and_no_message(request, tmp_path, monkeypatch):
    url = stored(debts(), "postgres", tmp_path, request)
    monkeypatch.delenv("PGPASSWORD")
    logs = read(url.replace("reader@", f"reader:{PASSWORD.replace(' ', '%20')}@"))
    assert "zqx" not in repr(logs) + repr(logs.episodes.reading)
    with pytest.raises(ReverieError, match="PGPASSWORD") as error:
        read(url.replace("reader@", "reader:zqxwrong@"))
    assert "zqx" not in str(error.value)


@pytest.mark.parametrize(
    ("given", "shown"),
    [
        ("postgresql://r:zq:x@zqx@host:5432/db", "postgresql://r@host:5432/db"),
        ("postgresql://r@host:5432/db?password=zqx@zqx", "postgresql://r@host:5432/db"),
        ("postgresql://host/db?sslpassword=zqx&port=1", "postgresql://host/db?port=1"),
        ("jdbc:postgresql://host/db?password=zqx", "jdbc:postgresql://host/db"),
        ("host=h dbname=s password='zqx zqx'", "host=h dbname=s"),
    ],
)
def test_a_password_is_found_in_any_form_of_address(given, shown):
    assert passwords_in(given) and without_password(given) == shown == without_password(shown)
    assert not passwords_in(shown)


@pytest.mark.parametrize("form", ["frames", "postgres"])
def test_deciding_is_not_moved_to_another_day_by_a_date_or_a_stray_time(form, tmp_path, request):
    episodes, tables = read(debts()).episodes, debts()
    now = tables["payments"].paid_at.max().normalize() + DAY + 9 * HOUR
    tables["contacts"].loc[0, ["sent_at", "channel"]] = now, "call"
    tables["tickets"]["raised_at"] = tables["tickets"].raised_at.dt.normalize()
    tables["tickets"].loc[0, "raised_at"] = now.normalize()
    params = LogsParams(**episodes.reading)
    params.tables["tickets"] = params.tables["tickets"].model_copy(update={"dates_only": True})
    source = stored(tables, form, tmp_path, request)
    for at in (None, now):
        (use,) = as_of(source, params, episodes.spec, Asked(at)).uses
        assert (use.episode, use.action, use.today) == (("100",), ("call",), at is not None)
    tables["payments"].loc[0, "paid_at"] = now + 200 * DAY
    with pytest.raises(ReverieError, match=r"long after all the others.*Set at"):
        as_of(tables, params, episodes.spec, Asked())


def test_a_column_of_the_decisions_own_row_is_needed_to_decide():
    tables = debts()
    tables["contacts"]["risk"] = np.random.default_rng(0).random(len(tables["contacts"]))
    episodes = read(tables, known_before="risk").episodes
    with pytest.raises(ReverieError, match="goes by risk"):
        as_of(tables, LogsParams(**episodes.reading), episodes.spec, Asked())


def test_a_date_that_has_been_moved_erases_no_history():
    tables = debts()
    tables["customers"]["verified_on"] = START - (1 + np.arange(30)) * DAY
    episodes, at = read(tables).episodes, START + 100 * DAY
    before = as_of(tables, LogsParams(**episodes.reading), episodes.spec, Asked(at)).table
    tables["customers"]["verified_on"] = at - DAY
    assert len(
        as_of(tables, LogsParams(**episodes.reading), episodes.spec, Asked(at)).table
    ) == len(before)


def test_postgres_own_types_are_read(postgres, expected):
    url = postgres(
        {name: pa.Table.from_pandas(table) for name, table in debts().items()},
        "ALTER TABLE payments ALTER paid TYPE numeric(12, 2)",
        "CREATE TYPE way AS ENUM ('sms', 'none', 'call')",
        "ALTER TABLE contacts ALTER channel TYPE way USING channel::way",
        "ALTER TABLE cases ALTER opened_at TYPE date",
    )
    assert_same(in_order(read(url)), expected)
