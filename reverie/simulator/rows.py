"""The logs as a world reads and writes them.

A *row* is what becomes known on arriving at a step:

    [features, signals if the episode goes on, signals if it ends, the time since the step before]

The *signals* are the reward and the other outcomes of the step before. They stand twice, so that a
reward that comes only at the end is never imagined without one. The time is there if steps are
uneven.
"""

from typing import NamedTuple, Self

import numpy as np

from reverie.dataset.episodes import Episodes


class Layout(NamedTuple):
    features: int
    signals: int
    timed: bool

    @classmethod
    def of(cls, episodes: Episodes) -> Self:
        return cls(
            len(episodes.spec.features), 1 + len(episodes.outcomes), episodes.gap is not None
        )

    @property
    def width(self) -> int:
        return self.features + 2 * self.signals + self.timed

    @property
    def earned(self) -> slice:
        return slice(self.features, self.features + 2 * self.signals)

    def part(self) -> np.ndarray:
        """[width]: which of the four parts of a row each column is in."""
        return np.arange(4).repeat([self.features, self.signals, self.signals, self.timed])


FEATURE, GOING_ON, ENDING, GAP = range(4)


class Rows(NamedTuple):
    """The row at each position."""

    layout: Layout
    values: np.ndarray  # [positions, width]
    known: np.ndarray  # [positions, width]: a value that is known may still be missing
    first: np.ndarray  # [positions]

    @classmethod
    def of(cls, episodes: Episodes, layout: Layout | None = None) -> Self:
        """`layout` is that of worlds that were fitted on other episodes."""
        layout, earned = layout or Layout.of(episodes), np.roll(signals(episodes), 1, 0)
        first, ended = episodes.step_numbers() == 0, np.roll(episodes.terminals(), 1)
        seen, timed = np.ones(len(first), bool), ~first
        seen[episodes.ends] = episodes.final_known & ~episodes.terminated
        timed[episodes.ends] = False  # the logs may hold a final observation, but not its time
        gap = np.ones(len(first)) if episodes.gap is None else np.roll(episodes.gap, 1)
        known = np.stack([seen, ~first & ~ended, ended, timed], 1)[:, layout.part()]
        parts = [episodes.observation, earned, earned, gap[:, None][:, : layout.timed]]
        values = np.hstack(parts, dtype=np.float32)
        return cls(layout, np.where(known, values, np.nan), known, first)

    def present(self, column: int) -> np.ndarray:
        """A column's values, less those that are unknown or missing."""
        values = self.values[:, column]
        return values[~np.isnan(values)]

    @property
    def optional(self) -> np.ndarray:
        """[width]: whether a column is ever missing."""
        return (self.known & np.isnan(self.values)).any(0)


def signals(episodes: Episodes) -> np.ndarray:
    """[positions, signals]: the reward, then any other outcomes."""
    return np.column_stack([episodes.reward, *episodes.outcomes.values()])
