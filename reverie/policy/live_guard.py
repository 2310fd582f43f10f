"""Guardrails for live decisions, where all that is known of an episode travels in its memory."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date, datetime
from numbers import Integral
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
import torch
from torch import Tensor

from reverie.dataset.aim import SECONDS
from reverie.dataset.durations import EARLIEST_DATE
from reverie.policy.arguments import checking
from reverie.policy.guardrails import Guard, narrowed
from reverie.runtime.errors import ReverieError


@dataclass(frozen=True)
class LiveGuard:
    """What it tracks of an episode is `[1 + the last action, its time in two parts, the waits]`.

    The waits are those before that action, so that a caller can still say that another was taken.
    """

    guard: Guard | None
    reading: Mapping[str, Any]

    @property
    def width(self) -> int:
        return 3 + self.guard.width if self.guard and self.guard.width else 0

    def arrived(self, tracked: Tensor, rows: Sequence[Any], at: Any) -> Tensor:
        """[rows, width], at the next decision."""
        if not (self.guard and self.width):
            return tracked
        last, then, waits = (
            tracked[:, 0].long() - 1,
            tracked[:, 1:3].double().sum(1),
            tracked[:, 3:],
        )
        now = self._times(rows, at, self.guard.unit) if self.guard.unit else then + 1
        gap = (now - then).masked_fill(last < 0, 0)
        with checking("at"):
            if (gap < -1e-12 * now.abs()).any():
                raise ReverieError("This decision's time is before that of the episode's last one.")
        waits = self.guard.waited(self.guard.used(waits, last), gap.float())
        time = torch.stack([0 * now, now.float().double(), now - now.float()], 1)
        return torch.cat([time.float(), waits], 1)

    @checking("legal")
    def allowed(
        self, tracked: Tensor, observation: np.ndarray, legal: np.ndarray | None
    ) -> np.ndarray | None:
        if self.guard is None:
            return legal
        kept = self.guard.allowed(tracked[:, 3:], torch.from_numpy(observation))
        if not (allowed := narrowed(legal, kept.numpy())).any(1).all():
            raise ReverieError(
                "The guardrails forbid every legal action, so the policy cannot act."
            )
        return allowed

    def having_taken(self, tracked: Tensor, action: np.ndarray | int) -> Tensor:
        if not self.width:
            return tracked
        return torch.cat([1 + torch.as_tensor(action)[..., None], tracked[..., 1:]], -1)

    @checking("at")
    def _times(self, rows: Sequence[Any], at: Any, unit: str) -> Tensor:
        given = [*at] if np.ndim(at) else [at] * len(rows)
        if len(given) != len(rows):
            raise ReverieError(f"There are {len(rows)} observations, but {len(given)} times in at.")
        times = [time_of(*each, self.reading, unit) for each in zip(given, rows, strict=True)]
        return torch.tensor(times, dtype=torch.float64)


def time_of(at: Any, row: Any, reading: Mapping[str, Any], unit: str) -> float:
    """In the logs' unit: `at`, or else the row's own value of their time column."""
    column = reading.get("columns", {}).get("time")
    if at is None and column and hasattr(row, "keys"):
        at = row.get(column)
    if at is None or at != at:
        named = f", or give the observation its {column}" if column else ""
        raise ReverieError(f"This policy's guardrails need the time. Pass at={named}.")
    if isinstance(at, np.datetime64):
        at = at.astype("datetime64[us]").item()
    elif isinstance(at, str) or (reading.get("date_format") and isinstance(at, Integral)):
        at = _parsed(str(at), reading.get("date_format"))
    if not isinstance(at, date):
        if not np.isfinite(at := float(at)):
            raise ReverieError("at must be a time.")
        if at <= EARLIEST_DATE:
            return at
        return at / 1000 ** int(np.log10(at / EARLIEST_DATE) / 3) / SECONDS[unit]
    at = at if isinstance(at, datetime) else datetime(at.year, at.month, at.day)
    zone = at.tzinfo or ZoneInfo(reading.get("timezone") or "UTC")
    return at.replace(tzinfo=zone).timestamp() / SECONDS[unit]


def _parsed(text: str, form: str | None) -> datetime | float:
    for read in (lambda x: datetime.strptime(x, form or "%%"), float, datetime.fromisoformat):
        try:
            return read(text.strip())
        except ValueError:
            continue
    raise ReverieError(f"{text!r} is not a time. Write it as 2026-01-31 09:00.")
