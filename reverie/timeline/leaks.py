"""Columns that were written after the decisions that they would be features of.

A table holds today's values. Where a column is filled in when a case closes, the rows that are
still open show it: they lack the values that the closed ones have.
"""

import re
from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy.stats import chi2_contingency, hypergeom

from reverie.dataset.values import name_key
from reverie.logs.checks.report import listed
from reverie.logs.names import LIKE_AN_ID, fits
from reverie.runtime.errors import ReverieError
from reverie.timeline.engine import DATES, NUMBERS, Engine, commas
from reverie.timeline.spine import Spine
from reverie.timeline.tables import Table
from reverie.timeline.tallies import kind_of_event

SAMPLE, NEWEST, FEWEST_PEERS = 50_000, 50, 200
UNLIKELY = 1e-6
CLOSING = re.compile(r"(.*_)?(clos|resolv|resolution|end|finish|complet)(e|ed|ing|ion)?(_.*)?")

Column = tuple[Table, str]


def is_among(patterns: tuple[str, ...], table: Table, column: str) -> bool:
    return fits(patterns, column) or fits(patterns, f"{table.name}.{column}")


def late_facts(engine: Engine, spine: Spine, wanted: list[Column]) -> dict[Column, str]:
    """Of the `wanted` facts, those that are no features, and why."""
    tables, clock = spine.tables, spine.clock
    wanted = [each for each in wanted if tables.is_static(each[0])]
    if not wanted:
        return {}
    values = (clock.moment(t, c) if t.kinds[c] in DATES else t.value(c) for t, c in wanted)
    sample = engine.fetch(
        f"{spine.episodes} SELECT {commas(f'{x} AS f{i}' for i, x in enumerate(values))}, "
        f"{commas(f'e.{name}' for name in spine.ids)}, e.began, e.ends, e.first_taken "
        f"FROM _episodes AS e {spine.with_facts()} WHERE e.began IS NOT NULL "
        f"ORDER BY e.began DESC, {commas(f'e.{name}' for name in spine.ids)} LIMIT {SAMPLE}"
    ).to_pandas()
    facts = {column: sample[f"f{place}"] for place, column in enumerate(wanted)}
    found: dict[Column, str] = {}
    if tables.own and (ends := tables.own.named("ends")):
        own = [each for each in facts if tables.links[each[0]].parent is None]
        found |= _closed_by((tables.own, ends), sample.ends, facts, own)
    for (table, column), dates in facts.items():
        if table.kinds[column] in DATES and (dates >= sample.first_taken).any():
            same = {each: x for each, x in facts.items() if each[0] is table}
            later = (dates > sample.first_taken).any() and not table.params.ends
            suspects = [*same] if later and CLOSING.fullmatch(name_key(column)) else []
            found = _closed_by((table, column), dates, same, suspects) | found
    numbers = {x: facts[x] for x in facts if x not in found and x[0].kinds[x[1]] in NUMBERS}
    return found | dict(_kept_up_to_date(engine, spine, sample[spine.ids], numbers))


def late_columns(
    engine: Engine, spine: Spine, table: Table, wanted: list[str]
) -> dict[Column, str]:
    """The same for a table of events, such as tickets, whose rows may close too."""
    if not wanted:
        return {}
    by, clock = table.named("by"), spine.clock
    values = [clock.moment(table, x) if table.kinds[x] in DATES else table.value(x) for x in wanted]
    sample = engine.fetch(
        f"SELECT {spine.when(table)} AS moment, {kind_of_event(table, by) if by else 0} AS kind, "
        f"{commas(f'{x} AS f{i}' for i, x in enumerate(values))} FROM {table} "
        f"WHERE {spine.when(table)} IS NOT NULL "
        f"ORDER BY 1 DESC, {commas(str(i + 2) for i in range(1 + len(values)))} LIMIT {SAMPLE}"
    ).to_pandas()
    found: dict[Column, str] = {}
    # Kinds of event differ in the columns that they fill, so each is checked on its own.
    kinds = [(rows, [x for x in wanted if x != by]) for _, rows in sample.groupby("kind")]
    for rows, checked in [*kinds, (sample, [x for x in wanted if x == by])]:
        columns = {(table, x): rows[f"f{wanted.index(x)}"] for x in checked}
        for name in (x for x in wanted if table.kinds[x] in DATES):
            dates = rows[f"f{wanted.index(name)}"]
            if (dates > rows.moment).any():
                never_open = sample[f"f{wanted.index(name)}"].notna().all() and by not in checked
                suspects = [*columns] * bool(never_open and CLOSING.fullmatch(name_key(name)))
                found |= _closed_by((table, name), dates, columns, suspects)
        for column, held in columns.items():
            newest, before = held.iloc[:NEWEST], held.iloc[NEWEST:]
            if len(before) >= FEWEST_PEERS and newest.isna().all() and before.notna().mean() > 0.5:
                found.setdefault(column, "blank in the newest rows, so filled in later")
    return found


def goes_with_action(engine: Engine, spine: Spine, columns: list[str]) -> list[str]:
    """Of the decisions' other columns, those that may have prompted the action, or come of it."""
    table, action = spine.tables.decisions, spine.tables.action[0]
    columns = [x for x in columns if table.kinds[x] in (*NUMBERS, "text")]
    columns = [x for x in columns if not (LIKE_AN_ID.fullmatch(name_key(x)))]
    if not columns:
        return []
    values = commas(f"{table.value(x)} AS f{i}" for i, x in enumerate((action, *columns)))
    taken, *others = engine.fetch(
        f"SELECT {values} FROM {table} ORDER BY {spine.when(table)} DESC LIMIT {SAMPLE}"
    ).columns
    taken, found = _binned(taken.to_pandas()), []
    for name, column in zip(columns, others, strict=True):
        counts = pd.crosstab(taken, _binned(column.to_pandas())).to_numpy()
        fixed_by_action = ((counts > 0).sum(1) == 1).all()
        if not fixed_by_action and chi2_contingency(counts).pvalue < UNLIKELY:
            found.append(name)
    return found


def _binned(values: pd.Series) -> np.ndarray:
    if values.dtype.kind == "f" and values.nunique() > 12:
        return np.nan_to_num(np.ceil(8 * values.rank(pct=True)), nan=-1)
    return pd.factorize(values.where(values.isin(values.value_counts().index[:50])))[0]


def _closed_by(
    closer: Column, dates: pd.Series, columns: dict[Column, pd.Series], suspects: list[Column]
) -> dict[Column, str]:
    """Rows are the newest first. With none open, the `suspects` have to be vouched for."""
    name, is_open = f"{closer[0].name}.{closer[1]}", dates.isna().to_numpy()
    unchecked = [f"{t.name}.{c}" for t, c in suspects if t.kinds[c] not in DATES]
    if unchecked and not is_open.any():
        raise ReverieError(
            f"{name} is never blank, so nothing shows whether {listed(unchecked)} were filled in "
            "at the close. List those that were known from the start in logs.known_before, and "
            "the others in logs.ignore."
        )
    if is_open.all() or not is_open.any():
        return {}
    # Open rows are recent, so they are compared with the closed ones of their own time.
    places = np.arange(len(dates))
    peers = (places <= np.quantile(places[is_open], 0.95)) | ((~is_open).cumsum() <= FEWEST_PEERS)
    closed = ~is_open
    return {
        (table, column): f"filled in with {name}"
        for (table, column), values in columns.items()
        if (table, column) != closer
        and (
            (values[is_open].isna().all() and values[closed].notna().any())
            or (table.kinds[column] not in DATES and _differ(values, is_open, peers & closed))
        )
    }


def _differ(values: pd.Series, is_open: np.ndarray, peers: np.ndarray) -> bool:
    """Whether the open rows nearly all have one value, such as 0, where the closed have others; or
    most closed ones have a value that no open one has, such as the status paid."""
    codes = pd.factorize(values, use_na_sentinel=False)[0]
    ours, theirs = (np.bincount(codes[x], None, codes.max() + 1) for x in (is_open, peers))
    usual, opened, closed = ours.argmax(), ours.sum(), theirs.sum()
    if ours[usual] == opened > 1 and usual not in codes[~is_open]:
        return True
    unusual = opened - ours[usual], closed - theirs[usual]
    chance = hypergeom.cdf(unusual[0], opened + closed, sum(unusual), opened)
    if chance < UNLIKELY and unusual[0] / opened < 0.1 * unusual[1] / closed:
        return True
    their_own = (ours == 0) & ((closed / (opened + closed)) ** theirs * len(ours) < UNLIKELY)
    return bool(2 * theirs[their_own].sum() > closed)


def _kept_up_to_date(
    engine: Engine, spine: Spine, ids: pd.DataFrame, facts: dict[Column, pd.Series]
) -> Iterator[tuple[Column, str]]:
    """Numbers that follow exactly from all an episode's events, as a balance does."""
    if not facts or len(ids) < FEWEST_PEERS + 3 * len(facts):
        return
    known = np.nan_to_num(np.column_stack([*facts.values()]).astype(float))
    known = (known - known.mean(0)) / (known.std(0) + 1e-30)
    for table in (spine.tables.decisions, *spine.tables.events):
        if spine.tables.links[table].parent is not None:
            continue
        numbers = [x for x in table.kinds if table.kinds[x] in NUMBERS]
        numbers = [x for x in numbers if x not in spine.tables.keys_of(table)]
        sums = commas(
            f"SUM({x}) AS f{i}" for i, x in enumerate(["1.0", *map(table.value, numbers)])
        )
        places = commas(str(place + 1) for place in range(len(spine.ids)))
        totals = engine.fetch(f"SELECT {spine.id_of(table)}, {sums} FROM {table} GROUP BY {places}")
        totals = ids.merge(totals.to_pandas(), "left").iloc[:, len(spine.ids) :].astype(float)
        for name, total in zip(["rows", *numbers], np.nan_to_num(totals).T, strict=True):
            if not total.std() > 0:
                continue
            total = (total - total.mean()) / total.std()
            weights = np.linalg.lstsq(known, total)[0]
            if (
                np.median(abs(total - known @ weights)) < 0.01
                and (total - known @ weights).std() < 0.03
            ):
                tied = [column for column, x in zip(facts, weights, strict=True) if abs(x) > 0.05]
                what = f"all the {name} of {table.name}, later ones too"
                if len(tied) > 1:
                    raise ReverieError(
                        f"{listed([f'{t.name}.{c}' for t, c in tied])} together give away {what}, "
                        "so one of them is kept up to date. List that one in logs.ignore."
                    )
                yield from ((column, f"it counts {what}") for column in tied)
