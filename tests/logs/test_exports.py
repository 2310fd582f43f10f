"""Headerless files, workbooks, Vowpal Wabbit, Arrow streams, Minari's metadata, and limits."""

import gzip
import json
from decimal import Decimal

import h5py
import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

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


def test_a_first_row_with_words_in_it_is_no_header_if_the_settings_number_the_columns(load):
    text = TABLE.assign(episode="user " + TABLE.episode.astype(str)).to_csv(
        index=False, header=False
    )
    assert_is_the_table(load(text, columns=NUMBERED, ends="terminal"))


def test_a_workbook_gives_the_sheets_that_hold_logs(load, tmp_path):
    with pd.ExcelWriter(tmp_path / "logs.xlsx") as book:
        pd.DataFrame({"About": ["Exported on Monday"]}).to_excel(book, sheet_name="Notes")
        TABLE[:40].to_excel(book, sheet_name="May", index=False, startrow=3, startcol=1)
        TABLE[40:].to_excel(book, sheet_name="June", index=False)
    imported = load(tmp_path, ends="terminal")
    assert_is_the_table(imported)
    assert any(line.endswith("sheet Notes is not read.") for line in imported.lines())
    book = openpyxl.load_workbook(tmp_path / "logs.xlsx")
    book["June"]["F7"] = "#DIV/0!"
    book.save(tmp_path / "logs.xlsx")
    with pytest.raises(ReverieError, match="sheet June, row 7, column reward: '#DIV/0!'"):
        load(tmp_path, ends="terminal")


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


def as_rows(episodes):
    names = [feature.name for feature in episodes.spec.features]
    return [dict(zip(names, row, strict=True)) for row in episodes.observation[episodes.steps()]]


def test_vowpal_wabbits_text_is_read_with_absent_features_as_zero(load):
    text = (
        "2:1.5:0.25 'first| age:30 new |geo:2 km:4 city=Oslo\n1:-1:0.75 | age:40 |geo city=Rome\n"
    )
    episodes = load(text, "train.dat").episodes
    assert as_rows(episodes) == [
        {"age": 30, "new": 1, "geo.km": 8, "geo.city": 0},
        {"age": 40, "new": 0, "geo.km": 0, "geo.city": 1},
    ]
    assert episodes.returns().tolist() == [-1.5, 1]
    assert episodes.propensity[episodes.steps()].tolist() == [0.25, 0.75]
    assert [episodes.spec.actions.label(a) for a in episodes.action[episodes.steps()]] == [2, 1]
    with pytest.raises(ReverieError, match="row 3: this is no whole example"):
        load(text + "1:-1 | age:40\n", "train.dat")


SHARED, OFFERED = (
    {"user": {"age": 30}},
    {"_multi": [{"a": {"topic": "news"}}, {"a": {"topic": "sport", "new": 1}}]},
)
WITH_ACTION_FEATURES = {
    "text": "shared |user age:30\n|a topic=news\n0:-1:0.25 |a topic=sport new\n\n",
    "json": json_lines(
        [
            SHARED
            | OFFERED
            | {"_labelIndex": 1, "_label_Action": 2, "_label_Cost": -1, "_label_Probability": 0.25}
        ]
    ),
    "dsjson": json_lines(
        [
            {
                "_label_cost": -1,
                "_label_probability": 0.25,
                "_label_Action": 2,
                "_labelIndex": 1,
                "a": [2, 1],
                "c": SHARED | OFFERED,
                "p": [0.25, 0.75],
            }
        ]
    ),
}


@pytest.mark.parametrize("form", WITH_ACTION_FEATURES)
def test_vowpal_wabbits_actions_with_features_are_candidates(form, load):
    episodes = load(WITH_ACTION_FEATURES[form] * 2, "logs.txt").episodes
    assert as_rows(episodes) == [{"user.age": 30}] * 2
    assert [name.split(".", 1)[1] for name in episodes.spec.actions.features] == [
        "a.new",
        "a.topic=news",
        "a.topic=sport",
    ]
    assert episodes.candidates[0].tolist() == [[0, 1, 0], [1, 0, 1]]
    assert (episodes.action[0], episodes.reward[0], episodes.propensity[0]) == (1, 1, 0.25)


def minari(folder, observations, actions, spaces, limit=9):
    with h5py.File(folder / "main_data.hdf5", "w") as file:
        columns = {
            **observations,
            **actions,
            "rewards": [1, 2],
            "terminations": [0, 1],
            "truncations": [0, 0],
        }
        for name, column in columns.items():
            file[f"episode_0/{name}"] = column
    spaces = dict(zip(("observation_space", "action_space"), spaces, strict=True))
    metadata = spaces | {"env_spec": {"max_episode_steps": limit}}
    (folder / "metadata.json").write_text(
        json.dumps({k: json.dumps(x) for k, x in metadata.items()})
    )


def test_minaris_metadata_gives_categories_actions_the_limit_and_masks(load, tmp_path):
    masks = [[1, 1, 0, 0], [0, 1, 1, 0], [1, 0, 0, 1]]
    spaces = {"type": "Discrete", "n": 500}, {"type": "Discrete", "n": 4, "start": 0}
    minari(tmp_path, {"observations": [7, 300, 12]}, {"actions": [0, 2]}, spaces)
    spec = load(tmp_path, min_level_count=5).episodes.spec
    assert (spec.features[0].levels, spec.actions.size, spec.horizon) == ((7, 12, 300), 4, 9)
    minari(
        tmp_path,
        {"observations": [7, 300, 12]},
        {"actions": [0, 2], "infos/action_mask": masks},
        spaces,
    )
    assert load(tmp_path).episodes.legal.astype(int).tolist() == masks


def test_minaris_dict_of_boxes_is_one_vector_with_its_bounds(load, tmp_path):
    boxes = {
        "turn": {"type": "Box", "low": [-9], "high": [9]},
        "push": {"type": "Box", "low": [0, 0], "high": [3, 4]},
    }
    actions = {"actions/turn": [[-5.0], [5.0]], "actions/push": [[1.0, 2.0], [2.0, 3.0]]}
    minari(
        tmp_path, {"observations": [0.5, 1, 2]}, actions, ({}, {"type": "Dict", "subspaces": boxes})
    )
    episodes = load(tmp_path).episodes
    assert episodes.spec.actions.high == (3, 4, 9)
    assert episodes.action[0].tolist() == [1, 2, -5]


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
