"""A stand-in for a GPU, which computes on the CPU and refuses what a GPU would refuse.

It marks the storage of each tensor that is put on `DEVICE`, so views share the mark. It checks
where tensors are. It says nothing of CUDA's kernels, graphs or speed.
"""

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

DEVICE, CPU = torch.device("meta"), torch.device("cpu")
CROSSING = {"copy_", "_foreach_copy_", "__set__", "_has_compatible_shallow_copy_type"}
INDEXING = {"__getitem__", "__setitem__"}


class WrongDevice(RuntimeError):
    pass


def is_there(tensor):
    return getattr(tensor.untyped_storage(), "is_there", False)


def put_there(results):
    for each in tree_leaves(results):
        if isinstance(each, Tensor):
            each.untyped_storage().is_there = True
    return results


class FakeDevice(TorchFunctionMode):
    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs, name = dict(kwargs or {}), function.__name__
        if name == "__get__":
            return self._attribute(function, *args)
        if name in ("to", "cpu"):
            return self._moved(*args, *[CPU] * (name == "cpu"), **kwargs)
        if name == "_parse_to":
            return function(*args, **kwargs)
        tensors = [each for each in tree_leaves((args, kwargs)) if isinstance(each, Tensor)]
        there = any(map(is_there, tensors))
        if name in ("numpy", "__array__") and there:
            if not kwargs.get("force"):
                raise WrongDevice("numpy() of a tensor on the device")
            return function(*args, **kwargs).copy()
        if name in CROSSING:
            return function(*args, **kwargs)
        if kwargs.get("device") is not None:
            there, kwargs["device"] = torch.device(kwargs["device"]) == DEVICE, CPU
            args = [
                x.clone() if isinstance(x, Tensor) and is_there(x) != there else x for x in args
            ]
        elif there:
            self._check(name, args, tensors)
        if there and kwargs.get("generator") is not None:
            raise WrongDevice(f"{name} on the device with a generator of the CPU's")
        result = function(*args, **kwargs)
        return put_there(result) if there else result

    def _check(self, name, args, tensors):
        """A GPU takes single numbers from the CPU, and indices, and a value to assign."""
        if name in INDEXING:
            tensors = args[:1]
        if any(each.ndim and not is_there(each) for each in tensors):
            raise WrongDevice(f"{name} of tensors on two devices")

    def _attribute(self, getter, tensor):
        name, value = getter.__self__.__name__, getter(tensor)
        if not is_there(tensor):
            return value
        return {"device": DEVICE, "is_cpu": False}.get(name, put_there(value))

    def _moved(self, tensor, *args, **kwargs):
        device, dtype, *_ = torch._C._nn._parse_to(*args, **kwargs)
        there = is_there(tensor) if device is None else device == DEVICE
        if args and isinstance(args[0], Tensor):
            there = is_there(args[0])
        moved = tensor.to(dtype or tensor.dtype, copy=there != is_there(tensor))
        return put_there(moved) if there else moved
