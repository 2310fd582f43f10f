"""Reading a params file as DVC does: YAML 1.2, in which 1e-05 is a number."""

from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from reverie.runtime.errors import ReverieError, suggestion

SECTIONS = (
    *("seed", "device", "env", "observe", "memory", "history"),
    *("collect", "logs", "world_model", "imitator", "algo", "limits", "train", "evaluate"),
    *("tensorboard", "cluster", "behaviour", "finetune"),
)


def read_params(path: Path) -> dict[str, Any]:
    try:
        params = YAML(typ="safe", pure=True).load(path.read_bytes()) or {}
    except FileNotFoundError:
        raise ReverieError(f"There is no {path} here. Run this in a Reverie workspace.") from None
    except YAMLError as error:
        raise ReverieError(f"{path} is not valid YAML: {error}") from None
    if not isinstance(params, dict):
        raise ReverieError(f"{path} must map settings to their values.")
    for key in params:
        if key not in SECTIONS:
            raise ReverieError(
                f"{key} in {path} is not a setting. {suggestion(str(key), SECTIONS)}"
            )
    return params
