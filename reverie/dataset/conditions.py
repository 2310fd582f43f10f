"""Conditions on features, such as `balance < 50 or segment in ("student", "staff")`.

They are arithmetic with comparisons, `and`, `or` and `not`, and are parsed, never executed.
"""

import ast
import operator
import re
from functools import reduce
from typing import Any

import numpy as np

from reverie.dataset.arithmetic import UNREADABLE, worked_out
from reverie.dataset.spec import Feature, Spec, position
from reverie.dataset.values import name_key, to_label, to_number
from reverie.runtime.errors import ReverieError, suggestion

_SIGNS, _WORD = r"""-+*/()\[\]<>=!,"'`""", r"(?:and|or|not|in)(?![\w.])"
_TERM = re.compile(
    rf"""(?P<text>"[^"]*"|'[^']*')|(?P<word>{_WORD})"""
    rf"|(?P<number>(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)(?=\s*(?:[{_SIGNS}]|{_WORD}|$))"
    rf"|`(?P<quoted>[^`]+)`|(?P<name>[^{_SIGNS}\s](?:(?!\s+{_WORD})[^{_SIGNS}])*)"
)
_COMPARISONS = {
    **{ast.Lt: operator.lt, ast.LtE: operator.le, ast.Gt: operator.gt, ast.GtE: operator.ge},
    **{ast.Eq: operator.eq, ast.NotEq: operator.ne},
}
_EQUALITIES = (operator.eq, operator.ne)


class Condition:
    """It reads observations as they are stored, [..., features], in arrays or in tensors."""

    def __init__(self, text: str, spec: Spec) -> None:
        self._features, self.columns = spec.features, list[int]()
        try:
            self._tree = ast.parse(_TERM.sub(self._coded, text).strip(), mode="eval").body
            self(np.ones((1, len(spec.features)), np.float32))
        except ReverieError:
            raise
        except (*UNREADABLE, TypeError):
            raise ReverieError(
                f'{text!r} is not a condition. Write one as in: balance < 50 or plan == "free".'
            ) from None
        if not self.columns:
            raise ReverieError(f"{text!r} names no feature.")

    def __call__(self, observation: Any) -> Any:
        return self._truth(self._tree, observation)

    def is_unknown(self, observation: Any) -> Any:
        """Whether a value that it reads is missing."""
        read = (observation[..., column] for column in self.columns)
        return reduce(operator.or_, (each != each for each in read))

    def _coded(self, term: re.Match[str]) -> str:
        if term["text"]:
            return repr(term["text"][1:-1])
        if term["word"] or term["number"]:
            return f" {term['word'] or float(term['number'])} "
        if (name := (term["quoted"] or term["name"]).strip()).lower() in ("true", "false"):
            return repr(name.lower())
        self.columns.append(self._place(name))
        return f"x{self.columns[-1]} "

    def _place(self, name: str) -> int:
        names = [each.name for each in self._features]
        for spelling in (name, f"{name}.sum", f"{name}.count"):
            for place, known in enumerate(names):
                if spelling == known or (
                    name not in names and name_key(spelling) == name_key(known)
                ):
                    return place
        raise ReverieError(
            f"{name} is no feature, so nothing could check it. {suggestion(name, names)} If the "
            "logs have that column, list it in logs.columns.observation. Text goes in quotes."
        )

    def _truth(self, node: ast.expr, observation: Any) -> Any:
        match node:
            case ast.BoolOp(word, parts):
                joined = operator.and_ if isinstance(word, ast.And) else operator.or_
                return reduce(joined, (self._truth(each, observation) for each in parts))
            case ast.UnaryOp(ast.Not(), operand):
                return ~self._truth(operand, observation)
            case ast.Compare(left, signs, others):
                steps = zip([left, *others], signs, others, strict=False)
                return reduce(operator.and_, (self._compared(*x, observation) for x in steps))
        return self._number(node, observation) != 0

    def _compared(self, left: ast.expr, sign: ast.cmpop, right: ast.expr, observation: Any) -> Any:
        if isinstance(sign, ast.In | ast.NotIn):
            listed = right.elts if isinstance(right, ast.Tuple | ast.List) else [right]
            equal = (self._compared(left, ast.Eq(), each, observation) for each in listed)
            found = reduce(operator.or_, equal)
            return found if isinstance(sign, ast.In) else ~found
        compare = _COMPARISONS[type(sign)]
        for name, value in ((left, right), (right, left)) if compare in _EQUALITIES else ():
            if isinstance(name, ast.Name) and isinstance(value, ast.Constant):
                feature = self._features[place := int(name.id[1:])]
                if feature.kind != "numeric":
                    return compare(observation[..., place], _code(feature, value.value))
        # A Python number is compared at the array's own precision, so 0.1 is the stored 0.1.
        sides = (self._number(each, observation) for each in (left, right))
        return compare(*(float(each) if isinstance(each, float) else each for each in sides))

    def _number(self, node: ast.expr, observation: Any) -> Any:
        def column(place: int) -> Any:
            feature, stored = self._features[place], observation[..., place]
            if feature.kind == "categorical":
                raise ReverieError(
                    f"{feature.name} is a category. Compare it to a level, with == or !=."
                )
            if not feature.offset:
                return stored
            return (
                stored.double() if hasattr(stored, "double") else stored.astype(float)
            ) + feature.offset

        return worked_out(node, column)


def _code(feature: Feature, value: Any) -> float:
    if feature.kind == "boolean":
        return to_number(value)
    if (place := position(feature.levels, to_label(value))) is None:
        raise ReverieError(
            f"{value!r} is no level of {feature.name} that the policy could tell apart. If it is "
            "spelt right and merely rare, lower logs.min_level_count."
        )
    return place
