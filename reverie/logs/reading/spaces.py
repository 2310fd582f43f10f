"""The action space that the logged actions come from, and each step's place in it."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from reverie.dataset.columns import in_chunks
from reverie.dataset.spec import Actions, ContinuousActions, DiscreteActions, Label
from reverie.dataset.values import name_key, to_label
from reverie.logs import limits
from reverie.logs.checks.report import Report, listed
from reverie.logs.formats.batch import Origins
from reverie.logs.names import LIKE_AN_AMOUNT, LIKE_AN_ID
from reverie.logs.params import LogsParams
from reverie.logs.reading.actions import MANY, NOT_A_NAME, LoggedActions, counts_from_zero
from reverie.logs.reading.labels import label_order, warn_of_lookalikes
from reverie.runtime.errors import ReverieError

MANY_NUMBERS = 20
"""Past this many distinct whole numbers, actions may well be amounts."""
FEW_VALUES, EACH_TAKEN = 10, 5
"""So few amounts, each taken so often on average, say nothing of what lies between them."""
BLANK = "If a blank means something, such as 0, set logs.empty_action."
ROUNDING = 1e-3
"""How far, as a share of its range, an action may pass a bound and be clipped to it."""
BLURRED = 0.01
"""The share of its range by which float32 may round an amount."""


@dataclass(frozen=True)
class Steps:
    """The logged actions of the rows that are steps."""

    logged: LoggedActions
    rows: np.ndarray
    origins: Origins

    @property
    def size(self) -> int:
        return self.logged.numbers.shape[1]

    @property
    def named(self) -> np.ndarray:
        """bool [steps]: whether the action has a name in it."""
        if not self.logged.names:
            return np.zeros(len(self.rows), bool)
        return (self.logged.codes[self.rows] != NOT_A_NAME).any(axis=1)

    def all(self, test: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """bool [steps]: whether every value of each action passes."""

        def passed(part: slice) -> np.ndarray:
            return np.logical_and.reduce(test(self.logged.numbers[self.rows[part]]), axis=1)

        return in_chunks(passed, len(self.rows))

    def take_few_values(self) -> bool:
        for rows in (self.rows[:1000], self.rows):  # The first look is for speed.
            if (count := len(np.unique(self.logged.numbers[rows]))) > FEW_VALUES:
                return False
        return len(self.rows) >= EACH_TAKEN * max(count, FEW_VALUES)

    def refuse(self, where: np.ndarray, problem: str) -> None:
        if where.any():
            row = self.rows[where.argmax()]
            values = zip(self.logged.codes[row], self.logged.numbers[row], strict=True)
            shown = listed(
                [f"{x:g}" if code < 0 else self.logged.names[code] for code, x in values]
            )
            raise self.origins.fault(row, self.logged.column, f"the action {shown} {problem}")


def is_continuous(steps: Steps, params: LogsParams, simulated: Actions | None) -> bool:
    named = steps.named
    if steps.size > 1:
        steps.refuse(~steps.all(np.isfinite), f"lacks some of its values. {BLANK}")
    if params.actions or simulated or params.action_low:
        assumed = isinstance(simulated, ContinuousActions) or params.action_low is not None
        return params.actions == "continuous" or (params.actions is None and assumed)
    fractional = not (steps.all(lambda numbers: np.floor(numbers) == numbers) | named).all()
    if fractional:
        steps.refuse(named, "is not a number like the others. If all are labels, set logs.actions.")
    return steps.size > 1 or (fractional and not steps.take_few_values())


def are_amounts(steps: Steps, reward: np.ndarray) -> bool:
    """Whether many whole numbers are amounts: by their name, or as the reward follows their size.

    Those that count from 0 or 1 number the items of a list.
    """
    numbers, name = steps.logged.numbers[steps.rows, 0], name_key(steps.logged.column)
    distinct, index, counts = np.unique(numbers, return_inverse=True, return_counts=True)
    if steps.named.any() or len(distinct) <= MANY or LIKE_AN_ID.fullmatch(name):
        return False
    means = np.bincount(index, np.nan_to_num(reward[steps.rows])) / counts
    bands = np.array_split(means, 10)
    smooth = sum(len(band) * (band.mean() - means.mean()) ** 2 for band in bands) > 30 * means.var()
    return bool(LIKE_AN_AMOUNT.fullmatch(name) or (distinct[0] not in (0, 1) and smooth))


def continuous_space(
    steps: Steps, params: LogsParams, simulated: Actions | None, report: Report
) -> ContinuousActions:
    steps.refuse(steps.named, "is not a number.")
    numbers = steps.logged.numbers
    if params.action_low is not None and params.action_high is not None:
        low, high, source = params.action_low, params.action_high, "as given"
    elif isinstance(simulated, ContinuousActions):
        low, high, source = simulated.low, simulated.high, "the simulator's"
    else:
        low, high, source = np.nanmin(numbers, 0), np.nanmax(numbers, 0), "the range logged"
    if not {len(low), len(high)} <= {1, steps.size}:
        problem = f"has {steps.size} values, but its bounds ({source}) have {len(low)}."
        steps.refuse(np.array([True]), problem)
    least, most = (np.broadcast_to(np.array(b, np.float32), steps.size) for b in (low, high))
    if (least > most).any():
        raise ReverieError("logs.action_low must not be above logs.action_high.")
    tolerance = ROUNDING * (most - least) + 1e-6 * np.abs(most)
    bounds = f"{least.min():g} to {most.max():g} ({source})"
    steps.refuse(
        ~steps.all(lambda action: (action >= least - tolerance) & (action <= most + tolerance)),
        f"is outside the bounds, {bounds}. Correct it, or set logs.action_low and action_high.",
    )
    report.found["actions"] = f"continuous, {steps.size} a step, within {bounds}"
    name, declared = steps.logged.column, params.actions or params.action_low or simulated
    if not declared and steps.take_few_values():
        report.doubts.append(
            f"the action {name} takes only a few values, which may be choices or amounts. Set "
            "logs.actions to discrete or continuous"
        )
    span = np.subtract(high, low)
    if ((span > 0) & (np.spacing(abs(most)) > BLURRED * span)).any():
        raise ReverieError(
            f"The amounts in {name} are too large for how little they differ. Log them less a "
            "round number, or set logs.actions: discrete."
        )
    space = ContinuousActions(low=tuple(least.tolist()), high=tuple(most.tolist()))
    if not isinstance(simulated, ContinuousActions):
        return space
    own = params.action_low is None and simulated.size == steps.size
    return (
        simulated
        if own
        else space.model_copy(update={"parts": simulated.parts, "dtype": simulated.dtype})
    )


def logged_labels(
    steps: Steps, simulated: Actions | None, stated: tuple[int, ...] | None = None
) -> tuple[list[Label], np.ndarray, tuple[int, ...] | None]:
    """The distinct actions, each step's index among them, and the grid of a vector action."""
    logged, grid = steps.logged, None
    numbers = logged.numbers[steps.rows, 0]
    if steps.size > 1:
        numbers, grid = _numbered(steps, getattr(simulated, "grid", stated))
    codes = logged.codes[steps.rows, 0]
    named = codes != NOT_A_NAME
    distinct, used = np.unique(numbers[~named]), np.unique(codes[named])
    if len(distinct) > limits.ACTIONS:
        steps.refuse(
            numbers == distinct[limits.ACTIONS],
            f"is past the limit of {limits.ACTIONS:,} distinct actions. If actions are amounts, "
            "set logs.actions: continuous.",
        )
    labels: list[Label] = [label for x in distinct if (label := to_label(x)) is not None]
    labels += [logged.names[code] for code in used]
    index = np.searchsorted(distinct, numbers)
    index[named] = len(distinct) + np.searchsorted(used, codes[named])
    return labels, index, grid


def complete_labels(
    steps: Steps,
    logged: list[Label],
    index: np.ndarray,
    offered: set[Label],
    width: int | None,
    simulated: Actions | None,
) -> list[Label]:
    """Every action, also those never taken: the simulator's, a mask's, or those `offered`."""
    if isinstance(simulated, DiscreteActions):
        own: list[Label] = [
            *(simulated.names if logged[0] in simulated.names else simulated.labels)
        ]
        foreign = np.array([label not in own for label in logged])
        steps.refuse(foreign[index], f"is not one of the simulator's: {listed(own)}.")
        return own
    labels = sorted({*logged, *offered}, key=label_order)
    if len(labels) > limits.ACTIONS or (width or 0) > limits.ACTIONS:
        steps.refuse(np.array([True]), f"is one of over {limits.ACTIONS:,}, which is the limit.")
    if width and len(labels) < width and all(label in range(width) for label in labels):
        return list(range(width))
    return labels


def discrete_space(
    labels: list[Label], grid: tuple[int, ...] | None, declared: bool, report: Report
) -> DiscreteActions:
    """Labels are made one type, as a Parquet column needs."""
    kinds = {type(label) for label in labels}
    if kinds == {int, float}:
        labels = [float(label) for label in labels]
    elif len(kinds) > 1 or (kinds == {int} and max(abs(int(x)) for x in labels) >= 2**63):
        if len(kinds) > 1:
            report.warnings.append("The actions mix numbers and names. All are read as names.")
        labels = [str(label) for label in labels]
    report.found["actions"] = f"discrete, {len(labels)}: {listed(labels)}"
    if float in kinds and not declared:
        report.notes.append(
            "The few amounts are read as choices. Else set logs.actions: continuous."
        )
    if kinds == {int} and not declared and labels != list(range(len(labels))):
        advice = (
            "Whole-number actions are read as labels. For amounts, set logs.actions: continuous."
        )
        (report.warnings if len(labels) > MANY_NUMBERS else report.notes).append(advice)
    if len(labels) == 1:
        report.warnings.append("Every step takes the same action, so there is no choice to learn.")
    warn_of_lookalikes("The action", labels, report)
    return DiscreteActions(labels=tuple(labels), grid=grid)


def _numbered(
    steps: Steps, grid: tuple[int, ...] | None
) -> tuple[np.ndarray, tuple[int, ...] | None]:
    """A discrete action of several values is one-hot, or else a cell of a grid."""
    whole = steps.all(counts_from_zero)
    steps.refuse(~whole, "has several values, so it can be discrete only if they count from 0.")
    values = steps.logged.numbers[steps.rows].astype(np.int64)
    if grid is None and (values.sum(axis=1) == 1).all():
        return values.argmax(axis=1).astype(float), None
    grid = grid or tuple((values.max(axis=0) + 1).tolist())
    if len(grid) != steps.size or np.prod(grid, dtype=float) > limits.ACTIONS:
        steps.refuse(whole, f"does not fit a grid of {grid}, of at most {limits.ACTIONS:,} cells.")
    steps.refuse((values >= grid).any(axis=1), f"is outside the grid of {grid}.")
    return np.ravel_multi_index(tuple(values.T), grid).astype(float), grid
