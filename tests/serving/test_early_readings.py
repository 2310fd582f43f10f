import numpy as np
import pytest

from reverie import ReverieError
from reverie.ope.adjusting import adjusted
from reverie.serving.planning import Plan
from reverie.serving.trial import bound, measure


def ever_yes(errors, most, trials=4000):
    """With no true gain, read after every 40 episodes."""
    sizes = np.arange(40, most + 1, 40)
    steps = np.random.default_rng(0).normal(size=(trials, len(sizes)))
    scores = steps.cumsum(1) / np.sqrt(1 + np.arange(len(sizes)))
    return (scores > [*map(errors, sizes)]).any(1).mean()


@pytest.mark.parametrize("planned", [None, 1040])
def test_a_trial_that_is_read_every_week_seldom_says_a_false_yes(planned):
    assert ever_yes(lambda size: bound(size, planned), most=4000) <= 0.05
    assert ever_yes(lambda size: 1.96, most=4000) > 0.15


def test_a_planned_trial_pays_next_to_nothing_for_its_early_readings():
    assert bound(1040, planned=1040) == 2 < bound(1040) < bound(100, planned=1040)


def test_adjusting_narrows_the_interval_and_keeps_the_gain():
    rng, plain, left = np.random.default_rng(0), [], []
    for _ in range(40):
        known, arm = rng.normal(size=(400, 6)), rng.random(400) < 0.5
        returns = 3 * known[:, 0] + arm + rng.normal(size=400)
        for found, values in ((plain, returns), (left, adjusted(returns, known, arm))):
            found.append(measure(values[arm], values[~arm]))
    (_, low, high), (gain, near, far) = np.mean(plain, 0), np.mean(left, 0)
    assert gain == pytest.approx(1, abs=0.05)
    assert far - near < 0.4 * (high - low)


def test_columns_that_foresee_nothing_cost_nothing():
    rng = np.random.default_rng(0)
    returns, arm = rng.normal(size=200), np.arange(200) % 2 == 0
    assert adjusted(returns, rng.normal(size=(200, 150)), arm).std() < 1.03 * returns.std()


def test_a_plan_is_kept_by_its_name_and_replaces_no_other_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Plan(200).save("../spring")
    assert (Plan.load("../spring"), Plan.load("autumn")) == (Plan(200), None)
    assert [each.parent.name for each in tmp_path.rglob("*.json")] == ["trials"]
    Plan.file("notes").write_text('{"mine": 1}')
    with pytest.raises(ReverieError):
        Plan(200).save("notes")
    assert Plan.file("notes").read_text() == '{"mine": 1}'
