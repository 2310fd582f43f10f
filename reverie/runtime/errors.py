"""The one error that users are meant to see."""

import errno
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from pathlib import Path


class ReverieError(ValueError):
    """A fault in the user's settings, files or call. The message names the cause and a remedy."""


def suggestion(word: str, known: Iterable[str]) -> str:
    """A sentence that offers the known word nearest to a mistyped one, or lists them all."""
    known = list(known)
    nearest = get_close_matches(word, known, n=1)
    return f"Did you mean {nearest[0]}?" if nearest else f"Choose from: {', '.join(known)}."


@contextmanager
def needing_room(
    folder: Path, remedy: str = "move the workspace to a larger disk"
) -> Iterator[None]:
    """Explains a full disk."""
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        raise ReverieError(
            f"There is no disk space left in {folder.absolute()}. Free some, or {remedy}."
        ) from None
