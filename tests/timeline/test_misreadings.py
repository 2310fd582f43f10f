"""Tables that would give a wrong timeline, or give something away, if they were read naively."""

import re
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

import reverie
from reverie import ReverieError
from reverie.logs.params import LogsParams
from reverie.timeline.importing import as_of
from reverie.timeline.snapshot import Asked
from tests.timeline.test_timeline import in_order, read
from tests.timeline.warehouses import DAY, HOUR, START, debts, stored


def today(tables, logs):
    return as_of(tables, LogsParams(**logs.episodes.reading), logs.episodes.spec, Asked())


def test_episodes_that_are_yet_to_start_do_not_move_the_present():
    tables = debts()
    logs, cases = read(tables), tables["cases"]
    planned = cases.head(40).assign(closed_at=pd.NaT, close_reason=None)
    planned = planned.assign(case_id=900 + np.arange(40), opened_at=START + np.r_[95:135] * DAY)
    more = tables | {"cases": pd.concat([cases, planned], ignore_index=True)}
    assert len({re.search("cut-off.*", repr(each))[0] for each in (logs, read(more))}) == 1
    assert today(more, logs).params.until == today(tables, logs).params.until


def test_a_stray_time_does_not_close_a_follow_up():
    tables = debts()
    tables["tickets"].loc[0, "raised_at"] += 365 * DAY
    with pytest.raises(ReverieError, match="long after all the others"):
        read(tables, follow_up="30d")


@pytest.mark.parametrize("form", ["frames", "postgres"])
@pytest.mark.parametrize("thanks", [False, True])
def test_a_call_with_no_hour_is_not_credited_with_that_mornings_payment(
    thanks, form, tmp_path, request
):
    tables = debts()
    contacts = tables["contacts"].assign(sent_at=lambda x: x.sent_at.dt.normalize())
    tables["contacts"] = contacts = contacts.drop_duplicates(["case_id", "sent_at"])
    if thanks:
        calls = contacts[contacts.channel == "call"]
        paid = {"case_id": calls.case_id, "paid_at": calls.sent_at + 9 * HOUR, "paid": 5.0}
        tables["payments"] = pd.concat([tables["payments"], pd.DataFrame(paid)], ignore_index=True)
    doubts = read(stored(tables, form, tmp_path, request)).episodes.doubts
    assert any("many payments on their own day" in each for each in doubts) == thanks


def test_a_kind_that_is_private_or_rare_names_no_feature():
    tables = debts()
    tables["tickets"]["kind"] = tables["tickets"].kind.replace("query", "ann@example.org")
    tables["tickets"].loc[0, "kind"] = "Mrs Wu's lawsuit"
    logs = read(tables)
    said = repr(logs) + logs.episodes.spec.model_dump_json()
    assert "tickets.complaint.count" in said and "ann@" not in said and "lawsuit" not in said


@pytest.mark.parametrize("reward", ["cases.amount * payments.count", "scores.score - cost"])
def test_a_fact_that_cannot_be_meant_as_one_last_payment_is_refused(reward):
    with pytest.raises(ReverieError, match="counted only once"):
        read(debts(), reward=reward, features={})


def test_a_fact_is_a_rate_by_its_own_name_and_a_last_payment_by_its_tables():
    tables = debts()
    counts, rated, once = (
        in_order(read(tables, reward=each, features={}))
        for each in ("payments.count", "amount * payments.count", "cases.amount + payments.count")
    )
    assert rated.reward.tolist() == (counts.amount * counts.reward).tolist()
    assert once.reward.tolist() == (counts.amount * counts.terminated + counts.reward).tolist()


@pytest.mark.parametrize("form", ["parquet", "postgres"])
@pytest.mark.parametrize(("first", "step"), [(10**17, "1"), (1000, "0.125")])
def test_decimal_ids_keep_every_digit(first, step, form, tmp_path, request):
    tables = debts()
    for table in (x for x in tables.values() if "case_id" in x):
        table["case_id"] = [first + Decimal(step) * each for each in table.case_id.tolist()]
    found = read(stored(tables, form, tmp_path, request)).to_pandas().case_id
    assert {Decimal(str(each)) for each in found} == {*tables["cases"].case_id}


def test_an_amount_that_has_become_text_is_not_taken_for_nothing():
    tables = debts()
    tables["tickets"]["refund"] = 2.0
    logs = read(tables, reward="payments.paid - tickets.refund", ignore="refund")
    tables["tickets"]["refund"] = "two"
    with pytest.raises(ReverieError, match=r"needs numbers in tickets\.refund"):
        today(tables, logs)


@pytest.mark.parametrize("lost", [lambda x: x.assign(paid=np.nan), lambda x: x.head(0)])
def test_payments_that_an_export_lost_are_not_taken_for_none(lost):
    tables = debts()
    with pytest.raises(ReverieError, match=r"No row of payments has a value for payments\.paid"):
        read(tables | {"payments": lost(tables["payments"])})


def test_a_formula_finds_its_columns_in_any_letter_case():
    tables = debts()
    shouted = {name: tables[name].rename(columns=str.upper) for name in ("cases", "payments")}
    assert read(tables | shouted).to_pandas().balance.equals(read(tables).to_pandas().balance)


def test_two_actions_on_one_numbered_day_are_two_uses():
    rows = pd.DataFrame({"id": np.arange(300) // 3, "day": np.arange(300) % 3, "reward": 1.0})
    tables = {"calls": rows.assign(action=np.resize(["call", "none"], 300))}
    settings = {"episode": "id", "time": "day", "time_unit": "day", "tables": {"calls": {}}}
    episodes = reverie.read_logs(tables, max_steps=3, **settings).episodes
    twice = {"calls": tables["calls"].iloc[[2, 2]]}
    assert (
        len(as_of(twice, LogsParams(**episodes.reading), episodes.spec, Asked(3, span=7)).uses) == 2
    )


def test_a_space_after_a_facts_name_changes_nothing():
    tables = debts()
    padded = tables | {"customers": tables["customers"].rename(columns={"segment": "segment "})}
    assert read(padded).to_pandas().equals(read(tables).to_pandas())


@pytest.mark.parametrize(("offers", "doubted"), [(1, True), (4, True), (52, False)])
def test_offers_to_those_who_left_are_not_taken_for_all_offers(offers, doubted):
    """Each subscriber gets so many weekly offers. The last of one who stays has no reward yet."""
    rng, end = np.random.default_rng(0), START + 365 * DAY
    began = pd.Series(START + rng.integers(365, size=400) * DAY)
    left = began + rng.integers(1, 500, len(began)) * DAY
    people = pd.DataFrame({"id": began.index, "began": began, "left": left.where(left < end)})
    sent = people.merge(pd.DataFrame({"week": range(offers)}), how="cross")
    sent = sent.assign(sent_at=sent.began + sent.week * 7 * DAY)
    sent = sent.loc[sent.sent_at < sent.left.fillna(end), ["id", "sent_at"]]
    tables = {
        "people": people,
        "offers": sent.assign(offer=rng.choice(["gift", "none"], len(sent))),
        "payments": sent.assign(sent_at=sent.sent_at + HOUR, paid=rng.random(len(sent))),
    }

    def doubts(bounds, **settings):
        roles = {
            "people": {"key": "id", "starts": "began"} | bounds,
            "payments": {"time": "sent_at"},
        }
        columns = {"episode": "id", "time": "sent_at", "action": "offer", "reward": "payments.paid"}
        return reverie.read_logs(tables, tables=roles, **columns, **settings).episodes.doubts

    assert any("lean towards an end" in each for each in doubts({"ends": "left"})) == doubted
    assert not doubts({}, follow_up="30d", ends="terminal", ignore=["left"])


def test_an_episode_under_way_is_decided_though_a_date_among_its_facts_has_moved_ahead():
    tables = debts()
    tables["customers"]["checked_on"] = START - np.arange(1, 31) * DAY
    logs = read(tables)
    usual = today(tables, logs).table
    tables["customers"].loc[::2, "checked_on"] += 400 * DAY
    assert "days_since_checked_on" in usual.column_names
    assert today(tables, logs).table["case_id"] == usual["case_id"]
