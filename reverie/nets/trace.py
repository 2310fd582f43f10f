"""A forward pass on a few numbers, repeated in NumPy, where a call costs a tenth of torch's.

It uses only `TorchFunctionMode`, torch's documented way to watch the calls that a function makes.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from torch import Tensor
from torch.overrides import TorchFunctionMode

from reverie.nets.tiny import Kernel, in_numpy, tensors_in


class Trace(TorchFunctionMode):
    """Notes the calls inside `with trace:`. Calling it makes them again, on the same tensors."""

    def __init__(self) -> None:
        super().__init__()
        self._kernels: list[Kernel] = []
        self.calls_torch = False
        """Whether NumPy lacks any of them."""

    @np.errstate(all="ignore")
    def __call__(self) -> None:
        for kernel in self._kernels:
            kernel()

    def __torch_function__(
        self, function: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        call, name = partial(function, *args, **kwargs or {}), function.__name__
        result = call()
        given = {*map(_memory, tensors_in([args, [*call.keywords.values()]]))}
        made = [each for each in tensors_in(result) if each.numel() and _memory(each) not in given]
        in_place = name == "__setitem__" or (name.endswith("_") and not name.endswith("__"))
        if made or in_place:  # anything else is a view, which follows what it looks at
            quick = None if kwargs else in_numpy(name, args, made, exact=False)
            self.calls_torch |= quick is None
            self._kernels.append(quick or (partial(_again, call, result) if made else call))
        return result


def _again(call: Callable[[], Any], result: Any) -> None:
    for output, value in zip(tensors_in(result), tensors_in(call()), strict=True):
        output.copy_(value)


def _memory(tensor: Tensor) -> int:
    return tensor.untyped_storage().data_ptr()
