"""What the later stages take from the earlier ones."""

from pathlib import Path

from reverie.dataset.parquet import read_episodes
from reverie.dataset.spec import Spec
from reverie.dynamics.ensembles import Ensembles
from reverie.dynamics.params import ModelParams
from reverie.envs.simulator import EnvParams, Simulator
from reverie.envs.translation import Translation
from reverie.imitator.forest import Forest
from reverie.memory.memories import Memory
from reverie.memory.storage import EMBEDDED_MEMORY, load_memory
from stages.stage import Stage

COLLECTED, WORLD_MODEL = Path("data/collect"), Path("data/world_model")
EMBEDDED, IMITATOR = Path("data/embed"), Path("data/imitator")
TRAINED, OWN_ALGORITHMS = Path("data/train"), Path("algorithms")


def is_filled(folder: Path) -> bool:
    """Whether an optional input is meant: DVC needs it to exist, so none is an empty folder."""
    return not folder.is_dir() or any(not file.name.startswith(".") for file in folder.iterdir())


def load_senses() -> tuple[Memory, Forest | None]:
    return load_memory(EMBEDDED / EMBEDDED_MEMORY), Forest.load(IMITATOR)


def open_simulator(stage: Stage, spec: Spec) -> Translation | None:
    env = stage.param("env", EnvParams)
    return None if env.id is None else Translation(Simulator(env, stage.cluster), spec)


def load_ensembles(stage: Stage) -> Ensembles:
    """Those that the world_model stage did not fit are fitted when they are needed."""
    params = stage.param("world_model", ModelParams).simulator
    return Ensembles(read_episodes(COLLECTED), params, stage.seed, WORLD_MODEL)
