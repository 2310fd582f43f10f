"""The one result: how much an actor gains, and whether that is proved."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from markupsafe import Markup

from reverie.dataset.aim import Aim
from reverie.dataset.episodes import Episodes
from reverie.ope.estimate import Answer, Bounded
from reverie.ope.evidence import Evidence
from reverie.runtime.drawing import Interval, intervals
from reverie.runtime.errors import ReverieError, suggestion
from reverie.runtime.settings import Finite, parse


class Outcome(NamedTuple):
    value: Bounded
    """Under the actor."""
    logged: float


class Limit(NamedTuple):
    value: float
    ci_high: float
    limit: float
    met: bool
    """With confidence: the whole interval lies within the limit, and no check fails."""


@dataclass(frozen=True)
class Verdict:
    """Figures are sums over an episode, in the reward's own units. Where the logs cannot speak to
    an actor, its figures are NaN, and `doubts` says why."""

    gain: float
    low: float
    high: float
    """With `low`, the gain's 95% interval."""
    chance: float
    """That the gain is positive."""
    doubts: tuple[str, ...]
    """What each check that failed has to say."""
    over: str
    """What the gain is over."""
    value: Bounded
    """What the actor itself earns."""
    logged: Bounded
    """What the logs earned."""
    aim: Aim
    """The discount and the horizon of those sums."""
    spread: float = field(repr=False)
    """The deviation of the logged returns."""
    outcomes: dict[str, Outcome] = field(repr=False)
    evidence: Evidence = field(repr=False, compare=False)
    ceilings: Mapping[str, float] = field(repr=False, default_factory=dict)
    cut_at: int | None = field(repr=False, default=None)
    """The steps that are counted, if the logs stop too soon to show them all."""
    over_current: "Verdict | None" = field(repr=False, default=None)
    """Against the version of the logging policy that `logs.current` names."""

    @property
    def limits(self) -> dict[str, Limit]:
        figures = ((name, self.outcomes[name].value, most) for name, most in self.ceilings.items())
        return {
            name: Limit(x.value, x.high, most, x.high <= most and not self.doubts)
            for name, x, most in figures
        }

    @property
    def answer(self) -> Answer:
        """Is it better?"""
        return "cannot tell" if self.doubts else Bounded(self.gain, self.low, self.high).is_positive

    @property
    def detectable(self) -> float:
        """The smallest gain that these logs could have shown: the interval's longer arm."""
        return max(self.gain - self.low, self.high - self.gain)

    @property
    def method(self) -> str:
        return self.evidence.method

    @property
    def confounding(self) -> float | None:
        """What would undo a "yes": an unlogged factor that makes both the actor's actions and a
        high return this many times likelier (the E-value of VanderWeele and Ding 2017)."""
        if self.answer != "yes":
            return None
        # Their rule for turning deviations into a risk ratio means little past five.
        ratio = math.exp(0.91 * self.low / max(self.spread, self.low / 5))
        return ratio + math.sqrt(ratio * (ratio - 1))

    def doubted(self, *doubts: str) -> "Verdict":
        return replace(self, doubts=self.doubts + doubts)

    @property
    def sentence(self) -> str:
        asked = f"Better than {self.over}? {self.answer.capitalize()}."
        if math.isnan(self.gain):
            return f"{asked} The logs give no figure for the gain."
        return (
            f"{asked} The gain is {self.gain:.4g} (95%: {self.low:.4g} to {self.high:.4g}), on a "
            f"logged return of {self.logged.value:.4g}{self.aim.discount.words}."
        )

    def __str__(self) -> str:
        both = [self, *filter(None, [self.over_current])]
        lines = [each.sentence for each in both]
        if self.answer == "cannot tell" and not self.doubts:
            lines.insert(1, f"The chance that it is positive is {self.chance:.0%}.")
        if self.cut_at:
            lines.append(
                f"This counts {self.cut_at:,} steps: the logs follow few episodes further."
            )
        lines += [
            f"Is {name} within {limit:.4g}? {'Yes' if met else 'Not with confidence'}"
            + ("." if math.isnan(value) else f": it is {value:.4g}, and at most {high:.4g}.")
            for name, (value, high, limit, met) in self.limits.items()
        ]
        doubts = dict.fromkeys(doubt for each in both for doubt in each.doubts)
        return "\n".join(lines + [f"Not reliable: {doubt}." for doubt in doubts])

    def _repr_html_(self) -> str:
        rows = [
            Interval(
                f"Gain over {x.over}",
                None if math.isnan(x.gain) else (x.gain, x.low, x.high),
                x.answer,
            )
            for x in filter(None, [self, self.over_current])
        ]
        lines = Markup("<br>").join(str(self).splitlines())
        return str(
            Markup('<div style="max-width:40rem"><p>{}</p>{}</div>').format(
                lines, intervals(rows, "no gain")
            )
        )


def check_limits(limits: Any, logs: Episodes) -> dict[str, float]:
    ceilings: dict[str, float] = parse(dict[str, Finite], limits or {}, "limits")
    for name in ceilings.keys() - logs.outcomes.keys():
        known = suggestion(name, logs.outcomes) if logs.outcomes else "List it there."
        raise ReverieError(f"limits names {name}, which is not among logs.outcomes. {known}")
    return ceilings
