"""What a CUDA graph is to a GPU, for the CPU: a function's arithmetic, without the rest of it.

On small networks most of the time goes to Python, autograd, views and allocation. A tape notes the
kernels that ran, forward and backward, and runs those alone on memory of its own.

This file and `kernels.py` rest on private parts of torch. `recording.py` alone imports them, and
runs eagerly where they fail.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tag, Tensor, UntypedStorage
from torch._ops import OpOverload
from torch.multiprocessing.reductions import StorageWeakRef
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map_only

from reverie.nets.kernels import bind
from reverie.nets.tiny import Kernel, tensors_in


class Tape(TorchDispatchMode):
    """Notes what torch computes inside `with tape:`. Calling it computes the same again."""

    def __init__(self) -> None:
        super().__init__()
        self.fault: Exception | None = None
        """Why it cannot be replayed. What ran inside it was computed all the same."""
        self._kernels: list[Kernel] = []
        self._memory: dict[StorageWeakRef, UntypedStorage] = {}  # for each temporary, newest last

    @np.errstate(all="ignore")
    def __call__(self) -> None:
        for kernel in self._kernels:
            kernel()

    def twin(self, tensor: Tensor) -> Tensor:
        """Where the tape keeps a tensor. One that it did not make is read and written in place."""
        memory = self._memory.get(_identity(tensor), tensor.untyped_storage())
        layout = tensor.storage_offset(), tensor.shape, tensor.stride()
        return torch.empty(0, dtype=tensor.dtype).set_(memory, *layout)

    def __torch_dispatch__(
        self, op: OpOverload, types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        if _depends_on_values(op, args):
            raise RuntimeError(f"{op} makes what follows depend on the data: it cannot be taped")
        result = op(*args, **(kwargs or {}))
        try:
            self._note(op, args, kwargs or {}, result)
        except Exception as error:  # torch's private parts are not what they were
            self.fault = error
        return result

    def _note(self, op: OpOverload, args: Sequence[Any], kwargs: Any, result: Any) -> None:
        given = {_identity(each) for each in tensors_in((args, [*kwargs.values()]))}
        made = [each for each in tensors_in(result) if _identity(each) not in given]
        mutates = op._schema.is_mutable and Tag.inplace_view not in op.tags
        if mutates or any(each.numel() for each in made):
            args, kwargs = tree_map_only(Tensor, self.twin, (args, kwargs))
            self._kernels.append(bind(op, args, kwargs, [*map(self._house, made)]))

    def _house(self, temporary: Tensor) -> Tensor:
        """Give it the memory of the latest dead one of its size, which is likely still cached."""
        size = temporary.untyped_storage().nbytes()
        dead = [key for key, held in self._memory.items() if key.expired() and len(held) == size]
        memory = self._memory.pop(dead[-1]) if dead else UntypedStorage(size)
        self._memory[_identity(temporary)] = memory
        return self.twin(temporary)

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # or else torch imports its compiler, which takes seconds


def _depends_on_values(op: OpOverload, args: Sequence[Any]) -> bool:
    if op is torch.ops.aten.index.Tensor:
        return any(index.dtype == torch.bool for index in tensors_in(args[1]))
    return Tag.data_dependent_output in op.tags or Tag.dynamic_output_shape in op.tags


def _identity(tensor: Tensor) -> StorageWeakRef:
    return StorageWeakRef(tensor.untyped_storage())
