"""A user's rule as an actor."""

import logging
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from reverie.dataset.episodes import Episodes
from reverie.dataset.spec import ContinuousActions, DiscreteActions, Feature, Spec
from reverie.envs.rollout import Choice, Follower, Situation
from reverie.policy.acting import draw
from reverie.runtime.errors import ReverieError

if TYPE_CHECKING:
    import pandas as pd

log = logging.getLogger("reverie")

BOUND_TOLERANCE = 0.02
"""Bounds that are read off the logs fall a little short of the true ones."""


@dataclass(frozen=True, eq=False)
class Rule:
    """One action, or a function from a DataFrame to an action for each row.

    The frame holds the features under their own names and in their own units, and `step`,
    `previous_action` and `previous_reward`, the last two missing on a first step. Where the
    rule's action is not legal, one of the legal ones is drawn evenly.
    """

    spec: Spec
    decide: Callable[["pd.DataFrame"], Any] | Any

    def follow(self, lanes: int, rng: np.random.Generator) -> Follower:
        actions = self.spec.actions
        continuous = isinstance(actions, ContinuousActions)
        step = np.zeros(lanes, int)
        previous = np.zeros((lanes, actions.size) if continuous else lanes, int)

        def act(now: Situation) -> Choice:
            nonlocal step, previous
            step = np.where(now.first, 0, step + 1)
            decided = self._decided(now.observation, step, previous, now.reward)
            if continuous:
                choice = Choice(decided, np.ones(lanes))
            else:
                choice = draw(self._chances(decided, now.legal), rng)
            previous = choice.action
            return choice

        return act

    def decisions(self, episodes: Episodes) -> np.ndarray:
        decided = self._replayed(episodes)
        if isinstance(self.spec.actions, ContinuousActions):
            return decided
        return self._chances(decided, episodes.legal)

    def tried_on(self, logs: Episodes) -> Self:
        if share := self.illegal_share(next(logs.chunks())):
            log.warning(
                "Warning: the rule's action is not legal at %.0f%% of the logged steps. There it "
                "is taken to draw evenly among the legal ones.",
                100 * share,
            )
        return self

    def illegal_share(self, episodes: Episodes) -> float:
        """Of the logged steps. It runs the rule, so any mistake in that shows here."""
        decided, steps = self._replayed(episodes), episodes.steps()
        return 0.0 if episodes.legal is None else 1 - episodes.legal[steps, decided[steps]].mean()

    def _replayed(self, episodes: Episodes) -> np.ndarray:
        # A closing position that the logs leave blank is no row that a rule should have to read.
        at = np.arange(len(episodes.reward))
        at[episodes.ends[~episodes.final_known]] -= 1
        history = episodes.step_numbers()[at], episodes.action[at - 1], episodes.reward[at - 1]
        return self._decided(episodes.observation[at], *history)

    def _decided(
        self, observation: np.ndarray, step: np.ndarray, action: np.ndarray, reward: np.ndarray
    ) -> np.ndarray:
        """Positions among the actions, or [rows, size] in the user's units."""
        rows, actions = len(step), self.spec.actions
        if callable(self.decide):
            given = _by_row(self.decide(self._frame(observation, step, action, reward)), rows)
            if given.ndim and len(given) != rows:
                raise ReverieError(f"The rule gave {len(given)} actions for {rows} rows.")
        else:
            given = np.asarray(self.decide)[None]
        if given.dtype == object and given.ndim == 1 and isinstance(given[0], Mapping):
            given = np.array([*map(self._unnamed, given)])
        if isinstance(actions, ContinuousActions):
            return np.broadcast_to(_amounts(given, actions), (rows, actions.size)).copy()
        return np.broadcast_to(self._positions(given), rows)

    def _unnamed(self, action: Mapping[str, Any]) -> Any:
        """The label or the vector of an action that is given by column."""
        actions = self.spec.actions
        if isinstance(actions, ContinuousActions):
            return actions.vector(action)
        known = actions if isinstance(actions, DiscreteActions) else self._slots
        return known.labels[known.index(action)]

    def _positions(self, given: np.ndarray) -> np.ndarray:
        import pandas as pd

        actions = self.spec.actions
        if isinstance(actions, DiscreteActions) and actions.grid and given.ndim == 2:
            try:
                return np.ravel_multi_index(tuple(given.T), actions.grid)
            except (TypeError, ValueError):
                raise ReverieError(
                    f"The rule must give cells of the grid {actions.grid}."
                ) from None
        if given.size != (len(given) if given.ndim else 1):
            raise ReverieError("The rule must give one action for each row.")
        codes, labels = pd.factorize(given.ravel(), use_na_sentinel=False)
        known = actions if isinstance(actions, DiscreteActions) else self._slots
        try:
            return np.array([known.index(label) for label in labels.tolist()])[codes]
        except ReverieError as error:
            raise ReverieError(f"The rule's action {error}") from None

    def _chances(self, decided: np.ndarray, legal: np.ndarray | None) -> np.ndarray:
        wanted = decided[:, None] == np.arange(self.spec.actions.size)
        if legal is not None:
            refused = ~(wanted & legal).any(1) & legal.any(1)
            wanted = np.where(refused[:, None], legal, wanted)
        return wanted / wanted.sum(1, keepdims=True)

    def _frame(
        self, observation: np.ndarray, step: np.ndarray, action: np.ndarray, reward: np.ndarray
    ) -> "pd.DataFrame":
        import pandas as pd

        actions, started = self.spec.actions, step > 0
        previous: Any
        if isinstance(actions, ContinuousActions):
            amounts = np.where(started[:, None], action, np.nan)
            previous = amounts[:, 0] if actions.size == 1 else list(amounts)
            if actions.has_choices:
                previous = [
                    actions.label(a) if s else None for a, s in zip(action, started, strict=True)
                ]
        else:
            known = actions if isinstance(actions, DiscreteActions) else self._slots
            labels = known.combinations or known.labels
            previous = _labelled(labels, np.where(started, action, np.nan))
        own = {
            "step": step,
            "previous_action": previous,
            "previous_reward": np.where(started, reward, np.nan),
        }
        features = {f.name: _shown(f, observation[:, i]) for i, f in enumerate(self.spec.features)}
        return pd.DataFrame(own | features)

    @cached_property
    def _slots(self) -> DiscreteActions:
        """A parametric action is a place in the list of candidates."""
        return DiscreteActions(labels=tuple(range(self.spec.actions.size)))


def _by_row(given: Any, rows: int) -> np.ndarray:
    """An action of several named columns may come as a dict of them."""
    import pandas as pd

    if isinstance(given, Mapping):
        columns = {name: np.broadcast_to(values, rows) for name, values in given.items()}
        return np.array(pd.DataFrame(columns).to_dict("records"))
    return np.asarray(given)


def _amounts(given: np.ndarray, actions: ContinuousActions) -> np.ndarray:
    """An amount past a bound is an error, since judging the bound would judge another rule."""
    try:
        amounts = given.astype(np.float32).reshape(len(given) if given.ndim else 1, actions.size)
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


def _shown(feature: Feature, values: np.ndarray) -> np.ndarray:
    if feature.kind == "categorical":
        return _labelled(feature.levels, values)
    if feature.kind == "boolean" and not feature.optional:
        return values > 0
    return values


def _labelled(labels: tuple[Any, ...], codes: np.ndarray) -> np.ndarray:
    """Missing where the code is, or stands for the rare levels."""
    numbers = all(type(label) in (int, float) and abs(label) < 2**53 for label in labels)
    table = np.array([*labels, np.nan]) if numbers else np.array([*labels, None], object)
    return table[np.nan_to_num(codes, nan=len(labels)).astype(int)]
