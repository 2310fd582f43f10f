"""The one error that users are meant to see."""

from collections.abc import Iterable
from difflib import get_close_matches


class ReverieError(ValueError):
    """A fault in the user's settings, files or call. The message names the cause and a remedy."""


def suggestion(word: str, known: Iterable[str]) -> str:
    """A sentence that offers the known word nearest to a mistyped one, or lists them all."""
    known = list(known)
    nearest = get_close_matches(word, known, n=1)
    return f"Did you mean {nearest[0]}?" if nearest else f"Choose from: {', '.join(known)}."
