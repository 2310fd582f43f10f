"""Which episodes a policy has seen, when its logs come back changed."""

import numpy as np
import pandas as pd
import pytest

import reverie
from reverie.dataset.split import Part
from reverie.policy.provenance import Provenance


def table(seed=0, rows=1000, kind="amounts"):
    rng = np.random.default_rng(seed)
    columns = {"plan": rng.choice(["a", "b", "c"], rows), "visits": rng.integers(9, size=rows)}
    if kind != "few values":
        columns["usage"] = np.where(rng.random(rows) < 0.3, np.nan, rng.normal(size=rows))
        columns["age"] = rng.normal(size=rows)
    reward = rng.normal(size=rows) if kind == "amounts" else rng.integers(2, size=rows)
    return pd.DataFrame(columns | {"action": rng.integers(2, size=rows), "reward": reward})


def read(rows):
    return reverie.read_logs(rows.reset_index(drop=True), max_steps=1).episodes


def named(rows, prefix="c"):
    return rows.assign(episode=[f"{prefix}{number}" for number in rows.index])


def seen_again(first, change):
    """What the provenance says of the changed rows, and the truth, in the order that they read."""
    logs, later = read(first), read(changed := change(first))
    if "episode" in first:
        truth = np.isin(later.ids, logs.ids[logs.part != Part.TEST])
    else:
        truth = np.isin(changed.index, first.index[logs.part != Part.TEST])
    return Provenance.of(logs).has_seen(later), truth


def shuffled(rows):
    return rows.sample(frac=1, random_state=0)


def filled(rows):
    return rows.fillna(0)


def grown(rows):
    more = table(1, 500, "few values").set_index(np.arange(1000, 1500))
    return pd.concat([rows, named(more) if "episode" in rows else more])


@pytest.mark.parametrize(
    ("first", "change"),
    [
        (table(), shuffled),
        (table(), lambda rows: shuffled(filled(rows))),
        (table(), lambda rows: shuffled(rows.round({"usage": 2, "age": 2}))),
        (table(kind="clicks"), filled),
        (table(kind="few values"), grown),
        (named(table(kind="few values")), lambda rows: shuffled(grown(rows))),
        (named(table(kind="clicks")), lambda rows: shuffled(filled(rows))[:400]),
    ],
)
def test_its_own_episodes_are_found_again(first, change):
    seen, truth = seen_again(first, change)
    assert seen.tolist() == truth.tolist()


@pytest.mark.parametrize(
    ("first", "change"),
    [
        (table(kind="few values"), shuffled),
        (table(kind="few values"), lambda _: table(1, kind="few values")),
        (table(kind="clicks"), lambda rows: shuffled(filled(rows))),
    ],
)
def test_it_says_when_it_cannot_know(first, change):
    assert seen_again(first, change)[0] is None


@pytest.mark.parametrize(
    ("first", "fresh"),
    [
        (table(), table(1)),
        (table(kind="clicks"), table(1, kind="clicks")),
        (named(table(kind="few values")), named(table(1, kind="few values"), "d")),
    ],
)
def test_new_episodes_are_new_though_their_numbers_or_values_recur(first, fresh):
    assert not Provenance.of(read(first)).has_seen(read(fresh)).any()
