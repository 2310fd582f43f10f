"""Logs in any supported form, as `Episodes` and an account of how they were read.

`formats` turns bytes into batches, `reading` turns those into episodes, and `checks` vets them.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from reverie.dataset.episodes import Episodes, concatenate
from reverie.dataset.parquet import read_file
from reverie.dataset.spec import Spec
from reverie.dataset.split import Part, SplitParams, split
from reverie.logs import served
from reverie.logs.checks import check
from reverie.logs.checks.report import Report
from reverie.logs.formats import first_line, is_own_dataset
from reverie.logs.formats.files import Source, find_sources
from reverie.logs.params import LogsParams
from reverie.logs.reading.assembly import assemble
from reverie.logs.reading.reader import read_table
from reverie.runtime.errors import ReverieError
from reverie.runtime.settings import parse


@dataclass(frozen=True)
class Imported:
    episodes: Episodes
    """Oldest first, and not yet split."""
    report: Report
    periods: np.ndarray | None = None
    """For the pieces of a continuing task, which stretch of time each is."""
    params: LogsParams | None = None
    """Of a warehouse, with all that was inferred from it."""

    def lines(self) -> list[str]:
        """What each column was taken for, what was left out, and what could not be used."""
        return self.report.lines()

    def parts(self, params: SplitParams) -> np.ndarray:
        """Each episode's part of the split, which keeps a cluster whole if there are three or
        more. A continuing task is always split by time."""
        episodes = self.episodes
        if (
            self.periods is None
            and episodes.cluster is not None
            and episodes.units.max() + 1 >= len(Part)
        ):
            firsts = np.unique(episodes.units, return_index=True)[1]
            return split(episodes.cluster[firsts], params)[episodes.units]
        if self.periods is None:
            return split(episodes.ids, params)
        periods, index = np.unique(self.periods, return_inverse=True)
        return split(periods, params.model_copy(update={"by": "time"}))[index]

    @property
    def observation_guessed(self) -> bool:
        """Whether the observation is merely every column that has no other role.

        Writing such a guess into `logs.columns.observation` would vouch for it.
        """
        return self.report.observation_guessed

    @property
    def warnings(self) -> list[str]:
        return self.report.warnings

    @property
    def unused(self) -> dict[str, int]:
        """How many rows could not be used, by reason."""
        return dict(+self.report.unused)


def import_logs(
    params: LogsParams, simulator: Spec | None = None, sources: list[Source] | None = None
) -> Imported:
    """`simulator` gives the time limit, action space and feature kinds where the logs do not."""
    sources, periods = sources or find_sources(Path(params.path).expanduser()), None
    if is_own_dataset(sources[0]):
        episodes = concatenate(_own_files(sources))
        horizon = params.max_steps or episodes.spec.horizon
        spec = episodes.spec.model_copy(update={"horizon": horizon})
        episodes = replace(episodes, spec=spec, part=None)
        report = Report(notes=["This is Reverie's own table, which is read as it is."])
        _refuse_settings(params, episodes)
        report.doubts += episodes.doubts
    else:
        params = served.completed(params, map(first_line, sources))
        if simulator and simulator.image and params.images is None:
            params = params.model_copy(update={"images": True})
        table = read_table(sources, params, simulator)
        report = table.report
        try:
            episodes, periods = assemble(table, simulator)
        except ReverieError as error:  # The cause is often a column taken for the wrong thing.
            account = "\n  ".join(Report(report.columns, notes=report.notes).lines())
            raise ReverieError(f"{error}\nThe columns were taken as:\n  {account}") from None
        given = params.model_dump(mode="json", exclude_defaults=True, exclude={"path"})
        given |= {"late_rewards": True} if table.params.late_rewards else {}
        if table.legal.fallback is not None:
            given["fallback_action"] = table.legal.fallback
        given["columns"] = given.get("columns", {}) | report.columns
        episodes = replace(check(episodes, params, report), reading=given)
    terminated = int(episodes.terminated.sum())
    report.found["ends"] = f"{terminated:,} true ends, {len(episodes) - terminated:,} cut short"
    report.warnings += [f"{each[0].upper()}{each[1:]}." for each in report.doubts]
    return Imported(replace(episodes, doubts=tuple(report.doubts)), report, periods)


def _refuse_settings(params: LogsParams, episodes: Episodes) -> None:
    """Reverie's own table can honour only those that it was made with."""
    made: LogsParams = parse(LogsParams, episodes.reading, "logs")
    skipped = {"path", "max_steps", "columns"}
    for prefix, ours, theirs in (("columns.", params.columns, made.columns), ("", params, made)):
        for name in ours.model_dump(exclude_defaults=True, exclude=skipped):
            value, used = (np.ravel(getattr(each, name)).tolist() for each in (ours, theirs))
            if value != used:
                raise ReverieError(
                    f"{params.path} is Reverie's own table, which is read as it is. Leave out "
                    f"logs.{prefix}{name}, or read the logs that the table was made from."
                )


def _own_files(sources: list[Source]) -> Iterator[Episodes]:
    terms = None
    for source in sources:
        if is_own_dataset(source):
            with source.on_disk() as path:
                episodes = read_file(path)
            width, pixels = episodes.observation.shape[1], episodes.observation.dtype == np.uint8
            if not pixels and width != len(episodes.spec.features):
                raise ReverieError(f"{source.name} holds embedded states. Use data/collect.")
            own = episodes.spec, episodes.spellings, [*episodes.originals]
            if own == (terms := terms or own):
                yield episodes
                continue
        raise ReverieError(
            f"{source.name} is not part of the same dataset as {sources[0].name}, which Reverie "
            "wrote. Give each a folder of its own."
        )
