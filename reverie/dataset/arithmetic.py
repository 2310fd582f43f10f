"""Arithmetic over named columns, such as `revenue - 0.5 * cost`. It is parsed, never executed."""

import ast
import operator
import re
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any

import numpy as np

from reverie.runtime.errors import ReverieError

# A number; a name in backticks, which may hold any sign; or a name, which may hold spaces.
_TERM = re.compile(
    r"(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?(?=\s*(?:[-+*/)]|$))|`([^`]+)`|([^-+*/()`\s][^-+*/()`]*)"
)
UNREADABLE = (SyntaxError, ValueError, LookupError, RecursionError, MemoryError)
_OPERATIONS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: operator.pow,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
}


@lru_cache
def operands(formula: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(filter(None, map(_name, _TERM.finditer(formula)))))


def renamed(formula: str, names: Mapping[str, str]) -> str:
    return _TERM.sub(lambda x: f"`{names[_name(x)]}` " if _name(x) else x[0], formula).strip()


def calculate(formula: str, columns: Mapping[str, Any]) -> Any:
    """`columns` holds each of the formula's operands, as arrays or as tensors."""
    names = operands(formula)

    def coded(term: re.Match[str]) -> str:
        return f"x{names.index(name)}" if (name := _name(term)) else repr(float(term[0]))

    try:
        tree = ast.parse(_TERM.sub(coded, formula).strip(), mode="eval")
        return worked_out(tree.body, lambda place: columns[names[place]]) + 0.0
    except UNREADABLE:
        raise ReverieError(
            f"{formula!r} is not arithmetic. Use columns, numbers, + - * / ** and brackets, with "
            "`backticks` around a name that holds one of those."
        ) from None


def worked_out(node: ast.expr, column: Callable[[int], Any]) -> Any:
    """The value of parsed arithmetic, in which x0, x1… stand for columns."""
    with np.errstate(all="ignore"):
        match node:
            case ast.Name(code):
                return column(int(code[1:]))
            case ast.Constant(float(number)):
                return np.float64(number)
            case ast.UnaryOp(sign, operand):
                return _OPERATIONS[type(sign)](worked_out(operand, column))
            case ast.BinOp(left, sign, right):
                one, other = worked_out(left, column), worked_out(right, column)
                if isinstance(one, np.float64) and not isinstance(other, np.float64):
                    one = float(one)  # or NumPy would take a tensor for an array
                return _OPERATIONS[type(sign)](one, other)
    raise SyntaxError


def _name(term: re.Match[str]) -> str:
    return (term[1] or term[2] or "").strip()
