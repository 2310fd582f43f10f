"""What the importer has to tell the user about the choices that it made."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

UNUSED = {
    "closing_row": "an action and a reward on a row that is marked as closing",
    "no_action": "no action, and no step before them",
    "no_reward": "the last action of an episode, with no reward logged for it",
}


@dataclass
class Report:
    columns: dict[str, str | list[str]] = field(default_factory=dict)
    """Each role, and the columns that were taken for it."""
    observation_guessed: bool = False
    """Whether the observation is merely every column that has no other role."""
    found: dict[str, str] = field(default_factory=dict)
    """What those columns turned out to hold, under a short title."""
    left_out: dict[str, str] = field(default_factory=dict)
    """Each column or feature that is not used, and why."""
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)
    """Warnings that also stand in the way of a "yes"."""
    pace: dict[str, float] = field(default_factory=dict)
    """Where the logs have dates: the usual step in days, and how many episodes start a day."""
    unused: Counter[str] = field(default_factory=Counter)

    def lines(self) -> list[str]:
        reasons: dict[str, list[str]] = {}
        for name, reason in self.left_out.items():
            reasons.setdefault(reason, []).append(name)
        entries = [
            *((role, listed([n] if isinstance(n, str) else n)) for role, n in self.columns.items()),
            *self.found.items(),
            *(("left out", f"{listed(names)} ({reason})") for reason, names in reasons.items()),
            *(("not used", f"{n:,} rows ({UNUSED[why]})") for why, n in (+self.unused).items()),
        ]
        width = max((len(title) for title, _ in entries), default=0)
        return [f"{title:<{width}}  {text}" for title, text in entries] + self.notes


def listed(items: Sequence[object], most: int = 12) -> str:
    shown = ", ".join(map(str, items[:most])) or "none"
    return shown if len(items) <= most else f"{shown} and {len(items) - most:,} more"
