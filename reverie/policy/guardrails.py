"""Guardrails as a mask over the actions: caps within a window of time, and conditions.

An episode's *waits* are how much longer each of its last few uses counts against a cap. They start
at zero, and an action is allowed while the oldest of its waits is zero.
"""

from collections.abc import Iterable, Mapping
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from reverie.dataset.aim import SECONDS
from reverie.dataset.conditions import Condition
from reverie.dataset.constraints import place_of, read_guardrails
from reverie.dataset.durations import seconds
from reverie.dataset.episodes import Episodes
from reverie.dataset.spec import Spec
from reverie.runtime.errors import ReverieError

ROUNDING = 1e-6
"""Of a window. Gaps are held in single precision."""


class Guard:
    """`unit` is that of the gaps between steps. With none, a window is a number of steps."""

    def __init__(self, guardrails: Any, spec: Spec, unit: str | None) -> None:
        self.rules, self.unit = read_guardrails(guardrails), unit
        self.size, self.places = spec.actions.size, dict[str, int]()
        self._conditions: dict[int, Condition] = {}
        slots: list[tuple[int, float]] = []
        self._oldest: dict[int, int] = {}
        self._banned: set[int] = set()
        for name, rule in self.rules.items():
            place = self.places[name] = place_of(name, spec, "guardrails")
            if rule.never_when:
                try:
                    self._conditions[place] = Condition(rule.never_when, spec)
                except ReverieError as error:
                    raise ReverieError(f"guardrails.{name}.never_when: {error}") from None
            if rule.at_most == 0:
                self._banned.add(place)
            elif rule.at_most and rule.per:
                slots += [(place, _window(name, rule.per, unit))] * rule.at_most
                self._oldest[place] = len(slots) - 1
        self.width = len(slots)
        self._owner = torch.tensor([place for place, _ in slots], dtype=torch.int64)
        self._window = torch.tensor([window for _, window in slots])
        self._newest = self._owner != torch.cat([torch.tensor([-1]), self._owner])[:-1]

    @classmethod
    def for_logs(cls, guardrails: Any, logs: Episodes) -> Self | None:
        return cls(guardrails, logs.spec, logs.reading.get("time_unit")) if guardrails else None

    @classmethod
    def restored(cls, stored: Mapping[str, Any], spec: Spec) -> Self | None:
        return cls(stored["rules"], spec, stored["unit"]) if stored else None

    @property
    def stored(self) -> dict[str, Any]:
        rules = {name: rule.model_dump(exclude_none=True) for name, rule in self.rules.items()}
        return {"rules": rules, "unit": self.unit}

    @property
    def needs_clock(self) -> bool:
        return bool(self.width and self.unit)

    @property
    def has_conditions(self) -> bool:
        return bool(self._conditions)

    @property
    def longest(self) -> float:
        """Of the caps' windows."""
        return max(self._window.tolist(), default=0.0)

    def within_caps(self, rows: int, uses: Iterable[tuple[Any, int, float]]) -> np.ndarray:
        """[rows, actions], from each recent use's row, its action, and how long ago it was."""
        windows, counts = self._window.tolist(), np.zeros((rows, self.size), int)
        for row, place, ago in uses:
            if place in self._oldest:
                counts[row, place] += ago < windows[self._oldest[place]] * (1 - ROUNDING)
        most = np.bincount(self._owner.numpy(), minlength=self.size)
        return (counts < most) | (most == 0)

    def used(self, waits: Tensor, action: Tensor) -> Tensor:
        """[..., width], once these actions have been taken."""
        owner, window, newest = (
            x.to(waits.device) for x in (self._owner, self._window, self._newest)
        )
        older = torch.cat([waits[..., :1], waits[..., :-1]], -1)
        return torch.where(action[..., None] == owner, torch.where(newest, window, older), waits)

    def waited(self, waits: Tensor, gap: Tensor) -> Tensor:
        waits = waits - (gap[..., None] if self.unit else 1)
        return waits * (waits > ROUNDING * self._window.to(waits.device))

    def allowed(self, waits: Tensor, observation: Tensor) -> Tensor:
        """[..., actions]. A condition on a missing value may hold, and so forbids its action."""
        everywhere = torch.ones_like(observation.sum(-1), dtype=torch.bool)
        columns = [~everywhere if x in self._banned else everywhere for x in range(self.size)]
        for place, oldest in self._oldest.items():
            columns[place] = waits[..., oldest] == 0
        for place, holds in self._conditions.items():
            columns[place] = columns[place] & ~(holds(observation) | holds.is_unknown(observation))
        return torch.stack(columns, -1)

    def logged_waits(self, episodes: Episodes) -> Tensor:
        """[positions, width], after the actions that the logs took."""
        waits, action = torch.zeros(len(episodes.reward), self.width), torch.tensor(episodes.action)
        gap = torch.ones(len(waits)) if episodes.gap is None else torch.tensor(episodes.gap)
        for age in range(int(episodes.lengths.max()) if self.width else 0):
            at = torch.from_numpy(episodes.starts[episodes.lengths > age] + age)
            waits[at + 1] = self.waited(self.used(waits[at], action[at]), gap[at])
        return waits

    def logged(self, episodes: Episodes) -> np.ndarray:
        """[positions, actions]: what was allowed at each."""
        masks = (
            self.allowed(self.logged_waits(chunk), torch.tensor(chunk.observation)).numpy()
            for chunk in episodes.chunks()
        )
        return np.concatenate([*masks])

    def breaches(self, episodes: Episodes) -> dict[str, dict[str, Any]]:
        """For each guardrail, how many of the logs' uses of its action broke it."""
        steps = episodes.steps()
        taken = episodes.action[steps]
        broke = ~self.logged(episodes)[steps, taken]
        return {
            name: {
                "rule": self.rules[name].words,
                "uses": int((taken == place).sum()),
                "broken": int(broke[taken == place].sum()),
            }
            for name, place in self.places.items()
        }


def narrowed(legal: np.ndarray | None, allowed: np.ndarray) -> np.ndarray:
    return allowed if legal is None else legal & allowed


def _window(name: str, per: str | float, unit: str | None) -> float:
    if unit:
        return seconds(per, unit) / SECONDS[unit]
    if isinstance(per, str):
        raise ReverieError(
            f"guardrails.{name}.per is {per}, but these logs have no clock to check that by. Set "
            "logs.columns.time and logs.time_unit, or give per as a number of steps."
        )
    return per
