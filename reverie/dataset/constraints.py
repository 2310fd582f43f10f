"""What a business allows, as its users state it: guardrails and a day's capacity."""

from collections.abc import Mapping
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator

from reverie.dataset.durations import Duration
from reverie.dataset.spec import DiscreteActions, Spec
from reverie.runtime.errors import ReverieError
from reverie.runtime.settings import Index, Settings, parse

MOST_USES = 100
Action = Annotated[str, BeforeValidator(str)]


class Guardrail(Settings):
    at_most: Annotated[Index, Field(le=MOST_USES)] | None = None
    per: Duration | None = None
    """A use exactly this long ago no longer counts."""
    never_when: str | None = None

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if (self.at_most is None) != (self.per is None) or not (self.per or self.never_when):
            raise ValueError(
                'it must be {at_most: 2, per: 7d}, {never_when: "balance < 50"} or both'
            )
        return self

    @property
    def words(self) -> str:
        cap = [f"at most {self.at_most} per {self.per}"] * (self.per is not None)
        return ", and ".join([*cap, *[f"never when {self.never_when}"] * bool(self.never_when)])


def read_guardrails(given: Any) -> dict[str, Guardrail]:
    return parse(dict[Action, Guardrail], given or {}, "guardrails")


def read_capacity(given: Any, spec: Spec) -> dict[int, int]:
    """The most uses in a day, by each action's place."""
    capacity: Mapping[str, int] = parse(dict[Action, Index], given or {}, "capacity")
    if capacity and len(capacity) >= spec.actions.size and spec.actions.kind == "discrete":
        raise ReverieError("capacity limits every action. Leave one out, for the rest to get.")
    return {place_of(name, spec, "capacity"): most for name, most in capacity.items()}


def place_of(action: str, spec: Spec, setting: str) -> int:
    if not isinstance(spec.actions, DiscreteActions):
        raise ReverieError(
            f"{setting} needs a fixed set of actions, and these are {spec.actions.kind}."
        )
    try:
        return spec.actions.index(action)
    except ReverieError as error:
        raise ReverieError(f"{setting}: {error}") from None
