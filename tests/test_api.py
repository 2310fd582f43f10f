import inspect
import itertools
import re
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import reverie
from reverie import Policy, ReverieError
from reverie.logs.keywords import FIELDS, Keywords
from reverie.reporting.results import dotted
from reverie.runtime.params import read_params
from reverie.workspace.params_file import flatten
from tests.recipes import change_auto, small
from tests.stages.workspace import ROOT, Workspace

COLUMNS = {"episode": "customer", "step": "week", "action": "offer", "reward": "profit"}
SMALL = small(100, 40, judges=6) | {"world_model.updates": 40}


def customers(count=800, seed=0):
    """A call is worth 2 where a ticket is open, and costs 1 elsewhere. The logs call at random."""
    rng, rows = np.random.default_rng(seed), 5 * count
    ticket, called = rng.random((2, rows)) < 0.5
    return pd.DataFrame(
        {"customer": np.arange(rows) // 5, "week": np.arange(rows) % 5, "open_ticket": 1.0 * ticket}
        | {"plan": rng.choice(["basic", "plus"], rows), "usage": rng.normal(size=rows)}
        | {"offer": np.where(called, "call", "none")}
        | {"profit": called * (3 * ticket - 1) + rng.normal(5, 0.5, rows)}
    )


BEST_GAIN = 0.75 * 5


@pytest.fixture(scope="module", autouse=True)
def quick():
    with pytest.MonkeyPatch.context() as patch:
        change_auto(patch, SMALL)
        yield


@pytest.fixture(scope="module")
def logs():
    return reverie.read_logs(customers(), **COLUMNS, max_steps=5)


@pytest.fixture(scope="module")
def policy(logs):
    return reverie.fit(logs, seed=0)


def test_three_calls_give_a_better_policy_and_prove_it(policy, logs, tmp_path):
    verdict = reverie.evaluate(policy, logs)
    assert verdict.answer == "yes"
    assert verdict.low < BEST_GAIN < verdict.high
    assert str(verdict).startswith("Better than the logs? Yes. The gain is ")
    policy.save(tmp_path)
    loaded = Policy.load(tmp_path)
    assert loaded.act({"open_ticket": 1, "plan": "plus", "usage": 0})[0] == "call"
    assert reverie.evaluate(loaded, logs).gain == verdict.gain


def test_a_notebook_shows_logs_a_verdict_and_the_report(policy, logs, tmp_path):
    assert "800 episodes" in logs._repr_html_() and "open_ticket" in logs._repr_html_()
    assert "<svg" in reverie.evaluate(policy, logs)._repr_html_()
    report = reverie.report(policy, logs, rules={"<b>never</b>": "none"})
    assert report._repr_html_().startswith("<iframe sandbox")
    report.save(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert "<h1>Switch" in page and "&lt;b&gt;never" in page and "<b>never" not in page


@pytest.mark.slow
def test_minutes_are_used_up_by_the_clock_and_more_of_them_never_score_worse(logs, monkeypatch):
    """The clock moves by a hundredth of a second each time that it is read."""

    def fit(minutes):
        ticks = itertools.count()
        monkeypatch.setattr(
            "reverie.runtime.deadline.time", SimpleNamespace(monotonic=lambda: next(ticks) / 100)
        )
        policy = reverie.fit(logs, minutes=minutes)
        assert next(ticks) / 100 == pytest.approx(60 * minutes, rel=0.2)
        return reverie.evaluate(policy, logs)

    hurried, unhurried = fit(0.06), fit(0.2)
    assert unhurried.answer == "yes" and unhurried.gain > hurried.gain - 0.05, unhurried


def test_rules_are_judged_on_a_frame_in_the_logs_own_terms(logs):
    frames = []

    def call_about_tickets(rows):
        frames.append(rows)
        return np.where(rows.open_ticket > 0.5, "call", "none")

    good, never = reverie.evaluate(call_about_tickets, logs), reverie.evaluate("none", logs)
    assert (good.answer, never.answer) == ("yes", "no")
    assert good.low < BEST_GAIN < good.high and never.low < -BEST_GAIN / 3 < never.high
    shown = pd.concat(frames)
    assert set(shown.plan) == {"basic", "plus"} and set(shown.open_ticket) == {0, 1}
    assert (shown.previous_action.isna() == (shown.step == 0)).all()
    assert shown.previous_reward.mean() == pytest.approx(5.5, abs=0.5)


def test_a_policy_is_never_judged_on_what_it_learnt_from(policy, logs):
    table = customers()
    learnt = table[table.customer.isin(logs.episodes.ids[logs.episodes.part == 0])]
    renumbered = learnt.assign(customer=learnt.customer + 10_000).iloc[:, ::-1]
    with pytest.raises(ReverieError, match="has learnt from every one of these episodes"):
        reverie.evaluate(policy, reverie.read_logs(renumbered, **COLUMNS, max_steps=5))
    fresh = reverie.read_logs(customers(300, seed=1).iloc[:, ::-1], **COLUMNS, max_steps=5)
    assert reverie.evaluate(policy, fresh).answer == "yes"


def test_a_frame_reads_as_its_file_does_and_is_left_as_it_was(logs, tmp_path):
    table = customers().set_index("customer")
    table.to_csv(tmp_path / "logs.csv")
    for source in (table, tmp_path / "logs.csv"):
        read = reverie.read_logs(source, **COLUMNS, max_steps=5).episodes
        assert read.observation == pytest.approx(logs.episodes.observation, nan_ok=True)
        assert (read.part == logs.episodes.part).all()
    assert table.equals(customers().set_index("customer"))
    assert "800 episodes, 4,000 steps" in repr(logs)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: reverie.read_logs(customers(9), acton="offer"), "no acton. Did you mean action"),
        (lambda: reverie.read_logs(customers(9), **COLUMNS | {"reward": "gain"}), "gain"),
        (lambda: reverie.read_logs(customers(9), max_steps=-1), "max_steps cannot be -1"),
        (lambda: reverie.read_logs(pd.DataFrame({"a": [1, "x"]})), "one type in each column"),
        (lambda: reverie.read_logs(customers(9)), "logs.columns.action is `action=`"),
        (lambda: reverie.read_logs(7), "must be a path, or a DataFrame"),
        (lambda: reverie.fit(customers(9)), "what reverie.read_logs returns"),
    ],
)
def test_a_mistake_is_named(call, message):
    with pytest.raises(ReverieError, match=message):
        call()


def test_the_stages_give_the_same_policy_and_verdict(policy, logs, tmp_path):
    workspace = Workspace.create(tmp_path)
    customers().to_parquet(tmp_path / "data/logs/logs.parquet")
    settings = {"logs": {"columns": COLUMNS, "max_steps": 5}, "env": {"id": None}}
    auto = flatten(read_params(ROOT / "presets/auto.yaml"))
    workspace.set(auto | SMALL | dotted(settings) | {"collect.source": "logs"})
    workspace.run_here()
    staged = Policy.load(tmp_path / "data/policy").agent.learner.state()
    for name, weights in policy.agent.learner.state().items():
        assert not name.endswith(".weights") or weights.equal(staged[name])
    verdict, gain = reverie.evaluate(policy, logs), workspace.metrics("evaluate")["gain"]
    assert (gain["value"], gain["ci_low"]) == pytest.approx((verdict.gain, verdict.low), rel=1e-3)


def test_a_policy_that_cannot_say_what_it_has_seen_gets_no_answer_until_vouched_for(policy):
    fresh, forgetful = (
        reverie.read_logs(customers(200, 2), **COLUMNS, max_steps=5),
        Policy(policy.agent),
    )
    withheld = reverie.evaluate(forgetful, fresh)
    assert withheld.answer == "cannot tell" and "unseen=True" in withheld.doubts[0]
    assert reverie.evaluate(forgetful, fresh, unseen=True).answer == "yes"


@pytest.mark.parametrize("name", ["read_logs", "fit", "evaluate", "report", "decide"])
def test_a_docstring_names_each_argument(name):
    call = getattr(reverie, name)
    named = re.findall(r"^    ([\w, ]+):", inspect.getdoc(call), re.MULTILINE)
    assert {*", ".join(named).split(", ")} == {*inspect.signature(call).parameters}


def test_an_editor_is_shown_every_keyword_of_read_logs():
    assert [*Keywords.__annotations__] == [*FIELDS]
