"""Other processes on this machine, from loky's pool.

They start afresh: they inherit no thread or lock, as a fork would, and never run the program's own
script, so it needs no `__main__` guard.
"""

import atexit
import gc
import logging
import multiprocessing
import os
import pickle
import signal
import sys
import threading
import time
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from logging.handlers import QueueHandler
from pathlib import Path
from queue import SimpleQueue
from typing import Any

from joblib.externals.loky import ProcessPoolExecutor

from reverie.runtime.deadline import within

log = logging.getLogger("reverie")

ONE_THREAD = {"OPENBLAS_NUM_THREADS": "1"}

_pools: dict[int, tuple[ProcessPoolExecutor, ThreadPoolExecutor]] = {}
"""By their sizes. They are kept, since a process takes a second or two to import torch."""


def can_start_processes() -> bool:
    """Not from a daemon, nor from a program that has Python built in, which would start itself."""
    is_python = Path(sys.executable or "").name.lower().startswith("python")
    return is_python and not multiprocessing.current_process().daemon


def begin(parcels: Sequence[tuple[bytes, float]], processes: int) -> list[Future]:
    """Each is a pickled function and its deadline. Until a process is free to take one up, its
    future can be cancelled: the pool would queue it out of reach, so threads hand them over."""
    if processes not in _pools:
        pool = ProcessPoolExecutor(
            processes, initializer=_settle_in, initargs=(os.getpid(),), env=ONE_THREAD
        )
        _pools[processes] = pool, ThreadPoolExecutor(processes)
    (pool, couriers), level = _pools[processes], log.getEffectiveLevel()

    def deliver(parcel: bytes, end: float) -> bytes:
        return pool.submit(_perform, parcel, end, level).result()

    return [couriers.submit(deliver, *each) for each in parcels]


def result(future: Future) -> Any:
    """What the function returned. What it logged is logged now, as this program wants it."""
    value, records = pickle.loads(future.result())
    for record in records:
        logging.getLogger(record.name).handle(record)
    return value


def stop_processes() -> None:
    while _pools:
        _, (pool, couriers) = _pools.popitem()
        couriers.shutdown(wait=False, cancel_futures=True)
        pool.shutdown(kill_workers=True)
        couriers.shutdown()


def _settle_in(parent: int) -> None:
    def end_with_parent() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent takes Ctrl-C, and stops this.
    atexit.register(gc.freeze)  # Or it spends most of a second on torch's modules as it exits.
    if os.name == "posix":
        threading.Thread(target=end_with_parent, daemon=True).start()


def _perform(parcel: bytes, end: float, level: int) -> bytes:
    """As bytes, or torch would pass tensors through shared memory, which containers lack."""
    records = SimpleQueue[logging.LogRecord]()
    log.handlers, log.propagate = [QueueHandler(records)], False
    log.setLevel(level)
    work = pickle.loads(parcel)
    with within(end - time.monotonic()):
        value = work()
    return pickle.dumps((value, [records.get() for _ in range(records.qsize())]))
