"""Files that other people's tools wrote. They are kept beside the repository, not in it."""

from pathlib import Path

import numpy as np
import pytest

from reverie.runtime.errors import ReverieError

LOGS = Path(__file__).parents[2] / "../shared/logs"
pytestmark = pytest.mark.skipif(not LOGS.is_dir(), reason="../shared/logs is absent")


@pytest.mark.parametrize(
    ("folder", "limit", "count", "mean_return", "time_outs", "features"),
    [
        ("acrobot-csv", 500, 30, -326.23, 13, 6),
        ("rllib-parquet", 200, 21, 197.00, 20, 4),
        ("rllib-jsonl", 200, 21, 197.00, 20, 4),
        ("reagent-jsonl", 200, 101, 157.91, 53, 4),
        ("reagent-spark", 200, 18, 17.94, 0, 4),
        ("d3rlpy-v1", 200, 4512, 22.16, 1, 4),
        ("minari-door", None, 25, 802.81, 25, 39),
        ("expert-npz", 500, 100, 495.27, 99, 4),
    ],
)
def test_only_the_time_limit_is_needed(
    folder, limit, count, mean_return, time_outs, features, load
):
    imported = load(LOGS / folder, max_steps=limit)
    episodes = imported.episodes
    assert len(episodes) == count
    assert episodes.returns().mean() == pytest.approx(mean_return, abs=0.005)
    assert (~episodes.terminated).sum() == time_outs
    assert len(episodes.spec.features) == features
    assert imported.warnings == []


def test_one_log_in_two_formats_gives_one_table(load):
    a, b = (load(LOGS / f"rllib-{form}", max_steps=200).episodes for form in ("jsonl", "parquet"))
    assert a.spec == b.spec
    for name in ("ids", "observation", "action", "reward", "propensity"):
        np.testing.assert_allclose(getattr(a, name), getattr(b, name), atol=1e-6)


@pytest.mark.parametrize("folder", ["acrobot-csv", "rllib-jsonl", "reagent-jsonl", "expert-npz"])
def test_a_time_limit_is_never_guessed(folder, load):
    with pytest.raises(ReverieError, match=r"logs\.max_steps"):
        load(LOGS / folder)


def test_pickled_observations_are_refused_with_a_remedy(load):
    with pytest.raises(ReverieError, match=r"row 1, column obs.*pickle.*output_compress_columns"):
        load(LOGS / "rllib-pickled", max_steps=200)
