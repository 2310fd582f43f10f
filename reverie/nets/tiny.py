"""Operations on tiny tensors, in numpy. There the call is the cost, and numpy's are cheaper."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch._ops import OpOverload
from torch.utils._pytree import tree_leaves, tree_map_only

Kernel = Callable[[], object]

TINY = 2048
LARGEST = float(np.finfo(np.float32).max)


def in_numpy(
    op: OpOverload, args: Sequence[Any], outputs: list[Tensor], exact: bool
) -> Kernel | None:
    name = op.overloadpacket.__name__.removesuffix("_")
    if (make := (EXACT if exact else EXACT | CLOSE).get(name)) is None:
        return None
    out, operands = (outputs or args)[0], args[:1] if name == "index_select" else args
    types = {each.dtype for each in tree_leaves((out, operands)) if isinstance(each, Tensor)}
    if out.numel() > TINY or types != {torch.float32}:
        return None
    try:
        return make(out.numpy(), *tree_map_only(Tensor, Tensor.numpy, args))
    except TypeError:  # an overload with other arguments
        return None


def _number(value: np.ndarray | float) -> np.ndarray:
    return np.asarray(value, np.float32)


def _clamp(out: np.ndarray, a: np.ndarray, low: float | None, high: float | None) -> Kernel:
    floor, ceiling = (
        _number(-np.inf if low is None else low),
        _number(np.inf if high is None else high),
    )
    return lambda: np.minimum(np.maximum(a, floor, out=out), ceiling, out=out)


def _nan_to_num(out: np.ndarray, a: np.ndarray, value: float) -> Kernel:
    finite = _clamp(out, a, -LARGEST, LARGEST)

    def kernel() -> None:
        finite()
        np.putmask(out, np.isnan(out), value)

    return kernel


def _affine(out: np.ndarray, bias: np.ndarray, a: np.ndarray, b: np.ndarray) -> Kernel:
    return lambda: np.add(a @ b, bias, out)


def _sigmoid(out: np.ndarray, a: np.ndarray) -> Kernel:
    one = _number(1)
    return lambda: np.reciprocal(np.exp(-a) + one, out)


EXACT: dict[str, Callable[..., Kernel]] = {
    "add": lambda out, a, b: partial(np.add, a, _number(b), out),
    "sub": lambda out, a, b: partial(np.subtract, a, _number(b), out),
    "mul": lambda out, a, b: partial(np.multiply, a, _number(b), out),
    "div": lambda out, a, b: partial(np.divide, a, _number(b), out),
    "neg": lambda out, a: partial(np.negative, a, out),
    "relu": lambda out, a: partial(np.maximum, a, _number(0), out=out),
    "clamp": _clamp,
    "nan_to_num": _nan_to_num,
    "cat": lambda out, parts, axis=0: partial(np.concatenate, parts, axis, out),
    "index_select": lambda out, a, axis, index: partial(a.take, index, axis, out),
}
"""These leave no choice in how to round, so numpy gives torch's very bits."""

CLOSE: dict[str, Callable[..., Kernel]] = {
    "addmm": _affine,
    "baddbmm": _affine,
    "sigmoid": _sigmoid,
    "tanh": lambda out, a: partial(np.tanh, a, out),
    "sign": lambda out, a: partial(np.sign, a, out),
}
