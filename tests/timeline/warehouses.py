"""A small warehouse of debts, and its timeline as plain loops give it."""

import sqlite3
from contextlib import closing

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa

START, HOUR, DAY = pd.Timestamp("2025-03-01"), pd.Timedelta(hours=1), pd.Timedelta(days=1)
SETTINGS = {
    "tables": {
        "cases": {"key": "case_id", "starts": "opened_at", "ends": "closed_at"},
        "customers": {"key": "customer_id"},
        "scores": {"key": "customer_id", "time": "scored_at"},
        "payments": {"time": "paid_at"},
        "tickets": {"time": "raised_at", "by": "kind"},
    },
    "episode": "case_id",
    "time": "sent_at",
    "action": "channel",
    "reward": "payments.paid - cost - 40 * tickets.complaint",
    "features": {"balance": "amount - payments.paid"},
}


def debts(seed=0, count=80):
    """Times lie on a coarse grid, so that many events tie with a decision or a window's edge."""
    rng = np.random.default_rng(seed)
    opened = START + rng.integers(0, 60, count) * DAY
    closed = pd.Series(opened + 30 * DAY).where(np.arange(count) % 4 > 0)

    def events(each, time, last=28):
        case = np.arange(count).repeat(each)
        hours = 12 * np.concatenate([rng.choice(2 * last, each, replace=False) for _ in opened])
        return pd.DataFrame({"case_id": 100 + case, time: opened[case] + hours * HOUR})

    contacts, payments = events(5, "sent_at"), events(3, "paid_at", 34)
    contacts["channel"] = rng.choice(["call", "none", "sms"], len(contacts))
    contacts["cost"] = contacts.channel.map({"call": 7.0, "none": 0.0, "sms": 0.25})
    payments["paid"] = rng.integers(1, 4000, len(payments)) / 100
    tickets = events(2, "raised_at").assign(kind=rng.choice(["complaint", "query"], 2 * count))
    cases = {"case_id": 100 + np.arange(count), "customer_id": rng.integers(30, size=count)}
    cases |= {"amount": rng.integers(200, 900, count), "opened_at": opened, "closed_at": closed}
    cases["close_reason"] = np.where(closed.isna(), None, rng.choice(["paid", "sold"], count))
    scored = START + np.tile([-9, 30, 55], 30) * DAY + 12 * HOUR
    scores = {"customer_id": np.arange(30).repeat(3), "scored_at": scored}
    return {
        "cases": pd.DataFrame(cases),
        "customers": pd.DataFrame({"customer_id": range(30), "segment": ["shop", "home"] * 15}),
        "scores": pd.DataFrame(scores | {"score": rng.integers(400, 800, 90)}),
        "contacts": contacts,
        "payments": payments,
        "tickets": tickets,
    }


def plain_timeline(tables):
    """Without the last decision of an open case, whose reward is still to come."""
    rows = []
    for case in tables["cases"].itertuples():
        contacts, payments, tickets = (
            table[table.case_id == case.case_id].sort_values(table.columns[1])
            for table in map(tables.get, ("contacts", "payments", "tickets"))
        )
        complaints = tickets.raised_at[tickets.kind == "complaint"]
        scores = tables["scores"][tables["scores"].customer_id == case.customer_id]
        stops = [*contacts.sent_at[1:], *[pd.Timestamp.max] * pd.notna(case.closed_at)]
        for contact, stop in zip(contacts.itertuples(), stops, strict=False):
            now = contact.sent_at
            known = payments[payments.paid_at < now]
            calls = contacts.sent_at[(contacts.channel == "call") & (contacts.sent_at < now)]
            earned = payments.paid[payments.paid_at.between(now, stop, "left")].sum()
            rows.append(
                {
                    "case_id": case.case_id,
                    "sent_at": now,
                    "score": scores.score[scores.scored_at < now].iloc[-1],
                    "days_since_start": (now - case.opened_at) / DAY,
                    "payments.paid.sum": known.paid.sum(),
                    "payments.paid.sum_7d": known.paid[known.paid_at > now - 7 * DAY].sum(),
                    "payments.paid.last": [np.nan, *known.paid][-1],
                    "payments.days_since": (now - [case.opened_at, *known.paid_at][-1]) / DAY,
                    "tickets.complaint.count": (complaints < now).sum(),
                    "channel.call.count_7d": (calls > now - 7 * DAY).sum(),
                    "balance": case.amount - known.paid.sum(),
                    "channel": contact.channel,
                    "reward": earned
                    - contact.cost
                    - 40 * complaints.between(now, stop, "left").sum(),
                    "terminated": stop == pd.Timestamp.max,
                }
            )
    return pd.DataFrame(rows)


def stored(tables, form, folder, request):
    """The same tables as a source of this form."""
    if form == "frames":
        return tables
    if form == "postgres":
        arrow = {name: pa.Table.from_pandas(x, preserve_index=False) for name, x in tables.items()}
        return request.getfixturevalue("postgres")(arrow)
    if form in ("csv", "parquet"):
        for name, table in tables.items():
            getattr(table, f"to_{form}")(folder / f"{name}.{form}", index=False)
        return folder
    connect = sqlite3.connect if form == "sqlite" else duckdb.connect
    with closing(connect(file := folder / "warehouse.db")) as database:
        for name, table in tables.items():
            if form == "sqlite":
                table.to_sql(name, database, index=False)
            else:
                database.register("frame", pa.Table.from_pandas(table, preserve_index=False))
                database.execute(f'CREATE TABLE "{name}" AS FROM frame')
    return file
