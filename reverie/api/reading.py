"""`read_logs`, and what it returns."""

import logging
import os
import re
from dataclasses import dataclass, field, replace
from html import escape
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np
import torch

from reverie.api.settings import AUTO
from reverie.dataset.episodes import Episodes
from reverie.dataset.split import Part, SplitParams
from reverie.logs.keywords import FIELDS, Keywords, showing_keywords
from reverie.logs.params import ColumnsParams, LogsParams, without_password
from reverie.ope.evaluator import Evaluator
from reverie.policy.rule_frame import logged_frame
from reverie.runtime.errors import ReverieError, suggestion
from reverie.runtime.settings import parse
from reverie.simulator.ensembles import Ensembles
from reverie.timeline.importing import import_source

if TYPE_CHECKING:
    import pandas as pd


log = logging.getLogger("reverie")


class Current:
    """The version of the logging policy that is in use now."""


@dataclass(frozen=True, eq=False, repr=False)
class Logs:
    """Logged episodes. Printing them shows how they were read."""

    episodes: Episodes
    account: tuple[str, ...]
    """What each column was taken for."""
    warnings: tuple[str, ...]
    _ensembles: dict[tuple[Any, ...], Ensembles] = field(default_factory=dict, init=False)
    """By the seed and the episodes that are judged, so that a second verdict is quick."""
    _latest: dict[tuple[Any, ...], Evaluator] = field(default_factory=dict, init=False)

    @property
    def current(self) -> "Current":
        """For `evaluate(..., against=logs.current)`."""
        if "current" not in self.episodes.reading:
            raise ReverieError("Say which policy is in use now: read_logs(..., current=ITS_ID).")
        return Current()

    def to_pandas(self) -> "pd.DataFrame":
        """A row for each rewarded decision: its id, time, features, action and reward."""
        return logged_frame(self.episodes)

    def __len__(self) -> int:
        return len(self.episodes)

    def __repr__(self) -> str:
        size = f"{len(self):,} episodes, {self.episodes.transitions:,} steps"
        return "\n".join([size, *self.account, *(f"Warning: {each}" for each in self.warnings)])

    def _repr_html_(self) -> str:
        size, *lines = repr(self).splitlines()
        cell = '<td style="text-align:left" colspan="{}">{}</td>'
        rows = (re.split(r"  +", line, maxsplit=1) for line in lines)
        cells = ("".join(cell.format(3 - len(row), escape(x)) for x in row) for row in rows)
        return f"<b>{size}</b><table>{''.join(f'<tr>{each}</tr>' for each in cells)}</table>"


@showing_keywords
def read_logs(source: Any, **settings: Unpack[Keywords]) -> Logs:
    """Read logged decisions. Print the result to see how each column was understood.

    The keywords are the settings under `logs` in params.yaml. Most are recognised if left out.

    Args:
        source: A DataFrame, file or folder with a row for each decision. Or a warehouse: a SQLite
            or DuckDB file, a folder of tables, a dict of DataFrames, a URL or a SparkSession.
        settings: Any of those that follow.
    """
    if unknown := settings.keys() - FIELDS.keys():
        raise ReverieError(f"read_logs takes no {min(unknown)}. {suggestion(min(unknown), FIELDS)}")
    columns = ColumnsParams.model_fields
    is_path = isinstance(source, str | os.PathLike)
    given = {
        "path": without_password(os.fspath(source)) if is_path else "The table",
        "columns": {key: value for key, value in settings.items() if key in columns},
        **{key: value for key, value in settings.items() if key not in columns},
    }
    try:
        imported = import_source(source, parse(LogsParams, given, "logs"))
    except ReverieError as error:
        keywords = "|".join(FIELDS)
        if named := re.search(rf"\blogs\.(?:columns\.)?({keywords})\b", str(error)):
            raise ReverieError(f"{error} In Python, {named[0]} is `{named[1]}=`.") from None
        raise
    for warning in imported.warnings:
        log.warning("Warning: %s", warning)
    episodes = replace(
        imported.episodes, part=imported.parts(SplitParams(**AUTO["collect"]["split"]))
    )
    return Logs(episodes, tuple(imported.lines()), tuple(imported.warnings))


def episodes_of(logs: Logs) -> Episodes:
    if not isinstance(logs, Logs):
        raise ReverieError(f"Pass what reverie.read_logs returns, not a {type(logs).__name__}.")
    return logs.episodes


def judges_key(episodes: Episodes, seed: int, device: torch.device) -> tuple[Any, ...]:
    """All that the judges of some logs depend on."""
    return seed, device, np.packbits(np.asarray(episodes.part == Part.TEST)).tobytes()
