"""The logs as compact columns that are still in the files' own order."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from reverie.logs.checks.report import Report, listed
from reverie.logs.formats.batch import Origins, Row
from reverie.logs.params import LogsParams
from reverie.logs.reading.actions import LoggedActions
from reverie.logs.reading.candidates import Candidates
from reverie.logs.reading.features import FeatureLog
from reverie.logs.reading.frames import Frames
from reverie.logs.reading.legal import LegalLog
from reverie.logs.reading.roles import Roles
from reverie.runtime.errors import ReverieError


@dataclass(frozen=True)
class Table:
    """Every array has a row for each row of the logs."""

    params: LogsParams
    """The user's settings, completed by what the files state."""
    header: list[str]
    """Every column's name."""
    roles: Roles
    origins: Origins
    report: Report
    columns: dict[str, np.ndarray]
    """By role: numbers, flags, or codes into `names` and `legal`. Only the roles present."""
    names: dict[str, np.ndarray]
    """The distinct episode ids and policy ids."""
    openings: list[int]
    """Rows at which a file of arrays began."""
    suspect: str | None
    """A column that may be an episode's id, though it was not taken for one."""
    actions: LoggedActions
    stated: Mapping[str, Any]
    features: FeatureLog
    now: np.ndarray
    """[rows, the features' leaves]."""
    following: np.ndarray | None
    frames: Frames | None
    legal: LegalLog
    candidates: Candidates | None
    outcomes: dict[str, np.ndarray]
    terms: dict[str, np.ndarray]
    """Each column in the reward's formula that is no feature or action."""

    def __len__(self) -> int:
        return self.origins.count

    def fault(self, row: Row, role: str, problem: str) -> ReverieError:
        named = self.report.columns.get(role, self.actions.column)
        return self.origins.fault(row, named if isinstance(named, str) else listed(named), problem)
