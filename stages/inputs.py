"""What the later stages take from the earlier ones."""

import json
from pathlib import Path
from typing import Any

from reverie.algos.storage import load_learner
from reverie.dataset.parquet import read_episodes
from reverie.dataset.spec import Spec
from reverie.envs.adapter import EnvAdapter
from reverie.envs.simulator import EnvParams, Simulator
from reverie.imitator.forest import Forest
from reverie.memory.storage import EMBEDDED_MEMORY, load_memory
from reverie.nets.device import DeviceName, prepare_device
from reverie.policy.advantages import Advantages
from reverie.policy.agent import Agent
from reverie.simulator.ensembles import Ensembles
from reverie.simulator.params import ModelParams
from stages.stage import Stage

COLLECTED, WORLD_MODEL = Path("data/collect"), Path("data/world_model")
EMBEDDED, IMITATOR = Path("data/embed"), Path("data/imitator")
TRAINED, OWN_ALGORITHMS = Path("data/train"), Path("algorithms")


def load_agent(learner: Path) -> Agent:
    memory = load_memory(EMBEDDED / EMBEDDED_MEMORY)
    return Agent(memory, Forest.load(IMITATOR), load_learner(learner), Advantages.load(TRAINED))


def load_outcome() -> dict[str, Any]:
    """What the train stage recorded of its choice and its rewards."""
    return json.loads((TRAINED / "outcome.json").read_bytes())


def open_simulator(stage: Stage, spec: Spec) -> EnvAdapter | None:
    env = stage.param("env", EnvParams)
    return None if env.id is None else EnvAdapter(Simulator(env, stage.cluster), spec)


def load_ensembles(stage: Stage) -> Ensembles:
    """Those that the world_model stage did not fit are fitted when they are needed."""
    params = stage.param("world_model", ModelParams).simulator
    device = prepare_device(stage.param("device", DeviceName))
    return Ensembles(read_episodes(COLLECTED), params, stage.seed, WORLD_MODEL, device=device)
