"""Timestamps, however they were written, as numbers that order the rows."""

from datetime import UTC, datetime
from itertools import product

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from reverie.dataset.values import MISSING
from reverie.logs.cells import Cells
from reverie.logs.nested import try_cast
from reverie.logs.params import LogsParams
from reverie.runtime.errors import ReverieError

SECONDS = {"second": 1, "minute": 60, "hour": 3600, "day": 86400, "week": 604800}
EARLIEST_DATE = 1e8
"""Seconds since 1970. A smaller number is taken to count the user's own units."""

DATES = [
    *(
        order.replace("/", mark)
        for order in ("%d/%m/%y", "%m/%d/%y", "%d/%m/%Y", "%m/%d/%Y", "%Y/%m/%d")
        for mark in "/.-"
    ),
    *("%d %b %Y", "%d %B %Y", "%d-%b-%y", "%d-%b-%Y", "%b %d, %Y", "%B %d, %Y", "%Y-%m", ""),
]
CLOCKS = ["", "%H:%M", "%H:%M:%S", "%H:%M:%S.%f", "%I:%M %p", "%I:%M:%S %p"]
FORMATS = ["iso", *(f"{date} {clock}".strip() for date, clock in product(DATES, CLOCKS))]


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
        formats = [self._params.date_format] if self._params.date_format else FORMATS
        readings = {form: _parse(texts, form) for form in formats}
        whole = {form: times for form, times in readings.items() if len(times) == len(texts)}
        if not whole:
            text = texts[max(map(len, readings.values()))]
            raise _fault(pieces, text, "is not a date like the others")
        (form, times), *others = whole.items()
        for other, rival in others:
            same_order = np.array_equal(np.argsort(times), np.argsort(rival))
            if times != rival and (self._params.time_unit or not same_order):
                text = texts[int(np.argmax(np.not_equal(times, rival)))]
                raise _fault(pieces, text, f"could be {form} or {other}")
        return dict(zip(texts, times, strict=True))


def in_units(times: np.ndarray, unit: str) -> np.ndarray:
    return times / SECONDS[unit] if np.nanmax(times, initial=0) > EARLIEST_DATE else times


def _unambiguous(cells: Cells) -> np.ndarray | None:
    array = cells.array
    if pa.types.is_time(array.type) or pa.types.is_duration(array.type):
        ticks = array.view(pa.int32() if array.type.bit_width == 32 else pa.int64())
        per_second = 1000 ** ["s", "ms", "us", "ns"].index(array.type.unit)
        return ticks.to_numpy(zero_copy_only=False) / per_second
    if cells.is_text or pa.types.is_temporal(array.type):
        for zone in (None, "UTC"):
            if (
                stamps := try_cast(array, pa.timestamp("ns" if cells.is_text else "us", zone))
            ) is not None:
                ticks = stamps.view(pa.int64()).to_numpy(zero_copy_only=False)
                return ticks / (1e9 if cells.is_text else 1e6)
    try:
        return cells.numbers()
    except ReverieError:
        if cells.is_text:
            return None
        raise


def _parse(texts: list[str], form: str) -> list[float]:
    """As many of the texts as this format reads, from the first."""
    times = []
    for text in map(str.strip, texts):
        try:
            time = datetime.fromisoformat(text) if form == "iso" else datetime.strptime(text, form)
        except ValueError:
            break
        times.append(time.replace(tzinfo=time.tzinfo or UTC).timestamp())
    return times


def _fault(pieces: list[Cells], text: str, problem: str) -> ReverieError:
    cells, index = next((c, i) for c in pieces if (i := c.array.index(text).as_py()) >= 0)
    return cells.fault(index, f"{problem}. Set logs.date_format, or logs.columns.time to ''.")
