"""Where the transitions come from."""

from typing import Literal

from reverie.dataset.split import SplitParams
from reverie.runtime.settings import Count, Index, Settings, Switch

Observe = tuple[Index, ...] | None


class SnapshotParams(Settings):
    run: Switch = ()
    """[on] adds the stage that reads logs.url up to logs.until, and keeps that in data/snapshot"""


class CollectParams(Settings):
    source: Literal["random", "logs"] = "random"
    """random play in the simulator, or logs"""
    transitions: Count = 100_000
    """how many to collect at random"""
    split: SplitParams = SplitParams()
    """by episode, into training, validation and test"""
