import gzip
import json
import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from reverie.dataset.parquet import write_episodes
from reverie.dataset.rows import RowReader
from reverie.runtime.errors import ReverieError
from tests.logs import forms


@pytest.fixture
def played():
    return forms.play(np.random.default_rng(0), continuous=False)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("write", forms.WITH_FINAL + forms.WITHOUT_FINAL, ids=lambda f: f.__name__)
def test_random_episodes_come_back(write, seed, load, tmp_path, request):
    if seed > 0:
        request.getfixturevalue("small_batches")
    played = forms.play(np.random.default_rng(seed), continuous=seed % 2)
    write(played, tmp_path)

    imported = load(tmp_path, max_steps=forms.LIMIT)

    episodes = imported.episodes
    assert episodes.lengths.tolist() == [len(episode.rewards) for episode in played]
    assert episodes.terminated.tolist() == [episode.terminated for episode in played]
    assert (episodes.final_known == (write in forms.WITH_FINAL)).all()
    assert imported.warnings == []
    for start, end, episode in zip(episodes.starts, episodes.ends, played, strict=True):
        action = episodes.action[start:end]
        action = action if seed % 2 else np.take(episodes.spec.actions.labels, action)
        np.testing.assert_array_equal(action, episode.actions)
        np.testing.assert_array_equal(episodes.reward[start : end + 1], [*episode.rewards, 0])
        final = episode.observations[-1] * (write in forms.WITH_FINAL)
        expected = [*episode.observations[:-1], final]
        np.testing.assert_allclose(episodes.observation[start : end + 1], expected, rtol=1e-6)


@pytest.mark.parametrize(
    "write", [forms.csv_wide, forms.csv_shuffled, forms.csv_numpy_lists, forms.parquet]
)
def test_a_logged_row_is_served_as_it_was_imported(write, played, load, tmp_path):
    write(played, tmp_path)
    episodes = load(tmp_path).episodes
    (file,) = tmp_path.iterdir()
    table = pd.read_csv(file) if file.suffix == ".csv" else pd.read_parquet(file)

    rows = [row for _, row in table.sort_values(["episode", "step"]).iterrows()]

    served = [RowReader(episodes.spec)(row) for row in rows]
    np.testing.assert_array_equal(served, episodes.observation[episodes.steps()])


def test_reveries_own_table_is_read_as_it_is(load, tmp_path):
    original = load("city,action,reward\nOslo,wait,1\nRome,order,2\n,wait,3\n").episodes
    write_episodes(tmp_path / "collect", [replace(original, part=np.arange(3, dtype=np.int8))])

    copy = load(tmp_path / "collect").episodes

    assert copy.spec == original.spec
    assert copy.part is None
    np.testing.assert_array_equal(copy.observation, original.observation)


def test_two_datasets_that_number_episodes_alike_stay_apart(played, load, tmp_path):
    for name in ("a", "b"):
        (tmp_path / name).mkdir()
        forms.minari_hdf5(played, tmp_path / name)
    ids = load(tmp_path).episodes.ids
    assert len(set(ids)) == 2 * len(played)
    assert ids[0] == "0"


def test_minari_metadata_gives_the_action_bounds(load, tmp_path):
    forms.minari_hdf5(forms.play(np.random.default_rng(0), continuous=True), tmp_path)
    space = {"type": "Box", "low": [-20, -30], "high": [20, 30]}
    (tmp_path / "metadata.json").write_text(json.dumps({"action_space": json.dumps(space)}))
    assert load(tmp_path).episodes.spec.actions.high == (20, 30)


def test_reagent_presence_marks_missing_values(load):
    row = {"state_features": [0, 2], "action": 0, "reward": 1}
    rows = [row | {"state_features_presence": [present, True]} for present in (False, True)]
    episodes = load(forms.json_lines(rows)).episodes
    np.testing.assert_array_equal(episodes.observation[episodes.steps()], [[np.nan, 2], [0, 2]])


def test_shards_may_differ_in_order_case_and_columns(load, tmp_path):
    (tmp_path / "1.csv").write_text("price,action,reward\n2,a,1\n")
    (tmp_path / "2.csv").write_text("Reward,Action,stock,PRICE\n2,b,7,3\n")
    (tmp_path / "README.txt").write_text("Exported on Monday.")
    imported = load(tmp_path)
    observation = imported.episodes.observation[imported.episodes.steps()]
    np.testing.assert_array_equal(observation, [[2, np.nan], [3, 7]])
    assert "1 of 2 files have no column stock" in imported.warnings[0]


def test_a_stray_table_among_the_shards_is_named(load, tmp_path):
    (tmp_path / "logs.csv").write_text("price,action,reward\n2,a,1\n")
    (tmp_path / "stores.csv").write_text("store,city\n1,Oslo\n2,Rome\n")
    with pytest.raises(ReverieError, match=r"stores\.csv has no column action"):
        load(tmp_path)


@pytest.mark.parametrize(
    "write",
    [forms.jsonl, forms.parquet, forms.d4rl_hdf5, forms.npz_start_marks, forms.reagent_raw],
)
def test_a_file_cut_short_is_named(write, played, load, tmp_path):
    write(played, tmp_path)
    (file,) = tmp_path.iterdir()
    file.write_bytes(file.read_bytes()[:-40])
    with pytest.raises(ReverieError, match=rf"{file.name}.*cut short"):
        load(tmp_path)


class Trap:
    """Unpickling this would create a file."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return self.path.touch, ()


def test_pickles_are_refused_unopened(load, tmp_path):
    trap = Trap(tmp_path / "opened")
    np.savez(tmp_path / "logs.npz", obs=np.array([trap]), actions=[0], rewards=[0])
    packed = {"obs": "BCJNGGhAjgAAAAAAAABxiQAAAFKABZWDAAEA", "actions": [0], "rewards": [0]}
    files = {"a": pickle.dumps(trap), "b.gz": gzip.compress(pickle.dumps(trap))}
    for name, content in (files | {"c": json.dumps(packed)}).items():
        with pytest.raises(ReverieError, match="is a pickle"):
            load(content, name)
    with pytest.raises(ReverieError, match="column obs: this array is a pickle"):
        load(tmp_path / "logs.npz")
    assert not trap.path.exists()


def test_arrays_of_different_lengths_are_refused(load, tmp_path):
    np.savez(tmp_path / "logs.npz", obs=np.ones((4, 2)), actions=[0, 1, 0], rewards=[0, 1, 2])
    with pytest.raises(ReverieError, match="column obs: it has 4 rows, but there are 3"):
        load(tmp_path)


def test_a_feature_with_a_row_too_many_does_not_go_missing(load, tmp_path):
    np.savez(tmp_path / "logs.npz", stock=np.arange(4), actions=[0, 1, 0], rewards=[0, 1, 2])
    with pytest.raises(ReverieError, match=r"column stock: it has 4 rows.*logs\.ignore"):
        load(tmp_path)
    imported = load(tmp_path, ignore="stock")
    assert (len(imported.episodes), imported.warnings) == (3, [])


def test_an_empty_or_absent_folder_says_what_to_do(load, tmp_path):
    (tmp_path / ".gitignore").write_text("*\n")
    with pytest.raises(ReverieError, match="holds no logs"):
        load(tmp_path)
    with pytest.raises(ReverieError, match="does not exist"):
        load(tmp_path / "nowhere")


def test_files_are_left_as_they_were(played, load, tmp_path):
    def state():
        return {f: (f.read_bytes(), f.stat().st_mtime_ns) for f in tmp_path.iterdir()}

    forms.minari_hdf5(played, tmp_path)
    before = state()
    load(tmp_path)
    assert state() == before


def test_columns_that_spill_to_disk_hold_the_same(played, load, tmp_path, monkeypatch):
    forms.csv_shuffled(played, tmp_path)
    held = load(tmp_path).episodes
    monkeypatch.setattr("reverie.dataset.columns.SPILL_BYTES", 16)
    spilled = load(tmp_path).episodes
    assert isinstance(spilled.observation.base, np.memmap)
    np.testing.assert_array_equal(spilled.observation, held.observation)


@pytest.mark.parametrize("write", [forms.parquet, forms.minari_hdf5], ids=lambda f: f.__name__)
def test_a_compressed_binary_file_holds_the_same(write, played, load, tmp_path):
    write(played, tmp_path)
    plain = load(tmp_path).episodes
    for file in [*tmp_path.rglob("*.parquet"), *tmp_path.rglob("*.hdf5")]:
        file.with_name(f"{file.name}.gz").write_bytes(gzip.compress(file.read_bytes()))
        file.unlink()
    np.testing.assert_array_equal(load(tmp_path).episodes.observation, plain.observation)
