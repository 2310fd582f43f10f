"""Independent pieces of work, each on a core of its own.

Small networks gain nothing from a second thread, so cores are used through processes.
"""

import io
import logging
import math
import pickle
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from functools import partial
from typing import Any

import cloudpickle
import numpy as np
import torch

from reverie.dataset.disk import reopening
from reverie.nets.device import one_thread, prepare_device
from reverie.runtime.checkpoints import Checkpoints
from reverie.runtime.cluster import Cluster
from reverie.runtime.deadline import seconds_left, share_of_time, within
from reverie.runtime.errors import ReverieError
from reverie.runtime.processes import begin, can_start_processes, result, stop_processes

log = logging.getLogger(__name__)

Work = Callable[[], Any]

MOST_PROCESSES, MOST_BYTES = 4, 2**28


def side_by_side(works: Sequence[Work], cluster: Cluster | None = None) -> list[Any]:
    """Their results, which are the same wherever they were worked out. List the longest first.

    The first is done in this process, and the others by whichever is free. That may be on a copy,
    so only what they return counts.
    """
    if len(works) < 2:
        return [work() for work in works]
    first, *others = works = [partial(_on_one_thread, work) for work in works]
    if cluster is not None:
        promises = [*map(cluster.begin, others)]
        return [first(), *(promise() for promise in promises)]
    helpers = min(torch.get_num_threads() - 1, MOST_PROCESSES)
    if not helpers or not can_start_processes():
        return in_turn(works)
    now, share = time.monotonic(), seconds_left() / math.ceil(len(others) / helpers)
    ends = [now + share * (1 + index // helpers) for index in range(len(others))]
    try:
        futures = begin([*zip(map(_Parcel.of, others), ends, strict=True)], helpers)
    except Exception:  # a rule that holds a connection, large arrays, a system with no semaphores
        log.debug("This work is done in turn.", exc_info=True)
        stop_processes()
        return in_turn(works)
    try:
        own, taken_back = first(), {}
        for index in range(helpers, len(others)):
            if futures[index].cancel():
                with within(ends[index] - time.monotonic()):
                    taken_back[index] = others[index]()
        results = [
            taken_back[index] if index in taken_back else _there_or_here(futures[index], work)
            for index, work in enumerate(others)
        ]
    except BaseException:
        stop_processes()
        raise
    if any(not each.cancelled() and each.exception() for each in futures):
        stop_processes()  # a pool that has lost a process takes no more work
    return [own, *results]


def in_turn(works: Sequence[Work]) -> list[Any]:
    results: list[Any] = []
    for work in works:
        with share_of_time(1 / (len(works) - len(results))):
            results.append(work())
    return results


def _on_one_thread(work: Work) -> Any:
    prepare_device("cpu")
    with one_thread():
        return work()


def _there_or_here(future: Future, work: Work) -> Any:
    """A process may be killed for its memory, or fail to import a user's code. This one has it."""
    try:
        return result(future)
    except ReverieError:
        raise
    except Exception as error:
        log.info("Another process could not do its work (%r), so this one does.", error)
    return work()


def _is_spilled(tensor: torch.Tensor) -> bool:
    plain = tensor.is_cpu and tensor.dtype == torch.float32 and not tensor.requires_grad
    return plain and reopening(tensor.numpy()) is not None


class _Parcel(cloudpickle.Pickler):  # type: ignore[misc]
    """Columns that are mapped from files are shared. It refuses to copy much of anything else."""

    size = 0

    @classmethod
    def of(cls, work: Work) -> bytes:
        cls(file := io.BytesIO()).dump(work)
        return file.getvalue()

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, np.ndarray) and (reopen := reopening(value)):
            return reopen, ()
        if isinstance(value, torch.Tensor) and _is_spilled(value):
            return torch.from_numpy, (value.numpy(),)
        if isinstance(value, np.ndarray | torch.Tensor):
            self.size += value.nbytes
            if self.size > MOST_BYTES or getattr(value, "is_cuda", False):
                raise pickle.PicklingError("It is too large, or on a GPU.")
        if isinstance(value, Checkpoints):  # unlike a cluster's workers, these see the folder
            return Checkpoints, (value.folder,)
        return super().reducer_override(value)
