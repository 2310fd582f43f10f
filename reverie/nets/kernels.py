"""One operation of a tape, bound to its tensors in the form that is cheapest to call."""

from collections.abc import Sequence
from functools import cache, partial
from typing import Any

import torch
from torch import Tag, Tensor
from torch._ops import OpOverload

from reverie.nets.tiny import Kernel, in_numpy, tensors_in


def bind(
    op: OpOverload, args: Sequence[Any], kwargs: dict[str, Any], outputs: list[Tensor]
) -> Kernel:
    """The operation, made to leave its results in `outputs`. One that works in place has none."""
    if _is_constant(op):
        return partial(outputs[0].copy_, op(*args, **kwargs))
    if op is torch.ops.aten._to_copy.default:
        return partial(outputs[0].copy_, args[0])
    if not kwargs and (kernel := in_numpy(op.overloadpacket.__name__, args, outputs, True)):
        return kernel
    if not outputs:
        return partial(op._op, *args, **kwargs)
    if (variant := _out_variant(op)) and len(variant[1]) == len(outputs):
        overload, names = variant
        return partial(overload._op, *args, **kwargs, **dict(zip(names, outputs, strict=True)))

    @torch.set_grad_enabled(torch.is_grad_enabled())  # an LSTM's outputs depend on it
    def compute_and_copy() -> None:
        for output, result in zip(outputs, tensors_in(op(*args, **kwargs)), strict=True):
            output.copy_(result)

    return compute_and_copy


def _is_constant(op: OpOverload) -> bool:
    """Such as `zeros_like`, which reads no tensor's values."""
    allocates = any(each.name == "pin_memory" for each in op._schema.arguments)
    return allocates and Tag.nondeterministic_seeded not in op.tags and "_copy" not in op.name()


@cache
def _out_variant(op: OpOverload) -> tuple[OpOverload, list[str]] | None:
    """The overload that takes the same arguments and its outputs too, and the names of those."""
    wanted = [(each.name, each.type) for each in op._schema.arguments]
    for name in op.overloadpacket.overloads():
        overload = getattr(op.overloadpacket, name)
        arguments = overload._schema.arguments
        outputs = [each.name for each in arguments if each.is_out and str(each.type) == "Tensor"]
        if outputs and wanted == [(each.name, each.type) for each in arguments if not each.is_out]:
            return overload, outputs
    return None
