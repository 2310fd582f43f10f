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
from reverie.runtime.installation import install_command
from reverie.runtime.progress import curves

SCRATCH = Path(".scratch")


def fingerprint(stage: str, look_up: Callable[[str], Any]) -> str:
    """A hash of all that dvc.yaml says a stage depends on: its params, inputs and code."""
    params, files = _declared(stage, look_up)
    digest = hashlib.sha256(json.dumps([*params.values()]).encode())
    for path in files:
        with path.open("rb") as file:
            digest.update(bytes(path) + hashlib.file_digest(file, "sha1").digest())
    return digest.hexdigest()[:16]


def snapshot(stage: str, look_up: Callable[[str], Any]) -> dict[str, Any]:
    """The same things by name, with a file's size and time for its content."""
    params, files = _declared(stage, look_up)
    return params | {str(path): (path.stat().st_size, path.stat().st_mtime_ns) for path in files}


def _declared(stage: str, look_up: Callable[[str], Any]) -> tuple[dict[str, Any], list[Path]]:
    declared = YAML(typ="safe").load(Path("dvc.yaml"))["stages"][stage]
    declared, files = declared.get("do", declared), []
    for template in declared["deps"]:
        root = Path(re.sub(r"\$\{(.+?)\}", lambda match: str(look_up(match[1])), template))
        files += [path for path in sorted([root, *root.rglob("*")]) if path.is_file()]
    read = [path for path in files if not {"__pycache__", ".DS_Store"} & {*path.parts}]
    return {key: look_up(key) for key in declared["params"]}, read


def note_timings(trained: Path, **seconds: float) -> dict[str, Any]:
    """Add to the timings of the run that trained this learner, and return all that are known.

    They are filed by its weights, since DVC may bring a learner back from its cache.
    """
    with (trained / "learner.safetensors").open("rb") as file:
        name = hashlib.file_digest(file, "sha1").hexdigest()[:12]
    path = _lasting_scratch() / "timings" / f"run-{name}.json"
    try:
        timings = json.loads(path.read_bytes())
    except (OSError, ValueError):
        timings = {}
    timings |= {"experiment": os.environ.get("DVC_EXP_NAME"), **seconds}
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(timings, indent=2) + "\n", encoding="utf-8")
    return timings


def _lasting_scratch() -> Path:
    """A queued experiment runs in a temporary copy of the workspace, which DVC deletes."""
    return Path(os.environ.get("DVC_ROOT", ".")) / SCRATCH


class TensorBoard(logging.Handler):
    """Writes the curves that the library records into a folder for this experiment and stage."""

    def __init__(self, stage: str, fingerprint: str) -> None:
        super().__init__()
        try:
            from torch.utils.tensorboard import SummaryWriter
        except ImportError:
            raise ReverieError(
                f"tensorboard is on, but needs `{install_command('tensorboard')}`."
            ) from None
        experiment = os.environ.get("DVC_EXP_NAME", fingerprint[:8])
        self._writer = SummaryWriter(_lasting_scratch() / "tensorboard" / experiment / stage)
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
