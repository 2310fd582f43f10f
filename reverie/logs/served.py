"""How the service's log says what it is: its first row holds the settings that it is read with."""

import json
from collections.abc import Iterable, Iterator
from typing import Any

from reverie.logs.params import LogsParams
from reverie.runtime.formats import Format
from reverie.runtime.settings import parse

KEY = "reverie_log"
OPENING = f'{{"{KEY}": '
SERVED = Format[dict[str, Any]]("decision log")


def heading(settings: dict[str, Any]) -> dict[str, Any]:
    return {KEY: {"version": SERVED.version, **settings}}


def completed(params: LogsParams, openings: Iterable[bytes]) -> LogsParams:
    """With the settings that all the files' first lines agree on, where the user gave none."""
    found = []
    for line in filter(None, openings):
        if not (line.startswith(OPENING.encode()) and is_whole(line)):
            return params
        found.append(json.loads(line)[KEY])
    if not found or any(each != found[0] or not isinstance(each, dict) for each in found):
        return params
    stated = SERVED.migrate(found[0], found[0].pop("version", None), params.path)
    theirs: LogsParams = parse(LogsParams, stated, KEY)
    own, given = (each.model_dump(exclude_defaults=True) for each in (theirs, params))
    columns = own.get("columns", {}) | given.get("columns", {})
    return parse(LogsParams, own | given | {"path": params.path, "columns": columns}, "logs")


def whole_rows(blocks: Iterator[str]) -> Iterator[str]:
    """Without half a row that a kill left, or that is being written: no client has its answer."""
    for block in blocks:
        rows, end, rest = block.rpartition("\n")
        if rest and not is_whole(rest):
            yield rows + end
            return
        yield block


def is_whole(line: str | bytes) -> bool:
    try:
        json.loads(line)
    except (ValueError, RecursionError):
        return False
    return True
