"""The warehouse's tables, each with its role, and how they join."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from reverie.dataset.values import name_key
from reverie.logs.checks.report import listed
from reverie.logs.names import matching
from reverie.logs.params import LogsParams, TableParams
from reverie.runtime.errors import ReverieError, suggestion
from reverie.timeline.engine import DATES, Engine, Kind, quoted

QUERY = "decisions"
"""The name of the table that `logs.query` gives."""


@dataclass(frozen=True, eq=False)
class Table:
    name: str
    source: str
    """What stands for it after FROM."""
    alias: str
    kinds: dict[str, Kind]
    params: TableParams = field(repr=False)

    def __str__(self) -> str:
        return f"{self.source} AS {self.alias}"

    def find(self, name: str) -> str | None:
        """A column, in any letter case."""
        spelt = (column for column in self.kinds if name_key(column) == name_key(name))
        return name if name in self.kinds else next(spelt, None)

    def need(self, name: str, setting: str) -> str:
        if (column := self.find(name)) is None:
            hint = suggestion(name, self.kinds)
            raise ReverieError(f"logs.{setting} names {name}, which {self.name} lacks. {hint}")
        return column

    def named(self, role: str) -> str | None:
        """Its `time`, `by`, `starts` or `ends`."""
        name = getattr(self.params, role)
        return name and self.need(name, f"tables.{self.name}.{role}")

    @property
    def key(self) -> list[str]:
        return [self.need(name, f"tables.{self.name}.key") for name in self.params.key]

    def cell(self, column: str) -> str:
        return f"{self.alias}.{quoted(column)}"

    def value(self, column: str) -> str:
        """As a double or as text."""
        cell, kind = self.cell(column), self.kinds[column]
        if kind == "number":
            return f"NULLIF(CAST({cell} AS DOUBLE), CAST('NaN' AS DOUBLE))"
        if kind in ("whole", "flag"):
            return f"CAST({f'CAST({cell} AS INT)' if kind == 'flag' else cell} AS DOUBLE)"
        return cell if kind == "other" else self.label(column)

    def label(self, column: str) -> str:
        """As text, so that 7, 7.0 and '7' are one key."""
        if self.kinds[column] == "number":
            cell = self.cell(column)  # A double would lose a long decimal's last digits.
            whole = f"CAST({cell} AS BIGINT)"
            return (
                f"CASE WHEN {self.value(column)} IS NULL THEN NULL "
                f"WHEN {whole} = {cell} THEN CAST({whole} AS TEXT) "
                f"ELSE CAST({self.value(column)} AS TEXT) END"
            )
        text = f"CAST({self.cell(column)} AS TEXT)"
        return f"NULLIF(TRIM({text}), '')" if self.kinds[column] == "text" else text


class Link(NamedTuple):
    """The columns of a table that hold the same values as some of a `parent`'s."""

    columns: list[str]
    parent: Table | None
    """None stands for the episode's own id."""
    theirs: list[str]


class Tables:
    """`facts` are in an order in which each can be joined."""

    def __init__(self, engine: Engine, params: LogsParams) -> None:
        self._engine, self._params, self._opened = engine, params, 0
        self._catalogue, given = engine.catalogue(), params.columns
        listed_tables = [self._open(name, each) for name, each in params.tables.items()]
        self.decisions = self._find_decisions(listed_tables)
        others = [table for table in listed_tables if table is not self.decisions]
        self.events = [table for table in others if table.params.time and not table.params.key]
        owners = [table for table in others if table.params.starts or table.params.ends]
        if len(owners) > 1:
            raise ReverieError(
                f"Both {owners[0].name} and {owners[1].name} have starts or ends, which only the "
                "episodes' own table may. Join them in a query."
            )
        self.own = owners[0] if owners else None
        """The table with a row for each episode."""
        episode = np.ravel(given.episode or (self.own.key if self.own else ())).tolist()
        if not episode:
            raise ReverieError("Set logs.columns.episode to the id that the tables share.")
        self.episode = [self.decisions.need(name, "columns.episode") for name in episode]
        self.action = [self.decisions.need(x, "columns.action") for x in given.action or ["action"]]
        self.time = self._find_time()
        self.links: dict[Table, Link] = {self.decisions: Link(self.episode, None, self.episode)}
        self.facts: list[Table] = []
        self._link_facts([table for table in others if table.params.key])
        self.links |= {table: self._link_events(table) for table in self.events}

    def __getitem__(self, name: str) -> Table:
        return next(table for table in self.links if table.name == name)

    def is_static(self, table: Table) -> bool:
        """Whether these facts are the same at all of an episode's decisions."""
        parent = self.links[table].parent
        steady = parent is None or parent is self.decisions or self.is_static(parent)
        return steady and not table.params.time

    def keys_of(self, table: Table) -> set[str]:
        """Its columns that only serve to join."""
        theirs = (x for link in self.links.values() if link.parent is table for x in link.theirs)
        return {*self.links[table].columns, *theirs, *filter(None, map(table.find, self.episode))}

    @property
    def carried_keys(self) -> list[str]:
        """Those through which other tables join to the decisions."""
        links = (link for link in self.links.values() if link.parent is self.decisions)
        return list(dict.fromkeys(column for link in links for column in link.theirs))

    def _open(self, name: str, params: TableParams) -> Table:
        if params.query is None and not (found := matching([name], self._catalogue)):
            hint = suggestion(name, self._catalogue)
            raise ReverieError(f"logs.tables names {name}, which {self._engine.name} lacks. {hint}")
        source, kinds = self._engine.open(name if params.query else found[0], params.query)
        self._opened += 1
        return Table(name, source, f"t{self._opened}", kinds, params)

    def _find_decisions(self, tables: Sequence[Table]) -> Table:
        """The table that holds the action. One that has no other role comes first."""
        action = (self._params.columns.action or ["action"])[0]
        plain = [table for table in tables if not (table.params.key or table.params.time)]
        found = [table for table in plain if table.find(action)]
        if idle := [table.name for table in plain if table not in found[:1]]:
            raise ReverieError(
                f"logs.tables.{idle[0]} has neither a key nor a time, so it must be the one table "
                f"that holds the action, {action}. Give facts a key, and events a time."
            )
        if self._params.query:
            return self._open(QUERY, TableParams(query=self._params.query))
        unlisted = [
            name
            for name, columns in self._catalogue.items()
            if matching([action], columns) and not matching([name], self._params.tables)
        ]
        names = [x.name for x in found] or unlisted
        names = names or [x.name for x in tables if x.find(action) and not x.params.key]
        if not names:
            raise ReverieError(
                f"No table of {self._engine.name} has a column {action}. Set logs.columns.action."
            )
        if len(names) > 1:
            raise ReverieError(
                f"{listed(names)} all have a column {action}. Say which holds the decisions, as in "
                f"logs.tables: {{{names[0]}: {{}}, ...}}."
            )
        return next((x for x in tables if x.name == names[0]), None) or self._open(
            names[0], TableParams()
        )

    def _find_time(self) -> str:
        table = self.decisions
        dates = [column for column, kind in table.kinds.items() if kind in DATES]
        if name := self._params.columns.time or table.params.time or (len(dates) == 1 and dates[0]):
            return table.need(name, "columns.time")
        raise ReverieError(
            f"Set logs.columns.time to the column of {table.name} that says when each decision was "
            f"taken: one of {listed(dates or [*table.kinds])}."
        )

    def _link_facts(self, waiting: list[Table]) -> None:
        """Outwards from the episode, so that each joins through the nearest table with its key."""
        for table in [*waiting]:
            if table is self.own or self._spelt(table, self.decisions) == self.episode:
                if len(table.key) != len(self.episode):
                    raise ReverieError(f"The key of {table.name} must be the episode's id.")
                self.links[table] = Link(table.key, None, self.episode)
                self.facts.append(waiting.pop(waiting.index(table)))
        nearest, spare = [*self.facts], [self.decisions] * (not self._params.every)
        while waiting:
            found = {x: link for x in waiting if (link := self._nearest(x, nearest)) is not None}
            if not found and not spare:
                raise ReverieError(
                    f"{waiting[0].name} cannot be joined: no facts of the episode hold its key, "
                    f"{listed(waiting[0].key)}. Rename that column in a query, or add the table "
                    "that lies between."
                )
            self.links |= found
            self.facts += found
            waiting, nearest = [x for x in waiting if x not in found], [*found] or [spare.pop()]

    def _nearest(self, table: Table, parents: list[Table]) -> Link | None:
        links = [Link(table.key, x, names) for x in parents if (names := self._spelt(table, x))]
        links = [link for link in links if link.parent is self.own] or links
        if len(links) > 1:
            holders = [link.parent.name for link in links if link.parent]
            raise ReverieError(
                f"The key of {table.name}, {listed(table.key)}, is in both {holders[0]} and "
                f"{holders[1]}. Leave it out of one of them, with a query."
            )
        return links[0] if links else None

    def _spelt(self, table: Table, other: Table) -> list[str] | None:
        """The other's columns that hold this table's key. The id of customers is customer_id."""
        names = [
            f"{table.name.removesuffix('s')}_id" if x.lower() == "id" else x for x in table.key
        ]
        found = [*filter(None, map(other.find, names))]
        return found if len(found) == len(names) else None

    def _link_events(self, table: Table) -> Link:
        for link in self._possible_links(table):
            return link
        raise ReverieError(
            f"{table.name} holds neither {listed(self.episode)} nor the key of any facts, so its "
            "events belong to no episode. Give it one of those in a query."
        )

    def _possible_links(self, table: Table) -> Iterator[Link]:
        own = [*filter(None, map(table.find, self.episode))]
        if len(own) == len(self.episode):
            yield Link(own, None, self.episode)
        for facts in filter(self.is_static, self.facts):
            if columns := self._spelt(facts, table):
                yield self.links[facts]._replace(columns=columns)
