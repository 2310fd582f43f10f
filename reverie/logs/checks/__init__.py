"""What to tell the user about their logs, and what must not be learnt from or believed."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from reverie.dataset.episodes import Episodes
from reverie.logs.checks.leaks import find_leaks
from reverie.logs.checks.outliers import screen
from reverie.logs.checks.propensities import contradiction
from reverie.logs.checks.report import Report
from reverie.logs.names import matching
from reverie.logs.params import LogsParams


def check(episodes: Episodes, params: LogsParams, report: Report) -> Episodes:
    if episodes.spec.image:  # the checks know nothing of pixels
        spec = episodes.spec.model_copy(update={"image": None})
        blind = replace(episodes, spec=spec, observation=np.zeros((len(episodes.reward), 0), "f"))
        checked = check(blind, params, report)
        return replace(checked, spec=episodes.spec, observation=episodes.observation)
    episodes = screen(episodes, params.numeric, report)
    if evidence := contradiction(episodes):
        name, episodes = str(report.columns["propensity"]), replace(episodes, propensity=None)
        report.warnings.append(
            f"{name} is not the chance of the action taken: {evidence}. It is left out, and the "
            "chances are estimated. Log the chance of each row's own action, or a list of them all."
        )
    report.doubts += find_leaks(episodes, params.known_before)
    if not episodes.reward.any():
        report.doubts.append("the logs have no reward, so they can only be imitated")
    names = [*report.left_out, *(feature.name for feature in episodes.spec.features)]
    names += [name.partition(mark)[0] for name in names for mark in ".["]
    idle = {
        f"{setting}: {pattern}": "no column has that name"
        for setting in ("ignore", "known_before")
        for pattern in getattr(params, setting)
        if not matching([pattern], [*names, *map(str, report.columns.values())])
    }
    if params.action_low and episodes.spec.actions.kind != "continuous":
        idle["action_low"] = "the actions are not continuous"
    if params.date_format and "time" not in report.columns:
        idle["date_format"] = "no column is known as the time"
    report.warnings += unheeded(idle)
    return episodes


def unheeded(reasons: Mapping[str, str]) -> list[str]:
    return [f"logs.{setting} changes nothing, since {why}." for setting, why in reasons.items()]
