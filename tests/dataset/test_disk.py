import os
import tempfile
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from reverie import ReverieError
from reverie.dataset import columns, disk
from reverie.dataset.columns import in_chunks, join, spilled
from reverie.dataset.parquet import write_episodes
from tests.pipeline import make_episodes

FULL = Path("/dev/full")
needs_full_device = pytest.mark.skipif(not FULL.exists(), reason="needs /dev/full")


@pytest.fixture(autouse=True)
def small_memory(monkeypatch):
    monkeypatch.setattr(columns, "SPILL_BYTES", 100)


@pytest.mark.parametrize(("rows", "mapped"), [(0, False), (8, False), (9, True), (40, True)])
def test_a_column_holds_the_same_in_memory_and_on_disk(rows, mapped):
    values = np.arange(3 * rows, dtype=np.float32).reshape(3, rows).T
    for column in (in_chunks(values.__getitem__, rows, 4), spilled(values)):
        assert_array_equal(column, values, strict=True)
        assert isinstance(column.base, np.memmap) == mapped


def test_a_spill_has_no_name_that_a_kill_could_leave_behind(tmp_path, monkeypatch):
    monkeypatch.setattr(disk, "spill_folder", lambda: tmp_path)
    column = join([np.arange(100)])
    assert isinstance(column.base, np.memmap)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(("kind", "avoided"), [("tmpfs", True), ("ext4", False)])
def test_a_temporary_folder_in_memory_is_passed_over(kind, avoided, tmp_path, monkeypatch):
    device, mounts = tmp_path.stat().st_dev, tmp_path / "mountinfo"
    mounts.write_text(
        f"25 1 {os.major(device)}:{os.minor(device)} / /tmp rw shared:1 - {kind} source rw\n"
        "26 1 4095:4095 / /run rw - tmpfs tmpfs rw\n"
    )
    monkeypatch.setattr(disk, "MOUNTS", mounts)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    # It stands for a folder on another device, and is never opened.
    monkeypatch.setattr(disk, "FALLBACKS", (tmp_path / "absent", Path(os.devnull)))
    assert disk.spill_folder() == (Path(os.devnull) if avoided else tmp_path)


def test_a_saved_array_is_what_numpy_would_write(tmp_path):
    values = np.arange(6, dtype=np.float32).reshape(3, 2)
    disk.save_array(tmp_path / "ours.npy", values)
    np.save(tmp_path / "theirs.npy", values)
    assert (tmp_path / "ours.npy").read_bytes() == (tmp_path / "theirs.npy").read_bytes()


@needs_full_device
def test_a_full_temporary_folder_names_the_setting(monkeypatch):
    monkeypatch.setattr(tempfile, "TemporaryFile", lambda dir: FULL.open("r+b"))
    with pytest.raises(ReverieError, match=r"no disk space left in .*TMPDIR"):
        join([np.arange(100)])


@needs_full_device
@pytest.mark.parametrize(
    "write",
    [
        lambda path: write_episodes(path.parent, [make_episodes([[1, 2]])]),
        lambda path: disk.save_array(path, np.arange(3)),
    ],
    ids=["table", "array"],
)
def test_a_full_workspace_is_named(write, tmp_path):
    (path := tmp_path / "part-00000.parquet").symlink_to(FULL)
    with pytest.raises(ReverieError, match=f"no disk space left in {tmp_path}. Free some"):
        write(path)
