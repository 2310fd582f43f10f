"""Transitions, from random play or from the user's logs, split by episode."""

import logging
import os
from dataclasses import replace
from pathlib import Path
from typing import Any

from reverie.dataset.episodes import Episodes
from reverie.dataset.overview import FEATURE_COLUMNS, feature_table, return_histogram
from reverie.dataset.params import CollectParams, Observe, SnapshotParams
from reverie.dataset.parquet import write_episodes
from reverie.dataset.split import SplitParams, split
from reverie.envs.adapter import EnvAdapter
from reverie.envs.collection import collect, could_have_made
from reverie.envs.simulator import EnvParams, Simulator
from reverie.logs.params import SNAPSHOT, LogsParams, is_url
from reverie.runtime.errors import ReverieError
from stages.stage import Stage, run

log = logging.getLogger("reverie")


def main(stage: Stage) -> None:
    params, env = stage.param("collect", CollectParams), stage.param("env", EnvParams)
    logs = stage.param("logs", LogsParams)
    observe: Observe = stage.param("observe", Observe)
    told: dict[str, Any] = {}
    warnings: list[str] = []
    if params.source == "random":
        simulator = Simulator(env, stage.cluster)
        view = EnvAdapter(simulator, simulator.spec.observing(observe))
        episodes = collect(view, params.transitions, stage.seed)
        episodes = replace(episodes, part=split(episodes.ids, params.split))
    else:
        check_snapshot(logs, stage.param("snapshot", SnapshotParams))
        episodes, told, warnings = read_logs(logs, env, observe, params.split)
    write_episodes(stage.output, [episodes])
    mean_return = episodes.returns().mean()
    log.info("%d episodes, with a mean return of %.4g", len(episodes), mean_return)
    stage.write_metrics(
        {
            "episodes": len(episodes),
            "transitions": episodes.transitions,
            "return": {"mean": mean_return},
            **told,
        },
        warnings,
    )
    stage.write_table("returns", return_histogram(episodes))
    stage.write_table("features", feature_table(episodes), FEATURE_COLUMNS)


def check_snapshot(logs: LogsParams, snapshot: SnapshotParams) -> None:
    if is_url(logs.path) or (logs.url and not (snapshot.run and Path(logs.path) == SNAPSHOT)):
        raise ReverieError(
            f"To read a live database, set logs.url to it, snapshot.run to [on], and logs.path to "
            f"{SNAPSHOT}. `reverie inspect URL --write` does all three."
        )


def read_logs(
    logs: LogsParams, env: EnvParams, observe: Observe, shares: SplitParams
) -> tuple[Episodes, dict[str, Any], list[str]]:
    from reverie.timeline.importing import import_source, import_timeline
    from reverie.timeline.snapshot import Timeline

    simulator, is_demo = None if env.id is None else Simulator(env), env.id == EnvParams().id
    try:
        spec = None if simulator is None else simulator.spec
        if logs.url:
            imported = import_timeline(Timeline.load(SNAPSHOT), spec)
        else:
            imported = import_source(logs.path, logs, spec)
        episodes = replace(imported.episodes.observing(observe), part=imported.parts(shares))
        view = simulator and EnvAdapter(simulator, episodes.spec)  # fails now if they do not fit
        if view and is_demo and not could_have_made(view, episodes):
            raise ReverieError("These logs are unlike anything that the simulator makes.")
    except ReverieError as error:
        advice = f"\nenv.id is still the default, {env.id}. With no simulator, set it to null."
        raise ReverieError(f"{error}{advice * is_demo}") from None
    log.info("\n".join(imported.lines()))
    for warning in imported.warnings:
        log.warning("Warning: %s", warning)
    folder = f"{Path(logs.path).parent}{os.sep}"  # metrics hold none of this machine's paths
    told = {"unused_rows": imported.unused, "pace": imported.report.pace}
    return episodes, told, [each.replace(folder, "") for each in imported.warnings]


if __name__ == "__main__":
    run("collect", main)
