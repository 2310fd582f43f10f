"""How long to train, and how many learners."""

import math
from typing import Literal

from reverie.dataset.spec import MANY_ACTIONS
from reverie.runtime.settings import Count, Real, Settings

USUAL_UPDATES, MOST_UPDATES, PASSES = 1000, 3000, 3
VALIDATION_STEPS, PLANNERS_STEPS = 6000, 1000
SCORES_PER_ROW, USUAL_ROWS = 12_000, 100_000
"""An update scores every action for each of its rows. This bounds that work, over all epochs."""


class TrainParams(Settings):
    epochs: Count = 4
    """rounds of updates, each followed by validation"""
    updates_per_epoch: Count | Literal["auto"] | None = 800
    """null is one pass over the data; auto is three, within 1000 to 3000, or less on small logs"""
    thrifty: bool = True
    """make fewer updates with thousands of actions, and validate a planner on fewer episodes"""
    seeds: Count = 5
    """independent learners; they share the dataset and the world model"""
    scouts: Count = 2
    """seeds that each candidate setting is tried with"""
    validation_episodes: Count | None = 20
    """played after each epoch; null is 20 to 200, the more the shorter they are"""
    keep: Literal["best", "last"] = "best"
    """which epoch to keep; best needs a simulator, and else means last"""
    score_bar: Real | None = None
    """stop early once the mean validation return reaches this"""
    precision: Literal["float32", "bfloat16"] = "float32"
    """of the learners' matrix products: float32 or bfloat16"""

    def episodes(self, horizon: int, plans: bool = False) -> int:
        """For each learner's validation, given how long they may last and whether it plans."""
        wanted = self.validation_episodes or min(max(VALIDATION_STEPS // horizon, 20), 200)
        return min(wanted, max(PLANNERS_STEPS // horizon, 2)) if plans and self.thrifty else wanted

    def updates(self, rows: int, batch_size: int, actions: int = 1, thrift: float = 1) -> int:
        """In one epoch. `thrift` is the share of the usual work that the logs get."""
        one_pass = rows // batch_size
        if self.updates_per_epoch == "auto":
            wanted = min(max(PASSES * one_pass, round(thrift * USUAL_UPDATES)), MOST_UPDATES)
        else:
            wanted = self.updates_per_epoch or one_pass
        if not self.thrifty or actions <= MANY_ACTIONS:
            return wanted
        passes = SCORES_PER_ROW / actions / self.epochs
        return min(wanted, math.ceil(passes * max(rows, USUAL_ROWS) / batch_size))
