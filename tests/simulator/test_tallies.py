import numpy as np
import torch

from reverie import read_logs
from reverie.simulator.fitting import fit_worlds
from reverie.simulator.imagined_logs import imagine_logs
from reverie.simulator.noise import Noise
from reverie.simulator.worlds import NEVER
from tests.timeline.warehouses import HOUR, SETTINGS, debts


def test_the_worlds_compute_what_the_timeline_made():
    logs = read_logs(debts(count=150), **SETTINGS).episodes
    with torch.no_grad():
        imagined, _ = imagine_logs(fit_worlds(logs, 2, 5, 0), 50, 5, 0)
    column = dict(zip((x.name for x in logs.spec.features), imagined.observation.T, strict=True))
    steps, call = imagined.steps(), logs.spec.actions.index("call")
    balance = column["amount"] - column["payments.paid.sum"]
    assert abs(column["balance"] - balance)[imagined.starts[imagined.lengths > 1] + 1].max() < 0.01

    inner = steps[:-1][steps[1:] == steps[:-1] + 1]
    change = {name: values[inner + 1] - values[inner] for name, values in column.items()}
    assert (change["channel.call.count"] == (imagined.action[inner] == call)).all()
    quiet = change["payments.count"] == 0
    assert 0.2 < quiet.mean() < 0.9 and not change["payments.paid.sum"][quiet].any()
    assert abs(change["payments.days_since"] - imagined.gap[inner])[quiet].max() < 1e-4

    first = imagined.starts[imagined.lengths > 1]
    recent = (imagined.action[first] == call) & (imagined.gap[first] < 7)
    assert recent.any() and (column["channel.call.count_7d"][first + 1] == recent).all()


def test_only_the_logging_policys_model_reads_the_counts_of_past_actions():
    logs = read_logs(debts(count=150), **SETTINGS).episodes
    worlds, names = fit_worlds(logs, 1, 5, 0), [each.name for each in logs.spec.features]

    def reads(network, name):
        (inputs,) = torch.where(worlds.encoding.shown() == names.index(name))
        parts = network.sizes.split(network.weights)
        return any(parts[layer][:, inputs].any() for layer in ("gate", "candidate", "first"))

    assert reads(worlds.behaviour, "channel.call.count")
    for network in (worlds.rows, worlds.payoffs):
        assert reads(network, "payments.count") and not reads(network, "channel.call.count")


def test_one_rare_event_more_is_about_one_deviation_outside_the_support():
    tables = debts(count=400)
    tables["payments"] = tables["payments"].groupby("case_id").head(1).head(12)
    logs = read_logs(tables, **SETTINGS).episodes
    worlds, names = fit_worlds(logs, 1, 1, 0), [each.name for each in logs.spec.features]
    paid = logs.observation[logs.observation[:, names.index("payments.count")] == 1][0]
    twice = paid * [1 + (each.startswith("payments.") and "last" not in each) for each in names]
    belief = worlds.start(torch.tensor(np.array([[paid, twice]], np.float32)), Noise(0))
    once, again = worlds.novelty(belief, torch.zeros(1, 2, dtype=torch.int64))[0]
    assert 0.5 < again < once + 1.5


def instalments(count=300, blanks=0, **settings):
    """A contact often brings a part of the amount, and the third part closes the case."""
    tables = debts(count=count)
    cases, contacts = tables["cases"], tables["contacts"].sort_values("sent_at")
    paid = (
        contacts.sample(frac=0.7, random_state=0)
        .sort_values("sent_at")
        .groupby("case_id")
        .head(3)
        .merge(cases)
    )
    shares = np.random.default_rng(0).dirichlet([1, 1, 1], count)
    share = shares[paid.case_id - 100, paid.groupby("case_id").cumcount()]
    tables["payments"] = paid[["case_id"]].assign(
        paid_at=paid.sent_at + HOUR, paid=paid.amount * share
    )
    last = cases.case_id.map(
        tables["payments"].groupby("case_id").paid_at.agg(lambda x: x.shift(-2).max())
    )
    tables["cases"] = cases.assign(closed_at=last.fillna(cases.closed_at)).drop(
        columns="close_reason"
    )
    tables["contacts"] = contacts[
        ~(contacts.sent_at > contacts.case_id.map(last.set_axis(cases.case_id)))
    ]
    tables["cases"]["amount"] = cases.amount.mask(cases.index < blanks)
    return read_logs(tables, **SETTINGS | {"features": {}}, **settings).episodes


def test_an_imagined_reward_is_what_its_events_add_up_to_and_its_mean_is_unbiased():
    logs = read_logs(debts(count=150), **SETTINGS).episodes
    with torch.no_grad():
        (worlds := fit_worlds(logs, 2, 5, 0)).facts.end_odds.fill_(NEVER)
        imagined, means = imagine_logs(worlds, 2000, 3, 0)
    names, steps = [each.name for each in logs.spec.features], imagined.steps()
    inner = steps[:-1][steps[1:] == steps[:-1] + 1]
    change = dict(
        zip(names, (imagined.observation[inner + 1] - imagined.observation[inner]).T, strict=True)
    )
    cost = 7 * change["channel.call.count"] + 0.25 * change["channel.sms.count"]
    earned = change["payments.paid.sum"] - cost - 40 * change["tickets.complaint.count"]
    assert abs(imagined.reward[inner] - earned).max() < 0.01
    luck = (imagined.reward - means[:, 0])[steps]
    assert abs(luck.mean()) < 4 * luck.std() / len(luck) ** 0.5
    assert means[steps, 0].std() < 0.8 * imagined.reward[steps].std()


def test_a_debt_is_found_and_no_imagined_case_goes_on_once_it_is_paid():
    logs = instalments()
    left = [each.name for each in logs.spec.features].index("amount_left")
    with torch.no_grad():
        (worlds := fit_worlds(logs, 2, 5, 0)).facts.end_odds.fill_(NEVER)
        imagined, _ = imagine_logs(worlds, 500, 5, 0)
        assert imagined.observation[imagined.steps(), left].min() > 0
        ends = imagined.ends[imagined.terminated] - 1
        assert (imagined.reward[ends] <= imagined.observation[ends, left] + 0.01).all()
        assert np.median(imagined.reward[ends] / imagined.observation[ends, left]) > 0.8
        starts = worlds.facts.starts[:2].expand(2, -1, -1).clone()
        starts[..., left] = torch.tensor([0, -5])
        odd = worlds.forecast(worlds.start(starts, Noise(0)), torch.zeros(2, 2).long(), Noise(0))
        assert (odd.signals.abs() < 1e4).all() and not odd.end.any()
        worlds.books.debts = worlds.books.debts[:0]
        unchecked, _ = imagine_logs(worlds, 500, 5, 0)
    assert unchecked.observation[unchecked.steps(), left].min() < 0


def test_no_balance_is_made_of_an_amount_that_is_never_paid_off_or_not_wanted():
    never = read_logs(debts(count=150), **SETTINGS | {"features": {}}).episodes
    for logs in (never, instalments(ignore="amount_left"), instalments(categorical="amount")):
        assert "amount_left" not in [each.name for each in logs.spec.features]


def test_a_few_blank_amounts_leave_the_debts_known_and_the_rewards_finite():
    with torch.no_grad():
        _, means = imagine_logs(worlds := fit_worlds(instalments(blanks=9), 2, 5, 0), 500, 5, 0)
    assert len(worlds.books.debts) == 1 and np.isfinite(means).all()
