"""Memories and world models on disk."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from reverie.dataset.spec import Spec
from reverie.memory.encoder import Encoder
from reverie.memory.frames import FrameMemory
from reverie.memory.memories import Memory, NoMemory, RecurrentMemory, StackMemory
from reverie.memory.pixels import FrameEncoder, PixelMemory
from reverie.memory.summaries import SummaryMemory
from reverie.memory.world_model import WorldModel
from reverie.nets.guest import Seeded
from reverie.runtime.artifacts import Artifact

MEMORY, WORLD_MODEL = Artifact("memory"), Artifact("world_model")
EMBEDDED_MEMORY = "_memory"
"""The memory's folder inside an embedded table. Readers of Parquet skip names that start so."""


def save_memory(folder: Path, memory: Memory) -> None:
    MEMORY.save(folder, _describe(memory), _arrays(memory))


def load_memory(folder: Path) -> Memory:
    description, arrays = MEMORY.load(folder)
    with Seeded():
        return _restore(_blank(description, arrays, "encoder."), arrays)


def save_world_model(folder: Path, model: WorldModel) -> None:
    description = _describe(model.memory) | {"gaussians": model.gaussians}
    WORLD_MODEL.save(folder, description, _arrays(model))


def load_world_model(folder: Path) -> WorldModel:
    description, arrays = WORLD_MODEL.load(folder)
    with Seeded():
        memory = _blank(description, arrays, "memory.encoder.")
        assert isinstance(memory, RecurrentMemory)
        return _restore(WorldModel(memory, description["gaussians"]), arrays)


def load_fitted_memory(folder: Path) -> Memory:
    """Of the world model in this folder. One of images is stored beside it."""
    return load_memory(folder) if MEMORY.is_in(folder) else load_world_model(folder).memory


def _describe(memory: Memory) -> dict[str, Any]:
    if isinstance(memory, PixelMemory):
        spec = memory.encoder.spec.model_dump(mode="json")
        return {"kind": "pixels", "inner": _describe(memory.inner), "spec": spec}
    shape: dict[str, Any] = {"kind": "none"}
    if isinstance(memory, StackMemory):
        shape = {"kind": "stack", "window": memory.window}
    if isinstance(memory, SummaryMemory):
        shape = {"kind": "summaries"}
    if isinstance(memory, FrameMemory):
        shape = {"kind": "frames", "window": memory.window}
    if isinstance(memory, RecurrentMemory):
        sizes = {"hidden": memory.lstm.hidden_size, "layers": memory.lstm.num_layers}
        shape = {"kind": "mdn_rnn", "window": memory.window, **sizes}
    spec = memory.encoder.spec.model_dump(mode="json")
    return shape | {"previous_reward": memory.encoder.uses_reward, "spec": spec}


def _blank(description: dict[str, Any], arrays: dict[str, np.ndarray], prefix: str) -> Memory:
    spec = Spec.model_validate(description["spec"])
    if description["kind"] == "pixels":
        inner = _blank(description["inner"], arrays, "inner.encoder.")
        assert isinstance(inner, RecurrentMemory)
        return PixelMemory(spec, FrameEncoder(spec), inner)
    statistics = {
        k.removeprefix(prefix): v for k, v in sorted(arrays.items()) if k.startswith(prefix)
    }
    encoder = Encoder(spec, description["previous_reward"], statistics)
    if description["kind"] == "none":
        return NoMemory(encoder)
    if description["kind"] == "summaries":
        return SummaryMemory(encoder)
    if description["kind"] == "frames":
        return FrameMemory(encoder, description["window"])
    if description["kind"] == "stack":
        return StackMemory(encoder, description["window"])
    return RecurrentMemory(encoder, *(description[key] for key in ("window", "hidden", "layers")))


def _arrays(module: nn.Module) -> dict[str, np.ndarray]:
    return {name: tensor.numpy(force=True) for name, tensor in module.state_dict().items()}


def _restore(module: Any, arrays: dict[str, np.ndarray]) -> Any:
    module.load_state_dict({name: torch.tensor(array) for name, array in arrays.items()})
    return module.requires_grad_(False)
