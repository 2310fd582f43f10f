"""What a trial would take, and what a given time could show."""

import json
import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Self
from urllib.parse import quote

from reverie.dataset.aim import SECONDS
from reverie.reporting.results import Results
from reverie.reporting.story import Story
from reverie.runtime.errors import ReverieError
from reverie.runtime.writing import Kind, write
from reverie.serving.trial import FEWEST, detectable, episodes_per_arm

PLANS, YEAR = Path("trials"), 365


class Plan(NamedTuple):
    """A trial's size, written down before it is read, since its bound rests on that."""

    episodes: int | None
    """None if the trial was read with no plan. It can then never get one."""
    has_been_read: bool = False

    @staticmethod
    def file(name: str) -> Path:
        return PLANS / f"{quote(name, safe='')}.json"

    @classmethod
    def load(cls, name: str) -> Self | None:
        return cls._read(cls.file(name)) if cls.file(name).exists() else None

    def save(self, name: str) -> None:
        kind = Kind("a trial's plan", lambda path: bool(self._read(path)))
        write(self.file(name), json.dumps(self._asdict(), indent=2) + "\n", kind)

    @classmethod
    def _read(cls, file: Path) -> Self:
        try:
            plan = cls(**json.loads(file.read_bytes()))
            is_sized = type(plan.episodes) is int and plan.episodes >= 2 * FEWEST
            if not (is_sized or plan == (None, True)):
                raise ValueError
        except (ValueError, TypeError):
            raise ReverieError(f"{file} is not a trial's plan. Move it, or give --name.") from None
        return plan


@dataclass(frozen=True)
class Planner:
    run: Results
    gain: float
    power: float
    per_day: float | None
    judged: bool
    """Whether the run's verdict is about the policy to be tried."""

    @property
    def deviations(self) -> tuple[float, float]:
        """Of each arm's returns, less what can be foreseen of them."""
        estimate = self.run.metrics["evaluate"]["estimate"]
        logged, left = (
            estimate["logged_deviation"],
            estimate.get("unforeseen", 1) if self.judged else 1,
        )
        return left * logged, left * (estimate.get("deviation", logged) if self.judged else logged)

    def needed(self) -> tuple[int, list[str]]:
        """The size that finds the gain, and what to say of it."""
        count = episodes_per_arm(self.gain, self.deviations, self.power)
        return 2 * count, [*self._about_size(count)]

    def within(self, weeks: float) -> tuple[int, list[str]]:
        """The size that so many weeks allow, and what to say of it."""
        enrolling = 7 * weeks - self._following
        if not self._rate:
            raise ReverieError(
                "These logs do not say how many episodes start a day. Give --per-day."
            )
        if (count := int(self._rate * enrolling)) < 2 * FEWEST:
            least = math.ceil((2 * FEWEST / self._rate + self._following) / 7)
            return 0, [
                f"No trial fits in {weeks:g} weeks: an episode runs for up to "
                f"{self._following:,.0f} days, and the smallest takes {least:,} weeks.",
                *self._instead(),
            ]
        return count, [*self._about_weeks(weeks, count)]

    def _about_size(self, count: int) -> Iterator[str]:
        estimate, estimated = (self.run.metrics["evaluate"][x] for x in ("estimate", "gain"))
        yield f"A trial needs {count:,} episodes per arm, {2 * count:,} in all."
        yield (
            f"If the gain is {self.gain:.4g}{self.run.discount.words}, it then shows it with 95% "
            f"confidence {self.power:.0%} of the time."
        )
        if self.judged and self.gain / 1000 < (low := estimated.get("ci_low", 0)) < self.gain:
            cautious = episodes_per_arm(low, self.deviations, self.power)
            yield f"The gain may be as low as {low:.4g}, which would need {cautious:,} in each."
        said = f"Each episode runs for up to {estimate['horizon']:,} steps"
        said += f", or {self._following:.3g} days" if self._following else ""
        if not self._rate:
            yield f"{said}. That is the duration if all start at once; else give --per-day."
            return
        days = 2 * count / self._rate
        said += f". At {self._rate:,.3g} new episodes a day, enrolling takes {days:,.0f} days"
        yield said + (
            f", and the whole trial {days + self._following:,.0f}." if self._following else "."
        )
        if days + self._following > YEAR:
            yield "That is over a year, so no affordable trial can prove this gain."
            yield "--weeks says what less time could show."
            yield from self._instead()

    def _about_weeks(self, weeks: float, count: int) -> Iterator[str]:
        least = detectable(count, self.deviations, self.power)
        yield f"In {weeks:g} weeks, about {count:,} episodes can start and finish."
        yield (
            f"That detects a gain of {least:.4g} or more{self.run.discount.words}, "
            f"{self.power:.0%} of the time."
        )
        if self.gain >= least:
            yield f"The expected gain is {self.gain:.4g}, so that is long enough."
            return
        logged = abs(self.run.metrics["evaluate"]["estimate"]["logged"])
        share = (
            f", or {(least - self.gain) / logged:.0%} of what an episode earns" if logged else ""
        )
        yield f"The expected gain is {self.gain:.4g}, so this trial is unlikely to prove it."
        yield f"It could rule out a loss of more than {least - self.gain:.4g}{share}."
        yield from self._instead()

    def _instead(self) -> Iterator[str]:
        yield Story(self.run).exploration

    @property
    def _pace(self) -> dict[str, Any]:
        return self.run.metrics["collect"].get("pace", {})

    @property
    def _rate(self) -> float | None:
        return self.per_day or self._pace.get("episodes_per_day")

    @property
    def _following(self) -> float:
        """The days that an episode may take."""
        steps = self.run.metrics["evaluate"]["estimate"]["horizon"]
        days = min(self._pace.get("episode_days", math.inf), steps * self._pace.get("step_days", 0))
        _, per, horizon = self.run.discount
        if per == "step" or horizon is None:
            return days
        return min(days, horizon * SECONDS[per] / SECONDS["day"])
