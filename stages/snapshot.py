"""A live database's timeline up to a cut-off, kept so that later runs need not ask it again."""

from reverie.logs.params import LogsParams
from reverie.runtime.errors import ReverieError
from reverie.timeline.importing import has_timeline, take_timeline
from stages.stage import Stage, run


def main(stage: Stage) -> None:
    logs = stage.param("logs", LogsParams)
    if logs.url is None:
        raise ReverieError("Set logs.url to the database to read, or snapshot.run to [].")
    if has_timeline(logs) and logs.until is None:
        raise ReverieError(
            "Set logs.until to a cut-off, such as 2026-01-31, so that params.yaml says which rows "
            "this run is of. Move it on to learn from newer ones."
        )
    take_timeline(logs.url, logs).save(stage.output)


if __name__ == "__main__":
    run("snapshot", main)
