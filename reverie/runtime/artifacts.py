"""Stored models: a versioned JSON description beside a safetensors file. Nothing is pickled."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file, save

from reverie.runtime.errors import ReverieError, needing_room

VERSION = 1


def save_artifact(
    folder: Path, name: str, description: Mapping[str, Any], arrays: Mapping[str, np.ndarray]
) -> None:
    for key, array in arrays.items():
        if not np.isfinite(array).all():
            raise ReverieError(f"The {name} diverged: {key} is not finite, so it was not saved.")
    folder.mkdir(parents=True, exist_ok=True)
    contiguous = {key: np.asarray(array, order="C") for key, array in arrays.items()}
    text = json.dumps({"version": VERSION, **description}, indent=2, allow_nan=False)
    with needing_room(folder):
        (folder / f"{name}.safetensors").write_bytes(save(contiguous))
        (folder / f"{name}.json").write_text(text + "\n", encoding="utf-8", newline="\n")


def load_artifact(folder: Path, name: str) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    try:
        description = json.loads((folder / f"{name}.json").read_bytes())
        version = description.pop("version")
        if version > VERSION:
            raise ReverieError(f"{folder} was saved in format {version}. Upgrade Reverie.")
        return description, load_file(folder / f"{name}.safetensors")
    except FileNotFoundError:
        raise ReverieError(
            f"{folder} holds no {name}. Check the path, or run `dvc repro` or `dvc pull`."
        ) from None
    except (OSError, KeyError, UnicodeError, json.JSONDecodeError, SafetensorError) as error:
        raise ReverieError(f"The {name} in {folder} cannot be read: {error}") from None


def has_artifact(folder: Path, name: str) -> bool:
    return (folder / f"{name}.json").exists()


def remove_artifact(folder: Path, name: str) -> None:
    for suffix in ("json", "safetensors"):
        (folder / f"{name}.{suffix}").unlink(missing_ok=True)
