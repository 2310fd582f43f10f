"""Whatever `read_logs` takes, read for a policy as its own logs were."""

import os
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from reverie.logs.formats.files import find_sources, frame_source
from reverie.logs.params import LogsParams, without_password
from reverie.policy import Policy
from reverie.runtime.errors import ReverieError
from reverie.runtime.settings import parse
from reverie.serving.reading import Fresh, read_fresh
from reverie.timeline.importing import as_of, flat_params, has_timeline, take_timeline
from reverie.timeline.sources import is_database


def read_source(
    policy: Policy,
    source: Any,
    reading: Mapping[str, Any],
    insisted: Collection[str] = (),
    at: Any = None,
    deciding: bool = True,
    only: Collection[Any] = (),
) -> Fresh:
    """`reading` is the `logs` section. Tables are read as they stood `at` a time, and when
    `deciding`, only for the episodes that were then open."""
    is_path = isinstance(source, str | os.PathLike)
    reading = {**reading, "path": without_password(os.fspath(source)) if is_path else "The table"}
    params: LogsParams = parse(LogsParams, reading, "logs")
    one_step = policy.provenance is not None and policy.provenance.one_step
    guard, timeline = policy.agent.guard, None
    if has_timeline(params):
        span = guard.longest if guard and params.every else 0
        timeline = as_of(source, params, policy.spec, at, deciding, only, span)
        if not len(timeline.table):
            which = "None of these episodes" if only else "No episode"
            raise ReverieError(f"{which} is open at {timeline.params.until}.")
        flat = flat_params(params, timeline.features or {}, timeline.says_ends)
        reading = flat.model_dump(mode="json", exclude_defaults=True)
        sources = [frame_source(timeline.table, flat.path)]
    elif at is not None:
        raise ReverieError(
            "A time to decide at is for a warehouse's tables, and this policy learnt from flat "
            "logs. Give each open episode a last row with a blank action."
        )
    elif is_database(source):
        sources = [frame_source(take_timeline(source, params).table)]
    else:
        sources = find_sources(Path(source).expanduser()) if is_path else [frame_source(source)]
    return read_fresh(sources, reading, policy.spec, one_step, insisted)._replace(timeline=timeline)
