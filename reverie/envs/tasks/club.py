"""The warehouse of an imaginary chain of fitness clubs.

A new member pays each week of a ten-week contract, unless they cancel. Every Monday the club can
do nothing, send an email, or have a coach call. Motivation is hidden and fades, and only visits
show it. A call restores it; emails do little, and many of them annoy.
"""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

FEES, COSTS = (
    {"basic": 10.0, "plus": 20.0, "premium": 40.0},
    {"call": 8.0, "email": 0.2, "none": 0.0},
)
WEEKS, JOINING, CLUBS, OVERRIDES = 10, 40, 12, 0.25
"""A contract's length, the members who join each week, and how often staff ignore the rule."""
FIRST_MONDAY, TRIAL_MONDAY = pd.Timestamp("2025-01-06 09:00"), pd.Timestamp("2026-01-05 09:00")
WEEK, HOUR = pd.Timedelta(days=7), pd.Timedelta(hours=1)

Tables = dict[str, pd.DataFrame]
Manager = Callable[[Tables, pd.Timestamp], dict[int, str]]
"""Gives actions by member. The others get the house rule's."""


def warehouse(members: int, seed: int, first: int = 0, manager: Manager | None = None) -> Tables:
    """Just before a Monday's review. Under a `manager` it is a trial, which runs to its end."""
    chain = _Chain(members, seed, first, TRIAL_MONDAY if manager else FIRST_MONDAY)
    weeks = chain.week_joined.max() + (WEEKS if manager else 0)
    for week in range(weeks):
        chain.live(week, manager)
    return chain.tables(weeks)


class _Chain:
    def __init__(self, count: int, seed: int, first: int, monday: pd.Timestamp) -> None:
        self.rng = rng = np.random.default_rng(seed)
        self.monday, self.week_joined = monday, np.arange(count) // JOINING
        hours = rng.integers(20, 150, count) * HOUR
        self.members = pd.DataFrame(
            {
                "member_id": first + np.arange(count),
                "club_id": rng.integers(CLUBS, size=count),
                "plan": rng.choice([*FEES], count, p=[0.45, 0.35, 0.2]),
                "age": rng.integers(18, 70, count),
                "joined_at": monday + self.week_joined * WEEK - hours,
                "left_at": pd.Series(pd.NaT, range(count), "datetime64[us]"),
                "leave_reason": None,
            }
        )
        self.motivation = rng.beta(4, 2, count) * np.where(self.members.club_id % 3, 0.9, 1)
        self.emails, self.visits = np.zeros(count), np.ones(count)
        self.events: dict[str, list[pd.DataFrame]] = defaultdict(list)

    def live(self, week: int, manager: Manager | None) -> None:
        members, rng, now = self.members, self.rng, self.monday + week * WEEK
        who = np.flatnonzero((self.week_joined <= week) & members.left_at.isna())
        if not len(who):
            return
        weeks_in = week - self.week_joined[who]
        is_due = (members.plan.iloc[who] == "premium") & (weeks_in == 5)
        action = np.select([is_due, self.visits[who] == 0], ["call", "email"], "none")
        action = np.where(rng.random(len(who)) < OVERRIDES, rng.choice([*COSTS], len(who)), action)
        chosen = manager(self.tables(week), now) if manager else {}
        action = np.array([*map(chosen.get, members.member_id.iloc[who], action)])
        self._record("contacts", who, sent_at=now, action=action, cost=[*map(COSTS.get, action)])

        lift = 0.7 * (action == "call") + 0.05 * (action == "email")
        motivation = self.motivation[who] * rng.uniform(0.6, 1.05, len(who))
        self.motivation[who] = motivation = (motivation + lift * (1 - motivation)).clip(0, 1)
        self.emails[who] = 0.7 * self.emails[who] + (action == "email")
        self.visits[who] = visits = rng.poisson(4 * motivation)
        times = now + rng.integers(1, 150, visits.sum()) * HOUR
        self._record("visits", who.repeat(visits), visited_at=times)

        cancels = rng.random(len(who)) < 0.4 * (1 - motivation) ** 3 + 0.015 * self.emails[who]
        fees = members.plan.iloc[who[~cancels]].map(FEES).to_numpy()
        self._record("payments", who[~cancels], paid_at=now + 155 * HOUR, amount=fees)
        leaves = cancels | (weeks_in == WEEKS - 1)
        members.loc[who[leaves], "left_at"] = now + 156 * HOUR
        members.loc[who[leaves], "leave_reason"] = np.where(
            cancels[leaves], "cancelled", "completed"
        )

    def tables(self, week: int) -> Tables:
        clubs = pd.DataFrame({"club_id": range(CLUBS), "has_pool": np.arange(CLUBS) % 3 == 0})
        joined = self.members[self.week_joined <= week]
        if not self.events:  # nothing has happened yet
            nobody, never = np.zeros(0, int), self.monday
            self._record("contacts", nobody, sent_at=never, action="", cost=0.0)
            self._record("visits", nobody, visited_at=never)
            self._record("payments", nobody, paid_at=never, amount=0.0)
        events = {name: pd.concat(parts, ignore_index=True) for name, parts in self.events.items()}
        return {"clubs": clubs, "members": joined} | events

    def _record(self, table: str, who: np.ndarray, **columns: Any) -> None:
        ids = self.members.member_id.to_numpy()[who]
        self.events[table].append(pd.DataFrame({"member_id": ids} | columns))
