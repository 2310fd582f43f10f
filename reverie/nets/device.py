"""Where torch computes."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Literal

import numpy as np
import torch

from reverie.runtime.errors import ReverieError

DeviceName = Literal["cpu", "cuda", "auto"]

CPU = torch.device("cpu")
LARGEST_REUSED = 2**25 - 2**16


def prepare_device(name: DeviceName) -> torch.device:
    """The named device, with this process set up to train on it."""
    # The moments of a dead unit decay into denormal numbers, on which a CPU is very slow.
    torch.set_flush_denormal(True)
    # Once it has freed a block this large, glibc reuses smaller ones: see mallopt(3). Until then
    # it maps each temporary afresh, and page faults take a third of an imagined episode's time.
    np.empty(LARGEST_REUSED, np.uint8)
    if name != "cpu" and torch.cuda.is_available():
        return torch.device("cuda")
    if name == "cuda":
        raise ReverieError(
            "device is cuda, but torch finds no GPU. Install a CUDA build of torch on a machine "
            "that has one, or set device to cpu or auto."
        )
    return CPU


@contextmanager
def one_thread(wanted: bool = True) -> Iterator[None]:
    """For small operations, where waking a second thread takes longer than the work."""
    before = torch.get_num_threads()
    torch.set_num_threads(1 if wanted else before)
    try:
        yield
    finally:
        torch.set_num_threads(before)


@cache
def emulates_bfloat16(device: torch.device) -> bool:
    """True of an x86 processor without the instructions, as far as Linux can tell."""
    description = Path("/proc/cpuinfo")
    flags = description.read_text() if device == CPU and description.exists() else ""
    return "sse2" in flags and "bf16" not in flags
