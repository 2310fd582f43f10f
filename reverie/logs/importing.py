"""Logs in any supported form, as `Episodes` and an account of how they were read.

files -> formats (batches) -> roles -> table (compact columns) -> grouping -> ends -> assembly
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from reverie.dataset.episodes import Episodes, concatenate
from reverie.dataset.parquet import read_file
from reverie.dataset.spec import Spec
from reverie.logs.assembly import assemble
from reverie.logs.files import Source, find_sources
from reverie.logs.formats import is_own_dataset
from reverie.logs.leaks import find_leaks
from reverie.logs.params import LogsParams
from reverie.logs.report import Report
from reverie.logs.table import read_table
from reverie.runtime.errors import ReverieError


@dataclass(frozen=True)
class Imported:
    episodes: Episodes
    """Oldest first, and not yet split."""
    report: Report

    def lines(self) -> list[str]:
        """What each column was taken for, what was left out, and what could not be used."""
        return self.report.lines()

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
    sources = sources or find_sources(Path(params.path).expanduser())
    if is_own_dataset(sources[0]):
        episodes = concatenate(_own_files(sources))
        horizon = params.max_steps or episodes.spec.horizon
        spec = episodes.spec.model_copy(update={"horizon": horizon})
        episodes = replace(episodes, spec=spec, part=None)
        report = Report(notes=["This is Reverie's own table, which is read as it is."])
    else:
        table = read_table(sources, params, simulator)
        report = table.report
        try:
            episodes = assemble(table, simulator)
        except ReverieError as error:  # The cause is often a column taken for the wrong thing.
            account = "\n  ".join(Report(report.columns).lines())
            raise ReverieError(f"{error}\nThe columns were taken as:\n  {account}") from None
    terminated = int(episodes.terminated.sum())
    report.found["ends"] = f"{terminated:,} true ends, {len(episodes) - terminated:,} cut short"
    report.warnings += find_leaks(episodes)
    return Imported(episodes, report)


def _own_files(sources: list[Source]) -> Iterator[Episodes]:
    spec = None
    for source in sources:
        if is_own_dataset(source):
            with source.on_disk() as path:
                episodes = read_file(path)
            width, image = episodes.observation.shape[1], episodes.spec.image
            if not image and width != len(episodes.spec.features):
                raise ReverieError(f"{source.name} holds embedded states. Use data/collect.")
            spec = spec or episodes.spec
            if episodes.spec == spec:
                yield episodes
                continue
        raise ReverieError(
            f"{source.name} is not part of the same dataset as {sources[0].name}, which Reverie "
            "wrote. Give each a folder of its own."
        )
