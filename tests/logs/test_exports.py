"""Headerless files, Arrow streams, DataFrames, Stata, and limits."""

import gzip
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from reverie.logs.formats import read_batches
from reverie.logs.formats.files import frame_source
from reverie.logs.params import LogsParams
from reverie.runtime.errors import ReverieError
from tests.logs.forms import json_lines
from tests.logs.tables import panel

TABLE = panel(20).rename(columns={"unit": "episode", "n": "step"})
NUMBERED = {"episode": "c1", "step": "c2", "action": "c5", "reward": "c6"}


def assert_is_the_table(imported):
    episodes, steps = imported.episodes, imported.episodes.steps()
    assert episodes.lengths.tolist() == TABLE.groupby("episode").size().tolist()
    np.testing.assert_allclose(episodes.observation[steps], TABLE[["level", "count"]], rtol=1e-6)
    np.testing.assert_allclose(episodes.reward[steps], TABLE.reward)
    np.testing.assert_array_equal(episodes.action[steps], TABLE.action)


@pytest.mark.parametrize("delimiter", [",", "\t", " "])
def test_columns_without_a_header_are_numbered(delimiter, load, tmp_path):
    np.savetxt(tmp_path / "logs.txt", TABLE, delimiter=delimiter)
    with pytest.raises(ReverieError, match="one of: c1, c2, c3, c4, c5, c6"):
        load(tmp_path)
    assert_is_the_table(load(tmp_path, columns=NUMBERED, ends="terminal"))


def test_columns_that_are_aligned_with_spaces_are_read(load):
    assert_is_the_table(load(TABLE.to_string(index=False).encode(), ends="terminal"))


def test_a_first_row_with_words_in_it_is_no_header_if_the_settings_number_the_columns(load):
    text = TABLE.assign(episode="user " + TABLE.episode.astype(str)).to_csv(
        index=False, header=False
    )
    assert_is_the_table(load(text, columns=NUMBERED, ends="terminal"))


def test_an_arrow_stream_is_read(load, tmp_path):
    table = pa.Table.from_pandas(TABLE)
    with pa.ipc.new_stream(tmp_path / "data-00000-of-00001.arrow", table.schema) as stream:
        stream.write_table(table, max_chunksize=30)
    (tmp_path / "dataset_info.json").write_text('{"features": {}}')
    assert_is_the_table(load(tmp_path, ends="terminal"))


@pytest.mark.parametrize("scale", [0, 9])
def test_decimal_ids_that_are_equal_as_floats_stay_apart(scale, load, tmp_path):
    ids = pa.array([Decimal(10**24 + each) for each in TABLE.episode], pa.decimal128(38, scale))
    pq.write_table(pa.table(TABLE).set_column(0, "episode", ids), tmp_path / "logs.parquet")
    assert_is_the_table(load(tmp_path, ends="terminal"))


def test_images_and_rllibs_episodes_are_refused_for_what_they_are(load, tmp_path):
    np.savez(
        tmp_path / "a.npz",
        obs=np.zeros((2, 4, 84, 84, 3), np.uint8),
        actions=[0, 1],
        rewards=[0, 1],
    )
    pictures = {"obs": [b"\x89PNG\r\n"] * 2, "action": [0, 1], "reward": [0, 1]}
    pq.write_table(pa.table(pictures), tmp_path / "b.parquet")
    for name in ("a.npz", "b.parquet"):
        with pytest.raises(ReverieError, match=r"column obs.* holds images"):
            load(tmp_path / name)
    pq.write_table(pa.table({"item": [b"\xde\x00\x10"]}), tmp_path / "c.parquet")
    with pytest.raises(ReverieError, match="output_write_episodes=False"):
        load(tmp_path / "c.parquet")


DEEP = "[" * 500 + "1" + "]" * 500


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f'{{"obs": {DEEP}, "action": 0, "reward": 1}}\n', "nested deeper than the limit"),
        (f"obs,action,reward\n{DEEP},0,1\n", "nested deeper than the limit"),
        (
            json_lines({f"k{i}": 1, "action": 0, "reward": 1} for i in range(4000)),
            "distinct keys",
        ),
        ("action,reward\n0,1\n" + "\n" * 9_000_000, "blank bytes"),
    ],
    ids=["deep", "deep in a cell", "ever-new keys", "blank"],
)
def test_a_small_file_that_sprawls_is_refused(text, message, load):
    with pytest.raises(ReverieError, match=message):
        load(gzip.compress(text.encode(), 1), "logs.gz")


def test_brackets_in_text_are_not_nesting(load):
    rows = [{"note": "[[ sad :-{", "action": i % 2, "reward": i} for i in range(100)]
    assert len(load(json_lines(rows)).episodes) == 100


def test_statas_labels_name_choices_and_leave_amounts_alone(load, tmp_path):
    table = pd.DataFrame({"age": [30, 41, 99], "action": [1, 2, 1], "reward": [0, 1, 1]})
    labels = {"age": {99: "99+"}, "action": {1: "none", 2: "call"}, "reward": {0: "no", 1: "sale"}}
    table.to_stata(tmp_path / "trial.dta", write_index=False, value_labels=labels)
    episodes = load(tmp_path).episodes
    assert episodes.spec.actions.labels == ("call", "none")
    assert episodes.observation[episodes.steps(), 0].tolist() == [30, 41, 99]
    assert episodes.returns().tolist() == [0, 1, 1]


def columns_of(frame):
    (batch,) = read_batches([frame_source(frame)], LogsParams())
    return batch.columns


def test_a_dataframes_categories_stay_categories():
    frame = TABLE.assign(band=pd.cut(TABLE.level, [-9, 0, 9]), store=TABLE.step.astype("category"))
    columns = columns_of(frame)
    assert columns["band"].to_pylist() == [str(band) for band in frame.band]
    assert pa.types.is_dictionary(columns["store"].type)
    assert not pa.types.is_dictionary(columns["step"].type)
    assert frame.band.dtype.categories.dtype.name.startswith("interval")


def test_categories_of_string_views_as_polars_has_are_read(load, tmp_path):
    levels = pa.array(["a", "b"], pa.string_view())
    action = pa.DictionaryArray.from_arrays(pa.array([1, 0], pa.uint32()), levels)
    assert columns_of(pa.table({"action": action}))["action"].to_pylist() == ["b", "a"]
    table = pa.table({"action": action, "reward": [1, 2]})
    with pa.ipc.new_file(tmp_path / "logs.arrow", table.schema) as file:
        file.write(table)
    assert load(tmp_path).episodes.spec.actions.labels == ("a", "b")


@pytest.mark.parametrize(
    "logs", [TABLE.reward, TABLE.to_numpy(), None], ids=["series", "array", "none"]
)
def test_what_is_no_table_is_refused_for_what_it_is(logs):
    with pytest.raises(ReverieError, match=f"a DataFrame .* of type {type(logs).__name__}"):
        frame_source(logs)
