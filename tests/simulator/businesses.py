"""Small logs whose columns are tied as a business's are."""

import numpy as np
import pandas as pd

import reverie

CALL_COST, TERM, WEEK = 4, 30, 7


def debts(seed=0, count=900):
    """A debt is paid in quarters, or sold for a tenth after 30 days. A call helps, and brings the
    next review forward. At most two are made in a week. Nine times in ten, a rule decides."""
    rng, rows = np.random.default_rng(seed), []
    for case in range(count):
        amount = balance = round(rng.lognormal(5, 0.8), 2)
        day, calls, idle, over = 0, [], 0, False
        while not over:
            lately = sum(day - each < WEEK for each in calls)
            call = lately < 2 and bool(day > 12 if rng.random() < 0.9 else rng.integers(2))
            row = {"case": case, "day": day, "amount": amount, "balance": balance, "days": day}
            row |= {"calls_7d": lately, "calls": len(calls), "idle": idle}
            row |= {
                "legal": "wait|call" if lately < 2 else "wait",
                "action": ["wait", "call"][call],
            }
            paid = min(balance, round(amount / 4 + 0.005, 2)) * (rng.random() < 0.15 + 0.3 * call)
            gap, calls = (
                int(rng.integers(2, 4) if call else rng.integers(4, 7)),
                calls + [day] * call,
            )
            balance, day, idle = round(balance - paid, 2), day + gap, 0 if call else idle + gap
            over = balance == 0 or day >= TERM
            reward = paid + over * balance / 10 - CALL_COST * call
            rows.append(row | {"reward": round(reward, 2), "terminated": over})
    table = pd.DataFrame(rows)
    features = ["amount", "balance", "days", "calls_7d", "calls", "idle"]
    return reverie.read_logs(
        table, episode="case", time="day", time_unit="day", observation=features, legal="legal"
    )


def stores(seed=0, count=150, weeks=30):
    """Orders take two weeks to come, and no more is sent than the depot holds. Demand has a
    season, which the logged orders follow, and what cannot be sold is lost."""
    rng, rows = np.random.default_rng(seed), []
    demand, stock, depot, near, far = np.zeros(count), *rng.uniform(5, 15, (4, count))
    for week in range(weeks):
        season = 10 + 6 * np.sin(week / 2 + np.array([0, 1]))
        order = (season[1] + 0.3 * (8 - stock) + rng.normal(0, 2, count)).clip(0, 30)
        row = {"store": np.arange(count), "week": week, "demand": demand, "stock": stock}
        row |= {"depot": depot, "near": near, "far": far, "action": order}
        sent, demand = np.minimum(order, depot), rng.poisson(season[0], count)
        left = np.maximum(stock + near - demand, 0)
        reward = 2 * (stock + near - left) - sent - 0.1 * left
        stock, depot, near, far = left, depot - sent + 10, far, sent
        rows.append(pd.DataFrame(row | {"reward": reward}))
    features = ["demand", "stock", "depot", "near", "far"]
    return reverie.read_logs(
        pd.concat(rows), episode="store", step="week", observation=features, max_steps=weeks
    )
