"""Which files of a folder are read, and which stop the import."""

import gzip
import shutil

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from reverie.runtime.errors import ReverieError
from tests.logs.forms import json_lines


def write(file, reward):
    """One decision, which is known by its reward."""
    file.parent.mkdir(parents=True, exist_ok=True)
    table = pd.DataFrame({"action": [reward % 2], "reward": reward})
    (table.to_parquet if file.suffix == ".parquet" else table.to_csv)(file, index=False)


@pytest.fixture
def rewards(load):
    return lambda path: load(path, max_steps=1).episodes.returns().tolist()


def test_links_are_followed_and_each_file_is_read_once(rewards, tmp_path):
    logs = tmp_path / "logs"
    for reward, name in enumerate(("logs/1.csv", "archive/2.csv", "logs/3.csv")):
        write(tmp_path / name, reward)
    links = {"2": "../archive", "again": "../archive", "0-latest.csv": "3.csv", "loop": "."}
    for name, target in links.items():
        (logs / name).symlink_to(target)
    assert rewards(logs) == [0, 1, 2]
    (logs / "march").symlink_to("../unmounted")
    with pytest.raises(ReverieError, match="march is a link to nothing"):
        rewards(logs)


def test_a_warehouses_shards_are_read_and_paperwork_is_not(rewards, tmp_path):
    for reward, name in enumerate(("000000_0", "_day=2/a.csv", "meta/ads.csv", "meta.csv")):
        write(tmp_path / name, reward)
    for name in ("meta/episodes.jsonl", "meta/info.json", "_temporary/a.csv", "meta.csv.dvc"):
        write(tmp_path / name, 9)
    assert sorted(rewards(tmp_path)) == [0, 1, 2, 3]


@pytest.mark.parametrize("copy", ["a.parquet", "a.csv.gz", "a.csv.1"])
def test_what_may_be_a_copy_is_not_counted_twice(copy, rewards, tmp_path):
    write(tmp_path / "a.csv", 1)
    write(tmp_path / copy, 1)
    with pytest.raises(ReverieError, match=rf"{copy} may be copies .* logs\.path"):
        rewards(tmp_path)


@pytest.mark.parametrize(
    ("name", "kind"),
    [("b.sav", "SPSS"), ("b.sas7bdat", "SAS"), ("b.ods", "workbook"), ("b.tar.gz", "archive")],
)
def test_a_table_that_cannot_be_read_is_not_skipped(name, kind, rewards, tmp_path):
    write(tmp_path / "a.csv", 1)
    (tmp_path / name).write_bytes(gzip.compress(b"\0"))
    with pytest.raises(ReverieError, match=rf"{name} is .*{kind}"):
        rewards(tmp_path)


def commit(table, version, *actions):
    (table / "_delta_log").mkdir(exist_ok=True)
    (table / f"_delta_log/{version:020}.json").write_text(json_lines(actions))


@pytest.fixture
def delta(tmp_path):
    """The file with the reward 1 was rewritten as that with 3."""
    table = tmp_path / "table"
    for reward, name in enumerate(("day=1/z", "day=1/y", "day=2/x y", "day=1/w")):
        write(table / f"{name}.parquet", reward)
    commit(table, 0, {"add": {"path": "day=1/z.parquet"}}, {"add": {"path": "day=1/y.parquet"}})
    commit(table, 1, {"add": {"path": "day=2/x%20y.parquet"}})
    commit(table, 2, {"add": {"path": "day=1/w.parquet"}}, {"remove": {"path": "day=1/y.parquet"}})
    return table


def test_a_delta_table_is_read_without_its_dead_files(delta, rewards):
    assert rewards(delta) == rewards(delta.parent) == [0, 2, 3]
    assert rewards(delta / "day=1") == [0, 3]


def test_a_delta_table_is_read_from_its_checkpoint(delta, rewards):
    (delta / f"_delta_log/{0:020}.json").unlink()
    with pytest.raises(ReverieError, match="Delta table whose log"):
        rewards(delta)
    added = [{"path": f"day=1/{name}.parquet"} for name in "zy"]
    checkpoint = pa.table({"add": added, "metaData": pa.nulls(2)})
    pq.write_table(checkpoint, delta / f"_delta_log/{0:020}.checkpoint.parquet")
    assert rewards(delta) == [0, 2, 3]


def test_a_delta_table_that_cannot_be_read_rightly_is_refused(delta, rewards, tmp_path):
    with pytest.raises(ReverieError, match="holds a Delta table"):
        rewards(tmp_path / shutil.make_archive(tmp_path / "table", "zip", delta))
    commit(delta, 3, {"add": {"path": "day=1/w.parquet", "deletionVector": {"cardinality": 1}}})
    with pytest.raises(ReverieError, match="Delta table with deletion vectors"):
        rewards(delta)


@pytest.mark.parametrize(
    ("record", "kind"),
    [("metadata/v2.metadata.json", "Iceberg"), (".hoodie/hoodie.properties", "Hudi")],
)
def test_other_tables_that_keep_dead_files_are_refused(record, kind, rewards, tmp_path):
    write(tmp_path / "data/a.parquet", 1)
    write(tmp_path / record, 0)
    for path in (tmp_path, tmp_path / "data"):
        with pytest.raises(ReverieError, match=f"{kind} table"):
            rewards(path)


@pytest.mark.parametrize("name", ["_feb.csv", "notes.csv", "feb.log"])
def test_a_log_under_a_name_that_is_skipped_stops_the_import(name, load, tmp_path):
    write(tmp_path / "jan.csv", 1)
    (tmp_path / name).write_text("author,remark\nAnn,exported on Monday\n")
    assert len(load(tmp_path).episodes) == 1
    write(tmp_path / name, 2)
    with pytest.raises(ReverieError, match=f"{name} has the columns of jan.csv"):
        load(tmp_path)
