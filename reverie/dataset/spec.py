"""What the numbers in a table mean. One spec travels with the dataset and the policy."""

from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from reverie.dataset.values import Label as Label
from reverie.dataset.values import Labels, to_label
from reverie.runtime.errors import ReverieError

MANY_ACTIONS = 256
"""Past this, a column or a tree for each action would cost too much, and learn too little."""
IF_ANY = Field(exclude_if=lambda value: not value)
"""Keeps a stored spec as it was without this field. A policy's fingerprint hashes that text."""


class Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)


def position(labels: tuple[Label, ...], value: Any) -> int | None:
    """Of an action among these, however it is spelt."""
    return None if (label := _meant(value)) is None else _indexed(labels).find(label)


def _meant(value: Any) -> Label | None:
    """`logs.empty_action` may make an action of text that otherwise means missing, such as NA."""
    label = to_label(value)
    return value if label is None and isinstance(value, str) else label


@lru_cache(maxsize=64)
def _indexed(labels: tuple[Label, ...]) -> Labels:
    return Labels(labels)


class Made(Frozen):
    """How the timeline makes a feature from a warehouse's tables."""

    how: Literal["fact", "age", "count", "sum", "last", "since", "formula"]
    """An `age` is the time since a date among the facts, or with no column, since the start."""
    table: str = ""
    column: str = ""
    """Or the formula."""
    kind: str | None = None
    """Only the events of this kind count. For the decisions, it is an action."""
    window: float | None = None
    """Only those less than this long ago, in the logs' unit of time."""
    of_actions: bool = False
    """Whether the table is the decisions themselves."""


class Feature(Frozen):
    """One column of the observation matrix.

    A boolean is stored as 0 or 1. A category is stored as its position in `levels`, and any other
    level, rare or unseen, as `len(levels)`. A missing value is NaN.
    """

    name: str
    path: tuple[int | str, ...]
    """The keys and indices that lead to it in a logged row or an environment's own value."""
    kind: Literal["numeric", "boolean", "categorical"] = "numeric"
    levels: tuple[Label, ...] = ()
    """One that few episodes share, or that looks like an address or an id, stands as its digest."""
    names: tuple[str, ...] = ()
    """What a simulator calls the levels that it numbers from 0, if it says."""
    optional: bool = False
    """Whether the logs ever lacked it."""
    plausible: Annotated[tuple[float, float] | None, IF_ANY] = None
    """Where the logs had sentinels or wild outliers: the range outside which a value is missing."""
    offset: Annotated[float, IF_ANY] = 0.0
    """Taken off large readings before they are stored, so that float32 keeps their digits."""
    duration: Annotated[bool, IF_ANY] = False
    """Whether it is a length of time, which is held in seconds."""
    made: Annotated[Made | None, IF_ANY] = None

    @property
    def spoken(self) -> str:
        """Its name; or what a timeline made, in words: number of visits in the last 7d."""
        made, ending = self.made, self.name.rpartition(".")[2]
        if made is None or made.how in ("fact", "formula"):
            return self.name
        things = made.table if made.kind is None else f"{made.kind} {made.table}"
        one = made.kind or made.table.removesuffix("s")
        span = f"in the last {ending.partition('_')[2]}" if made.window else "so far"
        return {
            "age": self.name.replace("_since_", " since ", 1),
            "count": f"number of {things} {span}",
            "sum": f"total {made.column} of {things} {span}",
            "last": f"latest {made.column} of {things}",
            "since": f"{ending.removesuffix('_since')} since the last {one}",
        }[made.how]


class DiscreteActions(Frozen):
    """A fixed set. An action is held as its position in `labels`."""

    kind: Literal["discrete"] = "discrete"
    labels: tuple[Label, ...]
    grid: tuple[int, ...] | None = None
    """The sizes of a MultiDiscrete space, whose cells the labels number in row-major order."""
    names: tuple[str, ...] = ()
    """What a simulator calls the actions that it numbers, if it says."""
    combinations: Annotated[tuple[dict[str, Label], ...], IF_ANY] = ()
    """Where a step makes several named choices, those that each action stands for."""
    dtype: Annotated[str, IF_ANY] = ""
    """Of a MultiDiscrete space, if it is not int64."""

    @property
    def size(self) -> int:
        return len(self.labels)

    def label(self, action: int) -> Any:
        if self.grid:
            return np.array(np.unravel_index(action, self.grid), self.dtype or np.int64)
        return dict(self.combinations[action]) if self.combinations else self.labels[action]

    def index(self, label: Any) -> int:
        if self.grid and np.ndim(label):
            return int(np.ravel_multi_index(tuple(np.ravel(label)), self.grid))
        if isinstance(label, Mapping):
            if (meant := {name: _meant(x) for name, x in label.items()}) in self.combinations:
                return self.combinations.index(meant)
        elif isinstance(label, str) and label in self.names:
            return self.names.index(label)
        elif (index := position(self.labels, label)) is not None:
            return index
        raise ReverieError(
            f"{label!r} is not one of the actions {list(self.combinations or self.labels)}."
        )


class ParametricActions(Frozen):
    """A list of candidates that changes at each step. An action is a position in that list."""

    kind: Literal["parametric"] = "parametric"
    features: tuple[str, ...]
    size: int
    """The longest list in the data. Shorter ones are padded with illegal zeros."""

    def label(self, action: int) -> int:
        return int(action)


class ActionPart(Frozen):
    """One named column of a continuous action: an amount, or a choice that is held one-hot."""

    name: str
    labels: tuple[Label, ...] = ()
    whole: bool = False


class ContinuousActions(Frozen):
    """A vector within bounds. Tables hold the user's units, and learners see [-1, 1]."""

    kind: Literal["continuous"] = "continuous"
    low: tuple[float, ...]
    high: tuple[float, ...]
    parts: Annotated[tuple[ActionPart, ...], IF_ANY] = ()
    """Given where not every vector within the bounds is an action."""
    dtype: Annotated[str, IF_ANY] = ""
    """Of a Box, if it is not float32."""

    @property
    def size(self) -> int:
        return len(self.low)

    @property
    def has_choices(self) -> bool:
        return any(part.labels for part in self.parts)

    def to_unit(self, action: np.ndarray, limit: float = 1) -> np.ndarray:
        span = np.subtract(self.high, self.low)
        unit = 2 * (action - np.array(self.low)) / np.where(span > 0, span, 1) - 1
        return unit.clip(-limit, limit).astype(np.float32)

    def from_unit(self, unit: np.ndarray) -> np.ndarray:
        action = np.array(self.low) + (unit + 1) / 2 * np.subtract(self.high, self.low)
        return self.nearest(np, action.clip(self.low, self.high)).astype(np.float32)

    def nearest(self, xp: Any, vectors: Any) -> Any:
        """The actions that these stand for, [..., size]. `xp` is NumPy or torch."""
        pieces = []
        for part, at in self.places():
            piece = vectors[..., at]
            if part.labels:
                piece = 0 * piece + (piece.argmax(-1)[..., None] == xp.arange(len(part.labels)))
            pieces.append(piece.round() if part.whole else piece)
        return xp.concat(pieces, axis=-1) if pieces else vectors

    def places(self) -> Iterator[tuple[ActionPart, slice]]:
        stop = 0
        for part in self.parts:
            start, stop = stop, stop + max(1, len(part.labels))
            yield part, slice(start, stop)

    def label(self, action: np.ndarray) -> Any:
        """The vector itself; or a dict by column, if some of them are choices."""
        if self.dtype:  # Rounded to float32, a bound may lie just outside the Box.
            return action.astype(np.float64).clip(self.low, self.high).astype(self.dtype)
        if not self.has_choices:
            whole = self.parts and all(part.whole for part in self.parts)
            return action.astype(np.int64) if whole else action
        named: dict[str, Label] = {}
        for part, at in self.places():
            amount = int(action[at][0]) if part.whole else float(str(action[at][0]))
            named[part.name] = part.labels[action[at].argmax()] if part.labels else amount
        return named

    def vector(self, label: Any) -> Any:
        """The inverse of `label`."""
        if not isinstance(label, Mapping):
            return label
        vector = []
        for part in self.parts:
            place = position(part.labels, label.get(part.name))
            if part.name not in label or (part.labels and place is None):
                wanted = f"one of {list(part.labels)}" if part.labels else "an amount"
                raise ReverieError(f"The action {dict(label)} must give {part.name} as {wanted}.")
            vector += [place == each for each in range(len(part.labels))] or [label[part.name]]
        return vector


Actions = DiscreteActions | ParametricActions | ContinuousActions


class Spec(Frozen):
    features: tuple[Feature, ...]
    actions: Annotated[Actions, Field(discriminator="kind")]
    image: tuple[int, int, int] | None = None
    """Channels, height and width, when the observation is an image. It then has no features."""
    horizon: int | None = None
    """The time limit in steps, when there is one."""
    observed: tuple[int, ...] | None = None
    """Where `features` stood in the full observation, when `observe` hid some."""
    full_width: int | None = None
    """How many features the full observation had, when `observe` hid some."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark of the logs, which settles how a served "1,234" is read."""

    def observing(self, indices: Sequence[int] | None) -> Self:
        """The spec of an agent that may see only these features."""
        if indices is None:
            return self
        width = len(self.features)
        if len(set(indices)) < len(indices) or any(index >= width for index in indices):
            names = ", ".join(f"{i}: {feature.name}" for i, feature in enumerate(self.features))
            raise ReverieError(
                f"observe is {list(indices)}, but it must list distinct indices of the "
                f"{width} features ({names})."
            )
        kept = tuple(self.features[index] for index in indices)
        return self.model_copy(
            update={"features": kept, "observed": tuple(indices), "full_width": width}
        )
