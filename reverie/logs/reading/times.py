"""Timestamps, however they were written, as numbers that order the rows."""

import re
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from reverie.dataset.aim import SECONDS
from reverie.dataset.durations import EARLIEST_DATE
from reverie.dataset.values import MISSING
from reverie.logs.formats.nested import try_cast
from reverie.logs.params import LogsParams
from reverie.logs.reading.cells import Cells
from reverie.runtime.errors import ReverieError

if TYPE_CHECKING:
    import pandas as pd

OFFSET = r"\d:\d\d.*(?:[Zz]|UTC|GMT|[-+]\d\d?(?::?\d\d)?)(?: \d{4})?\s*$"
PARTS = (
    r"^(?P<face>.*?\d:\d\d[\d:.,]*(?: ?[AaPp][Mm])?) ?(?P<letters>[A-Z]{1,5})? ?"
    r"(?:(?P<sign>[-+])(?P<hours>\d\d?):?(?P<minutes>\d\d)?)?(?P<year> \d{4})?$"
)
ABBREVIATION = re.compile(r":\d\d.* (?!AM|PM|UTC|GMT)[A-Z]{3,5}(?: \d{4})?\s*$")
FORMAT = "Set logs.date_format, or logs.columns.time to ''."
ZONE = "Set logs.timezone to the zone of such times, as in UTC or America/Chicago."


class Times:
    def __init__(self, params: LogsParams) -> None:
        self._params = params
        self._pieces: list[np.ndarray | Cells] = []
        self._examples: dict[bool, tuple[Cells, int]] = {}
        """A time that names its zone, and one that does not."""

    def add(self, cells: Cells) -> None:
        """Text waits for the end: only a late row may show if the day or the month is first."""
        array, zoned = cells.array, None
        if pa.types.is_timestamp(array.type) or pa.types.is_date(array.type):
            zoned = pc.and_(array.is_valid(), bool(getattr(array.type, "tz", None)))
            self._note(cells, zoned, array.is_valid())
        elif cells.is_text:
            zoned = pc.match_substring_regex(array, OFFSET)
            self._note(cells, zoned, pc.match_substring_regex(array, r"\d\D+\d+\D+\d"))
        waits = self._params.date_format and cells.is_text
        seconds = None if waits else _unambiguous(cells, self._params.timezone)
        self._pieces.append(cells if seconds is None else seconds)

    def finish(self) -> np.ndarray:
        """Seconds since 1970 for dates, and NaN where a row has none."""
        if len(self._examples) > 1 and not self._params.timezone:
            cells, index = self._examples[False]
            raise cells.fault(index, f"names no time zone, but other times do. {ZONE}")
        texts = [piece for piece in self._pieces if isinstance(piece, Cells)]
        known = self._read(texts) if texts else {}

        def looked_up(cells: Cells) -> np.ndarray:
            seconds, codes = cells.distinct(lambda text: known.get(text, np.nan))
            return np.array(seconds)[codes]

        times = np.concatenate([looked_up(p) if isinstance(p, Cells) else p for p in self._pieces])
        return _in_seconds(times)

    def _note(self, cells: Cells, zoned: pa.Array, dated: pa.Array) -> None:
        for kind, rows in ((True, zoned), (False, pc.and_not(dated, zoned))):
            if kind not in self._examples and (index := rows.index(True).as_py()) >= 0:
                self._examples[kind] = cells, index

    def _read(self, pieces: list[Cells]) -> dict[str, float]:
        distinct = pc.unique(pa.chunked_array([cells.array for cells in pieces])).drop_null()
        texts = [text for text in distinct.to_pylist() if text.strip().lower() not in MISSING]
        zone = self._params.timezone
        if not zone and (local := next(filter(ABBREVIATION.search, texts), None)):
            raise _fault(pieces, local, "names its zone in letters that several share", ZONE)
        readings = (_parse(texts, self._params.date_format, first, zone) for first in (False, True))
        times, rival = sorted(readings, key=lambda each: np.isnan(each).sum())
        if np.isnan(times).any():
            problem = "is not a date like the others" + f", in {zone}" * bool(zone)
            raise _fault(pieces, texts[np.isnan(times).argmax()], problem)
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


def _in_seconds(times: np.ndarray) -> np.ndarray:
    """Numbers may count thousandths of a second, or less, and not in every file alike."""
    least, most = np.nanmin(times, initial=np.inf), np.nanmax(times, initial=0)
    if most > 1e11 and least > EARLIEST_DATE:
        each = times / 1000 ** np.floor(np.log10(times / EARLIEST_DATE) / 3)
        if np.nanmax(each) < 2 * np.nanmin(each):
            return each
    while np.nanmax(times, initial=0) > 1e11:
        times = times / 1000
    return times


def _unambiguous(cells: Cells, zone: str | None) -> np.ndarray | None:
    array = cells.array
    if pa.types.is_time(array.type) or pa.types.is_duration(array.type):
        ticks = array.view(pa.int32() if array.type.bit_width == 32 else pa.int64())
        per_second = 1000 ** ["s", "ms", "us", "ns"].index(array.type.unit)
        return ticks.to_numpy(zero_copy_only=False) / per_second
    zones = ["UTC"] if getattr(array.type, "tz", None) else [None, "UTC"]
    kinds = [pa.timestamp("ns" if cells.is_text else "us", each) for each in zones]
    for kind in kinds if cells.is_text or pa.types.is_temporal(array.type) else ():
        if (stamps := try_cast(array, kind)) is not None:
            if zone and not kind.tz:
                stamps = pc.assume_timezone(
                    stamps, zone, ambiguous="earliest", nonexistent="latest"
                )
            ticks = stamps.view(pa.int64()).to_numpy(zero_copy_only=False)
            return ticks / (1e9 if cells.is_text else 1e6)
    try:
        return cells.numbers()
    except ReverieError:
        if cells.is_text:
            return None
        raise


def _parse(texts: list[str], form: str | None, day_first: bool, zone: str | None) -> np.ndarray:
    """NaN for a text that is no date in this order: pandas would swap its day and month."""
    import pandas as pd

    stripped = pd.Series(texts, dtype=str).str.strip()
    parts = stripped.str.extract(PARTS)
    stripped = (parts.face + parts.year.fillna("")).fillna(stripped)
    form = form and re.sub(r" ?(%[zZ]|(?<!%)Z$|UTC|GMT)", "", form)
    if not form and stripped.str.fullmatch(r"\d{4}-W\d\d(-\d)?").all():  # ISO weeks
        stripped, form = (stripped + "-1").str[:10], "%G-W%V-%u"
    leading = stripped.str.extract(r"^(\d\d?)[-/.]\d\d?[-/.]")[0].astype(float)
    day_first &= bool(leading.notna().any())
    stamps = pd.to_datetime(stripped, "coerce", day_first, utc=True, format=form or "mixed")
    meant = leading.isna() | (leading == (stamps.dt.day if day_first else stamps.dt.month))
    stamps = _placed(stamps.where(meant | bool(form)).dt.tz_localize(None), parts, zone or "UTC")
    return (stamps - pd.Timestamp(0)).dt.total_seconds().to_numpy()


def _placed(faces: "pd.Series", parts: "pd.DataFrame", zone: str) -> "pd.Series":
    """What clocks showed, in UTC. Letters such as CDT tell apart the hour that comes twice."""
    hours, minutes = (parts[name].astype(float).fillna(0) for name in ("hours", "minutes"))
    offset = (np.where(parts.sign == "-", -60, 60) * (60 * hours + minutes)).astype(
        "timedelta64[s]"
    )
    summer, winter = (
        faces.dt.tz_localize(zone, np.full(len(faces), dst), "shift_forward")
        for dst in (True, False)
    )
    if parts.letters.notna().any():
        summer = summer.where(parts.letters.isna() | (summer.dt.strftime("%Z") == parts.letters))
        summer = summer.fillna(winter.where(winter.dt.strftime("%Z") == parts.letters))
    stated = parts.sign.notna() | parts.letters.isin(["Z", "UTC", "GMT"])
    return (faces - offset).where(stated, summer.dt.tz_convert(None))


def _fault(pieces: list[Cells], text: str, problem: str, remedy: str = FORMAT) -> ReverieError:
    cells, index = next((c, i) for c in pieces if (i := c.array.index(text).as_py()) >= 0)
    return cells.fault(index, f"{problem}. {remedy}")
