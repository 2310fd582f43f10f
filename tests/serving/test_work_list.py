"""A policy with guardrails and a capacity, from a warehouse to each way of putting it to work."""

import re
from copy import deepcopy
from dataclasses import replace
from itertools import islice

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import torch
from fastapi.testclient import TestClient

import reverie
from reverie import Policy, ReverieError
from reverie.dataset.aim import Aim
from reverie.envs.tasks.club import WEEK, warehouse
from reverie.ope.rollouts import acting_in
from reverie.policy.guardrails import Guard
from reverie.policy.live_guard import time_of
from reverie.serving.batch import _allowed_now
from reverie.serving.export import export_policy
from reverie.serving.readout import read_out
from reverie.serving.service import create_app
from reverie.serving.sources import read_source
from reverie.serving.trial import arms
from reverie.simulator.rollouts import draw_starts, unfold
from reverie.timeline.snapshot import Asked
from tests.recipes import change_auto, small

SETTINGS = {
    "tables": {
        "members": {"key": "member_id", "starts": "joined_at", "ends": "left_at"},
        "payments": {"time": "paid_at"},
        "visits": {"time": "visited_at"},
    },
    "time": "sent_at",
    "reward": "payments.amount + 20 * cost",  # so that every call pays, and only the rules stop one
    "windows": "7d",
}
GUARDRAILS = {"call": {"at_most": 2, "per": "21d", "never_when": "age >= 60"}}


@pytest.fixture(scope="module")
def tables():
    return warehouse(600, 0)


@pytest.fixture(scope="module")
def logs(tables):
    return reverie.read_logs(tables, **SETTINGS)


@pytest.fixture(scope="module")
def policy(logs, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        change_auto(patch, small(100, 100) | {"algo.name": "imagine", "algo.support_penalty": 0})
        patch.setattr("reverie.choosing.advising.RANKING_STEPS", 20_000)
        fitted = reverie.fit(logs, guardrails=GUARDRAILS, capacity={"call": 100})
        fitted.save(folder := tmp_path_factory.mktemp("policy"))
        yield Policy.load(folder)


@pytest.fixture(scope="module")
def eager(policy):
    """The same with no price, so that it calls whenever it may."""
    advantages = policy.agent.advantages.with_scarcity(0, price=0.0)
    return Policy(replace(policy.agent, advantages=advantages), provenance=policy.provenance)


@pytest.fixture(scope="module")
def rows(logs):
    """Six weekly rows of one member under 60."""
    frame = logs.to_pandas().query("age < 60")
    return frame[frame.member_id == frame.member_id[frame.step == 6].iloc[0]].head(6)


def monday(tables):
    return tables["contacts"].sent_at.max() + WEEK


def acted(policy, rows, **options):
    actions, memory = [], None
    for row in rows.to_dict("records"):
        action, memory = policy.act(row, memory, 0, **options)
        actions.append(action)
    return actions


def test_act_keeps_a_cap_by_the_rows_own_time_and_a_use_one_window_ago_no_longer_counts(
    eager, rows
):
    assert [each == "call" for each in acted(eager, rows)] == [1, 1, 0, 1, 1, 0]
    assert acted(eager, rows, at="2026-01-05").count("call") == 2
    assert "call" not in acted(eager, rows.assign(age=60)) + acted(eager, rows.assign(age=None))
    with pytest.raises(ReverieError, match=r"guardrails need the time. Pass at=.*sent_at"):
        acted(eager, rows.drop(columns="sent_at"))
    with pytest.raises(ReverieError, match="before that of the episode's last"):
        acted(eager, rows[::-1])


def test_what_was_really_taken_counts_against_the_cap(eager, rows):
    third = rows.iloc[2].to_dict()
    assert eager.act(third, eager.recall(rows[:2].assign(action="call")), 0)[0] != "call"
    memory = eager.recall(rows[:2].assign(action="call"))
    assert eager.decide([third], [memory], [0], taken=["none"]).actions == ["call"]


def test_advise_decides_as_decide_does_and_says_what_a_call_adds(eager, rows):
    decisions, advice = eager.advise(rows.assign(age=[30, 60] * 3))
    assert decisions.actions == eager.decide(rows.assign(age=[30, 60] * 3)).actions
    assert decisions.actions[::2] == ["call"] * 3 and advice.advantages[::2].max() > 50
    assert advice.reasons[1].startswith("call is not allowed")


def test_the_service_keeps_them_and_says_why(eager, rows):
    client, memory, answers = TestClient(create_app(eager)), None, []
    for row in rows.astype({"sent_at": str}).replace({np.nan: None}).to_dict("records"):
        asked = {"observation": row, "memory": memory, "reward": 0}
        answers.append(client.post("/decide", json=asked).json())
        memory = answers[-1]["memory"]
    assert [each["action"] for each in answers] == acted(eager, rows)
    assert max(each["advantage"] for each in answers) > 50
    assert answers[0]["runner_up"] in ("none", "email")
    assert answers[2]["reason"].startswith("call is not allowed: at most 2 per 21d")


@pytest.mark.slow
def test_the_export_keeps_them_and_the_price(policy, logs, tmp_path):
    export_policy(policy, tmp_path / "policy.onnx")
    session, episodes = onnxruntime.InferenceSession(tmp_path / "policy.onnx"), logs.episodes
    frame, taken = logs.to_pandas(), []
    for index in np.flatnonzero(episodes.lengths >= 6)[:12]:
        memory, actions = np.zeros((1, session.get_inputs()[1].shape[1]), np.float32), []
        for at in episodes.starts[index] + np.arange(6):
            given = {"observation": episodes.observation[at, None], "legal": np.ones((1, 3), bool)}
            given |= {"reward": np.float32([0]), "elapsed": np.float32([7]), "memory": memory}
            action, memory, _ = session.run(None, given)
            actions.append(policy.spec.actions.labels[action[0]])
        assert actions == acted(policy, frame[frame.member_id == episodes.ids[index]].head(6))
        taken += actions
    assert 0 < taken.count("call") < len(taken) / 2


def test_the_verdict_plays_it_within_them(eager, logs):
    reverie.evaluate(eager, logs)
    (worlds,) = (each.judges for each in logs._ensembles.values())
    starts = draw_starts(worlds, 20, 0)
    played = unfold(worlds, starts, acting_in(worlds, eager.agent, starts.shape[:2], 0), 0)
    calls = np.array([(action == 0).numpy() for _, action, _ in islice(played, 6)])
    assert (calls[:-2] * 1 + calls[1:-1] + calls[2:]).max() == 2
    assert not calls[:, starts[..., [x.name for x in eager.spec.features].index("age")] >= 60].any()


def test_the_work_list_fills_the_capacity_with_those_who_gain_most(policy, tables):
    ids = tables["members"].member_id[tables["members"].left_at.isna()].tolist()[::-1]
    free, work = (
        reverie.decide(policy, tables, at=monday(tables), episodes=ids, capacity={"call": most})
        for most in (1000, 30)
    )
    assert work.member_id.tolist() == ids and (work.propensity == 1).all()
    called, cut = work.action == "call", (free.action == "call") & (work.action != "call")
    assert called.sum() == 30 and free.advantage[called].min() >= free.advantage[cut].max()
    assert (work.action[cut] == free.runner_up[cut]).all()
    assert (work.reason[cut] == "call is kept for others who gain more").all()
    recent = tables["contacts"].query("action == 'call'")
    recent = recent[recent.sent_at > monday(tables) - 3 * WEEK]
    barred = [
        *recent.member_id[recent.member_id.duplicated()],
        *tables["members"].query("age >= 60").member_id,
    ]
    assert (
        free.member_id.isin(barred).any()
        and not free.member_id[free.action == "call"].isin(barred).any()
    )


def test_calls_made_earlier_in_the_day_use_up_the_capacity(policy, tables):
    now, work = monday(tables), reverie.decide(policy, tables, at=monday(tables))
    assert (work.action == "call").sum() == 100
    done = work[work.action == "call"][:70][["member_id", "action"]].assign(sent_at=now, cost=8.0)
    later = tables | {"contacts": pd.concat([tables["contacts"], done])}
    again = reverie.decide(policy, later, at=now + pd.Timedelta(hours=3))
    assert (again.action == "call").sum() == 30


def test_a_second_run_at_the_same_moment_sees_the_first_ones_calls(policy, tables):
    now = monday(tables)
    for trial in (None, "trial"):
        work = reverie.decide(policy, tables, at=now, capacity={"call": 40}, trial=trial)
        done = work[work.action == "call"][["member_id", "action"]].assign(sent_at=now, cost=8.0)
        later = tables | {"contacts": pd.concat([tables["contacts"], done])}
        again = reverie.decide(policy, later, at=now, capacity={"call": 40}, trial=trial)
        assert len(done) >= 15 and (again.action == "call").sum() <= 1


def test_another_actions_capacity_leaves_the_policys_own(policy, tables):
    work = reverie.decide(policy, tables, at=monday(tables), capacity={"email": 0})
    assert (work.action == "call").sum() == 100 and "email" not in {*work.action}
    assert reverie.decide(policy, tables, at=monday(tables), episodes=[]).empty


def test_on_a_schedule_a_cap_counts_from_when_the_action_was_really_taken(eager, tables):
    """A call on a period's last day would otherwise seem six days older."""
    member = tables["members"].query("age < 60 and left_at.isna()")[:1]
    began, day = member.joined_at.iloc[0], pd.Timedelta(days=1)
    calls = {"member_id": member.member_id.iloc[0], "action": "call", "cost": 8.0}

    def action(*days):
        contacts = pd.DataFrame(calls | {"sent_at": [began + x * day for x in days]})
        own = tables | {"members": member, "contacts": contacts}
        return reverie.decide(weekly(eager), own, at=began + 21 * day, capacity={}).action[0]

    assert action(0, 13) == "call" != action(6, 13)


def test_a_cap_in_steps_ignores_gaps_and_a_compact_date_is_a_date(eager):
    guard = Guard({"call": {"at_most": 1, "per": 3}}, eager.spec, None)
    assert guard.waited(torch.tensor([[3.0]]), torch.tensor([7.0])).item() == 2
    days = [time_of(x, None, {"date_format": "%Y%m%d"}, "day") for x in ("20260131", 20260201)]
    assert days[1] - days[0] == 1


def test_an_episode_that_has_ended_is_not_decided(policy, tables):
    ended = tables["members"].dropna().member_id.iloc[0]
    with pytest.raises(ReverieError, match=f"1 of the episodes.*The first is {ended}"):
        reverie.decide(policy, tables, at=monday(tables), episodes=[599, int(ended)])


def test_the_price_holds_demand_to_the_capacity_and_the_page_says_what_more_would_earn(
    policy, logs
):
    (scarce,) = policy.agent.scarce.values()
    assert policy.capacity == {"call": 100} and policy.prices["call"] > 0
    assert scarce.one_more == pytest.approx(160, rel=0.3)
    report = reverie.report(policy, logs, rules={"<b>": "email"})
    assert re.search(r"Room for one more would earn about 1\d\d a day", report.html)
    assert re.search(r"guardrail on call: at most 2 per 21d.* broke that \d+ times", report.html)
    assert "Trees and rules are judged with no capacity" in report.html
    assert "Rule: &lt;b&gt;" in report.html and report._repr_html_().startswith("<iframe")


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"guardrails": {"fax": {"at_most": 1, "per": "7d"}}}, "'fax' is not one of the actions"),
        ({"guardrails": {"call": {"at_most": 1}}}, "at_most: 2, per: 7d"),
        ({"guardrails": {"call": {"never_when": "debt > 0"}}}, "never_when: debt is no feature"),
        ({"guardrails": {"call": {"at_most": 1, "per": "7d"}}}, "no clock to check that by"),
        ({"capacity": {"call": 5}}, "how many decisions a day brings"),
    ],
)
def test_what_cannot_be_checked_is_refused_before_any_training(given, message, logs):
    flat = logs.to_pandas()[["member_id", "step", "age", "action", "reward", "terminated"]]
    with pytest.raises(ReverieError, match=message):
        reverie.fit(reverie.read_logs(flat, episode="member_id"), **given)


def weekly(policy):
    reading = policy.provenance.reading | {"every": "7d", "empty_action": "none"}
    return Policy(policy.agent, provenance=replace(policy.provenance, reading=reading))


def test_on_a_schedule_a_condition_is_checked_on_what_has_happened_since_the_period_began(
    eager, tables
):
    (paid,) = (x.name for x in eager.spec.features if x.name.endswith("payments.amount.sum"))
    guard = Guard({"call": {"never_when": f"{paid} > 0"}}, eager.spec, "day")
    careful = weekly(Policy(replace(eager.agent), provenance=eager.provenance))
    vars(careful.agent)["guard"] = guard
    member = tables["members"].query("left_at.isna()")[:1]
    began, day = member.joined_at.iloc[0], pd.Timedelta(days=1)
    payment = member[["member_id"]].assign(paid_at=began + 2 * day, amount=10.0)
    own = tables | {"members": member, "payments": payment, "contacts": tables["contacts"][:0]}
    before, after = (reverie.decide(careful, own, at=began + x * day, capacity={}) for x in (1, 3))
    assert before.action[0] == "call" and after.reason[0].startswith("call is not allowed")


def test_two_calls_on_one_date_are_two(eager, tables):
    member, now = tables["members"].query("age < 60 and left_at.isna()")[:1], monday(tables)
    call = member[["member_id"]].assign(action="call", cost=8.0, sent_at=(now - WEEK).normalize())

    def is_barred(calls):
        own = tables | {"members": member, "contacts": pd.concat([call] * calls)}
        logs = read_source(eager, own, eager.provenance.reading, Asked(now))
        allowed = _allowed_now(eager.agent.guard, logs, np.flatnonzero(logs.waiting))
        return not allowed[0, eager.spec.actions.index("call")]

    assert is_barred(2) and not is_barred(1)


def test_without_a_time_the_last_days_calls_are_never_taken_for_todays(policy, tables, monkeypatch):
    now = monday(tables)
    done = tables["members"].query("left_at.isna()")[["member_id"]][:100]
    done = done.assign(action="call", sent_at=now, cost=8.0)
    later = tables | {"contacts": pd.concat([tables["contacts"], done])}
    assert (reverie.decide(policy, later).action == "call").any()
    monkeypatch.setattr("time.time", (now + pd.Timedelta(hours=20)).timestamp)
    with pytest.raises(ReverieError, match=r"has used 100 of its capacity. Give the time"):
        reverie.decide(policy, later)


def test_the_day_of_a_capacity_is_that_of_the_time_given(policy, tables):
    morning = monday(tables).tz_localize("America/Los_Angeles")
    zoned = {
        name: x.assign(**{k: x[k].dt.tz_localize("UTC") for k in x.select_dtypes("datetime")})
        for name, x in tables.items()
    }
    done = tables["members"].query("left_at.isna()")[["member_id"]][:70]
    done = done.assign(action="call", sent_at=morning.tz_convert("UTC"), cost=8.0)
    zoned["contacts"] = pd.concat([zoned["contacts"], done])
    evening = reverie.decide(policy, zoned, at=morning + pd.Timedelta(hours=9))
    assert (evening.action == "call").sum() == 30


def test_with_no_ceiling_no_price_is_charged_either(policy, tables):
    advantages = policy.agent.advantages.with_scarcity(0, price=1e6)
    dear = Policy(replace(policy.agent, advantages=advantages), provenance=policy.provenance)
    lifted, ample = (
        reverie.decide(dear, tables, at=monday(tables), capacity=x) for x in ({}, {"call": 10**6})
    )
    assert (lifted.action == "call").any() and lifted.action.equals(ample.action)


@pytest.fixture(scope="module")
def tried(eager):
    """Half of 200 members get the policy's actions."""

    def manager(tables, now):
        work = reverie.decide(eager, tables, at=now, capacity={}, trial="trial")
        work = work.dropna(subset="action")
        return dict(zip(work.member_id, work.action, strict=True))

    return warehouse(200, 1, 1000, manager)


def readout(policy, tables, members=None, **options):
    reading, asked = deepcopy(policy.provenance.reading), Asked(since="2025-12-01")
    reading["tables"]["members"] |= members or {}
    logs = read_source(policy, tables, reading, asked, deciding=False)
    return read_out(policy, logs, "trial", Aim(), 10, **options)


def test_a_trial_is_refused_where_an_arm_has_a_say_in_when_its_returns_begin(eager, tried):
    assert sum(readout(eager, tried).sizes) == 200
    contacts = tried["contacts"]
    members, treated = tried["members"], arms(tried["members"].member_id) == "policy"
    sooner = members.assign(joined_at=members.joined_at - 1 * treated * pd.Timedelta(days=2))
    with pytest.raises(ReverieError, match="returns count from different moments"):
        readout(eager, tried | {"members": sooner}, enrolled=200)
    with pytest.raises(ReverieError, match="50 of the trial's episodes have no decision"):
        readout(eager, tried | {"contacts": contacts[contacts.member_id % 4 > 0]})
    assert readout(eager, tried | {"contacts": contacts[contacts.member_id > 1001]}).lost == 2


def test_with_no_starts_a_trial_goes_by_first_events_and_by_the_arms_sizes(eager, tried):
    members, contacts, unknown = tried["members"], tried["contacts"], {"starts": None}
    old = members[:40].assign(member_id=range(40), left_at=pd.NaT)
    assert readout(eager, tried | {"members": pd.concat([members, old])}, unknown).sizes[0] > 80
    ours = members[arms(members.member_id) == "policy"]
    early = ours[["member_id"]].assign(visited_at=ours.joined_at)
    with pytest.raises(ReverieError, match="returns count from different moments"):
        readout(eager, tried | {"visits": pd.concat([tried["visits"], early])}, unknown)
    fewer = contacts[~contacts.member_id.isin(ours.member_id[::2])]
    with pytest.raises(ReverieError, match="too uneven"):
        readout(eager, tried | {"contacts": fewer}, unknown)
