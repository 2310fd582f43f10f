from dataclasses import replace

import numpy as np
import pytest

from reverie.dataset.overview import feature_table, return_histogram
from reverie.dataset.privacy import CROWD, bin_edges, fences, may_name, shareable_spec
from reverie.dataset.spec import ActionPart, ContinuousActions, DiscreteActions, Feature
from tests.pipeline import make_episodes

IDENTIFIERS = [
    *("ada@example.org", "@ada", "https://example.org/u/ada", "192.0.2.17", "2001:db8::8a2e:370"),
    *("3f2b8c1e-9d4a-4e6f-b7a2-0c5d1e8f9a3b", "cus_N4f9Kq2x7Lm1", "+44 20 7946 0958"),
    *("(202) 555-0143", "078-05-1120", 4410023, "00731", "C-1042", "u123", "customer 7"),
    *("12 Elm Street", "221B Baker St", "Hauptstraße 5", "8 rue de Rivoli", "SW1A 1AA"),
]
WORDS = [
    *("city", "North East", "30% off", "offer_250", "discount_1000", "plan-2024", "2025-Q1", "v2"),
    *("18-25", "10000-20000", "4G", "B2B", "08:00", "São Paulo", "Москва", 3, 0.05, 25000, True),
]


@pytest.mark.parametrize("level", IDENTIFIERS)
def test_an_address_or_an_id_is_never_named(level):
    assert not may_name(level, 10_000)


@pytest.mark.parametrize("level", WORDS)
def test_any_other_level_is_named_once_many_episodes_share_it(level):
    assert may_name(level, CROWD)
    assert not may_name(level, CROWD - 1)


def logs_in_which_the_first_episode_stands_out():
    """It is long, so that its level fills many rows."""
    logs = make_episodes([[0] * 50] + [[0, 0]] * 30)
    return logs, logs.spread(np.r_[0, np.tile([1, 2], 15)])


def test_levels_and_actions_are_counted_by_episodes_and_not_by_rows():
    logs, codes = logs_in_which_the_first_episode_stands_out()
    labels = ("Ada Lovelace", "north", "help@example.org")
    feature = Feature(name="owner", path=(0,), kind="categorical", levels=labels)
    actions = DiscreteActions(labels=labels, combinations=[{"to": each} for each in labels])
    spec = logs.spec.model_copy(update={"features": (feature,), "actions": actions})
    observation = np.float32(codes[:, None])
    observation[[60, 61]] = [[np.nan], [3]]  # missing, and pooled
    shown = shareable_spec(replace(logs, spec=spec, observation=observation, action=codes))
    assert shown.features[0].levels == shown.actions.labels == ("#0", "north", "#2")
    assert [*map(shown.actions.label, (0, 1))] == [{"action": "#0"}, {"to": "north"}]


def test_so_are_the_choices_within_a_continuous_action():
    logs, codes = logs_in_which_the_first_episode_stands_out()
    parts = ActionPart(name="dose"), ActionPart(name="by", labels=("Ada", "day", "night"))
    actions = ContinuousActions(low=[0] * 4, high=[1] * 4, parts=parts)
    spec = logs.spec.model_copy(update={"actions": actions})
    shown = shareable_spec(replace(logs, spec=spec, action=np.eye(4)[codes + 1]))
    assert [part.labels for part in shown.actions.parts] == [(), ("#0", "day", "night")]


def test_fences_stand_around_what_many_episodes_reach():
    episode = np.repeat(np.arange(100), 20)
    values = np.where(episode == 7, 987_654, episode).astype(float)
    assert fences(values, episode) == (10 - 81, 91 + 81)
    assert fences(np.r_[np.arange(7.0), np.nan, 987_654]) == (1 - 5, 6 + 5)
    assert np.isnan(fences(values[:40], episode[:40])).all()


@pytest.mark.parametrize(
    ("values", "ends"),
    [
        (np.linspace(-1.987, 1.993, 50), (-2, 2)),
        (np.r_[np.linspace(12.3, 47.7, 50), 987_654], (10, 70)),
        (np.zeros(50), (0, 1)),
        (np.r_[987_654.0], (0, 1)),
    ],
)
def test_no_end_of_a_histogram_is_a_rows_value(values, ends):
    assert bin_edges(values, 8)[[0, -1]] == pytest.approx(ends)


def test_an_outlier_cannot_be_worked_out_from_the_overview():
    def overview(outlier):
        values = np.r_[np.arange(60.0), outlier]
        logs = make_episodes(values[:, None].tolist(), observation=values.repeat(2)[:, None])
        return feature_table(logs), return_histogram(logs)

    assert overview(987_654) == overview(5_000)
    (row,), bins = overview(60)
    assert (row["mean"], sum(each["episodes"] for each in bins)) == (30, 61)
