"""The files that a cluster's workers are sent, since they have no checkout."""

import os
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

from reverie.runtime.errors import ReverieError

LIBRARY = Path(__file__).parents[1]
ENVIRONMENT_MARKS = {"pyvenv.cfg", "conda-meta"}


def pack(workspace: Path, patterns: Sequence[str], parcel: Path) -> None:
    """Copy this library, the workspace's Python files, and the files that the patterns match."""
    sources = {file.relative_to(workspace): file for file in _code(workspace)}
    sources |= {file.relative_to(LIBRARY.parent): file for file in _code(LIBRARY)}
    for pattern in patterns:
        inside = Path(pattern).parts and not Path(pattern).anchor and ".." not in pattern
        files = [file for file in workspace.glob(pattern) if file.is_file()] if inside else []
        if not files:
            raise ReverieError(
                f"cluster.files has {pattern!r}, which matches no file inside the workspace. "
                "Give patterns such as maps/*.xml."
            )
        sources |= {file.relative_to(workspace): file for file in files}
    for name, source in sources.items():
        (parcel / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source, parcel / name)


def _code(root: Path) -> Iterator[Path]:
    """Python files, other than those in `data`, hidden folders and Python environments."""
    for parent, folders, names in os.walk(root):
        here = Path(parent)
        if here == root / "data" or ENVIRONMENT_MARKS.intersection([*folders, *names]):
            folders.clear()
            continue
        folders[:] = [name for name in folders if not name.startswith(".")]
        yield from (file for file in here.glob("*.py") if file.is_file())
