import os
from pathlib import Path

import pytest

from reverie.runtime.errors import ReverieError
from reverie.runtime.writing import OWN, Kind, last_whole, write, write_all, writing_folder
from tests.disks import contents, full_disk

NOTE = Kind("a note", lambda path: path.read_text().startswith("note"))


def fill(folder, replaces=(), **files):
    with writing_folder(folder, replaces) as draft:
        for name, text in files.items():
            (draft / name).write_text(text)


def texts(folder):
    return {path.name: path.read_text() for path in folder.iterdir()}


def test_a_file_replaces_only_its_own_kind_and_keeps_its_permissions(tmp_path):
    write(path := tmp_path / "new/a", "note 1", NOTE)
    path.chmod(0o600)
    write(path, "note 2", NOTE)
    assert path.stat().st_mode & 0o777 == 0o600
    with pytest.raises(ReverieError, match="exists already"):
        write(path, "note 3")
    assert texts(path.parent) == {"a": "note 2"}


def test_links_are_followed_and_stay_links(tmp_path):
    (link := tmp_path / "link").symlink_to(target := tmp_path / "target")
    target.write_text("mine")
    with pytest.raises(ReverieError, match="is not a note"):
        write(link, "note 1", NOTE)
    assert target.read_text() == "mine"
    write(link, "note 2", OWN)
    assert link.is_symlink() and target.read_text() == "note 2"


def test_folders_pipes_and_read_only_files_are_refused(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "locked").touch(0o444)
    for name, said in ((".", "is a folder"), ("pipe", "is not a file"), ("locked", "read-only")):
        with pytest.raises(ReverieError, match=said):
            write(tmp_path / name, "note", OWN)
    with pytest.raises(ReverieError, match="locked/a cannot be written"):
        write(tmp_path / "locked/a", "note")


def test_a_full_disk_changes_none_of_the_files_that_belong_together(tmp_path):
    write_all({tmp_path / "a": "old", tmp_path / "b": "old"})
    with pytest.raises(ReverieError, match="no disk space"), full_disk(10):
        write_all({tmp_path / "a": "new", tmp_path / "b": "new" * 10}, OWN)
    assert texts(tmp_path) == {"a": "old", "b": "old"}


def test_a_folder_keeps_the_files_that_are_not_its_own(tmp_path):
    fill(folder := tmp_path / "saved", a="1", b="1")
    (folder / "mine").write_text("mine")
    fill(folder, ["a", "b"], a="2", c="2")
    with pytest.raises(ReverieError, match="mine is not Reverie's"):
        fill(folder, ["a", "c"], a="3", mine="3")
    assert texts(folder) == {"a": "2", "c": "2", "mine": "mine"}


@pytest.mark.parametrize(("old", "new"), [("long" * 9, "short"), ("short", "long" * 9)])
def test_a_full_disk_leaves_a_folder_as_it_was(tmp_path, old, new):
    fill(tmp_path, a=old, b=old)
    before = contents(tmp_path)
    with pytest.raises(ReverieError, match="no disk space"), full_disk(10):
        fill(tmp_path, ["a", "b"], a=new, b=new)
    assert contents(tmp_path) == before


def test_a_folder_that_was_stopped_between_two_renames_reads_as_it_was(tmp_path, monkeypatch):
    fill(tmp_path, a="1", b="1")
    replace = Path.replace

    def stopping(self, target):
        if target.name == "b":
            raise KeyboardInterrupt
        return replace(self, target)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", stopping)
        for attempt in "23":
            with pytest.raises(KeyboardInterrupt):
                fill(tmp_path, ["a", "b"], a=attempt, b=attempt)
            assert texts(last_whole(tmp_path)) == {"a": "1", "b": "1"}
    fill(tmp_path, ["a", "b"], a="4", b="4")
    assert texts(last_whole(tmp_path)) == texts(tmp_path) == {"a": "4", "b": "4"}
