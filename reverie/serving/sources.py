"""Whatever `read_logs` takes, read for a policy as its own logs were."""

import os
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from reverie.dataset.episodes import Episodes
from reverie.logs.formats.files import find_sources, frame_source
from reverie.logs.params import LogsParams, without_password
from reverie.policy import Policy
from reverie.runtime.errors import ReverieError
from reverie.runtime.settings import parse
from reverie.serving.reading import Fresh, read_fresh
from reverie.timeline.importing import as_of, flat_params, has_timeline, take_timeline
from reverie.timeline.snapshot import Asked
from reverie.timeline.sources import is_database


def read_source(
    policy: Policy,
    source: Any,
    reading: Mapping[str, Any],
    asked: Asked,
    insisted: Collection[str] = (),
    deciding: bool = True,
) -> Fresh:
    """`reading` is the `logs` section, and `asked` says which rows of a warehouse are wanted."""
    is_path = isinstance(source, str | os.PathLike)
    reading = {**reading, "path": without_password(os.fspath(source)) if is_path else "The table"}
    params: LogsParams = parse(LogsParams, reading, "logs")
    if has_timeline(params):
        if not deciding and asked.since is None:
            raise ReverieError(
                "A warehouse holds older episodes too. Give --since the trial's start."
            )
        guard = policy.agent.guard if deciding else None
        asked = asked._replace(span=guard.longest if guard else 0)
        logs = _read_warehouse(policy, source, params, asked, insisted)
        if guard and guard.has_conditions and params.every and logs.timeline:
            asked = asked._replace(at=logs.timeline.params.until, up_to_date=True)
            now = _read_warehouse(policy, source, params, asked, insisted).episodes
            return logs._replace(latest=_last_rows(now, logs.episodes.ids))
        return logs
    if asked.at is not None:
        raise ReverieError(
            "A time to decide at is for a warehouse's tables, and this policy learnt from flat "
            "logs. Give each open episode a last row with a blank action."
        )
    if is_database(source):
        sources = [frame_source(take_timeline(source, params).table)]
    else:
        sources = find_sources(Path(source).expanduser()) if is_path else [frame_source(source)]
    return read_fresh(sources, reading, policy.spec, _is_one_step(policy), insisted)


def _read_warehouse(
    policy: Policy, source: Any, params: LogsParams, asked: Asked, insisted: Collection[str]
) -> Fresh:
    timeline = as_of(source, params, policy.spec, asked)
    if not len(timeline.table):
        if asked.since is not None:
            raise ReverieError(f"No episode with a decision has begun since {asked.since}.")
        which = "None of these episodes" if asked.only else "No episode"
        raise ReverieError(f"{which} is open at {timeline.params.until}.")
    flat = flat_params(params, timeline.features or {}, timeline.says_ends)
    sources = [frame_source(timeline.table, flat.path)]
    reading = flat.model_dump(mode="json", exclude_defaults=True)
    logs = read_fresh(sources, reading, policy.spec, _is_one_step(policy), insisted)
    return logs._replace(timeline=timeline)


def _last_rows(episodes: Episodes, ids: np.ndarray) -> np.ndarray:
    """Blank for an episode that has gone since, so that every condition forbids its action."""
    ends = dict(zip(episodes.ids, episodes.ends, strict=True))
    at = np.array([ends.get(each, -1) for each in ids])
    return np.where(at[:, None] < 0, np.float32(np.nan), episodes.observation[at])


def _is_one_step(policy: Policy) -> bool:
    return policy.provenance is not None and policy.provenance.one_step
