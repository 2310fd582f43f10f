"""Validated settings. Each model lives beside the code that it configures.

The docstring under a field becomes that key's comment in params.yaml.
"""

from typing import Annotated, Any, Literal, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, TypeAdapter, ValidationError
from pydantic_core import ErrorDetails

from reverie.runtime.errors import ReverieError, suggestion

T = TypeVar("T")


def _not_a_flag(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("Input should be a number")
    return value


# Not strict types: `dvc exp run -S` writes a million as 1000000.0.
Real = Annotated[float, BeforeValidator(_not_a_flag)]
Finite = Annotated[Real, Field(allow_inf_nan=False)]
Positive = Annotated[Real, Field(gt=0)]
NonNegative = Annotated[Real, Field(ge=0)]
Share = Annotated[Real, Field(ge=0, le=1)]
Index = Annotated[int, BeforeValidator(_not_a_flag), Field(ge=0)]
Count = Annotated[int, BeforeValidator(_not_a_flag), Field(ge=1)]
Switch = Annotated[tuple[Literal["on"], ...], Field(max_length=1)]
"""Of an optional stage, which DVC makes once for each item."""


class Settings(BaseModel):
    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        use_attribute_docstrings=True,
        defer_build=True,
    )


def parse(kind: type[T] | Any, value: Any, key: str) -> T:
    """Validate the value found under `key`, or raise one error that names every fault."""
    try:
        return TypeAdapter(kind).validate_python(value)
    except ValidationError as error:
        faults = dict(_explain(kind, key, fault) for fault in reversed(error.errors()))
        raise ReverieError("\n".join(reversed(faults.values()))) from None


def _explain(kind: Any, key: str, fault: ErrorDetails) -> tuple[str, str]:
    """The dotted key at fault, and a sentence about it."""
    for part in map(str, fault["loc"]):
        fields = getattr(kind, "model_fields", None)
        if fields is None:
            break
        key = f"{key}.{part}"
        if part not in fields:
            return key, f"{key} is not a setting. {suggestion(part, fields)}"
        kind = fields[part].annotation
    reason = fault["msg"].removeprefix("Value error, ").replace("Input should", "it should")
    if fault["type"] == "value_error" and isinstance(fault["input"], dict):
        return key, f"{key}: {reason}."
    shown = "null" if fault["input"] is None else repr(fault["input"])
    return key, f"{key} cannot be {shown}: {reason}."
