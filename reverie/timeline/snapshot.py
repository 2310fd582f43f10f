"""A timeline as it was made, which can be kept so that a live database is read only once."""

import json
from collections.abc import Collection, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from reverie.dataset.spec import Made
from reverie.logs.checks.report import Report
from reverie.logs.params import LogsParams
from reverie.runtime.errors import ReverieError
from reverie.runtime.formats import Format

FILE, KEY = "timeline.parquet", b"reverie_timeline"
SNAPSHOT = Format[dict]("snapshot")


class Asked(NamedTuple):
    """Which rows of a policy's timeline are wanted. By default they are those of the open episodes,
    each of which ends in a row with no action."""

    at: Any = None
    """The tables are read as they stood then."""
    only: Collection[Any] = ()
    """The ids of the open episodes that are wanted."""
    span: float = 0
    """How far back the actions' real times are wanted."""
    up_to_date: bool = False
    """On a schedule, the row to decide on knows all that has happened within its period."""
    since: Any = None
    """Instead, all episodes that began from then on, as a trial needs."""


class Use(NamedTuple):
    """An action that was taken lately. Its parts and the id's are text."""

    episode: tuple[str, ...]
    action: tuple[str | None, ...]
    ago: float
    today: bool | None
    """None if that turns on what day it is, which the user has not said."""


class Openings(NamedTuple):
    """What a trial's episodes did before their first decisions."""

    ages: np.ndarray
    """For each row, the time since its episode began, in the logs' unit."""
    idle: np.ndarray | None
    """When each episode with no row began, as `Episodes.time` counts. None if no table says."""


class Timeline(NamedTuple):
    table: pa.Table
    """Flat logs, with a row for each decision."""
    features: dict[str, Made] | None
    """None if the table is only a query's answer."""
    params: LogsParams
    report: Report
    says_ends: bool = False
    uses: Sequence[Use] = ()
    """When deciding, of closed episodes too."""
    openings: Openings | None = None

    def save(self, folder: Path) -> None:
        features = {name: x.model_dump() for name, x in (self.features or {}).items()}
        header: dict[str, Any] = {
            "version": SNAPSHOT.version,
            "features": None if self.features is None else features,
            "params": self.params.model_dump(mode="json", exclude_defaults=True),
            "report": asdict(self.report) | {"unused": {}},
            "says_ends": self.says_ends,
        }
        pq.write_table(self.table.replace_schema_metadata({KEY: json.dumps(header)}), folder / FILE)

    @classmethod
    def load(cls, folder: Path) -> Self:
        if not (folder / FILE).is_file():
            raise ReverieError(f"{folder} holds no snapshot. Run `dvc repro` or `dvc pull`.")
        table = pq.read_table(folder / FILE)
        header = json.loads(table.schema.metadata[KEY])
        header = SNAPSHOT.migrate(header, header["version"], folder)
        del header["report"]["unused"]
        return cls(
            table.replace_schema_metadata(),
            header["features"] and {name: Made(**x) for name, x in header["features"].items()},
            LogsParams(**header["params"]),
            Report(**header["report"]),
            header["says_ends"],
        )
