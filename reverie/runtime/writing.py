"""The one way out: every file is written beside its place, and then renamed.

A file replaces nothing but Reverie's own output of the same kind. After an error, a full disk or a
kill, what was there is still there. Links are followed, so the rules hold for what they point to.
"""

import os
import secrets
import shutil
import stat
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

from reverie.runtime.errors import ReverieError, needing_room

DRAFT, PREVIOUS = ".reverie-draft-", ".reverie-previous"


class Kind(NamedTuple):
    """A kind of output, and how to tell that an existing file is one."""

    name: str
    """As it reads after "is not", such as "a page that Reverie wrote"."""
    recognises: Callable[[Path], bool]


OWN = Kind("a file", lambda path: True)
"""For a place that only Reverie writes to, such as `metrics/`, or a file that it is editing."""


def check_place(path: Path, replaces: Kind | None = None) -> None:
    """Refuses as `writing` would, so that a command can do so before its slow work."""
    if not path.exists():
        return
    if path.is_dir():
        raise ReverieError(f"{path} is a folder. Name a file.")
    if replaces is None:
        raise ReverieError(f"{path} exists already. Move it, or name another file.")
    if not path.is_file() or not replaces.recognises(path):
        raise ReverieError(
            f"{path} exists, and is not {replaces.name}. Move it, or name another file."
        )
    if not path.stat().st_mode & stat.S_IWUSR:
        raise ReverieError(f"{path} is read-only. Make it writable, or name another file.")


@contextmanager
def writing(path: Path, replaces: Kind | None = None) -> Iterator[Path]:
    """Yields a draft to write, with the same suffix, which becomes `path` if all goes well."""
    check_place(path, replaces)
    place = Path(os.path.realpath(path))
    with _explained(path), _draft_in(place.parent, place.suffix) as draft:
        draft.touch(exist_ok=False)
        if place.exists():
            shutil.copymode(place, draft)
        yield draft
        _sync(draft)
        check_place(path, replaces)  # Writing may have taken a while.
        draft.replace(place)


def write(path: Path, content: str | bytes, replaces: Kind | None = None) -> None:
    """Text is written as UTF-8, with its line ends as they are."""
    write_all({path: content}, replaces)


def write_all(contents: Mapping[Path, str | bytes], replaces: Kind | None = None) -> None:
    """Files that belong together: none takes its place until all have been written."""
    with ExitStack() as drafts:
        for path, content in contents.items():
            draft = drafts.enter_context(writing(path, replaces))
            draft.write_bytes(content.encode() if isinstance(content, str) else content)
            _sync(draft)


@contextmanager
def writing_folder(folder: Path, replaces: Collection[str] = ()) -> Iterator[Path]:
    """Yields an empty folder, whose files then take the place of those named in `replaces`.

    The folder's other files stay. Since several files cannot be renamed at once, a copy of the old
    ones is kept until the last new one is in place. Readers find it through `last_whole`.
    """
    place = Path(os.path.realpath(folder))
    if place.exists() and not place.is_dir():
        raise ReverieError(f"{folder} is a file. Name a folder.")
    # An existing folder is never renamed: it may be a mount point, or someone's working directory.
    with _explained(folder), _draft_in(place if place.exists() else place.parent) as draft:
        draft.mkdir()
        yield draft
        written = sorted(file.name for file in draft.iterdir())
        for name in written:
            if name not in replaces and os.path.lexists(place / name):
                raise ReverieError(
                    f"{folder / name} is not Reverie's to replace. Move it, or name another folder."
                )
            _sync(draft / name)
        if not place.exists():
            draft.rename(place)
            return
        with _keeping_previous(place, replaces):
            for name in written:
                (draft / name).replace(place / name)
            for name in set(replaces).difference(written):
                (place / name).unlink(missing_ok=True)


def last_whole(folder: Path) -> Path:
    """Where to read what `writing_folder` last finished: the folder, unless a write was killed."""
    return folder / PREVIOUS if (folder / PREVIOUS).is_dir() else folder


@contextmanager
def _keeping_previous(folder: Path, names: Collection[str]) -> Iterator[None]:
    """The copy appears and disappears by a rename, so it is whole whenever it is there."""
    previous = folder / PREVIOUS
    with _draft_in(folder) as copy:
        if not previous.exists():
            copy.mkdir()
            for name in names:
                if (folder / name).exists():
                    shutil.copyfile(folder / name, copy / name)
                    _sync(copy / name)
            copy.rename(previous)
        yield
        previous.rename(copy)


@contextmanager
def _draft_in(folder: Path, suffix: str = "") -> Iterator[Path]:
    """An unused name. Whatever still has it at the end is deleted."""
    folder.mkdir(parents=True, exist_ok=True)
    draft = folder / f"{DRAFT}{secrets.token_hex(6)}{suffix}"
    try:
        yield draft
    finally:
        if draft.is_dir():
            shutil.rmtree(draft)
        else:
            draft.unlink(missing_ok=True)


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    """The system's own message would name the draft."""
    if path.parent.name.startswith(DRAFT):  # a file of a folder's draft: the folder explains it
        yield
        return
    try:
        with needing_room(path.parent, f"write {path.name} to another disk"):
            yield
    except OSError as error:
        raise ReverieError(f"{path} cannot be written: {error.strerror or error}.") from None


def _sync(path: Path) -> None:
    """Some file systems only report a full disk now, and a power cut could leave the file empty."""
    with path.open("rb+") as file:
        os.fsync(file.fileno())
