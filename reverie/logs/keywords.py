"""The settings of `logs` as keywords, in the forms that an editor and a notebook can show."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from datetime import date
from typing import Any, Literal, TypedDict, TypeVar

from reverie.dataset.spec import Label
from reverie.logs.params import ColumnsParams, LogsParams

Names = str | Sequence[str]
Reader = TypeVar("Reader", bound=Callable[..., Any])

FIELDS = {
    name: field
    for name, field in (ColumnsParams.model_fields | LogsParams.model_fields).items()
    if name not in ("path", "url", "columns")
}


class Keywords(TypedDict, total=False):
    """For type checkers, which cannot read `FIELDS`. A test holds the two together."""

    episode: Names
    step: str
    time: str
    observation: Names
    action: Names
    reward: str
    terminated: str
    truncated: str
    done: str
    start: str
    closing: str
    next_observation: Names
    propensity: str
    legal: str
    next_legal: str
    candidates: str
    policy_id: str
    cluster: str
    weight: str
    tables: Mapping[str, Mapping[str, Any]]
    query: str
    features: Mapping[str, str]
    windows: str | float | Sequence[str | float]
    every: str | float
    until: str | float | date
    follow_up: str | float
    stages: Sequence[Mapping[str, Names]]
    max_steps: int
    ends: Literal["terminal", "timeout"]
    current: str | int
    ignore: Names
    outcomes: Names
    known_before: Names
    categorical: Names
    numeric: Names
    min_level_count: int
    max_levels: int
    images: bool
    actions: Literal["discrete", "continuous"]
    action_low: float | Sequence[float]
    action_high: float | Sequence[float]
    normalize_actions: bool
    empty_action: Label | Mapping[str, Label]
    fallback_action: Label
    empty_reward: float | Literal["unknown"]
    late_rewards: bool
    time_unit: Literal["second", "minute", "hour", "day", "week"]
    timezone: str
    decimal: Literal[".", ","]
    date_format: str
    sheets: Names
    encoding: str


def showing_keywords(read: Reader) -> Reader:
    """For `help` and notebooks: the keywords join its signature, and the end of its docstring."""
    signature, by_name = inspect.signature(read), inspect.Parameter.KEYWORD_ONLY
    source, settings = signature.parameters.values()
    named = (inspect.Parameter(name, by_name, default=x.default) for name, x in FIELDS.items())
    vars(read)["__signature__"] = signature.replace(parameters=[source, *named, settings])
    lines = (f"    {name}: {field.description}" for name, field in FIELDS.items())
    read.__doc__ = "\n".join([inspect.getdoc(read) or "", *lines]).replace("null", "None")
    return read
