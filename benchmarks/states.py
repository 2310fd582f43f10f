"""Which state serves `imagine` best: the LSTM's, a stack of rows, or the simulator's own."""

from dataclasses import replace
from typing import Any

import torch

import reverie
from reverie.api import AUTO
from reverie.choosing.fitting import fit_learners
from reverie.dataset.aim import AimParams
from reverie.dataset.episodes import concatenate
from reverie.memory.embedding import embed
from reverie.memory.fitting import learn_memory
from reverie.memory.memories import StackMemory
from reverie.memory.params import HistoryParams
from reverie.nets.network import Placement
from reverie.policy.agent import Agent
from reverie.simulator.ensembles import Ensembles
from reverie.simulator.following import BeliefMemory
from reverie.simulator.params import ModelParams
from reverie.simulator.recurrent import Recurrent
from reverie.training.experience import Embedded
from reverie.training.params import TrainParams

LEARNER = {"name": "imagine", "kl_weight": 0.05, "support_penalty": 0.5}


class WorldState(BeliefMemory):
    """What the first world's heads read: its row, the last action, its memories and its traces."""

    def __init__(self, inner, worlds) -> None:
        first = {
            x: Recurrent(getattr(worlds, x).sizes, getattr(worlds, x).weights[:1])
            for x in ("rows", "payoffs")
        }
        super().__init__(inner, replace(worlds, **first))
        self.width, self.numbers = self._state(self._packing.blank).shape[1], 0

    @property
    def shared(self):
        return self

    def step(self, *given):
        _, carry = super().step(*given)
        return self._state(self._packing.unpack(carry[:, 1:])), carry

    def _state(self, belief):
        parts = belief.encoded, belief.recalled, belief.memories[:, :, 1:], belief.traces
        return torch.cat([each[0].flatten(1) for each in parts], 1)


def agents(logs: reverie.Logs, gamma: float, seed: int) -> dict[str, Any]:
    """All three learn in the same worlds."""
    episodes, models = logs.episodes, ModelParams(**AUTO["world_model"])
    lstm = learn_memory(episodes, models, HistoryParams(**AUTO["history"]), seed).memory
    ensembles, found = Ensembles(episodes, models.simulator, seed), {}
    ensembles._found["choosers"] = ensembles.simulator  # there is nothing to choose
    memories = lstm, StackMemory(lstm.encoder, None), WorldState(lstm, ensembles.simulator)
    for name, memory in zip(("LSTM", "stack", "simulator"), memories, strict=True):
        data = Embedded(concatenate(embed(memory, episodes)), memory, None, None)
        given = LEARNER, TrainParams(**AUTO["train"])
        trained, _ = fit_learners(
            data, ensembles, *given, asked=AimParams(gamma=gamma), placement=Placement()
        )
        found[name] = Agent(memory, None, trained.kept)
    return found
