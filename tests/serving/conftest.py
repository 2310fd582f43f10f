"""One small policy with a memory, and the logs that it learnt from."""

import numpy as np
import pandas as pd
import pytest

import reverie
from reverie.choosing.validation import EstimatedValidator
from reverie.policy.provenance import Provenance
from tests.pipeline import Lab, prepare
from tests.recipes import change_auto, small

SETTINGS = {"episode": "customer", "action": "offer", "reward": "revenue - cost", "ends": "timeout"}


def customers(count, seed=0):
    """A call pays where a ticket is open. The rows are in the order of the weeks."""
    rng, rows = np.random.default_rng(seed), 6 * count
    ticket, offer = rng.random(rows) < 0.5, rng.choice(["none", "mail", "call"], rows)
    usage = np.where(rng.random(rows) < 0.1, np.nan, rng.normal(size=rows).round(2))
    week = pd.Timestamp("2025-01-06") + pd.to_timedelta(7 * (np.arange(rows) // count), "D")
    return pd.DataFrame(
        {"customer": [f"c{seed}-{n % count}" for n in range(rows)], "week": week.astype(str)}
        | {"ticket": 1 * ticket, "plan": rng.choice(["basic", "plus", "pro"], rows), "usage": usage}
        | {"offer": offer, "cost": 1.0 * (offer == "call")}
        | {"revenue": (3 * ticket * (offer == "call") + rng.normal(5, 1, rows)).round(2)}
    )


@pytest.fixture(scope="session")
def saved(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        change_auto(patch, small(60, 40) | {"algo.name": "dqn", "algo.bcq_threshold": 0.1})
        policy = reverie.fit(reverie.read_logs(customers(300), **SETTINGS))
    policy.save(folder := tmp_path_factory.mktemp("policy"))
    return folder


@pytest.fixture
def policy(saved):
    return reverie.Policy.load(saved)


@pytest.fixture(scope="session")
def limited():
    """It learnt with legal actions, on single decisions that have no id."""
    table = customers(150).drop(columns=["customer", "week"])
    may_call = (table.offer == "call") | (table.index % 2 == 0)
    table["allowed"] = np.where(may_call, "call|mail|none", "mail|none")
    logs = reverie.read_logs(
        table, action="offer", reward="revenue - cost", legal="allowed", max_steps=1
    ).episodes
    place = Lab(None, logs, prepare(logs))
    agent = place.agent({"bcq_threshold": 0}, 60, validator=EstimatedValidator(place.held_out))
    return reverie.Policy(agent, provenance=Provenance.of(logs))
