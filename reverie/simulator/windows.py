"""Finding columns that count something within a window, such as the calls of the last 7 days."""

from typing import NamedTuple

import numpy as np

from reverie.dataset.episodes import Episodes
from reverie.simulator.rows import Rows

MOST_LAGS, MOST_SPANS, TRIED_ROWS = 32, 120, 1000
JUST_OVER = 1e-3


class Window(NamedTuple):
    source: int
    span: float
    """A step counts while it is less than this long ago."""
    lags: int
    """The most steps that it has to hold."""


class History(NamedTuple):
    """What each position adds to a window, and how long its step takes."""

    amounts: np.ndarray  # [positions, sources]
    gap: np.ndarray  # [positions]
    age: np.ndarray  # [positions]

    @classmethod
    def of(cls, episodes: Episodes, rows: Rows, action: np.ndarray) -> "History":
        """The sources are the encoded action and the next row."""
        following, timed = np.roll(rows.values, -1, 0), rows.layout.timed
        gap = np.nan_to_num(following[:, -1], nan=1) if timed else np.ones(len(action))
        return cls(np.nan_to_num(np.hstack([action, following])), gap, episodes.step_numbers())

    def recent(self, at: np.ndarray, lags: int) -> tuple[np.ndarray, np.ndarray]:
        """After each of these steps: how long ago it and the last few were, and their amounts."""
        earlier, inside = at[:, None] - np.arange(lags), np.arange(lags) <= self.age[at, None]
        earlier = earlier * inside
        return (self.gap[earlier] * inside).cumsum(1), self.amounts[earlier] * inside[..., None]


def find_windows(history: History, at: np.ndarray, wanted: np.ndarray) -> dict[int, Window]:
    """By column of `wanted`, [steps, columns], which holds the values after the steps `at`.

    Spans are whole numbers, with or without the step that lies on their edge.
    """
    ago, amounts = history.recent(at[:TRIED_ROWS], MOST_LAGS)
    edges = np.arange(1, min(int(ago[:, -2].max()), MOST_SPANS) + 1)
    spans, found = np.c_[edges - JUST_OVER, edges + JUST_OVER].ravel(), {}
    inside = (ago[:, None] < spans[:, None]).astype(np.float32)  # [rows, spans, lags]
    lots = np.random.default_rng(0).random(len(ago))
    # One random sum over the rows tells whether two columns may be equal.
    marks = np.tensordot(inside * lots[:, None, None], amounts, ([0, 2], [0, 1]))
    for column, values in enumerate(wanted.T):
        alike = np.isclose(marks, lots @ values[: len(lots)], rtol=1e-5, atol=0) & (marks != 0)
        for span, source in np.argwhere(alike)[:4]:
            own = history._replace(amounts=history.amounts[:, [source]])
            before, added = own.recent(at, MOST_LAGS)
            counted = before < spans[span]
            # A window that reaches back to every start is a running total, and one step is none.
            reaches = counted[:, 1].any() and not counted[:, -1].all()
            if reaches and np.allclose((added[..., 0] * counted).sum(1), values, 1e-5, 1e-6):
                shortest = max(float(history.gap[at].min()), spans[span] / MOST_LAGS)
                found[column] = Window(int(source), spans[span], int(spans[span] / shortest) + 1)
                break
    return found
