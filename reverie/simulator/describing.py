"""Finding out, from the logged values alone, what kind each column is."""

from itertools import combinations
from typing import NamedTuple, Self

import numpy as np
import torch
from scipy.linalg import block_diag
from torch import Tensor

from reverie.dataset.episodes import Episodes
from reverie.memory.encoder import moments
from reverie.simulator.columns import LARGEST, Columns, distinct_rows

FEW_VALUES = 12
MOST_STATES, VISITS_PER_STATE = 1024, 10
"""Observations that recur this often are drawn whole, as the states of a table."""
FREE = 0.25
"""Features are free of one another if this share of their combinations occurs."""
HEAVY_SKEW, HEAVY_KURTOSIS = 1.5, 10.0
CROWDED = 0.01
"""An extreme is a true bound if this share of the values lies within this share of their range."""
FARTHEST = 10
"""A heavy tail ends this many times as far out as the logs go. Untamed, it would overflow."""
EXACT = 1e-3
RIDGE = 1e-6


class Rows(NamedTuple):
    """The row at each position, as `Columns` lays one out."""

    values: np.ndarray  # [positions, columns]
    known: np.ndarray  # [positions, columns]: a value that is known may still be missing
    first: np.ndarray  # [positions]

    @classmethod
    def of(cls, episodes: Episodes) -> Self:
        earned = np.roll(signals(episodes), 1, 0)
        first, ended = episodes.step_numbers() == 0, np.roll(episodes.terminals(), 1)
        seen = np.ones(len(first), bool)
        seen[episodes.ends] = episodes.final_known & ~episodes.terminated
        widths = [episodes.observation.shape[1], *[earned.shape[1]] * 2]
        known = np.stack([seen, ~first & ~ended, ended], 1).repeat(widths, 1)
        values = np.hstack([episodes.observation, earned, earned], dtype=np.float32)
        return cls(np.where(known, values, np.nan), known, first)

    def encoded(self, columns: Columns) -> Tensor:
        values = torch.from_numpy(self.values)
        return columns.encode(values, values.roll(1, 0), torch.from_numpy(self.first))


def signals(episodes: Episodes) -> np.ndarray:
    """[positions, signals]: the reward, then any other outcomes."""
    return np.column_stack([episodes.reward, *episodes.outcomes.values()])


def describe(episodes: Episodes, rows: Rows) -> Columns:
    features, (values, known, first) = episodes.spec.features, rows
    count, index = values.shape[1], np.arange(values.shape[1])
    logged = [values[known[:, c], c] for c in index]
    present = [column[~np.isnan(column)] for column in logged]
    distinct = [np.unique(column) for column in present]
    named = np.array([c < len(features) and features[c].kind != "numeric" for c in index], bool)
    few = named | (np.array([len(each) for each in distinct]) <= FEW_VALUES)
    steps = [_step(values[:, c], known[:, c] & ~first) for c in range(len(features))]
    step = np.array(steps + [np.nan] * (count - len(features)), np.float32)
    stepped = ~np.isnan(step)
    drawn = index[~stepped]
    states = _states(rows, drawn[drawn < len(features)])
    tables = [[c] for c in drawn if few[c] and c not in states] + [states] * bool(states)
    tabled = np.isin(index, [c for table in tables for c in table])
    # Nothing follows an end, so what is earned with one is never an input.
    readable = index < count - (count - len(features)) // 2
    graded = few & np.array([len(each) > 2 for each in distinct]) & ~np.isin(index, states)
    flags = [(c, value) for c in index[(named | graded) & readable] for value in distinct[c]]
    inputs = ~named & readable

    shapes = np.array([_shape(column) for column in present], np.float32).T
    warped, centre, unit = (shapes[0] > 0) & ~few, shapes[1], shapes[2]
    read = np.where(warped, np.arcsinh((values - centre) / unit), values)
    mean, scale = moments(read)
    moving = index[inputs & ~stepped & (index < len(features))]
    drift, jitter = moments((np.diff(read, axis=0) / scale)[~first[1:]][:, moving])
    optional = np.flatnonzero((known & np.isnan(values)).any(0))
    flag_column = np.array([c for c, _ in flags], np.int64)
    # The feature that each input shows, in the order of `Columns.encode`.
    shown = np.r_[-1, index[inputs], np.full(len(moving), count), flag_column, optional]
    statistics = {
        "observed": np.flatnonzero(shown < len(features)),
        "warped": warped,
        "centre": centre,
        "unit": unit,
        "mean": mean,
        "scale": scale,
        "step": np.nan_to_num(step),
        "low": shapes[3],
        "high": shapes[4],
        "whole": np.array([(each == each.round()).all() for each in distinct]),
        "numeric": index[inputs],
        "moving": moving,
        "optional": optional,
        "mixed": index[~stepped & ~tabled],
        "circles": _circles(
            values[episodes.steps()][:: len(values) // 1000 + 1], moving[~tabled[moving]]
        ),
        "change_scale": np.maximum(abs(drift), jitter),
        "flag_column": flag_column,
        "flag_value": np.array([value for _, value in flags], np.float32),
        **_tables(rows, tables),
    }
    return Columns(statistics | _forecast(Columns(statistics), rows, episodes.steps()))


def dithered(columns: Columns, values: np.ndarray, rng: np.random.Generator) -> Tensor:
    """Mixed values that a density can be fitted to. Rounding and clipping them undoes it."""
    noise = rng.random(values.shape, np.float32)
    low, high, whole = (each.numpy() for each in (columns.low, columns.high, columns.whole))
    unit = np.where(columns.warped.numpy(), columns.unit.numpy(), columns.scale.numpy() / 2)
    beyond = noise * unit * ((values >= high).astype(np.float32) - (values <= low))
    is_mixed = np.isin(np.arange(values.shape[1]), columns.mixed.numpy())
    return torch.from_numpy(values + is_mixed * np.where(whole, noise - 0.5, beyond))


def _step(column: np.ndarray, arrived: np.ndarray) -> float:
    """What a column gains at every step, or NaN if that varies."""
    before, after = np.roll(column, 1)[arrived], column[arrived]
    gains = np.where(np.isnan(before) & np.isnan(after), 0, after - before)
    if not len(gains):
        return 0.0
    usual = float(np.median(gains))
    return usual if np.allclose(gains, usual, rtol=1e-3, atol=0) else np.nan


def _circles(seen: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """The pairs of these columns whose squares add up to 1."""
    squares = {c: np.square(seen[:, c]) for c in columns if abs(seen[:, c]).max() <= 1}
    pairs = [
        (a, b)
        for a, b in combinations(squares, 2)
        if np.allclose(squares[a] + squares[b], 1, 0, 0.02)
    ]
    return np.array(pairs, np.int64).reshape(-1, 2)


def _states(rows: Rows, changing: np.ndarray) -> list[int]:
    """The changing features, if together they take few enough values to be drawn as one.

    A count that goes with any value of the others is no state: as a number, it has an order.
    """
    if len(changing) < 2:
        return []
    seen = np.nan_to_num(rows.values[rows.known[:, 0]][:, changing], nan=LARGEST)
    most = min(MOST_STATES, len(seen) // VISITS_PER_STATE)
    if len(np.unique(seen[:, 0])) > most or (states := len(distinct_rows(seen)[0])) > most:
        return []
    counts = np.array([len(np.unique(column)) for column in seen.T], float)
    free = counts.max() > FEW_VALUES and np.log(states / FREE) > np.log(counts).sum()
    return [] if free else changing.tolist()


def _tables(rows: Rows, tables: list[list[int]]) -> dict[str, np.ndarray]:
    def options(table: list[int]) -> np.ndarray:
        seen = np.nan_to_num(rows.values[rows.known[:, table[0]]][:, table], nan=LARGEST)
        return distinct_rows(seen)[0] if len(seen) else np.zeros((1, len(table)), np.float32)

    found = sorted(((options(table), table) for table in tables), key=lambda each: len(each[0]))
    blocks = [block for block, _ in found]
    return {
        "tabled": np.array([c for _, table in found for c in table], np.int64),
        "table": np.repeat(np.arange(len(found)), [len(table) for _, table in found]),
        "table_size": np.array([len(block) for block in blocks], np.int64),
        "levels": block_diag(np.zeros((0, 0)), *blocks).astype(np.float32),
    }


def _shape(values: np.ndarray) -> tuple[bool, float, float, float, float]:
    """Whether a column's tail is heavy, the centre and unit to tame it by, and its bounds.

    A thin tail is no bound: a world that could not cool below the coldest logged room would
    take the heating for free.
    """
    if not len(values) or not np.ptp(values):
        return False, 0, 1, -LARGEST, LARGEST
    standard = (values - values.mean(dtype=np.float64)) / values.std(dtype=np.float64)
    heavy = abs((standard**3).mean()) > HEAVY_SKEW or (standard**4).mean() > HEAVY_KURTOSIS
    least, near_least, median, near_most, most = np.quantile(
        values, [0, CROWDED, 0.5, 1 - CROWDED, 1]
    )
    centre = 0 if least >= 0 else median
    unit = np.median(abs(values - centre)[values != centre]) / (4 if least >= 0 else 1)
    crowd = CROWDED * (near_most - near_least)
    low = least if near_least - least <= crowd else 0 if least >= 0 else -LARGEST
    high = most if most - near_most <= crowd else 0 if most <= 0 else LARGEST
    reach = min(FARTHEST * float(abs(values - centre).max()), LARGEST) if heavy else np.inf
    return heavy, centre, unit, max(low, centre - reach), min(high, centre + reach)


def _forecast(columns: Columns, rows: Rows, steps: np.ndarray) -> dict[str, np.ndarray]:
    """Least squares on the numbers. What the past and the action do is left to the worlds."""
    inputs = rows.encoded(columns)[steps, : columns.linear].double()
    wanted = columns.standardise(torch.from_numpy(rows.values[steps + 1]))[:, columns.mixed]
    forecast = np.zeros((columns.linear, wanted.shape[1]), np.float32)
    spread = np.zeros(wanted.shape[1], np.float32)
    patterns, pattern = distinct_rows(~wanted.isnan().numpy().T)
    for number, usable in enumerate(patterns):
        x, y = inputs[usable], wanted[usable][:, pattern == number].double()
        gram = x.T @ x + RIDGE * (1 + len(x)) * torch.eye(columns.linear)
        solution = torch.linalg.solve(gram, x.T @ y)
        forecast[:, pattern == number] = solution
        spread[pattern == number] = (y - x @ solution).square().mean(0).sqrt().nan_to_num(1)
    return {"forecast": forecast, "spread": spread * (spread > EXACT)}
