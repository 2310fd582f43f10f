"""The DataFrame that a rule reads, and the actions in what it returns."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from reverie.dataset.durations import EARLIEST_DATE
from reverie.dataset.episodes import Episodes
from reverie.dataset.originals import Originals, Values, widened
from reverie.dataset.spec import (
    MANY_ACTIONS,
    Actions,
    ContinuousActions,
    DiscreteActions,
    Feature,
    Spec,
)
from reverie.dataset.values import to_label, to_number
from reverie.runtime.errors import ReverieError

if TYPE_CHECKING:
    import pandas as pd

BOUND_TOLERANCE = 0.02
"""Bounds that are read off the logs fall a little short of the true ones."""


class Rows(NamedTuple):
    values: dict[str, Values]
    step: np.ndarray
    action: np.ndarray  # of the step before, as is the reward
    reward: np.ndarray
    legal: np.ndarray | None

    def take(self, at: np.ndarray) -> "Rows":
        values = {name: x._replace(numbers=x.numbers[at]) for name, x in self.values.items()}
        legal = None if self.legal is None else self.legal[at]
        return Rows(values, self.step[at], self.action[at], self.reward[at], legal)


def to_frame(rows: Rows, spec: Spec, as_written: Collection[str]) -> "pd.DataFrame":
    """Outside `as_written`, a flag is True or False however it was logged, and "3" is 3."""
    import pandas as pd

    actions, known, started = spec.actions, _fixed(spec.actions), rows.step > 0
    previous: Any
    if isinstance(actions, ContinuousActions):
        amounts = np.where(started[:, None], widened(rows.action.astype(np.float32)), np.nan)
        previous = amounts[:, 0] if actions.size == 1 else list(amounts)
        if actions.has_choices:
            pairs = zip(rows.action, started, strict=True)
            previous = [actions.label(action) if acted else None for action, acted in pairs]
    else:
        labels = known.combinations or known.labels
        previous = _labelled(labels, np.where(started, rows.action, np.nan))
    reward = widened(rows.reward) if rows.reward.dtype == np.float32 else rows.reward
    columns = {
        "step": rows.step,
        "previous_action": previous,
        "previous_reward": np.where(started, reward, np.nan),
    }
    if rows.legal is not None and actions.size <= MANY_ACTIONS:
        columns |= {f"legal.{x}": rows.legal[:, place] for place, x in enumerate(known.labels)}
    for each in spec.features:
        columns[each.name] = _shown(each, rows.values[each.name], each.name in as_written, spec)
    return pd.DataFrame(columns)


def logged_frame(logs: Episodes) -> "pd.DataFrame":
    """Every step, under the logs' own names for the id, the time and the action."""
    import pandas as pd

    steps, spec, names = logs.steps(), logs.spec, logs.reading.get("columns", {})
    episode, action = (np.ravel(names.get(x) or x).tolist() for x in ("episode", "action"))
    columns: dict[str, Any] = {
        episode[0] if len(episode) == 1 else "episode": logs.ids.repeat(logs.lengths),
        "step": logs.step_numbers()[steps],
    }
    if logs.time is not None:
        time = logs.time[steps]
        if np.nanmax(time) > EARLIEST_DATE:
            zone = logs.reading.get("timezone")
            time = pd.to_datetime((time * 1e6).round(), unit="us", utc=bool(zone))
            time = time.tz_convert(zone) if zone else time
        columns[names.get("time") or "time"] = time
    values = Originals.of(logs).logged(logs)
    for each in spec.features:
        own = values[each.name]
        columns[each.name] = _shown(each, own._replace(numbers=own.numbers[steps]), False, spec)
    taken = logs.action[steps]
    if isinstance(spec.actions, ContinuousActions) and not spec.actions.has_choices:
        taken = widened(taken)[:, 0] if spec.actions.size == 1 else list(widened(taken))
    elif isinstance(spec.actions, DiscreteActions) and not spec.actions.grid:
        taken = _labelled(spec.actions.combinations or spec.actions.labels, taken)
    else:
        taken = [*map(spec.actions.label, taken)]
    results = {action[0] if len(action) == 1 else "action": taken, "reward": logs.reward[steps]}
    results |= {name: outcome[steps] for name, outcome in logs.outcomes.items()}
    return pd.DataFrame(columns | results | {"terminated": logs.terminals()[steps]})


def to_actions(given: Any, frame: "pd.DataFrame | None", actions: Actions) -> np.ndarray:
    """Positions among the actions; or [rows, size], of their chances or of amounts in the user's
    units. With no `frame`, `given` is the one action that is always taken."""
    if not isinstance(actions, ContinuousActions) and (places := _chanced(given, _fixed(actions))):
        return _chances(given, places, frame, actions.size)
    try:
        given = np.asarray(given)[None] if frame is None else _by_row(given, frame)
    except ReverieError:
        raise
    except ValueError:
        raise ReverieError("The rule's actions differ in length. Give one for each row.") from None
    if given.dtype == object and given.ndim == 1 and isinstance(given[0], Mapping):
        given = np.array([_unnamed(each, actions) for each in given])
    if isinstance(actions, ContinuousActions):
        return _amounts(given, actions)
    return _positions(given, _fixed(actions))


def _chanced(given: Any, actions: DiscreteActions) -> list[int]:
    """The actions that `given` holds a chance for, as the keys of a dict, the columns of a frame,
    or every column of an array. Empty if it holds actions."""
    import pandas as pd

    if isinstance(given, Mapping | pd.DataFrame) and len(given.keys()) > 1:
        with suppress(ReverieError):
            return [actions.index(name) for name in given]
    elif isinstance(given, np.ndarray) and given.shape[1:] == (actions.size,) and not actions.grid:
        return [*range(actions.size)] * (actions.size > 1)
    return []


def _chances(given: Any, places: list[int], frame: "pd.DataFrame | None", size: int) -> np.ndarray:
    columns = given.T if isinstance(given, np.ndarray) else [given[name] for name in given]
    chances = np.zeros((1 if frame is None else len(frame), size))
    try:
        for place, column in zip(places, columns, strict=True):
            chances[:, place] = column if frame is None else _by_row(column, frame)
    except ValueError:
        raise ReverieError("The rule's chances must be numbers, one for each row.") from None
    if not ((chances >= 0).all() and np.allclose(chances.sum(1), 1, atol=1e-3)):
        raise ReverieError("The rule's chances must lie from 0 to 1, and add up to 1 in each row.")
    return chances / chances.sum(1, keepdims=True)


def _shown(feature: Feature, values: Values, as_written: bool, spec: Spec) -> Any:
    import pandas as pd

    numbers, labels = values.numbers, values.labels
    if values.numerals and as_written:
        return pd.Series(numbers).map("{:.0f}".format, na_action="ignore")
    if labels is not None and as_written:
        return _labelled(labels, numbers)
    if labels is not None:
        read = to_label if feature.kind == "categorical" else to_number
        numbers = _labelled([read(each, spec.decimal) for each in labels], numbers)
    if feature.duration:
        return pd.to_timedelta(numbers, unit="s").round("us")
    if feature.kind == "boolean" and not feature.optional:
        return (numbers > 0).astype(int if as_written else bool)
    return numbers


def _labelled(labels: Collection[Any], codes: np.ndarray) -> np.ndarray:
    """Missing where the code is."""
    codes = np.nan_to_num(codes, nan=-1).astype(int)
    if all(type(label) in (int, float) and abs(label) < 2**53 for label in labels):
        return np.array([*labels, *[np.nan] * bool((codes < 0).any())])[codes]
    return np.array([*labels, None], object)[codes]


def _fixed(actions: Actions) -> DiscreteActions:
    """A parametric action is a place in the list of candidates."""
    if isinstance(actions, DiscreteActions):
        return actions
    return DiscreteActions(labels=tuple(range(actions.size)))


def _by_row(given: Any, frame: "pd.DataFrame") -> np.ndarray:
    """An action of several named columns may come as a dict of them."""
    import pandas as pd

    if isinstance(given, Mapping):
        columns = {
            x: np.broadcast_to(_by_row(each, frame), len(frame)) for x, each in given.items()
        }
        return np.array(pd.DataFrame(columns).to_dict("records"))
    actions = np.asarray(given)
    if not actions.ndim:
        return actions[None]
    if len(actions) != len(frame):
        raise ReverieError(f"The rule gave {len(actions)} actions for {len(frame)} rows.")
    # The rule may have sorted the frame itself.
    index = given.index if isinstance(given, pd.Series | pd.DataFrame) else frame.index
    index = index.get_level_values(-1)
    if index.is_unique and index.isin(range(len(frame))).all():
        return actions[index.argsort()]
    looked_up = any(np.array_equal(index, column) for _, column in frame.items())
    if not (looked_up and frame.index.equals(pd.RangeIndex(len(frame)))):
        raise ReverieError(
            "The index of what the rule gave does not say which row each action is for. Keep the "
            "frame's index, or return an array in the order of its rows."
        )
    return actions


def _unnamed(action: Any, actions: Actions) -> Any:
    """The label or the vector of an action that is given by column."""
    if not isinstance(action, Mapping):
        raise ReverieError("The rule must give every row's action as a dict, or none.")
    if isinstance(actions, ContinuousActions):
        return actions.vector(action)
    return _fixed(actions).labels[_fixed(actions).index(action)]


def _positions(given: np.ndarray, actions: DiscreteActions) -> np.ndarray:
    import pandas as pd

    if actions.grid and given.ndim == 2:
        try:
            return np.ravel_multi_index(tuple(given.T), actions.grid)
        except (TypeError, ValueError):
            raise ReverieError(f"The rule must give cells of the grid {actions.grid}.") from None
    if given.size != len(given) or (given.dtype == object and any(map(np.ndim, given.ravel()))):
        raise ReverieError("The rule must give one action for each row.")
    codes, labels = pd.factorize(given.ravel(), use_na_sentinel=False)
    try:
        return np.array([actions.index(label) for label in labels.tolist()])[codes]
    except ReverieError as error:
        raise ReverieError(f"The rule's action {error}") from None


def _amounts(given: np.ndarray, actions: ContinuousActions) -> np.ndarray:
    """An amount past a bound is an error, since judging the bound would judge another rule."""
    try:
        rows = given.tolist() if given.dtype == object else given
        amounts = np.asarray(rows, np.float32).reshape(len(given), actions.size)
    except (TypeError, ValueError):
        raise ReverieError(f"The rule must give {actions.size} number(s) for each row.") from None
    low, high = np.array(actions.low), np.array(actions.high)
    tolerance = BOUND_TOLERANCE * (high - low)
    if not (within := (low - tolerance <= amounts) & (amounts <= high + tolerance)).all():
        raise ReverieError(
            f"The rule gave the action {amounts[~within][0]:g}, outside the logged bounds "
            f"{list(actions.low)} to {list(actions.high)}. Clip it, or set logs.action_low and "
            "logs.action_high."
        )
    return amounts.clip(low, high).astype(np.float32)
