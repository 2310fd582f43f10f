"""The logged steps that an audit reads, and the terms that a column's base may be made of."""

from functools import cached_property
from itertools import combinations_with_replacement

import numpy as np
import torch

from reverie.dataset.episodes import Episodes
from reverie.simulator.books import Books, Step
from reverie.simulator.relations import Search
from reverie.simulator.rows import ENDING, FEATURE, GAP, Rows
from reverie.simulator.scales import FEW_VALUES, Shapes
from reverie.simulator.tallies import Tallies
from reverie.simulator.windows import History

AUDITED_STEPS, MOST_TERMS = 30_000, 500
FEWEST_ROWS = 50
"""Behind a switch, a bound or a deadline."""
ONE, ACTION, SWITCH, VALUE = range(4)


class Evidence:
    """Some steps in no order: the row `now`, and the row `then`. Flags are [columns]."""

    def __init__(self, episodes: Episodes, action: np.ndarray) -> None:
        """`action` is encoded."""
        self.episodes, self.action, self.rows = episodes, action, Rows.of(episodes)
        layout, self.shapes = self.rows.layout, Shapes.of(self.rows)
        self.part, self.width, self.optional = layout.part(), layout.width, self.rows.optional
        self.steps = np.random.default_rng(0).permutation(episodes.steps())[:AUDITED_STEPS]
        self.now, self.then = (self.rows.values[self.steps + x].astype(np.float64) for x in (0, 1))
        self.arrived = self.rows.known[self.steps + 1][:, self.part != ENDING].all(1)
        """[steps]: whether the episode went on to a row that is known."""
        self.change = (self.then - self.now)[self.arrived]
        self.is_feature, self.named = self.part == FEATURE, np.zeros(self.width, bool)
        self.named[: layout.features] = [each.kind != "numeric" for each in episodes.spec.features]
        self.tallies = Tallies(episodes.spec)
        self.tallied = np.isin(np.arange(self.width), self.tallies.gated + self.tallies.exact)
        self.few = self.named | (self.shapes.counts <= FEW_VALUES)
        one_sign = (self.change >= 0).all(0) | (self.change <= 0).all(0)
        self.one_way = one_sign & self.is_feature & self.arrived.any()
        """Running totals, and balances that only fall."""

    def values(self, column: int) -> np.ndarray:
        """[steps]: its next values, and NaN where the rest of that row is not known."""
        return np.where(self.arrived | (self.part[column] == ENDING), self.then[:, column], np.nan)

    @cached_property
    def spread(self) -> np.ndarray:
        present = map(self.rows.present, range(self.width))
        return np.array([each.std() if len(each) else 0 for each in present])

    @cached_property
    def persistence(self) -> np.ndarray:
        """Near 1 for a stock, and lower for a flow."""
        return np.nan_to_num(1 - self.change.var(0) / (self.spread**2 + 1e-30))

    def sources(self, varying: np.ndarray) -> np.ndarray:
        """Those of `Books` that are never missing, given the columns that may have a base.

        Of the signals only the reward is one, since a live policy is told no other.
        """
        present = self.is_feature & ~self.tallied
        present[[*self.tallies.formulas]] = True
        present &= ~self.optional
        present[self.rows.layout.features] = True
        values = np.r_[present, varying & np.isin(self.part, [FEATURE, GAP])]
        zeros = np.hstack([self.now, self.then]) == 0
        switches = values & (np.minimum(zeros.sum(0), (~zeros).sum(0)) >= FEWEST_ROWS)
        return np.flatnonzero(np.r_[np.ones(1 + self.action.shape[1], bool), switches, values])


class Terms:
    """Every product of two sources. A set of them is a flag for each."""

    def __init__(self, evidence: Evidence, books: Books, sources: np.ndarray) -> None:
        step = logged_steps(books, evidence.episodes, evidence.rows, evidence.action)
        step = Step._make(each[evidence.steps] for each in step)
        table = books.sources(step, torch.from_numpy(evidence.then).float())
        self.windows = np.arange(table.shape[1] - len(books.window_span), table.shape[1])
        """The sources that are window totals."""
        sources, width, first = (
            np.r_[sources, self.windows],
            evidence.width,
            1 + step.action.shape[1],
        )
        pairs = np.array([*combinations_with_replacement(range(len(sources)), 2)])
        self.search, self.pairs = Search(table[:, sources].double().numpy(), pairs), sources[pairs]
        block, column = np.divmod(self.pairs - first, width)
        self._kind = np.select(
            [self.pairs == 0, block < 0, block < 2], [ONE, ACTION, SWITCH], VALUE
        )
        self._present = np.where(block == 2, column, -1)
        self._next = np.where(np.isin(block, [1, 3]), column, -1)
        self._plain, self._gap = (block < 4).all(1), books.gap.numpy()
        self.linear = (self._kind[:, 0] == ONE) & (self._kind[:, 1] != SWITCH)

    def reading(self, following: np.ndarray) -> np.ndarray:
        """Those that read none of the next row but these columns."""
        return np.r_[following, True][self._next].all(1) & self._plain

    def columns_read(self, terms: np.ndarray) -> set[int]:
        """Of the next row."""
        return {*self._next[terms].ravel().tolist()} - {-1}

    def tiers(self, column: int, following: np.ndarray) -> list[np.ndarray]:
        """Ever larger sets: sums; sums that turn on the action or on a switch; and products."""
        one, other = self._kind.T
        own = (self._present[:, 1] == column) | np.isin(self._next[:, 1], self._gap)
        turning = (one == ONE) | ((one == ACTION) & (other == VALUE)) | ((one == SWITCH) & own)
        tiers = (self.linear, turning, turning | (one == VALUE))
        allowed = (self.reading(following) & each for each in tiers)
        return [each for each in allowed if each.sum() <= MOST_TERMS]


def logged_steps(books: Books, episodes: Episodes, rows: Rows, action: np.ndarray) -> Step:
    """At every position, what the books know of its step."""
    history = History.of(episodes, rows, action)
    history = history._replace(amounts=history.amounts[:, books.window_source.numpy(force=True)])
    ago, amounts = history.recent(np.arange(len(action)) - 1, books.recent_shape[0])
    recent = np.dstack([ago, amounts]) * ~rows.first[:, None, None]
    parts = rows.values, action, recent.astype(np.float32)
    return Step._make(torch.from_numpy(each).to(books.step.device) for each in parts)
