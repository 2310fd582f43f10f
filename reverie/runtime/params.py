"""Reading a params file as DVC does: YAML 1.2, in which 1e-05 is a number."""

from pathlib import Path
from typing import Any, Literal

from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedMap
from ruamel.yaml.error import YAMLError

from reverie.runtime.errors import ReverieError, suggestion

SECTIONS = (
    *(
        "seed",
        "limits",
        "guardrails",
        "capacity",
        "memory",
        "env",
        "collect",
        "evaluate",
        "algo",
        "logs",
        "history",
    ),
    *("observe", "world_model", "imitator", "train", "device", "tensorboard"),
    *("snapshot", "behaviour", "finetune", "cluster"),
)


def load_page(path: Path, kind: Literal["safe", "rt"] = "safe") -> Any:
    """Whatever keys it has. A round trip, "rt", keeps the comments."""
    try:
        page = YAML(typ=kind, pure=True).load(path.read_bytes()) or CommentedMap()
    except FileNotFoundError:
        raise ReverieError(f"There is no {path} here. Run this in a Reverie workspace.") from None
    except YAMLError as error:
        raise ReverieError(f"{path} is not valid YAML: {error}") from None
    if not isinstance(page, dict):
        raise ReverieError(f"{path} must map settings to their values.")
    return page


def read_params(path: Path) -> dict[str, Any]:
    params = dict(load_page(path))
    for key in params:
        if key not in SECTIONS:
            raise ReverieError(
                f"{key} in {path} is not a setting. {suggestion(str(key), SECTIONS)}"
            )
    return params
