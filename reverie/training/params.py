"""How long to train, and how many learners."""

from typing import Literal

from reverie.runtime.settings import Count, Real, Settings

FEWEST_UPDATES, MOST_UPDATES, PASSES = 500, 2000, 3


class TrainParams(Settings):
    epochs: Count = 4
    """rounds of updates, each followed by validation"""
    updates_per_epoch: Count | Literal["auto"] | None = 800
    """null is one pass over the data; auto is three, kept within 500 to 2000"""
    seeds: Count = 5
    """independent learners; they share the dataset and the world model"""
    scouts: Count = 2
    """seeds that each candidate setting is tried with"""
    validation_episodes: Count = 20
    """played by each learner after each epoch, when there is a simulator"""
    keep: Literal["best", "last"] = "best"
    """which epoch to keep; best needs a simulator, and else means last"""
    score_bar: Real | None = None
    """stop early once the mean validation return reaches this"""
    precision: Literal["float32", "bfloat16"] = "float32"
    """of the learners' matrix products: float32 or bfloat16"""

    def updates(self, rows: int, batch_size: int) -> int:
        """In one epoch."""
        one_pass = rows // batch_size
        if self.updates_per_epoch == "auto":
            return min(max(PASSES * one_pass, FEWEST_UPDATES), MOST_UPDATES)
        return self.updates_per_epoch or one_pass
