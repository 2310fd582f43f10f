"""Giving each column the base that `Books` computes for it, from the logged values alone."""

from itertools import combinations
from typing import NamedTuple

import numpy as np

from reverie.simulator.books import Books
from reverie.simulator.bounds import find_bounds, find_circles
from reverie.simulator.deadline import Deadline
from reverie.simulator.earnings import Earning, find_debts, find_earning
from reverie.simulator.evidence import FEWEST_ROWS, Evidence, Terms
from reverie.simulator.relations import FITTED_ROWS, Relation, Wanted
from reverie.simulator.rows import ENDING, GAP, GOING_ON
from reverie.simulator.scales import FARTHEST, HEAVY_KURTOSIS
from reverie.simulator.statistics import LARGEST
from reverie.simulator.windows import History, find_windows

MOST_SOURCES, MOST_DEPTH = 240, 8
TOLERANCE = 2e-3
"""Of an exact relation, in deviations of its column or of its change. Money is rounded."""
FEWEST_TIES = 3
"""A relation that breaks only at so few rows, all at the end of its range, is cut off there."""
STICKY = 0.5
"""A column that stays as it was at this share of the steps is drawn as its change."""
USEFUL = 0.8
"""A column reads others of the same step if they leave this share of its variance, or less."""
SLOW = 0.8
"""A column is a stock from this persistence on."""
SMOOTH = 0.2
"""It is read off products of others if they leave this share of what a sum of them does."""


class Audited(NamedTuple):
    books: Books
    deadline: Deadline
    stepped: np.ndarray  # [columns]: it gains the same at every step, if anything
    exact: np.ndarray  # [columns]: nothing is left to draw
    ahead: np.ndarray  # [columns]: its base reads the next row
    pairs: list[tuple[int, int]]
    """Columns of few values that move together, the closest first."""


def audit(evidence: Evidence, in_state: np.ndarray) -> Audited:
    """The columns `in_state` are drawn as one, so they need no books."""
    audit, pairs = _Audit(evidence, in_state), []
    earnings = audit.find_earnings()
    sources = evidence.sources(audit.varying)
    if searched := len(sources) <= MOST_SOURCES and evidence.arrived.any():
        audit.find_windows(sources)
        audit.find_exact()
    audit.carry()
    if searched:
        pairs = audit.couple()
        audit.write_relations()
    audit.write_earnings(earnings)
    drawn, columns = audit.varying & ~audit.exact, range(evidence.width)
    ahead = np.array([bool(audit.reads[column]) for column in columns]) | evidence.tallied
    ahead |= audit.arrays["earning"]
    limits = find_bounds(evidence, drawn) | {"circles": find_circles(evidence, drawn)}
    limits["debts"] = find_debts(evidence)
    # A column that another of its row bounds may move, and so may all that read it.
    others = np.r_[limits["floor"], limits["ceiling"]] - evidence.width
    again = ((others >= 0) & (others != np.tile(columns, 2))).any()
    depth = np.array(max(map(audit.depth, columns)) + again)
    gaps = evidence.episodes.gap
    lags = evidence.tallies.lags(np.ones(1) if gaps is None else gaps[evidence.steps])
    sizes = {"depth": depth, "tallied_lags": np.array(lags)}
    books = Books(audit.arrays | limits | sizes, evidence.tallies)
    audit.exact[evidence.tallies.exact] = True
    deadline = Deadline.find(evidence, audit.varying)
    return Audited(books, deadline, audit.stepped, audit.exact, ahead, pairs)


class _Audit:
    terms: Terms

    def __init__(self, evidence: Evidence, in_state: np.ndarray) -> None:
        self.evidence, step = evidence, _steady_steps(evidence)
        self.stepped = ~np.isnan(step) & ~evidence.tallied
        self.arrays = {name: each.copy() for name, each in Books.blank(evidence.width).items()} | {
            **{"step": np.nan_to_num(step), "carried": self.stepped.copy()},
            **{"optional": evidence.optional, "gap": np.flatnonzero(evidence.part == GAP)},
        }
        self.varying = ~self.stepped & ~evidence.optional & ~in_state & ~evidence.tallied
        """The columns that may be given a base."""
        self.exact, self.relations = self.stepped.copy(), dict[int, Relation]()
        self.reads: list[set[int]] = [set() for _ in range(evidence.width)]
        """The columns of the next row that each one's base reads."""

    def find_earnings(self) -> dict[int, Earning]:
        seen, earnings = self.evidence, {}
        for column in np.flatnonzero(self.varying & (seen.part == GOING_ON)).tolist():
            if earning := find_earning(seen, column):
                earnings[column], self.varying[column] = earning, False
                self.exact[column] = earning.error <= TOLERANCE * seen.spread[column]
        return earnings

    def write_earnings(self, earnings: dict[int, Earning]) -> None:
        width = self.evidence.width
        for column, (by_source, _) in earnings.items():
            weights = np.zeros((len(by_source), 2 * width))
            weights[:, column] = weights[:, width + column] = [*by_source.values()]
            self.arrays["terms"] = np.vstack([self.arrays["terms"], [(0, x) for x in by_source]])
            self.arrays["weights"] = np.vstack([self.arrays["weights"], weights])
            self.arrays["earning"][column] = True

    def find_windows(self, sources: np.ndarray) -> None:
        """Their totals are sources too, so this also lays out the terms."""
        seen, size = self.evidence, self.evidence.action.shape[1]
        columns = np.flatnonzero(self.varying & seen.is_feature & ~seen.one_way)
        history = History.of(seen.episodes, seen.rows, seen.action)
        found = find_windows(history, seen.steps[seen.arrived], seen.then[seen.arrived][:, columns])
        windows = {int(columns[place]): each for place, each in found.items()}
        windows = {c: each for c, each in windows.items() if each.source - size not in windows}
        self.arrays |= {
            "window_source": np.array([each.source for each in windows.values()], int),
            "window_span": np.array([each.span for each in windows.values()], float),
            "lags": np.array(max((each.lags for each in windows.values()), default=0)),
        }
        self.terms = Terms(seen, Books(self.arrays), sources)
        for (column, window), total in zip(windows.items(), self.terms.windows, strict=True):
            counted = [window.source - size] * (window.source >= size)
            self.reads[column], self.exact[column] = {*counted, *self.arrays["gap"].tolist()}, True
            self.relations[column] = Relation.of(1.0 * (self.terms.pairs == [0, total]).all(1))

    def find_exact(self) -> None:
        """Of the columns in a relation, the one that is easiest to draw is tried last, so that it
        is left over: a flow rather than a stock, a running total, and the time."""
        seen = self.evidence
        order = np.lexsort((-seen.persistence, seen.one_way, ~seen.is_feature))
        for column in order[(self.varying & ~self.exact)[order]].tolist():
            relation, wanted = self._exact_relation(column)
            if relation and self._adopt(column, relation):
                self.exact[column], self.arrays["whole"][column] = True, seen.shapes.whole[column]
                self.arrays["low"][column] = max(wanted.low, -LARGEST)
                self.arrays["high"][column] = min(wanted.high, LARGEST)

    def carry(self) -> None:
        seen = self.evidence
        held = seen.now[seen.arrived] != 0
        sticky = ((seen.change == 0) & held).sum(0) > STICKY * held.sum(0)
        carried = (
            self.varying & ~self.exact & (seen.one_way | (sticky & seen.is_feature & ~seen.few))
        )
        self.arrays["carried"] |= carried
        for column in np.flatnonzero(carried).tolist():
            self._keep_in_range(column, reach=0 if seen.named[column] else FARTHEST)

    def couple(self) -> list[tuple[int, int]]:
        """Gives a number a base that leaves less to draw, where there is one. Returns the pairs of
        columns with few values that move together."""
        seen = self.evidence
        drawn = self.varying & ~self.exact & (seen.part != ENDING)
        leading = seen.few | self.arrays["carried"] | (seen.part == GAP)
        leading |= seen.shapes.heavy & seen.is_feature  # a sum would not keep its tail
        # A reward reads counts and flows. A slope on a slow stock would pay for running away.
        earlier, flows = drawn & leading, drawn & (leading | (seen.persistence < SLOW))
        # A position reads its speed. The other way round would magnify every error.
        order = np.lexsort((seen.persistence, ~seen.is_feature))
        for column in order[(drawn & ~leading)[order]].tolist():
            weights = self._by_products(column)
            if weights is None:
                readable = flows if seen.part[column] == GOING_ON else earlier
                weights = self._by_regression(column, readable & self._free(column))
            if weights is not None and self._adopt(column, Relation.of(weights)):
                self._keep_in_range(column, reach=2)
            earlier[column] = self.depth(column) < MOST_DEPTH - 1
        few = seen.few | np.isin(np.arange(seen.width), seen.tallies.since[:, 1])  # new events
        tabled = np.flatnonzero(drawn & few & (seen.part != GOING_ON)).tolist()
        left = {c: self.terms.search.regress(seen.values(c), self._present)[1] for c in tabled}
        left = {c: x[seen.arrived] / (x[seen.arrived].std() + 1e-30) for c, x in left.items()}
        shared = {(a, b): np.mean(left[a] * left[b]) ** 2 for a, b in combinations(tabled, 2)}
        return sorted((p for p in shared if shared[p] > 1 - USEFUL), key=lambda p: -shared[p])

    def write_relations(self) -> None:
        weights = np.zeros((len(self.terms.pairs), 2, self.evidence.width))
        for column, relation in self.relations.items():
            weights[..., column], self.arrays["sign"][column] = relation
        used = weights.any((1, 2))
        self.arrays["terms"] = self.terms.pairs[used]
        self.arrays["weights"] = weights[used].reshape(-1, 2 * self.evidence.width)

    def depth(self, column: int) -> int:
        return 1 + max(map(self.depth, self.reads[column]), default=0)

    def _exact_relation(self, column: int) -> tuple[Relation | None, Wanted]:
        seen, search, values = self.evidence, self.terms.search, self.evidence.values(column)
        size = np.nanmin([seen.spread[column], seen.change[:, column].std() or np.nan])
        wanted = Wanted(values, TOLERANCE * size + 1e-6 * np.nanmax(abs(values), initial=1e-6))
        free = self._free(column)
        tiers = self.terms.tiers(column, free)
        if (found := search.exact(wanted, tiers)) or seen.few[column]:
            return found, wanted
        # Many values may lie on a bound, as a stock's do on 0.
        often = wanted.cut_off(FEWEST_ROWS)
        found = search.exact(often, tiers) if np.isfinite([often.low, often.high]).any() else None
        for allowed in (self._present, self.terms.reading(free) & self.terms.linear):
            found = found or search.piecewise(often, allowed)
        seldom = wanted.cut_off(FEWEST_TIES)
        if found or (seldom.low, seldom.high) == (often.low, often.high):
            return found, often
        return search.exact(seldom, tiers), seldom

    def _by_products(self, column: int) -> np.ndarray | None:
        """A network is slow to learn a product, and small errors add up over an episode."""
        tiers = self.terms.tiers(column, self.exact & self._free(column))
        if self.evidence.arrived.sum() < FITTED_ROWS or len(tiers) < 2:
            return None
        values, search = self.evidence.values(column), self.terms.search
        (_, straight), (weights, left) = (search.telling(values, tiers[x]) for x in (0, -1))
        return weights if left < SMOOTH * straight else None

    def _by_regression(self, column: int, readable: np.ndarray) -> np.ndarray | None:
        search, values = self.terms.search, self.evidence.values(column)
        ahead = self.terms.reading(readable) & self.terms.linear
        (_, alone), (weights, left) = (search.regress(values, x) for x in (self._present, ahead))
        # Least squares would be ruled by a few shocks, such as collisions, and be wrong elsewhere.
        shocks = np.nanmean(left**4) > HEAVY_KURTOSIS * np.nanvar(left) ** 2
        if shocks or not np.nanvar(left) < USEFUL * np.nanvar(alone):
            return None
        # The next row also gives away what is merely curved in the present one.
        alike = left[~np.isnan(left)][:FITTED_ROWS].var()
        return weights if alike < USEFUL * search.curved_variance(values, self._present) else None

    def _adopt(self, column: int, relation: Relation) -> bool:
        reads = self.terms.columns_read(relation.used)
        if max(map(self.depth, reads), default=0) >= MOST_DEPTH:
            return False
        if self.evidence.part[column] == GOING_ON and not self._holds_at_time_outs(column):
            return False
        self.relations[column], self.reads[column] = relation, reads
        return True

    def _holds_at_time_outs(self, column: int) -> bool:
        """With no final observation, a last step is not audited. It may pay what no other does."""
        seen, search, present = self.evidence, self.terms.search, self._present
        if not (cut := ~seen.arrived & ~np.isnan(seen.then[:, column])).any():
            return True
        weights, residuals = search.regress(seen.values(column), present)
        apart = seen.then[cut, column] - search.products(cut, present) @ weights[present]
        usual = np.nanvar(residuals) + 1e-10 * np.nanmean(seen.then[:, column] ** 2)
        # Time-outs may all come at one point of a season, so they are held to the age before.
        ages, known = seen.episodes.step_numbers()[seen.steps], ~np.isnan(residuals)
        by_age = np.bincount(ages[known], residuals[known]) / np.bincount(ages[known]).clip(1)
        jump = apart.mean() - by_age.take(ages[cut] - 1, mode="clip").mean()
        seasonal = np.square(np.diff(by_age, prepend=by_age[0]))[ages[known]].mean()
        same_mean = jump**2 <= usual * (0.25 + 16 / cut.sum()) + 9 * seasonal
        return bool(same_mean and apart.var() <= 16 * usual)

    def _keep_in_range(self, column: int, reach: float) -> None:
        """Within its bounds, and no more than `reach` times the logged range beyond that range."""
        shapes = self.evidence.shapes
        least, most = shapes.distinct[column][[0, -1]].tolist()
        self.arrays["whole"][column] = shapes.whole[column]
        low = max(float(shapes.low[column]), least - reach * (most - least))
        # A balance that is never logged at 0 ends its episode there, which is the end's to draw.
        self.arrays["low"][column] = low if low or shapes.whole[column] else least / 100
        self.arrays["high"][column] = min(float(shapes.high[column]), most + reach * (most - least))

    @property
    def _present(self) -> np.ndarray:
        """The terms of a sum over the present row and the action."""
        return self.terms.reading(np.zeros(self.evidence.width, bool)) & self.terms.linear

    def _free(self, column: int) -> np.ndarray:
        """The columns of the next row that it may read, since they do not read it."""
        needing = np.arange(self.evidence.width) == column
        for _ in range(max(map(self.depth, range(len(needing))))):
            needing |= [needing[[*reads]].any() for reads in self.reads]
        return ~needing & (self.evidence.part[column] != ENDING)


def _steady_steps(evidence: Evidence) -> np.ndarray:
    """[columns]: what each feature gains at every step, or NaN if that varies."""
    rows, steps = evidence.rows, np.full(evidence.width, np.nan)
    arrived = np.flatnonzero(rows.known[:, 0] & ~rows.first)
    for column in range(rows.layout.features):
        before, after = rows.values[arrived - 1, column], rows.values[arrived, column]
        gains = np.where(np.isnan(before) & np.isnan(after), 0, after - before)
        usual = float(np.median(gains)) if len(gains) else 0.0
        steps[column] = usual if np.allclose(gains, usual, rtol=1e-3, atol=0) else np.nan
    return steps
