"""One episode's past rows, as a table in the logs' own columns, turned into steps."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from reverie.dataset.arithmetic import calculate, operands
from reverie.dataset.rows import cell
from reverie.dataset.spec import Actions, Spec
from reverie.dataset.values import is_packed, to_label, to_number, unpack
from reverie.runtime.errors import ReverieError

USUAL = {"action": ["action"], "reward": "reward"}
"""For a policy that does not record how its logs were read."""


class Past(NamedTuple):
    row: dict[str, Any]
    reward: float | None
    """Of the step before."""
    action: Any


def steps(history: Any, spec: Spec, reading: Mapping[str, Any]) -> Iterator[Past]:
    """In order. A last row with a blank action is still to be decided, so it is left out."""
    columns, rows = reading.get("columns", USUAL), history.to_dict("records")
    for name in np.ravel(columns.get("episode") or ()):
        if name in history.columns and history[name].nunique() > 1:
            raise ReverieError(f"The history has several values of {name}. Pass one episode.")
    if (step := columns.get("step")) in history.columns:
        rows.sort(key=lambda row: to_number(row[step], spec.decimal))
    elif (time := columns.get("time")) in history.columns:
        order = _in_time(history[time], reading.get("date_format"))
        rows = [rows[index] for index in order]
    late, empty, before = reading.get("late_rewards"), reading.get("empty_reward"), None
    for row in rows:
        reward = _reward(row, columns.get("reward"), spec)
        blank = None if reward is not None and math.isnan(reward) else reading.get("empty_action")
        action = _action(row, columns["action"], blank, spec)
        if reward is not None and math.isnan(reward) and isinstance(empty, int | float):
            reward = empty
        if action is None and row is not rows[-1]:
            raise ReverieError("Only the last row of a history may have a blank action.")
        if action is not None:
            yield Past(row, reward if late else before, action)
        before = reward


def _in_time(times: Any, form: str | None) -> np.ndarray:
    import pandas as pd

    try:
        moments = (
            times
            if times.dtype.kind in "iufM"
            else pd.to_datetime(times, format=form or "ISO8601", utc=True)
        )
    except ValueError:
        raise ReverieError(f"Convert the history's {times.name} with pandas.to_datetime.") from None
    return np.argsort(moments.to_numpy(), kind="stable")


def _reward(row: Mapping[str, Any], formula: str | None, spec: Spec) -> float | None:
    """None where the table lacks it, which matters only to a policy that remembers rewards."""
    if not formula:
        return 0.0
    try:
        if formula in row:
            return to_number(cell(row, formula), spec.decimal)
        terms = {x: np.array(to_number(cell(row, x), spec.decimal)) for x in operands(formula)}
    except LookupError:
        return to_number(row["reward"], spec.decimal) if "reward" in row else None  # worked out
    return float(calculate(formula, terms))


def _action(row: Mapping[str, Any], names: Sequence[str], blank: Any, spec: Spec) -> Any:
    actions, values = spec.actions, {}
    for name in _parts(actions) or names:
        try:
            value = cell(row, name)
        except LookupError:
            raise ReverieError(f"The history has no column {name}, for the action.") from None
        value = unpack(value) if isinstance(value, str) and is_packed(value) else value
        if isinstance(value, Mapping):
            value = [value[key] for key in sorted(value)]
        if not np.ndim(value) and (value := to_label(value, spec.decimal)) is None:
            value = blank.get(name) if isinstance(blank, Mapping) else blank
        values[name] = value
    if all(value is None for value in values.values()):
        return None
    if _parts(actions):
        return values
    if len(values) > 1 or np.ndim(value):
        return np.hstack([np.ravel(each) for each in values.values()])
    return to_number(value, spec.decimal) if actions.kind == "continuous" else value


def _parts(actions: Actions) -> list[str]:
    """The keys of an action that is a dict."""
    if actions.kind == "discrete":
        return [*actions.combinations[0]] if actions.combinations else []
    return (
        [part.name for part in actions.parts]
        if actions.kind == "continuous" and actions.has_choices
        else []
    )
