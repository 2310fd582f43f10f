"""An end by the clock is told from one that comes by itself, whatever the logs did near it."""

import numpy as np
import pandas as pd
import pytest
import torch

import reverie
from reverie.simulator.fitting import fit_worlds
from reverie.simulator.payoffs import Payoffs
from reverie.simulator.rollouts import draw_starts, unfold

TERM, PAYING, SALE = 40, 0.12, 0.1


def invoices(count=1500, term=TERM):
    """An invoice of 1 is paid at any step with the same chance, or sold once its term is over.
    No action matters, but staff write until the last week, and then wait."""
    rng, rows = np.random.default_rng(0), []
    for case in range(count):
        day, over = 0, False
        while not over:
            write = bool(day < TERM - 7 if rng.random() < 0.97 else rng.integers(2))
            row = {"case": case, "day": day, "days": day, "action": ["wait", "write"][write]}
            paid, day = rng.random() < PAYING, day + int(rng.integers(3, 6)) + (not write)
            over = paid or day >= term
            rows.append(row | {"reward": 1.0 if paid else SALE * over, "terminated": over})
    return reverie.read_logs(
        pd.DataFrame(rows), episode="case", time="day", time_unit="day", observation="days"
    ).episodes


@pytest.fixture(scope="module")
def worlds():
    return fit_worlds(invoices(), 2, 200, seed=0)


def test_the_chance_of_running_out_follows_each_actions_own_strides(worlds):
    rows = worlds.blank_row(torch.tensor([[10.0], [TERM - 6], [TERM - 5], [TERM - 3]]))
    chances = {
        name: worlds.deadline.chance(rows, torch.eye(2)[worlds.spec.actions.index(name)]).tolist()
        for name in ("wait", "write")
    }
    assert chances["write"] == pytest.approx([0, 0, 1 / 3, 1], abs=0.05)
    assert chances["wait"] == pytest.approx([0, 1 / 3, 2 / 3, 1], abs=0.15)


def test_a_last_letter_is_not_credited_with_what_early_ones_bring(worlds):
    write, found = worlds.spec.actions.index("write"), []
    steps = unfold(worlds, draw_starts(worlds, 300, 0), lambda b: b.age * 0 + write, 0)
    for _, (belief, _, forecast) in zip(range(12), steps, strict=False):
        found.append(torch.stack([belief.row[..., 0], forecast.signals[..., 0]]).flatten(1))
    days, reward = torch.cat(found, 1)
    assert reward[days < TERM - 7].mean() == pytest.approx(PAYING, abs=0.02)
    assert reward[days >= TERM - 3].mean() == pytest.approx(PAYING + (1 - PAYING) * SALE, abs=0.1)


def test_a_clock_that_ends_nothing_is_no_deadline():
    assert not len(fit_worlds(invoices(400, term=10**6), 2, 1, seed=0).deadline.column)


def test_the_two_kinds_of_end_are_mixed_by_their_chances():
    # The end's odds, two shares and their fixed parts, a correction, a share and its fixed part.
    outputs = torch.tensor([0.0, 5, 1, 0, 0, 0, 0.1, 0]).expand(3, -1)
    end, shares = Payoffs.of(outputs, torch.ones(3, 2), torch.tensor(0), torch.tensor([0, 0.5, 1]))
    assert end.sigmoid().tolist() == pytest.approx([0.5, 0.75, 1], abs=1e-3)
    assert shares.numpy() == pytest.approx(np.array([[5, 1], [5, 0.7], [5, 0.55]]), abs=1e-3)
