import numpy as np
import torch

from reverie import read_logs
from reverie.simulator.fitting import fit_worlds
from reverie.simulator.imagined_logs import imagine_logs
from reverie.simulator.noise import Noise
from tests.timeline.warehouses import SETTINGS, debts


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
