"""What to tell the user about their logs, and what must not be learnt from or believed."""

from dataclasses import replace

import numpy as np

from reverie.dataset.episodes import Episodes
from reverie.logs.checks.leaks import find_leaks
from reverie.logs.checks.outliers import screen
from reverie.logs.checks.propensities import contradiction
from reverie.logs.checks.report import Report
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
    if params.action_low and episodes.spec.actions.kind != "continuous":
        report.warnings.append("logs.action_low changes nothing: the actions are not continuous.")
    return episodes
