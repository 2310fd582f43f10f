"""A time limit that the training loops inside it keep to, by skipping updates.

Without one, nothing here has any effect, and no result depends on the clock.
"""

import math
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar

_deadline = ContextVar("deadline", default=math.inf)


def seconds_left() -> float:
    return max(0.0, _deadline.get() - time.monotonic())


@contextmanager
def within(seconds: float) -> Iterator[None]:
    outer = _deadline.set(min(_deadline.get(), time.monotonic() + seconds))
    try:
        yield
    finally:
        _deadline.reset(outer)


def share_of_time(share: float) -> AbstractContextManager[None]:
    """Of the time that is left."""
    return within(share * seconds_left())


class Pace:
    """For a loop that starts now, and is to end by the deadline."""

    def __init__(self) -> None:
        self._start, self._seconds = time.monotonic(), max(seconds_left(), 1e-9)

    @property
    def spent(self) -> float:
        """The share of its time that has gone."""
        return (time.monotonic() - self._start) / self._seconds

    def is_behind(self, done: float) -> bool:
        """Whether this share of the work should be over already."""
        return self.spent > done
