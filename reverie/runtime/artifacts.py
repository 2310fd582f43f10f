"""Stored models: a versioned JSON description beside a safetensors file. Nothing is pickled."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file, save

from reverie.runtime.errors import ReverieError
from reverie.runtime.formats import Format
from reverie.runtime.writing import OWN, write_all


class Stored(NamedTuple):
    description: dict[str, Any]
    arrays: dict[str, np.ndarray]


class Artifact(Format[Stored]):
    """The format of one kind of model, which is kept as NAME.json and NAME.safetensors."""

    def save(
        self, folder: Path, description: Mapping[str, Any], arrays: Mapping[str, np.ndarray]
    ) -> None:
        """`folder` is one that only Reverie writes to: a stage's output, or a draft."""
        for key, array in arrays.items():
            if not np.isfinite(array).all():
                raise ReverieError(
                    f"The {self.name} diverged: {key} is not finite, so it was not saved."
                )
        contiguous = {key: np.asarray(array, order="C") for key, array in arrays.items()}
        text = json.dumps({"version": self.version, **description}, indent=2, allow_nan=False)
        json_file, arrays_file = self._files(folder)
        write_all({json_file: text + "\n", arrays_file: save(contiguous)}, OWN)

    def load(self, folder: Path) -> Stored:
        json_file, arrays_file = self._files(folder)
        try:
            description = json.loads(json_file.read_bytes())
            version = description.pop("version")
            return self.migrate(Stored(description, load_file(arrays_file)), version, folder)
        except FileNotFoundError:
            raise ReverieError(
                f"{folder} holds no {self.name}. Check the path, or run `dvc repro` or `dvc pull`."
            ) from None
        except (OSError, KeyError, UnicodeError, json.JSONDecodeError, SafetensorError) as error:
            raise ReverieError(f"The {self.name} in {folder} cannot be read: {error}") from None

    def is_in(self, folder: Path) -> bool:
        return self._files(folder)[0].exists()

    def _files(self, folder: Path) -> tuple[Path, Path]:
        return folder / f"{self.name}.json", folder / f"{self.name}.safetensors"
