"""A setting that finds nothing to act on is a mistake, and would leave its work undone."""

from reverie.logs.names import matching
from reverie.logs.reading.cells import path_name
from reverie.logs.reading.table import Table
from reverie.runtime.errors import ReverieError, suggestion


def check_names(table: Table) -> None:
    """Those that may name a value inside a list or a map, and so have to wait for the reading."""
    params = table.params
    inner = {path_name(p[: depth + 1]) for p in table.features.seen for depth in range(len(p))}
    names = [*table.header, *sorted(inner.difference(table.header))]
    unopened = set(table.header) - set(table.roles.observation)
    for setting in ("ignore", "known_before"):
        for pattern in filter(None, getattr(params, setting)):
            if not (matching([pattern], names) or matching([pattern.split(".")[0]], unopened)):
                hint = suggestion(pattern, names[:200])
                raise ReverieError(f"logs.{setting} names {pattern}, which the logs lack. {hint}")
    for setting in ("categorical", "numeric"):
        for pattern in getattr(params, setting):
            if not matching([pattern], inner):
                hint = suggestion(pattern, sorted(inner)[:50])
                raise ReverieError(f"logs.{setting} names {pattern}, which is no feature. {hint}")
    for setting in ("date_format", "timezone", "time_unit"):
        if getattr(params, setting) and not table.roles.get("time"):
            raise ReverieError(
                f"logs.{setting} is set, but no column is known as the time. Set "
                "logs.columns.time, or leave that setting out."
            )
