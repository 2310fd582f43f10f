from dataclasses import fields

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from reverie import ReverieError
from reverie.dataset import columns, parquet
from reverie.dataset.parquet import read_episodes, write_episodes
from reverie.dataset.split import Part, SplitParams, split
from tests.pipeline import make_episodes, random_logs, simulate


def test_a_time_out_bootstraps_and_a_terminal_does_not():
    episodes = make_episodes([[1, 1], [1]], terminated=[True, False])
    assert_allclose(episodes.discounts(0.9)[episodes.steps()], [0.9, 0, 0.9])


def test_a_time_gap_is_the_power_of_the_discount():
    episodes = make_episodes([[1, 1]], terminated=False, gap=np.float32([1, 3, 0]))
    assert_allclose(episodes.discounts(0.5, by_gap=True)[:2], [0.5, 0.125])


def test_a_last_step_is_left_out_of_backups_only_when_nothing_is_known_of_what_followed():
    episodes = make_episodes([[1], [2], [3]], [False, True, False], [True, False, False])
    assert_array_equal(episodes.reward[episodes.complete_steps()], [1, 2])
    assert_array_equal(episodes.returns(), [1, 2, 3])


def test_discounting_starts_anew_in_each_episode():
    assert_allclose(make_episodes([[1, 2], [4, 8]]).returns(0.5), [2, 8])


@pytest.mark.parametrize(
    "env_id", ["test/Counting-v0", "test/Menu-v0", "reverie/Shop-v0", "Pendulum-v1"]
)
@pytest.mark.parametrize("large", [False, True])
def test_episodes_come_back_from_parquet(env_id, large, tmp_path, monkeypatch):
    written = random_logs(simulate(env_id, max_steps=5), 300)
    if large:
        monkeypatch.setattr(parquet, "FILE_BYTES", 4000)
        monkeypatch.setattr(columns, "SPILL_BYTES", 100)
    write_episodes(tmp_path, [written])
    read = read_episodes(tmp_path)
    assert (len(list(tmp_path.iterdir())) > 1) == isinstance(read.reward.base, np.memmap) == large
    assert read.spec == written.spec
    for field in fields(written)[1:]:
        assert_array_equal(getattr(read, field.name), getattr(written, field.name), field.name)


def test_pandas_reads_a_row_for_each_step_with_the_users_labels(tmp_path):
    action = np.array([1, 0, 0, 1, 0])
    write_episodes(
        tmp_path, [make_episodes([[5, 6], [7]], [False, True], labels=("a", "b"), action=action)]
    )
    table = pd.read_parquet(tmp_path)
    assert table[
        ["episode", "step", "action", "reward", "terminated", "truncated"]
    ].values.tolist() == [
        [0, 0, "b", 5, False, False],
        [0, 1, "a", 6, False, True],
        [1, 0, "b", 7, True, False],
    ]
    assert [row.tolist() for row in table.observation] == [[0], [1], [3]]


def test_appending_logs_moves_no_episode():
    before, after = (split(np.arange(count), SplitParams()) for count in (500, 5000))
    assert_array_equal(after[:500], before)
    assert_allclose(np.bincount(after) / 5000, [0.8, 0.1, 0.1], atol=0.02)


def test_a_split_by_time_tests_on_the_newest():
    assert split(np.arange(10), SplitParams(by="time")).tolist() == [0] * 8 + [1, 2]


@pytest.mark.parametrize("count", [3, 4, 7])
def test_tiny_logs_still_fill_every_part(count):
    assert set(split(np.arange(count), SplitParams())) == set(Part)


def test_two_episodes_are_too_few_to_split():
    with pytest.raises(ReverieError, match="Too little data to split"):
        split(np.arange(2), SplitParams())
