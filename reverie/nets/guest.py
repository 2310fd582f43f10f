"""In someone else's process: a call computes as it would alone, and leaves all as it found it."""

import random
import sys
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from importlib import import_module
from typing import Any

import numpy as np
import torch
from torch.overrides import TorchFunctionMode

PRODUCTS = torch.backends.mkldnn.matmul  # type: ignore[attr-defined]


class _Float32:
    """These settings are the whole process's, so the last call to leave puts them back."""

    def __init__(self) -> None:
        self._lock, self._calls, self._undo = threading.Lock(), 0, ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            self._calls += 1
            if (dtype := torch.get_default_dtype()) != torch.float32:
                self._undo.callback(torch.set_default_dtype, dtype)
                torch.set_default_dtype(torch.float32)
            if (precision := PRODUCTS.fp32_precision) not in ("none", "ieee"):
                self._undo.callback(setattr, PRODUCTS, "fp32_precision", precision)
                PRODUCTS.fp32_precision = "ieee"

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._calls -= 1
            if not self._calls:
                self._undo.close()


_float32, _turn = _Float32(), threading.RLock()


@contextmanager
def as_guest() -> Iterator[None]:
    """For whatever users call that computes in torch. Any number of threads may be in it."""
    with _float32, np.errstate(all="warn", under="ignore"), ExitStack() as stack:
        if torch.is_inference_mode_enabled():
            stack.enter_context(torch.inference_mode(False))
        if torch.is_autocast_enabled("cpu"):
            stack.enter_context(torch.autocast("cpu", enabled=False))
        if not torch.empty(0).is_cpu:
            stack.enter_context(torch.device("cpu"))
        yield


@contextmanager
def training_as_guest() -> Iterator[None]:
    """For what also trains. Threads take turns, since torch keeps one count of its own threads."""
    from threadpoolctl import threadpool_limits

    from reverie.runtime.processes import stop_processes

    with _turn, as_guest(), torch.enable_grad(), ExitStack() as stack:
        stack.callback(_flush_denormals, sys.float_info.min / 2 == 0)
        stack.callback(stop_processes)
        # scikit-learn's threads rebuild the filters, and race each other to put them back.
        stack.enter_context(warnings.catch_warnings())
        # NumPy's threads spin as they wait, which is many times slower once every core has work.
        stack.enter_context(threadpool_limits(1, "blas"))
        _flush_denormals(True)
        yield


class Seeded(TorchFunctionMode):
    """In this thread, torch's layers start as after `torch.manual_seed`, which is left alone."""

    def __init__(self, seed: int = 0) -> None:
        super().__init__()
        self.generator = torch.Generator().manual_seed(seed)

    def __torch_function__(
        self, function: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        drawing = {"generator": self.generator} if function.__name__.endswith("uniform_") else {}
        return function(*args, **(kwargs or {}) | drawing)


def import_scikit_learn() -> None:
    """Before any call, since its import sets variables and filters, and draws from `random`."""
    state = random.getstate()
    import_module("sklearn.ensemble")
    random.setstate(state)


def _flush_denormals(wanted: bool) -> None:
    """GNU OpenMP's threads keep the mode that they started in, so they are told to end."""
    from threadpoolctl import ThreadpoolController

    torch.set_flush_denormal(wanted)
    for library in ThreadpoolController().select(prefix="libgomp").lib_controllers:
        if pause := getattr(library.dynlib, "omp_pause_resource_all", None):
            pause(1)  # omp_pause_soft
