"""Objects that work for this process, wherever they live."""

import logging
from collections.abc import Callable
from typing import Any, Protocol, TypeVar

from reverie.runtime.errors import ReverieError

log = logging.getLogger(__name__)

T = TypeVar("T")

RETRIES = 3

Promise = Callable[[], Any]
"""Waits for a value, and returns it."""


class WorkerLost(ReverieError):
    """A worker's process or machine died. Users see this only once the retries are used up."""

    def __init__(self) -> None:
        super().__init__(
            f"The same work lost its worker {RETRIES + 1} times. The simulator may be crashing or "
            "running out of memory: try it with cluster.address null, or read Ray's logs."
        )


class Worker(Protocol):
    def ask(self, method: str, *arguments: Any) -> Promise:
        """Calls are served in order. The promise may raise `WorkerLost`."""

    def stop(self) -> None: ...


class Host(Protocol):
    def start(self, kind: type, *arguments: Any) -> Worker:
        """Make `kind(*arguments)`."""

    def publish(self, value: Any) -> Promise:
        """A promise that is cheap to send: the value travels only to the workers that call it."""


class InProcess:
    """The host when there is no cluster. Its workers answer as they are asked."""

    def start(self, kind: type, *arguments: Any) -> Worker:
        return _Resident(kind(*arguments))

    def publish(self, value: Any) -> Promise:
        return lambda: value


class _Resident:
    def __init__(self, served: Any) -> None:
        self._served = served

    def ask(self, method: str, *arguments: Any) -> Promise:
        answer = getattr(self._served, method)(*arguments)
        return lambda: answer

    def stop(self) -> None:
        self._served.close()


def surviving(work: Callable[[], T], recover: Callable[[], None] = lambda: None) -> T:
    """Do some work, and if it loses a worker, recover and do it again."""
    for _ in range(RETRIES):
        try:
            return work()
        except WorkerLost:
            log.warning("A worker was lost, so another takes over its work.")
            recover()
    return work()
