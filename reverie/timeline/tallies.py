"""The query's second half: what one table's events come to at each decision.

Decisions and events stand in one stream, in the order of time and with decisions first among ties.
A running total over that stream is what was known at each decision. A window, or a reward, is the
difference between the totals at two marks. Sums are decimal, so that no order of rows changes them.
"""

from collections.abc import Sequence

from reverie.dataset.spec import Made
from reverie.timeline.engine import NUMBERS, commas, literal
from reverie.timeline.spine import Spine
from reverie.timeline.tables import Table

NOW, STOP, EVENT = 0, 1, 99
"""A mark's slot: the decision itself, or where its reward stops. Windows take those that follow."""


def tally_query(spine: Spine, table: Table, known: Sequence[Made], earned: Sequence[Made]) -> str:
    """The id and the moment; a column for each of `known`; and one for each of `earned`, which
    are counted from the decision up to the next. A `since` is given as its event's moment."""
    windows = sorted({made.window for made in known if made.window})
    marks = {NOW: "moment"} | ({STOP: "GREATEST(stop, moment)"} if earned else {})
    marks |= {2 + i: f"moment - {spine.clock.length(x) - 1}" for i, x in enumerate(windows)}
    measures: dict[str, str] = {}
    running: dict[str, str] = {}

    def at(made: Made, slot: int) -> str:
        measure = measures.setdefault(_measure(table, made), f"m{len(measures)}")
        total = running.setdefault(_running(table, made, measure), f"r{len(running)}")
        return f"MAX(CASE WHEN slot = {slot} THEN {total} END)"

    def between(made: Made, earlier: int | None, later: int) -> str:
        if made.how not in ("count", "sum"):
            return at(made, later)
        before = "0" if earlier is None else at(made, earlier)
        return f"CAST({at(made, later)} - {before} AS DOUBLE)"

    columns = [between(x, 2 + windows.index(x.window) if x.window else None, NOW) for x in known]
    columns += [between(made, NOW, STOP) for made in earned]
    events = f"({_events(spine, table, [*known, *earned])}) AS r"
    if spine.deciding:  # Most of the events are of episodes that have ended.
        events += f" JOIN (SELECT DISTINCT {spine.id} FROM _spine) AS o USING ({spine.id})"
    return f"""
        {spine.decisions}, _stream AS (
            SELECT {spine.id}, moment AS mark, {EVENT} AS slot, moment,
                {commas(f"{sql} AS {name}" for sql, name in measures.items())}
            FROM {events} GROUP BY {spine.id}, moment
            UNION ALL
            SELECT {spine.id}, CASE slot {" ".join(f"WHEN {x} THEN {marks[x]}" for x in marks)} END,
                slot, moment, {commas("NULL" for _ in measures)}
            FROM _spine CROSS JOIN ({" UNION ALL ".join(f"SELECT {x} AS slot" for x in marks)}) AS s
            WHERE slot <> {STOP} OR stop IS NOT NULL
        ), _running AS (
            SELECT {spine.id}, moment, slot,
                {commas(f"{sql} AS {name}" for sql, name in running.items())}
            FROM _stream
            WINDOW w AS (PARTITION BY {spine.id} ORDER BY mark, slot ROWS UNBOUNDED PRECEDING)
        )
        SELECT {spine.id}, moment, {commas(f"{sql} AS f{i}" for i, sql in enumerate(columns))}
        FROM _running WHERE slot <> {EVENT} GROUP BY {spine.id}, moment"""


def kind_of_event(table: Table, column: str) -> str:
    """As text that is the same in every engine, also where the kinds are numbers."""
    if table.kinds[column] not in NUMBERS:
        return table.label(column)
    return _numeral(table.value(column))


def _numeral(number: str) -> str:
    whole = f"CAST({number} AS BIGINT)"
    return (
        f"CASE WHEN {whole} = {number} THEN CAST({whole} AS TEXT) ELSE CAST({number} AS TEXT) END"
    )


def _events(spine: Spine, table: Table, wanted: Sequence[Made]) -> str:
    """The id, the moment, the `kind`, and the columns that are needed, by their places."""
    tables = spine.tables
    if table is tables.decisions:
        kind = _numeral("a0") if table.kinds[tables.action[0]] in NUMBERS else "a0"
        amounts = "".join(f", a{i} AS {_place(table, x)}" for i, x in enumerate(tables.action))
        return f"SELECT {spine.id}, moment, {kind} AS kind {amounts} FROM _spine"
    columns = {
        _place(table, made.column): table.value(made.column) for made in wanted if made.column
    }
    columns |= {"kind": kind_of_event(table, by)} if (by := table.named("by")) else {}
    selected = commas(
        f"{sql} AS {x}" for x, sql in ({"moment": spine.when(table)} | columns).items()
    )
    before = f"{spine.when(table)} < {spine.until}"
    if tables.links[table].parent is None:
        return f"SELECT {spine.id_of(table)}, {selected} FROM {table} WHERE {before}"
    return f"""
        SELECT {commas(f"e.{name}" for name in spine.ids)}, {selected}
        FROM _episodes AS e {spine.with_facts()} JOIN {table} ON {spine.matches(table)}
        WHERE {before}"""


def _place(table: Table, column: str) -> str:
    return f"v{[*table.kinds].index(column)}"


def _measure(table: Table, made: Made) -> str:
    """Over the events of one moment. Of several values there, the greatest counts as the last."""
    value = _place(table, made.column) if made.column else "1"
    if made.kind is not None:
        value = f"CASE WHEN kind = {literal(made.kind)} THEN {value} END"
    if made.how == "sum":
        return f"SUM(CAST({value} AS DECIMAL(27, 9)))"
    return f"MAX({value})" if made.how == "last" else f"COUNT({value})"


def _running(table: Table, made: Made, measure: str) -> str:
    if made.how == "since":
        return f"MAX(CASE WHEN {measure} > 0 THEN mark END) OVER w"
    if made.how == "last":
        return (
            f"LAST_{'NUMBER' if table.kinds[made.column] in NUMBERS else 'TEXT'}({measure}, mark)"
        )
    return f"COALESCE(SUM({measure}) OVER w, 0)"
