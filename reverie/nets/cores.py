"""Independent pieces of work, each on a core of its own.

Small networks gain nothing from a second thread, so cores are used by forking. A fork starts in
milliseconds with the data and the imports in place.
"""

import multiprocessing
import os
import pickle
import sys
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from functools import partial
from typing import Any

import torch

from reverie.nets.device import one_thread, prepare_device
from reverie.runtime.cluster import Cluster
from reverie.runtime.deadline import share_of_time
from reverie.runtime.errors import ReverieError

Work = Callable[[], Any]

_inherited: list[Work] = []


def side_by_side(works: Sequence[Work], cluster: Cluster | None = None) -> list[Any]:
    """Their results, which are the same wherever they were worked out.

    The first is done in this process. The others may be done on a copy of it, so only what they
    return counts.
    """
    if len(works) < 2:
        return [work() for work in works]
    first, *others = works = [partial(_on_one_thread, work) for work in works]
    if cluster is not None:
        promises = [*map(cluster.begin, others)]
        return [first(), *(promise() for promise in promises)]
    if not _may_fork():
        return in_turn(works)
    # More processes than cores: the pieces are of unknown sizes, and the system evens them out.
    count, fork = min(len(others), 2 * torch.get_num_threads()), multiprocessing.get_context("fork")
    before = set(multiprocessing.active_children())
    with ProcessPoolExecutor(count, fork, _inherit, (others,)) as pool:
        try:
            futures = [pool.submit(_do, index) for index in range(len(others))]
            return [first(), *(pickle.loads(future.result()) for future in futures)]
        except BrokenExecutor:
            raise ReverieError(
                "A process was killed, most likely for want of memory. With OMP_NUM_THREADS=1 "
                "Reverie does one thing at a time, and needs less."
            ) from None
        except BaseException:
            for child in set(multiprocessing.active_children()) - before:
                child.kill()
            raise


def in_turn(works: Sequence[Work]) -> list[Any]:
    results: list[Any] = []
    for work in works:
        with share_of_time(1 / (len(works) - len(results))):
            results.append(work())
    return results


def _may_fork() -> bool:
    """Torch cannot take gradients in a fork once it has threads for a GPU."""
    is_safe = sys.platform == "linux" and not torch.cuda.is_available()
    return is_safe and torch.get_num_threads() > 1 and not multiprocessing.current_process().daemon


def _on_one_thread(work: Work) -> Any:
    prepare_device("cpu")
    with one_thread():
        return work()


def _inherit(works: Sequence[Work]) -> None:
    def end_with_parent() -> None:
        parent = multiprocessing.parent_process()
        assert parent is not None
        parent.join()
        os._exit(1)

    _inherited[:] = works
    torch.set_num_threads(1)  # the parent's other threads are not in a fork
    threading.Thread(target=end_with_parent, daemon=True).start()


def _do(index: int) -> bytes:
    """As bytes, or torch would pass tensors through shared memory, which containers lack."""
    return pickle.dumps(_inherited[index]())
