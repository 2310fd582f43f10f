"""Finding out, from the logged values alone, how each column is to be read and drawn."""

from typing import NamedTuple, Self

import numpy as np
import torch
from scipy.linalg import block_diag
from torch import Tensor

from reverie.dataset.episodes import Episodes
from reverie.simulator.auditing import Audited, audit
from reverie.simulator.books import Step
from reverie.simulator.columns import Columns, Targets
from reverie.simulator.encoding import Encoding
from reverie.simulator.evidence import Evidence, logged_steps
from reverie.simulator.relations import adds_little, select
from reverie.simulator.rows import ENDING, FEATURE, GAP, GOING_ON, Rows
from reverie.simulator.scales import FEW_VALUES, Scaled, Shapes
from reverie.simulator.statistics import LARGEST, distinct_rows

MOST_STATES, VISITS_PER_STATE = 1024, 10
"""Observations that recur this often are drawn whole, as the states of a table."""
MOST_PAIRS = 128
"""Two columns that move together are drawn as one if they have this many combinations, or fewer."""
FREE = 0.25
"""Features are free of one another if this share of their combinations occurs."""
OFTEN, MOSTLY = 0.2, 0.5
"""A change or a signal that is exactly 0 at the first share of the steps is first drawn to be 0 or
not. So is any other column from the second share on. Below it, 0 is taken for a bound."""
EXACT = 1e-3
BLOCK = 2**14
"""Rows. A base's sources are many times as wide as a row."""


class Description(NamedTuple):
    encoding: Encoding
    audited: Audited
    columns: Columns

    @classmethod
    def of(cls, episodes: Episodes, action: np.ndarray) -> Self:
        """`action` is encoded."""
        evidence = Evidence(episodes, action)
        rows, named = evidence.rows, evidence.named
        in_state = np.isin(np.arange(evidence.width), () if evidence.tallies else _states(rows))
        audited = audit(evidence, in_state)
        plain = evidence.tallied.copy()
        plain[[*evidence.tallies.last[:, 0].tolist(), *evidence.tallies.formulas]] = False
        kinds = named, audited.stepped, in_state, plain
        encoding = Encoding.fit(rows, evidence.shapes, *kinds, evidence.tallies.counts)
        left = remainders(audited, episodes, rows, action)
        encoded = encoding.of_logs(rows)[:, : encoding.linear]
        return cls(encoding, audited, _columns(left, audited, named, in_state, encoded))

    def targets(self, left: Rows, encoded: Tensor, rng: np.random.Generator) -> Targets:
        """At each position, for the step from it, given `remainders`."""
        columns, values = self.columns, left.values.copy()
        mixed, optional, low, high, whole, warped, unit, scale = (
            getattr(columns, name).numpy(force=True)
            for name in ("mixed", "optional", "low", "high", "whole", "warped", "unit", "scale")
        )
        often_zero = optional[~self.audited.books.optional.numpy(force=True)[optional]]
        values[:, often_zero] = np.where(values[:, often_zero] == 0, np.nan, values[:, often_zero])
        # A density cannot be fitted to whole numbers or a bound. Rounding and clipping undo this.
        noise, unit = rng.random(values.shape, np.float32), np.where(warped, unit, scale / 2)
        beyond = noise * unit * ((values >= high).astype(np.float32) - (values <= low))
        values[:, mixed] += np.where(whole, noise - 0.5, beyond)[:, mixed]
        return columns.targets(encoded, np.roll(values, -1, 0), np.roll(left.known, -1, 0))


def remainders(audited: Audited, episodes: Episodes, rows: Rows, action: np.ndarray) -> Rows:
    """Each row less its base, where that is known."""
    books, part = audited.books, rows.layout.part()
    step = logged_steps(books, episodes, rows, action)
    blocks = zip(*(each.split(BLOCK) for each in (*step, step.row.roll(-1, 0))), strict=True)
    bases = [books.base(Step(*now), following) for *now, following in blocks]
    base = torch.cat(bases).roll(1, 0).numpy(force=True)
    arrived = rows.known[:, np.isin(part, [FEATURE, GAP])].all(1, keepdims=True)
    known = rows.known & ~rows.first[:, None] & (arrived | ~audited.ahead)
    left = rows.values - base
    if tallies := books.tallies:
        found = (x.numpy(force=True) for x in tallies.drawn(step.row.roll(1, 0), step.row))
        left[:, tallies.gated], came = found
        known[:, tallies.gated] &= came
    return rows._replace(values=np.where(known, left, np.nan), known=known)


def _columns(
    left: Rows, audited: Audited, named: np.ndarray, in_state: np.ndarray, inputs: Tensor
) -> Columns:
    part, index, books = left.layout.part(), np.arange(left.layout.width), audited.books
    drawn, carried = ~audited.exact, books.carried.numpy()
    few = named | (Shapes.of(left).counts <= FEW_VALUES)
    tables = _tables(left, index[drawn & few & ~in_state], audited.pairs)
    tables += [index[in_state].tolist()] * bool(in_state.any())
    mixed = drawn & ~few & ~in_state
    zero = left.values == 0
    often = np.where(carried | np.isin(part, [GOING_ON, ENDING]), OFTEN, MOSTLY)
    often_zero = mixed & ~books.optional.numpy() & (zero.sum(0) >= often * left.known.sum(0))
    left = left._replace(values=np.where(zero & often_zero, np.nan, left.values))
    shapes = Shapes.of(left)
    scales = Scaled.measure(left, shapes, shapes.heavy & mixed)
    arrays = {
        "low": shapes.low,
        "high": shapes.high,
        "whole": shapes.whole,
        "optional": index[left.optional & mixed],
        "mixed": index[mixed],
    }
    wanted = Scaled(scales).standardise(torch.from_numpy(left.values))[:, mixed].roll(-1, 0)
    return Columns(scales | arrays | _levels(left, tables) | _forecast(inputs, wanted))


def _states(rows: Rows) -> np.ndarray:
    """The features that vary, if together they take few enough values to be drawn as one.

    A count that goes with any value of the others is no state: as a number, it has an order.
    """
    features, none = rows.values[:, : rows.layout.features], np.zeros(0, int)
    if not features.size:
        return none
    values = np.nan_to_num(features, nan=LARGEST / 2)
    gains = np.diff(values, axis=0)[(rows.known[:, 0] & ~rows.first)[1:]]
    if len(varying := np.flatnonzero(~np.isclose(gains, gains[:1], 1e-3, 0).all(0))) < 2:
        return none
    seen = values[rows.known[:, 0]][:, varying]
    most = min(MOST_STATES, len(seen) // VISITS_PER_STATE)
    if len(np.unique(seen[:, 0])) > most or (states := len(distinct_rows(seen)[0])) > most:
        return none
    counts = np.array([len(np.unique(column)) for column in seen.T], float)
    free = counts.max() > FEW_VALUES and np.log(states / FREE) > np.log(counts).sum()
    return none if free else varying


def _options(rows: Rows, table: list[int]) -> np.ndarray:
    seen = np.nan_to_num(rows.values[rows.known[:, table].all(1)][:, table], nan=LARGEST)
    return distinct_rows(seen)[0] if len(seen) else np.zeros((1, len(table)), np.float32)


def _tables(rows: Rows, columns: np.ndarray, pairs: list[tuple[int, int]]) -> list[list[int]]:
    table = {column: [column] for column in columns.tolist()}
    for one, other in pairs:
        if one in table and other in table and table[one] is not table[other]:
            joined = table[one] + table[other]
            if len(_options(rows, joined)) <= MOST_PAIRS:
                table |= dict.fromkeys(joined, joined)
    return [each for column, each in table.items() if column == each[0]]


def _levels(rows: Rows, tables: list[list[int]]) -> dict[str, np.ndarray]:
    found = sorted(((_options(rows, table), table) for table in tables), key=lambda x: len(x[0]))
    blocks = [block for block, _ in found]
    return {
        "tabled": np.array([c for _, table in found for c in table], np.int64),
        "table": np.repeat(np.arange(len(found)), [len(table) for _, table in found]),
        "table_size": np.array([len(block) for block in blocks], np.int64),
        "levels": block_diag(np.zeros((0, 0)), *blocks).astype(np.float32),
    }


def _forecast(inputs: Tensor, wanted: Tensor) -> dict[str, np.ndarray]:
    """Least squares on the few numbers that each tell much. It only sets the scale of what the
    worlds learn, and they could not undo it outside the logs if it leant on a mere correlate."""
    forecast = np.zeros((inputs.shape[1], wanted.shape[1]), np.float32)
    spread = np.ones(wanted.shape[1], np.float32)
    patterns, pattern = distinct_rows(~wanted.isnan().numpy().T)
    for number, usable in enumerate(patterns):
        x = inputs[usable].double().numpy()
        gram = x.T @ x
        for column in np.flatnonzero(pattern == number) if len(x) > FEW_VALUES else ():
            y = wanted[usable, column].double().numpy()
            picked = select(gram, x.T @ y, y @ y, adds_little)
            forecast[picked, column] = np.linalg.lstsq(x[:, picked], y)[0]
            spread[column] = (y - x[:, picked] @ forecast[picked, column]).std()
    return {"forecast": forecast, "spread": spread * (spread > EXACT)}
