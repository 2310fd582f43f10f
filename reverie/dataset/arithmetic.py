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


def calculate(formula: str, columns: Mapping[str, np.ndarray]) -> np.ndarray:
    """`columns` holds each of the formula's operands."""
    names = operands(formula)

    def coded(term: re.Match[str]) -> str:
        return f"x{names.index(name)}" if (name := _name(term)) else repr(float(term[0]))

    def value(node: ast.expr) -> Any:
        match node:
            case ast.Name(code):
                return columns[names[int(code[1:])]]
            case ast.Constant(float(number)):
                return np.float64(number)
            case ast.UnaryOp(sign, operand):
                return _OPERATIONS[type(sign)](value(operand))
            case ast.BinOp(left, sign, right):
                return _OPERATIONS[type(sign)](value(left), value(right))
        raise SyntaxError

    try:
        with np.errstate(all="ignore"):
            return value(ast.parse(_TERM.sub(coded, formula).strip(), mode="eval").body) + 0.0
    except (SyntaxError, ValueError, LookupError, RecursionError, MemoryError):
        raise ReverieError(
            f"{formula!r} is not arithmetic. Use columns, numbers, + - * / ** and brackets, with "
            "`backticks` around a name that holds one of those."
        ) from None


def _name(term: re.Match[str]) -> str:
    return (term[1] or term[2] or "").strip()
