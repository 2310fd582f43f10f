"""What the later stages take from the earlier ones."""

from pathlib import Path

from reverie.dataset.episodes import Episodes
from reverie.dataset.spec import Spec
from reverie.dataset.split import Part
from reverie.envs.simulator import EnvParams, Simulator
from reverie.envs.translation import Translation
from reverie.evaluation.estimator import Estimator
from reverie.imitator.forest import Forest
from reverie.memory.memories import Memory
from reverie.memory.storage import EMBEDDED_MEMORY, load_memory, load_world_model
from reverie.runtime.artifacts import has_artifact
from reverie.runtime.settings import Share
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


def make_estimator(
    stage: Stage, logs: Episodes, part: Part, memory: Memory, imitator: Forest | None
) -> Estimator:
    model = load_world_model(WORLD_MODEL) if has_artifact(WORLD_MODEL, "world_model") else None
    return Estimator(
        logs, part, memory, imitator, model, stage.param("evaluate.gamma", Share), stage.seed
    )
