"""A guess at the tables' roles, keys and times, for a user to check."""

import json
import re
from itertools import islice
from typing import Any, NoReturn

import numpy as np

from reverie.dataset.values import name_key
from reverie.logs.checks.report import listed
from reverie.logs.names import LIKE_AN_ID, USUAL, squeezed
from reverie.logs.params import LogsParams, TableParams
from reverie.runtime.errors import ReverieError
from reverie.runtime.settings import parse
from reverie.timeline.engine import DATES, Engine, commas
from reverie.timeline.sources import is_database, local_path, open_engine
from reverie.timeline.tables import Table

MOST_TABLES, FEW_KINDS = 40, 20
ACTS = re.compile(
    r"(.*_)?(action|decision|contact|treatment|intervention|offer|order|job|channel|mailing"
    r"|campaign|outreach|reminder|message|call|dose)s?(_.*)?"
)
KINDS = re.compile(r"(.*_)?(kind|type|code|category|activity|event|name)")
VERSIONS = re.compile(r"(.*_)?(version|playbook|policy|strategy)(_id)?")


class _Profile:
    """A table, with how many of each column's values are filled, and distinct."""

    def __init__(self, engine: Engine, name: str) -> None:
        source, kinds = engine.open(name)
        self.table = table = Table(name, source, "t", kinds, TableParams())
        plain = [column for column, kind in kinds.items() if kind != "other"]
        cells = [table.cell(x) if kinds[x] != "text" else table.label(x) for x in plain]
        counts = commas(f"COUNT({x}), COUNT(DISTINCT {x})" for x in cells)
        ((self.rows, *found),) = engine.rows(f"SELECT COUNT(*), {counts or 0} FROM {table}")
        self.filled, self.distinct = (dict(zip(plain, found[x::2], strict=False)) for x in (0, 1))
        self.dates = [column for column in plain if kinds[column] in DATES]
        latest = [f"AVG(CAST({kinds[x].upper()}({table.cell(x)}) AS DOUBLE))" for x in self.dates]
        means = engine.rows(f"SELECT {commas(latest)} FROM {table}")[0] if latest else ()
        self.dates.sort(key=dict(zip(self.dates, (x or 0 for x in means), strict=True)).__getitem__)
        self.whole_dates = [column for column in self.dates if self.filled[column] == self.rows]
        """The earliest first."""
        self.labels = [x for x in plain if kinds[x] == "text" and 1 < self.distinct[x] <= FEW_KINDS]
        self.ids = [x for x in plain if kinds[x] in ("whole", "text") and x not in self.labels]

    def is_unique(self, column: str) -> bool:
        return self.distinct.get(column) == self.rows


def propose(engine: Engine, params: LogsParams) -> dict[str, Any]:
    """`tables` and `columns`, as in `logs`. What the settings give already is kept."""
    if not 1 < len(names := [*engine.catalogue()]) <= MOST_TABLES:
        raise ReverieError(
            f"{engine.name} has {len(names):,} tables, and roles are proposed for 2 to "
            f"{MOST_TABLES}. Name those that matter in logs.tables."
        )
    profiles, given = [_Profile(engine, name) for name in names], params.columns
    decisions, action = _decisions(profiles, (given.action or [None])[0])
    others = [each for each in profiles if each is not decisions]
    shared = {x: sum(bool(each.table.find(x)) for each in others) for x in decisions.ids}
    shared = {x: n for x, n in shared.items() if n and x.lower() != "id" and x != action}
    episode = str(np.ravel(given.episode or "")[0]) or max(
        shared, key=shared.__getitem__, default=None
    )
    if episode is None:
        raise ReverieError(
            f"{decisions.table.name} shares no id with the other tables. Set logs.tables yourself."
        )
    tables: dict[str, dict[str, Any]] = {decisions.table.name: {}}
    holders, keys = [decisions], [episode]
    while found := [(x, key) for x in others if (key := _key(x, holders, episode))]:
        for each, key in found:
            has_own = any("starts" in entry or "ends" in entry for entry in tables.values())
            is_own = name_key(key) == name_key(episode) and not has_own
            tables[each.table.name] = {"key": key} | (_bounds(each) if is_own else {})
        holders, keys = [each for each, _ in found], keys + [key for _, key in found]
        others = [each for each in others if each not in holders]
    for each in others:
        if each.dates and any(map(each.table.find, keys)):
            # The latest time that every row has is the one by which it was surely known.
            entry = {"time": each.whole_dates[-1] if each.whole_dates else each.dates[0]}
            by = next((x for x in each.labels if KINDS.fullmatch(name_key(x))), None)
            tables[each.table.name] = entry | ({"by": by} if by else {})
    versions = (x for x in decisions.labels if VERSIONS.fullmatch(name_key(x)))
    columns: dict[str, Any] = {
        "episode": episode,
        "time": (decisions.whole_dates or decisions.dates)[0],
    }
    columns |= {"action": action, "policy_id": next(versions, None)}
    columns |= given.model_dump(mode="json", exclude_none=True)
    return {"tables": tables, "columns": {k: x for k, x in columns.items() if x is not None}}


def proposed(source: Any, params: LogsParams) -> LogsParams | None:
    """The settings with a guess at the roles, if these are several tables and it has none."""
    queried = params.query or any(each.query for each in params.tables.values())
    if queried or (params.tables and params.columns.action):
        return None
    path = local_path(source)
    if not (is_database(source) or (path and (path.is_dir() or path.suffix == ".zip"))):
        return None
    with open_engine(source, params) as engine:
        several = len(engine.catalogue()) > 1 if is_database(source) else _holds_tables(engine)
        if not several:
            return None
        guess = propose(engine, params)
    given = params.model_dump(mode="json", exclude_defaults=True)
    for name, entry in given.get("tables", {}).items():
        guess["tables"][name] = guess["tables"].get(name, {}) | entry
    return parse(LogsParams, given | guess, "logs")


def _holds_tables(engine: Engine) -> bool:
    """A folder's files are tables if few of their columns recur, and else the shards of one."""
    try:
        headers = [{*map(name_key, each)} for each in islice(engine.headers(), MOST_TABLES)]
    except ReverieError:
        return False  # The importer will say what is wrong with them.
    shared = set.intersection(*headers) if len(headers) > 1 else None
    return shared is not None and len(shared) < 3 and 2 * len(shared) < max(map(len, headers))


def refuse_without_roles(engine: Engine, params: LogsParams) -> NoReturn:
    guess = propose(engine, params)
    columns = [f"{role}={name!r}" for role, name in guess["columns"].items()]
    raise ReverieError(
        f"{engine.name} holds several tables. Set logs.tables to their roles, which may be "
        f"{json.dumps(guess['tables'])}, with {listed(columns)}."
    )


def _decisions(profiles: list[_Profile], action: str | None) -> tuple[_Profile, str]:
    """The timed table, and its column of labels, whose names most suggest an action."""

    def merit(choice: tuple[_Profile, str]) -> tuple[bool, int]:
        names = (choice[0].table.name, choice[1])
        usual = squeezed(choice[1]) in USUAL["action"]
        return usual, sum(bool(ACTS.fullmatch(name_key(name))) for name in names)

    timed = [each for each in profiles if each.dates]
    choices = [
        (x, column)
        for x in timed
        for column in ([x.table.find(action)] if action else x.labels)
        if column
    ]
    best = max(choices, key=merit, default=None)
    if best is None or not (action or any(merit(best))):
        known = [f"{column} of {each.table.name}" for each in timed for column in each.labels]
        raise ReverieError(
            "Set logs.columns.action to the column that says what was decided, in a table that has "
            f"a time. It may be: {listed(known, 30)}."
        )
    return best


def _key(table: _Profile, holders: list[_Profile], episode: str) -> str | None:
    """A column that names its rows, and that one of the tables joined so far holds."""
    for column in filter(table.is_unique, table.ids + table.labels):
        name = f"{table.table.name.removesuffix('s')}_id" if column.lower() == "id" else column
        is_id = LIKE_AN_ID.fullmatch(name_key(name)) or table.rows > FEW_KINDS
        # A lone date may as well be that of an event which came once to each episode.
        is_event = (
            name == episode and table.dates and table.rows < holders[0].distinct.get(episode, 0)
        )
        if is_id and not is_event and any(each.table.find(name) for each in holders):
            return column
    return None


def _bounds(table: _Profile) -> dict[str, str]:
    starts = table.whole_dates[:1]
    ends = [x for x in table.dates if x not in table.whole_dates] or table.whole_dates[1:]
    return dict(zip(["starts"], starts, strict=False)) | dict(
        zip(["ends"], ends[-1:], strict=False)
    )
