import numpy as np
import pytest

from reverie import ReverieError
from reverie.logs.formats.files import frame_source
from reverie.serving.reading import read_fresh
from reverie.serving.readout import read_out
from reverie.serving.trial import arms, episodes_per_arm, measure
from tests.serving.conftest import customers


@pytest.mark.parametrize("power", [0.8, 0.95])
def test_trials_of_the_size_asked_for_find_the_gain_as_often_as_promised(power):
    rng, size = np.random.default_rng(0), episodes_per_arm(0.3, (1, 1.5), power)

    def found(gain):
        trials = (
            measure(gain - 0.5 + rng.exponential(1.5, size), rng.exponential(1, size))
            for _ in range(2000)
        )
        return np.mean([each.answer == "yes" for each in trials])

    assert found(0.3) == pytest.approx(power, abs=0.03)
    assert found(0) < 0.035


def test_arms_are_even_never_change_and_differ_between_trials():
    spring, autumn = (arms(range(4000), name) == "policy" for name in ("spring", "autumn"))
    assert spring.mean() == pytest.approx(0.5, abs=0.03)
    assert (spring == autumn).mean() == pytest.approx(0.5, abs=0.03)
    assert arms(["7", 7]).tolist() == [arms([7])[0]] * 2
    assert "".join(arm[0] for arm in arms(range(12))) == "cpcccpcpccpp"


def trial_logs(treated_of):
    """A call about an open ticket is worth 2, and any other call costs 1."""
    table = customers(600, seed=3)
    treated = treated_of(table.customer)
    table.loc[treated, "offer"] = np.where(table.ticket, "call", "none")[treated]
    called = table.offer == "call"
    noise = np.random.default_rng(0).normal(size=len(table))
    return table.assign(cost=1.0 * called, revenue=5 + 3 * table.ticket * called + noise), treated


def read(policy, table, name="trial"):
    logs = read_fresh([frame_source(table)], policy.provenance.reading, policy.spec, False)
    return read_out(policy, logs, name, gamma=1, horizon=6)


def test_a_trials_logs_give_the_gain_by_the_hash_or_by_a_column(policy):
    table, _ = trial_logs(lambda ids: arms(ids) == "policy")
    found = read(policy, table)
    assert found.measured.low < 6 * (1 - 0.5 / 3) < found.measured.high
    assert (sum(found.sizes), found.unfinished) == (600, 0)
    with pytest.raises(ReverieError, match="follows the policy no more than the control"):
        read(policy, table, "another name")
    table, treated = trial_logs(lambda ids: ids.str.endswith("7").to_numpy())
    found = read(policy, table.assign(policy=np.where(treated, "new", "habit")))
    assert (found.sizes, found.measured.answer) == ((60, 540), "yes")
