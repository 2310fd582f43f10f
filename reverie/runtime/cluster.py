"""A running Ray cluster. Nothing else imports Ray, and this does so only once there is work."""

import logging
import os
import pickle
import socket
from collections import deque
from collections.abc import Callable, Generator, Iterable
from contextlib import ExitStack
from functools import cached_property, partial
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator

from reverie.runtime.errors import ReverieError
from reverie.runtime.installation import install_command
from reverie.runtime.settings import Count, Settings
from reverie.runtime.shipping import pack
from reverie.runtime.workers import RETRIES, Promise, Worker, WorkerLost

log = logging.getLogger(__name__)

T = TypeVar("T")

NO_REPORTS = {"RAY_USAGE_STATS_ENABLED": "0"}
KNOCK_SECONDS = 5
HTTP2_GREETING, HTTP2_SETTINGS = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n", b"\x04"


def _host_and_port(address: str) -> str:
    host, _, port = address.rpartition(":")
    if not host or "/" in host or not port.isdecimal() or int(port) >= 2**16:
        raise ValueError("it should be the host:port that `ray start --head` prints")
    return address


class ClusterParams(Settings):
    address: Annotated[str, AfterValidator(_host_and_port)] | None = None
    """host:port of a Ray cluster's head; null does all the work on this machine"""
    workers: Count | None = None
    """how many collect or evaluate at once; null is one for each of the cluster's CPUs"""
    files: tuple[str, ...] = ()
    """patterns of files that the simulator reads, sent to workers along with the code"""


class Cluster:
    """Checks the address at once, and connects when it is first used."""

    def __init__(self, params: ClusterParams) -> None:
        assert params.address is not None
        if find_spec("ray") is None:
            raise ReverieError(f"cluster.address is set, but needs `{install_command('ray')}`.")
        _knock(params.address)
        self._params, self._cleanup = params, ExitStack()

    @property
    def workers(self) -> int:
        cpus = int(self._ray.cluster_resources().get("CPU", 0))
        if not cpus:
            raise ReverieError(
                f"The cluster at {self._params.address} has no CPUs. Add a machine with "
                f"`ray start --address={self._params.address}`."
            )
        return self._params.workers or cpus

    def map(self, function: Callable[[Any], T], items: Iterable[Any]) -> Generator[T, None, None]:
        """Results in order, worked out ahead. Closing this cancels those that were not taken."""
        task = self._ray.remote(max_retries=RETRIES, scheduling_strategy="SPREAD")(_apply)
        ahead, pending = self.workers, deque[Any]()
        try:
            for item in items:
                pending.append(task.remote(function, item))
                if len(pending) >= ahead:
                    yield _fetch(pending.popleft())
            while pending:
                yield _fetch(pending.popleft())
        finally:
            for unwanted in pending:
                self._ray.cancel(unwanted, force=True)

    def begin(self, work: Callable[[], Any]) -> Promise:
        """Work and result travel as bytes, since Ray would make their arrays read-only."""
        task = self._ray.remote(max_retries=RETRIES, scheduling_strategy="SPREAD")(_perform)
        reference = task.remote(self._ray.cloudpickle.dumps(work))
        return lambda: pickle.loads(_fetch(reference))

    def start(self, kind: type, *arguments: Any) -> Worker:
        # By Ray's default an actor holds no CPU, so a cluster that has lost a machine has room.
        return _Remote(
            self._ray, self._server.options(scheduling_strategy="SPREAD").remote(kind, arguments)
        )

    def publish(self, value: Any) -> Promise:
        return partial(_fetch, self._ray.put(value))

    def close(self) -> None:
        """Disconnect, which ends this process's workers and leaves the cluster running."""
        self._cleanup.close()

    @cached_property
    def _server(self) -> Any:
        log.debug("The cluster has room for %d workers.", self.workers)
        return self._ray.remote(_Server)

    @cached_property
    def _ray(self) -> Any:
        os.environ.update(NO_REPORTS)
        import ray

        address = self._params.address
        with TemporaryDirectory() as parcel:
            pack(Path.cwd(), self._params.files, Path(parcel))
            self._cleanup.callback(ray.shutdown)
            try:
                ray.init(
                    address,
                    runtime_env={"working_dir": parcel, "env_vars": NO_REPORTS},
                    logging_level=logging.ERROR,
                )
            except (OSError, RuntimeError, ValueError, ray.exceptions.RayError) as error:
                raise ReverieError(
                    f"cluster.address {address} cannot be joined: {error} This machine must be "
                    f"one of its nodes (`ray start --address={address}`), with the same token "
                    "and the same versions of Python and Ray."
                ) from None
        log.info("Working on the cluster at %s.", address)
        return ray


class _Server:
    """Makes its object at the first call, so that a fault in doing so is not taken for a death."""

    def __init__(self, kind: type, arguments: tuple[Any, ...]) -> None:
        self._make, self._served = partial(kind, *arguments), None

    def call(self, method: str, arguments: tuple[Any, ...]) -> Any:
        if self._served is None:
            self._served = self._make()
        return getattr(self._served, method)(*arguments)


class _Remote:
    def __init__(self, ray: Any, actor: Any) -> None:
        self._ray, self._actor = ray, actor

    def ask(self, method: str, *arguments: Any) -> Promise:
        return partial(_fetch, self._actor.call.remote(method, arguments))

    def stop(self) -> None:
        self._ray.kill(self._actor)


def _apply(function: Callable[[Any], T], item: Any) -> T:
    return function(item)


def _perform(work: bytes) -> bytes:
    return pickle.dumps(pickle.loads(work)())


def _fetch(reference: Any) -> Any:
    import ray
    from ray import exceptions

    try:
        return ray.get(reference)
    except exceptions.RayTaskError as error:
        if isinstance(error.cause, ReverieError):
            raise ReverieError(f"On a worker: {error.cause}") from None
        raise
    except (
        exceptions.RayActorError,
        exceptions.WorkerCrashedError,
        exceptions.NodeDiedError,
        exceptions.ObjectLostError,
        exceptions.OutOfMemoryError,
    ) as error:
        raise WorkerLost from error


def _knock(address: str) -> None:
    """Ray retries a wrong address for minutes. Its head speaks gRPC, and so answers in HTTP/2,
    though under TLS only to those who show a certificate."""
    host, _, port = address.rpartition(":")
    try:
        with socket.create_connection((host.strip("[]"), int(port)), KNOCK_SECONDS) as door:
            if os.environ.get("RAY_USE_TLS", "").lower() in ("1", "true"):
                return
            door.sendall(HTTP2_GREETING)
            if door.recv(4, socket.MSG_WAITALL)[3:] != HTTP2_SETTINGS:
                raise OSError("something else answers there")
    except OSError as error:
        raise ReverieError(
            f"There is no Ray cluster at cluster.address {address} ({error.strerror or error}). "
            "Start one with `ray start --head`, or set cluster.address to null."
        ) from None
