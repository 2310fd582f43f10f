"""Lengths of time as people write them: 7d, 12h, 2 weeks, or a bare number of the logs' unit."""

import re
from collections.abc import Mapping
from datetime import datetime
from typing import Annotated, Any
from zoneinfo import ZoneInfo

import numpy as np
from pydantic import AfterValidator

from reverie.dataset.aim import SECONDS
from reverie.runtime.settings import Positive

EARLIEST_DATE = 1e8
"""A time that is a larger number is a date, in seconds since 1970 or in thousandths of them."""
_UNITS = {"sec": "second", "min": "minute", "s": "second", "h": "hour", "d": "day", "w": "week"}
_WRITTEN = re.compile(rf"(\d+\.?\d*) ?(?:({'|'.join(SECONDS)})s?|({'|'.join(_UNITS)}))")


def seconds(duration: str | float, unit: str) -> float:
    if not isinstance(duration, str):
        return duration * SECONDS[unit]
    if not (found := _WRITTEN.fullmatch(duration.strip().lower())) or not float(found[1]):
        raise ValueError("it must be a length of time, such as 7d, 12h, 30min or 2w")
    return float(found[1]) * SECONDS[found[2] or _UNITS[found[3]]]


def days_of(times: np.ndarray, reading: Mapping[str, Any]) -> np.ndarray | None:
    """The number of each time's calendar day. None if they are plain numbers of no stated unit."""
    if np.isnan(times).all():
        return None
    if np.nanmax(times) <= EARLIEST_DATE:
        unit = reading.get("time_unit")
        return np.floor(times * SECONDS[unit] / SECONDS["day"]) if unit else None
    zone = ZoneInfo(reading.get("timezone") or "UTC")
    quarters, index = np.unique(times // 900, return_inverse=True)  # every zone is a whole number
    days = [datetime.fromtimestamp(900 * x, zone).toordinal() if x == x else x for x in quarters]
    return np.array(days, float)[index]


def _checked(duration: str | float) -> str | float:
    seconds(duration, "day")
    return duration


Duration = Annotated[Positive | str, AfterValidator(_checked)]
