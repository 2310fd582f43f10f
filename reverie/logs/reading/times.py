"""Timestamps, however they were written, as numbers that order the rows."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from reverie.dataset.values import MISSING
from reverie.logs.formats.nested import try_cast
from reverie.logs.params import LogsParams
from reverie.logs.reading.cells import Cells
from reverie.runtime.errors import ReverieError

SECONDS = {"second": 1, "minute": 60, "hour": 3600, "day": 86400, "week": 604800}
EARLIEST_DATE = 1e8
"""Seconds since 1970. A smaller number is taken to count the user's own units."""


class Times:
    def __init__(self, params: LogsParams) -> None:
        self._params = params
        self._pieces: list[np.ndarray | Cells] = []

    def add(self, cells: Cells) -> None:
        """Text waits for the end: only a late row may show if the day or the month is first."""
        seconds = None if self._params.date_format and cells.is_text else _unambiguous(cells)
        self._pieces.append(cells if seconds is None else seconds)

    def finish(self) -> np.ndarray:
        """Seconds since 1970 for dates, and NaN where a row has none."""
        texts = [piece for piece in self._pieces if isinstance(piece, Cells)]
        known = self._read(texts) if texts else {}

        def looked_up(cells: Cells) -> np.ndarray:
            seconds, codes = cells.distinct(lambda text: known.get(text, np.nan))
            return np.array(seconds)[codes]

        times = np.concatenate([looked_up(p) if isinstance(p, Cells) else p for p in self._pieces])
        while np.nanmax(times, initial=0) > 1e11:  # Counted in thousandths of a second, or less.
            times = times / 1000
        return times

    def _read(self, pieces: list[Cells]) -> dict[str, float]:
        distinct = pc.unique(pa.chunked_array([cells.array for cells in pieces])).drop_null()
        texts = [text for text in distinct.to_pylist() if text.strip().lower() not in MISSING]
        readings = (_parse(texts, self._params.date_format, first) for first in (False, True))
        times, rival = sorted(readings, key=lambda each: np.isnan(each).sum())
        if np.isnan(times).any():
            raise _fault(pieces, texts[np.isnan(times).argmax()], "is not a date like the others")
        differ = (times != rival) & ~np.isnan(rival).any()
        if differ.any() and (self._params.time_unit or (times.argsort() != rival.argsort()).any()):
            raise _fault(pieces, texts[differ.argmax()], "could have its day or its month first")
        return dict(zip(texts, times, strict=True))


def in_units(times: np.ndarray, unit: str) -> np.ndarray:
    return times / SECONDS[unit] if np.nanmax(times, initial=0) > EARLIEST_DATE else times


def evenness(gaps: np.ndarray) -> float:
    """The share of the gaps that are the usual one, give or take a short month."""
    usual = np.median(gaps) if len(gaps) else 0
    return float(np.isclose(gaps, usual, rtol=0.11).mean()) if usual > 0 else 0.0


def _unambiguous(cells: Cells) -> np.ndarray | None:
    array = cells.array
    if pa.types.is_time(array.type) or pa.types.is_duration(array.type):
        ticks = array.view(pa.int32() if array.type.bit_width == 32 else pa.int64())
        per_second = 1000 ** ["s", "ms", "us", "ns"].index(array.type.unit)
        return ticks.to_numpy(zero_copy_only=False) / per_second
    kinds = [pa.timestamp("ns" if cells.is_text else "us", zone) for zone in (None, "UTC")]
    for kind in kinds if cells.is_text or pa.types.is_temporal(array.type) else ():
        if (stamps := try_cast(array, kind)) is not None:
            ticks = stamps.view(pa.int64()).to_numpy(zero_copy_only=False)
            return ticks / (1e9 if cells.is_text else 1e6)
    try:
        return cells.numbers()
    except ReverieError:
        if cells.is_text:
            return None
        raise


def _parse(texts: list[str], form: str | None, day_first: bool) -> np.ndarray:
    """NaN for a text that is no date in this order: pandas would swap its day and month."""
    import pandas as pd

    stripped = pd.Series(texts, dtype=str).str.strip()
    if not form and stripped.str.fullmatch(r"\d{4}-W\d\d(-\d)?").all():  # ISO weeks
        stripped, form = (stripped + "-1").str[:10], "%G-W%V-%u"
    leading = stripped.str.extract(r"^(\d\d?)[-/.]\d\d?[-/.]")[0].astype(float)
    day_first &= bool(leading.notna().any())
    stamps = pd.to_datetime(stripped, "coerce", day_first, utc=True, format=form or "mixed")
    meant = leading.isna() | (leading == (stamps.dt.day if day_first else stamps.dt.month))
    return (
        (stamps.where(meant | bool(form)) - pd.Timestamp(0, tz="UTC")).dt.total_seconds().to_numpy()
    )


def _fault(pieces: list[Cells], text: str, problem: str) -> ReverieError:
    cells, index = next((c, i) for c in pieces if (i := c.array.index(text).as_py()) >= 0)
    return cells.fault(index, f"{problem}. Set logs.date_format, or logs.columns.time to ''.")
