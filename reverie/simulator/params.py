"""The learned simulator's settings, apart from torch so that a skipped stage starts quickly."""

from typing import Annotated

from pydantic import Field

from reverie.memory.params import WorldModelParams
from reverie.runtime.settings import Count, Settings


class SimulatorParams(Settings):
    worlds: Annotated[Count, Field(ge=2)] = 3
    """fitted on the training episodes, to learn in; as many again choose among candidates"""
    judges: Annotated[Count, Field(ge=4)] = 6
    """fitted on the test episodes, to give the verdict"""
    updates: Count = 400
    """gradient steps at most, for each network"""


class ModelParams(WorldModelParams):
    """All that the world_model stage fits."""

    simulator: SimulatorParams = SimulatorParams()
    """the learned simulator: an ensemble of MDN-RNNs, each a world of its own"""
