"""A function of tensors, run once and then repeated without its Python.

On a GPU the recording is a CUDA graph, and on the CPU a tape. Either way the function must take the
same steps each time, on tensors of the same shapes. What else changes goes through `from_host`.
"""

import gc
import logging
from collections.abc import Callable, Hashable, Sequence
from contextlib import AbstractContextManager
from contextvars import ContextVar
from functools import cache, partial
from typing import Any

import torch
from torch import Tensor

log = logging.getLogger("reverie")

_under_way: ContextVar["_Recording | None"] = ContextVar("recording", default=None)


def from_host(compute: Callable[[], Tensor], device: torch.device) -> Tensor:
    """What Python works out, such as a count or a random draw. A replay starts by redoing these."""
    if (recording := _under_way.get()) is None:
        return compute().to(device)
    with recording.paused():
        tensor = compute().to(device)
    recording.hosted.append((tensor, compute))
    return tensor


class Recorded:
    """Gives what the function gives, on a CPU bit for bit. It serves one thread.

    Each form of inputs is run plainly once, which warms it up, and is recorded the second time.
    """

    def __init__(self, function: Callable[..., Sequence[Tensor]]) -> None:
        self._function = function
        self._recordings: dict[Hashable, _Recording | None] = {}

    def __call__(self, *inputs: Tensor | None, phase: int = 0) -> Sequence[Tensor]:
        """A function that takes different steps at different times says which by `phase`."""
        form = (phase, *(None if each is None else each.shape for each in inputs))
        if form not in self._recordings:
            self._recordings[form] = None
            return self._function(*inputs)
        if recording := self._recordings[form]:
            if not recording.whole:
                return self._function(*inputs)
            recording.run(inputs)
        elif can_record(next(each for each in inputs if each is not None).device):
            recording = self._recordings[form] = _Recording(self._function, inputs)
        else:
            return self._function(*inputs)
        return [each.clone() for each in recording.outputs]

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._function,)  # a copy makes its own recordings


@cache
def can_record(device: torch.device) -> bool:
    """Whether this torch replays a small gradient step as it computes one."""
    weights = torch.linspace(-1, 1, 9, device=device).view(1, 3, 3).requires_grad_()

    @torch.enable_grad()
    def slope(x: Any) -> Sequence[Tensor]:
        shift = from_host(lambda: torch.ones(3), device)
        return torch.autograd.grad((x @ weights + shift).relu_().log_softmax(-1).sum(), weights)

    try:
        first, second = torch.arange(18.0, device=device).cos().view(2, 1, 3, 3)
        slope(first)
        recording = _Recording(slope, [first])
        recording.run([second])
        if recording.whole and torch.allclose(recording.outputs[0], slope(second)[0]):
            return True
    except Exception:
        log.debug("", exc_info=True)
    log.warning("Warning: torch %s cannot be recorded, so training is slower.", torch.__version__)
    return False


class _Recording:
    """Making it is its first run."""

    whole = True
    """Whether it can be replayed."""
    outputs: Sequence[Tensor]
    paused: Callable[[], AbstractContextManager[Any]]
    _replay: Callable[[], None]

    def __init__(
        self, function: Callable[..., Sequence[Tensor]], inputs: Sequence[Tensor | None]
    ) -> None:
        self.hosted: list[tuple[Tensor, Callable[[], Tensor]]] = []
        fixed = [None if each is None else each.clone() for each in inputs]
        self._inputs = [each for each in fixed if each is not None]
        outer = _under_way.set(self)
        try:
            (self._capture if self._inputs[0].is_cuda else self._tape)(partial(function, *fixed))
        finally:
            _under_way.reset(outer)

    def run(self, inputs: Sequence[Tensor | None]) -> None:
        for tensor, compute in self.hosted:
            tensor.copy_(compute(), non_blocking=True)
        torch._foreach_copy_(self._inputs, [each for each in inputs if each is not None])
        self._replay()

    def _tape(self, function: Callable[[], Sequence[Tensor]]) -> None:
        from torch.utils._python_dispatch import _disable_current_modes

        from reverie.nets.tape import Tape

        self.paused = _disable_current_modes
        with Tape() as tape:
            outputs = function()
        self._replay, self.whole = tape, tape.fault is None
        self.outputs = [tape.twin(each).copy_(each) for each in outputs] if self.whole else outputs

    def _capture(self, function: Callable[[], Sequence[Tensor]]) -> None:
        self.paused = partial(torch.cuda.stream, torch.cuda.current_stream())
        graph = torch.cuda.CUDAGraph()
        gc.collect()  # an old graph that was freed during the capture would spoil it
        # cuBLAS keeps its workspace between calls. Each graph needs its own, in its own memory.
        torch._C._cuda_clearCublasWorkspaces()
        with torch.cuda.graph(graph, capture_error_mode="relaxed"):
            self.outputs = function()
        torch._C._cuda_clearCublasWorkspaces()
        self._replay = graph.replay
        graph.replay()
