"""Progress: a bar on a terminal, a few plain lines anywhere else."""

import logging
import multiprocessing
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

log = logging.getLogger(__name__)
curves = logging.getLogger("reverie.curves")
curves.setLevel(logging.INFO)
curves.propagate = False

PLAIN_LINES = 4


@contextmanager
def progress(label: str, total: int, plain: bool = True) -> Iterator[Callable[[float], None]]:
    """Yield a function to call with each amount of work done. Silent above level INFO.

    Work that logs lines of its own passes `plain=False`, to have the bar alone.
    """
    if phases := _phases.get():
        yield lambda amount: phases.advance(amount / total)
        return
    owns_terminal = sys.stderr.isatty() and multiprocessing.parent_process() is None
    if log.isEnabledFor(logging.INFO) and owns_terminal:
        from rich.console import Console
        from rich.progress import Progress

        with Progress(console=Console(stderr=True), transient=True) as bar:
            task = bar.add_task(label, total=total)
            yield lambda amount: bar.advance(task, amount)
        return

    done = 0.0

    def advance(amount: float) -> None:
        nonlocal done
        before, done = done, min(done + amount, total)
        if plain and done * PLAIN_LINES // total > before * PLAIN_LINES // total:
            log.info("%s: %s of %s", label, f"{done:,.0f}", f"{total:,}")

    yield advance


class Phases:
    """One bar for a whole call. Each phase has a share of it, which the work within it fills."""

    def __init__(self, bar: Any) -> None:
        self._bar, self._end, self._each = bar, 0.0, 0.0

    def begin(self, label: str, share: float, pieces: int = 1) -> None:
        """`pieces` is about how many times `progress` will be used in this process."""
        if self._bar is None:
            return
        self._bar.update(self._end - self._bar.n if not self._bar.disable else 0)
        self._end, self._each = self._end + share, share / pieces
        self._bar.set_description_str(label)
        if self._bar.disable:
            print(f"{label}…", file=sys.stderr)

    def advance(self, share: float) -> None:
        if not self._bar.disable:
            self._bar.update(max(0, min(share * self._each, self._end - self._bar.n)))


_phases: ContextVar[Phases | None] = ContextVar("phases", default=None)


@contextmanager
def one_bar() -> Iterator[Phases]:
    """On a terminal or in a notebook; elsewhere a line for each phase. A program that has set
    Reverie's logging to INFO gets every line in its place, and one that has set it higher none."""
    if logging.getLogger("reverie").level or log.isEnabledFor(logging.INFO):
        yield Phases(None)
        return
    from tqdm import tqdm

    shown = sys.stderr.isatty() or "ipykernel" in sys.modules
    form = "{desc}: {percentage:3.0f}%|{bar}| {elapsed}"
    with tqdm(total=1, bar_format=form, leave=False, disable=not shown, mininterval=0.5) as bar:
        token = _phases.set(phases := Phases(bar))
        try:
            yield phases
        finally:
            _phases.reset(token)


def record(series: str, step: int, figures: Mapping[str, float]) -> None:
    """Offer a point on some curves to whoever listens to this logger, such as TensorBoard."""
    curves.info("%s at %d: %s", series, step, figures)
