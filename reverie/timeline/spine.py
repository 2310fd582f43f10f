"""The query's first half: a row for each decision, with its moment and where its reward stops.

Only quoted names and literals come from outside. In every step, k0, k1… are the episode's id.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from reverie.logs.params import LogsParams
from reverie.timeline.clock import DAY, Clock
from reverie.timeline.engine import commas
from reverie.timeline.tables import Link, Table, Tables

BLANK = "CAST(NULL AS BIGINT)"


@dataclass(frozen=True, eq=False)
class Spine:
    tables: Tables
    clock: Clock
    params: LogsParams
    until: int
    """Rows from this moment on are not read."""
    deciding: bool = False
    """Whether only open episodes are wanted, each with a last row to decide on."""
    only: str | None = None
    """When deciding: the ids that are wanted, as `Engine.listing` gives them."""
    up_to_date: bool = False
    """When deciding on a schedule: the last row stands at `until`, not at its period's start."""
    since: int | None = None
    """Episodes that began before this moment are not wanted."""
    summed: Sequence[str] = ()
    carried: Sequence[str] = ()
    """The decisions' columns to keep, as s0, s1… and c0, c1…. The action is a0, a1…."""

    @cached_property
    def ids(self) -> list[str]:
        return [f"k{place}" for place in range(len(self.tables.episode))]

    @cached_property
    def id(self) -> str:
        return commas(self.ids)

    @property
    def says_ends(self) -> bool:
        """Whether the tables, and not the decisions' own flags, say which episodes ended."""
        return bool(self.params.every or (self.tables.own and self.tables.own.params.ends))

    def id_of(self, table: Table) -> str:
        labels = map(table.label, self.tables.links[table].columns)
        return commas(f"{label} AS {name}" for label, name in zip(labels, self.ids, strict=True))

    def when(self, table: Table) -> str:
        column = self.tables.time if table is self.tables.decisions else table.named("time")
        return self.clock.moment(table, str(column))

    @cached_property
    def episodes(self) -> str:
        """The common tables _logged and _episodes."""
        return f"WITH _logged AS ({self._logged()}), _episodes AS ({self._episodes()})"

    @cached_property
    def decisions(self) -> str:
        """Those, and _spine. Its `stop` is blank while a decision's reward is still to come."""
        spine = self._scheduled() if self.params.every else self._as_logged()
        return f"{self.episodes}, _spine AS ({spine})"

    def with_facts(self, moment: str | None = None) -> str:
        """Joins for the episodes `e`: the facts as they stood before a moment, or static ones."""
        joins = []
        for table in self.tables.facts:
            source, on = str(table), self.matches(table)
            if table.params.time and moment:
                time, key = self.when(table), commas(map(table.label, table.key))
                replaced = f"LEAD({time}) OVER (PARTITION BY {key} ORDER BY {time}) AS _replaced"
                source = f"(SELECT *, {replaced} FROM {table}) AS {table.alias}"
                on += f" AND {time} < {moment}"
                on += f" AND {moment} <= COALESCE({table.alias}._replaced, {moment})"
            if moment or self.tables.is_static(table):
                joins.append(f"LEFT JOIN {source} ON {on}")
        return " ".join(joins)

    def matches(self, table: Table) -> str:
        link = self.tables.links[table]
        pairs = zip(map(table.label, link.columns), self.held(link), strict=True)
        return " AND ".join(f"{ours} = {theirs}" for ours, theirs in pairs)

    def held(self, link: Link) -> list[str]:
        """The values of a link's key, for the episodes `e` with their facts."""
        if link.parent is None:
            return [f"e.{name}" for name in self.ids]
        if link.parent is self.tables.decisions:
            return [f"e.j{self.tables.carried_keys.index(column)}" for column in link.theirs]
        return [*map(link.parent.label, link.theirs)]

    def _columns(self) -> dict[str, str]:
        table = self.tables.decisions
        groups = {"a": self.tables.action, "s": self.summed, "c": self.carried}
        return {
            f"{letter}{place}": table.value(column)
            for letter, columns in groups.items()
            for place, column in enumerate(columns)
        }

    def _logged(self) -> str:
        table, moment = self.tables.decisions, self.when(self.tables.decisions)
        columns = self._columns()
        columns |= {f"j{i}": table.label(key) for i, key in enumerate(self.tables.carried_keys)}
        read = f"{moment} < {self.until}"
        if self.deciding and not self.params.every:
            # A row with no action yet holds what is known of the decision to come.
            waits = f"{columns['a0']} IS NULL AND {moment} "
            waits += f"{'<=' if self.params.empty_action is None else '='} {self.until}"
            moment, read = (
                f"CASE WHEN {waits} THEN {self.until} ELSE {moment} END",
                f"{read} OR {waits}",
            )
        selected = commas(f"{value} AS {name}" for name, value in columns.items())
        return (
            f"SELECT {self.id_of(table)}, {moment} AS moment, {selected} FROM {table} WHERE {read}"
        )

    def _episodes(self) -> str:
        """All that any table knows of. `began` is the start, or else the first row."""
        tables, own, clock = self.tables, self.tables.own, self.clock
        keys = [f"j{place}" for place in range(len(tables.carried_keys))]
        times = dict.fromkeys(("listed", "starts", "ends", "seen", "decided"), BLANK)
        blanks = times | dict.fromkeys(keys, "CAST(NULL AS TEXT)")

        def rows(ids: str, source: object, **columns: str) -> str:
            selected = commas(f"{x} AS {name}" for name, x in (blanks | columns).items())
            return f"SELECT {ids}, {selected} FROM {source}"

        known = [rows(self.id, "_logged", seen="moment", decided="moment", **{x: x for x in keys})]
        needs_starts = self.params.every or self.since is not None
        by_rows = own is None or (needs_starts and not own.params.starts)
        for table in (*tables.facts, *tables.events):
            if table is own:
                named = {x: column for x in ("starts", "ends") if (column := own.named(x))}
                bounds = {role: clock.moment(own, column) for role, column in named.items()}
                known.append(rows(self.id_of(own), own, listed="1", **bounds))
            elif tables.links[table].parent is None and by_rows:
                seen = {"seen": self.when(table)} if table in tables.events else {}
                known.append(rows(self.id_of(table), table, **seen))
        return f"""
            SELECT {self.id}, MIN(listed) AS listed, MIN(starts) AS starts, MIN(ends) AS ends,
                MIN(decided) AS first_taken, MAX(decided) AS last_taken,
                COALESCE(MIN(starts), MIN(seen)) AS began
                {"".join(f", MIN({key}) AS {key}" for key in keys)}
            FROM ({" UNION ALL ".join(known)}) AS known
            WHERE {" AND ".join(f"{name} IS NOT NULL" for name in self.ids)}
            GROUP BY {self.id}
            HAVING {"COUNT(decided) + COUNT(listed) > 0" if own else "TRUE"}"""

    def _merged(self) -> str:
        """Rows at one moment, or in one period, are one decision. Their actions must agree."""
        columns = self._columns()
        clash = " OR ".join(f"MIN({name}) <> MAX({name})" for name in columns if name[0] == "a")
        merged = (f"{'SUM' if name[0] == 's' else 'MAX'}({name}) AS {name}" for name in columns)
        return f"{commas(merged)}, ({clash}) AS clash, COUNT(*) AS merged"

    def _closes(self, end: str) -> str:
        """Where the last decision's reward stops, if that has passed."""
        if self.params.follow_up is None:
            return f"CASE WHEN {end} < {self.until} THEN {self.until} END"
        closes = f"{end} + {self.clock.length(self.params.follow_up) + 1}"
        return f"CASE WHEN {closes} <= {self.until} THEN {closes} END"

    @property
    def wanted(self) -> str:
        """A condition on _episodes."""
        if self.since is not None:
            return f"COALESCE(began, ends, {self.since}) >= {self.since}"
        if not self.deciding:
            return "TRUE"
        until, listed = self.until, f" AND k0 IN ({self.only})" * bool(self.only)
        return f"COALESCE(ends, {until}) >= {until} AND COALESCE(began, {until}) <= {until}{listed}"

    def _as_logged(self) -> str:
        names = commas(self._columns())
        rows = f"SELECT {self.id}, moment, {names} FROM _logged"
        if self.deciding:
            blanks = commas("NULL" for _ in self._columns())
            rows += f" UNION ALL SELECT {self.id}, {self.until}, {blanks} FROM _episodes"
        closes = self._closes("ends" if self.says_ends else "last_taken")
        following = f"LEAD(moment) OVER (PARTITION BY {self.id} ORDER BY moment)"
        return f"""
            SELECT {self.id}, moment, {names}, clash, merged, 0 AS late, began,
                COALESCE(starts, first_taken, moment) AS origin,
                COALESCE({following}, {closes}) AS stop,
                ({following} IS NULL AND {closes} IS NOT NULL) AS closing
            FROM (
                SELECT {self.id}, moment, {self._merged()} FROM ({rows}) AS r
                GROUP BY {self.id}, moment
            ) AS taken
            JOIN _episodes USING ({self.id}) WHERE {self.wanted}"""

    def _scheduled(self) -> str:
        """Periods of whole days follow the wall clock, so that Monday stays Monday all year."""
        every, until = self.clock.length(self.params.every or 0), self.until
        local, utc = (self.clock.to_local, self.clock.to_utc) if every % DAY == 0 else (str, str)

        def periods(moment: str) -> str:
            return f"(CAST({local(moment)} - {local('began')} AS DOUBLE) / {every})"

        def due(step: str) -> str:
            return utc(f"({local('began')} + CAST({step} AS BIGINT) * {every})")

        passed = periods(f"LEAST(COALESCE(ends, {until}), {until})")
        # An action at the very end, as a sale of the debt is, has a period of its own.
        reached = "TRUE" if self.deciding else "last_taken >= ends"
        steps = f"CASE WHEN {reached} THEN FLOOR({passed}) + 1 ELSE CEIL({passed}) END"
        closing = f"step = steps - 1 AND ends < {until}"
        moment = due("step")
        if self.up_to_date:
            moment = f"CASE WHEN step = steps - 1 THEN {until} ELSE {moment} END"
        return f"""
            SELECT {self.id}, {moment} AS moment, {commas(self._columns())}, clash,
                COALESCE(merged, 0) AS merged, acted - {due("step")} AS late, began,
                began AS origin,
                CASE WHEN {closing} THEN {self._closes("ends")}
                    WHEN {due("step + 1")} <= {until} THEN {due("step + 1")} END AS stop,
                COALESCE({closing} AND {self._closes("ends")} IS NOT NULL, FALSE) AS closing
            FROM (
                SELECT {self.id}, began, ends, steps, SERIES(steps) AS step FROM (
                    SELECT *, CAST(GREATEST({steps}, 1) AS INT) AS steps FROM _episodes
                    WHERE began < {until + self.deciding} AND {self.wanted}
                ) AS counted
            ) AS due
            LEFT JOIN (
                SELECT {self.id}, step, MIN(moment) AS acted, {self._merged()} FROM (
                    SELECT _logged.*, CAST(FLOOR({periods("moment")}) AS BIGINT) AS step
                    FROM _logged JOIN _episodes USING ({self.id})
                    WHERE moment <= COALESCE(ends, moment)
                ) AS r GROUP BY {self.id}, step
            ) AS taken USING ({self.id}, step)"""
