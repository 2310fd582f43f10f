"""Progress: a bar on a terminal, a few plain lines anywhere else."""

import logging
import multiprocessing
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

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


@contextmanager
def showing_progress() -> Iterator[None]:
    """Print Reverie's progress to stderr, unless the program has set up logging for itself."""
    logger, handler = logging.getLogger("reverie"), logging.StreamHandler()
    if logger.hasHandlers() or logger.level:
        yield
        return
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(logging.NOTSET)


def record(series: str, step: int, figures: Mapping[str, float]) -> None:
    """Offer a point on some curves to whoever listens to this logger, such as TensorBoard."""
    curves.info("%s at %d: %s", series, step, figures)
