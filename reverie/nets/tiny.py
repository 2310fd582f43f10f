"""Operations on tiny tensors, in numpy. There the call is the cost, and numpy's are cheaper."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

Kernel = Callable[[], object]

TINY = 2048
LARGEST = float(np.finfo(np.float32).max)


def in_numpy(name: str, args: Sequence[Any], outputs: list[Tensor], exact: bool) -> Kernel | None:
    """The named operation, bound to its tensors. One that works in place has no `outputs`."""
    if (make := (EXACT if exact else EXACT | CLOSE).get(name := name.removesuffix("_"))) is None:
        return None
    outputs, operands = outputs or [args[0]], args[:1] if name == "index_select" else args
    types = {each.dtype for each in tensors_in([outputs, operands])}
    if outputs[0].numel() > TINY or types != {torch.float32}:
        return None
    try:
        return make(*_arrays([*outputs, *args]))
    except TypeError:  # an overload with other arguments
        return None


def tensors_in(nest: Any) -> list[Tensor]:
    if isinstance(nest, list | tuple):
        return [tensor for each in nest for tensor in tensors_in(each)]
    return [nest] if isinstance(nest, Tensor) else []


def _arrays(nest: Any) -> Any:
    if isinstance(nest, list | tuple):
        return [*map(_arrays, nest)]
    return nest.detach().numpy() if isinstance(nest, Tensor) else nest


def _number(value: np.ndarray | float) -> np.ndarray:
    return np.asarray(value, np.float32)


def _unary(function: np.ufunc, out: np.ndarray, a: np.ndarray) -> Kernel:
    return partial(function, a, out)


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


def _lstm_cell(*arrays: Any) -> Kernel:
    new_hidden, new_cell, token, (hidden, cell), of_token, of_hidden, *biases = arrays
    # A sigmoid is a tanh with its input and output halved, so one tanh serves all four gates.
    halved = np.array([0.5, 0.5, 1, 0.5], np.float32).repeat(cell.shape[1])
    of_token, of_hidden, bias = of_token.T * halved, of_hidden.T * halved, sum(biases) * halved
    gates, lifted = np.empty((len(token), len(halved)), np.float32), 1 - halved
    entering, staying, candidate, leaving = np.split(gates, 4, 1)

    def kernel() -> None:
        np.tanh(token @ of_token + hidden @ of_hidden + bias, gates)
        np.add(gates * halved, lifted, gates)
        np.add(staying * cell, entering * candidate, new_cell)
        np.multiply(leaving, np.tanh(new_cell), new_hidden)

    return kernel


EXACT: dict[str, Callable[..., Kernel]] = {
    "add": lambda out, a, b: partial(np.add, a, _number(b), out),
    "sub": lambda out, a, b: partial(np.subtract, a, _number(b), out),
    "mul": lambda out, a, b: partial(np.multiply, a, _number(b), out),
    "div": lambda out, a, b: partial(np.divide, a, _number(b), out),
    "neg": partial(_unary, np.negative),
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
    "lstm_cell": _lstm_cell,
    "sigmoid": _sigmoid,
    "tanh": partial(_unary, np.tanh),
    "sign": partial(_unary, np.sign),
}
