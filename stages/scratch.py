"""What a stage keeps outside DVC's sight: checkpoints, TensorBoard logs and timings."""

import hashlib
import json
import logging
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from reverie.runtime.errors import ReverieError
from reverie.runtime.progress import curves

SCRATCH = Path(".scratch")


def fingerprint(stage: str, look_up: Callable[[str], Any]) -> str:
    """A hash of all that dvc.yaml says a stage depends on: its params, inputs and code."""
    declared = YAML(typ="safe").load(Path("dvc.yaml"))["stages"][stage]
    declared = declared.get("do", declared)
    digest = hashlib.sha256(json.dumps([look_up(key) for key in declared["params"]]).encode())
    for template in declared["deps"]:
        root = Path(re.sub(r"\$\{(.+?)\}", lambda match: str(look_up(match[1])), template))
        for path in sorted([root, *root.rglob("*")]):
            if path.is_file() and "__pycache__" not in path.parts:
                with path.open("rb") as file:
                    digest.update(bytes(path) + hashlib.file_digest(file, "sha1").digest())
    return digest.hexdigest()[:16]


class TensorBoard(logging.Handler):
    """Writes the curves that the library records into a folder for this experiment and stage."""

    def __init__(self, stage: str, fingerprint: str) -> None:
        super().__init__()
        try:
            from torch.utils.tensorboard import SummaryWriter
        except ImportError:
            raise ReverieError(
                'tensorboard is on, but needs `pip install ".[tensorboard]"`.'
            ) from None
        # A queued experiment runs in a temporary copy, which DVC deletes.
        workspace = Path(os.environ.get("DVC_ROOT", "."))
        experiment = os.environ.get("DVC_EXP_NAME", fingerprint[:8])
        self._writer = SummaryWriter(workspace / SCRATCH / "tensorboard" / experiment / stage)
        curves.addHandler(self)

    def emit(self, record: logging.LogRecord) -> None:
        arguments: Any = record.args
        series, step, figures = arguments
        for name, value in figures.items():
            self._writer.add_scalar(f"{series}/{name}", value, step)
        self._writer.flush()

    def close(self) -> None:
        curves.removeHandler(self)
        self._writer.close()
        super().close()
