"""What every stage does alike: read params, write metrics, and report a user's mistake plainly."""

import logging
import os
import shutil
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar, overload

from pydantic_core import to_jsonable_python

from reverie.dataset.overview import as_csv
from reverie.runtime.checkpoints import Checkpoints
from reverie.runtime.cluster import Cluster, ClusterParams
from reverie.runtime.errors import ReverieError, needing_room
from reverie.runtime.params import read_params
from reverie.runtime.settings import Index, parse
from reverie.runtime.tidying import as_json, with_warnings
from reverie.runtime.writing import OWN, write
from stages.scratch import SCRATCH, TensorBoard, fingerprint, snapshot

T = TypeVar("T")

LOG_LEVEL = "REVERIE_LOG_LEVEL"


class Stage:
    def __init__(self, name: str) -> None:
        self.name, self.params = name, read_params(Path("params.yaml"))
        self.in_force: dict[str, Any] = {}
        self.cleanup = ExitStack()
        self.output, self.plots = Path("data", name), Path("metrics", name)

    @overload
    def param(self, key: str, kind: type[T]) -> T: ...
    @overload
    def param(self, key: str, kind: Any) -> Any: ...
    def param(self, key: str, kind: Any) -> Any:
        """The validated value of a key, which may be dotted. dvc.yaml must list it."""
        self.in_force[key] = parse(kind, self.look_up(key), key)
        return self.in_force[key]

    @property
    def seed(self) -> int:
        return self.param("seed", Index)

    @cached_property
    def checkpoints(self) -> Checkpoints:
        """Those of this stage with these params, inputs and code, and no others."""
        return Checkpoints(SCRATCH / "checkpoints" / self.name / self._fingerprint)

    @cached_property
    def cluster(self) -> Cluster | None:
        """It changes no bytes, so it is neither a param in dvc.yaml nor among those in force."""
        params: ClusterParams = parse(ClusterParams, self.params.get("cluster") or {}, "cluster")
        if params.address is None:
            return None
        cluster = Cluster(params)
        self.cleanup.callback(cluster.close)
        return cluster

    def watch(self) -> None:
        """Send the learning curves to TensorBoard, if that is switched on."""
        if self.param("tensorboard", bool):
            self.cleanup.callback(TensorBoard(self.name, self._fingerprint).close)

    @cached_property
    def _fingerprint(self) -> str:
        return fingerprint(self.name, self.look_up)

    def look_up(self, key: str) -> Any:
        value: Any = self.params
        for part in key.split("."):
            if not isinstance(value, Mapping) or part not in value:
                raise ReverieError(
                    f"params.yaml has no {key}. `reverie refresh` adds what is missing."
                )
            value = value[part]
        return value

    def write_metrics(self, metrics: Mapping[str, Any], warnings: Sequence[str] = ()) -> Any:
        """Returns them as they are stored."""
        stored = with_warnings(metrics, warnings)
        write_json(Path("metrics", f"{self.name}.json"), stored)
        return stored

    def write_table(
        self, name: str, rows: Sequence[Mapping[str, Any]], columns: Sequence[str] = ()
    ) -> None:
        """A CSV under the stage's plots."""
        write(self.plots / f"{name}.csv", as_csv(rows, columns), OWN)


def run(name: str, main: Callable[[Stage], None]) -> None:
    started = time.perf_counter()
    try:
        _configure_logging()
        stage = Stage(name)
        before = snapshot(name, stage.look_up)
        stage.output.mkdir(parents=True, exist_ok=True)
        with stage.cleanup, needing_room(Path()):
            main(stage)
        _refuse_changes(before, snapshot(name, Stage(name).look_up))
        write_json(stage.output / "_params.json", to_jsonable_python(stage.in_force))
    except (ReverieError, OSError) as error:
        logging.getLogger("reverie").debug("", exc_info=True)
        shutil.rmtree(Path("data", name), ignore_errors=True)  # so that none of it passes for whole
        sys.exit(f"Error in {name}: {error}")
    shutil.rmtree(SCRATCH / "checkpoints" / name, ignore_errors=True)
    write_json(
        SCRATCH / "timings" / f"{name}.json", {"seconds": round(time.perf_counter() - started, 2)}
    )


def _refuse_changes(before: Mapping[str, Any], after: Mapping[str, Any]) -> None:
    """DVC records params and inputs as they are when a stage ends, not as the stage read them."""
    if changed := [key for key in {**before, **after} if before.get(key) != after.get(key)]:
        raise ReverieError(
            f"{changed[0]} changed while the stage ran, so dvc.lock would record what was never "
            "run. Set it as you want it, and run `dvc repro` again."
        )


def write_json(path: Path, content: Any) -> None:
    write(path, as_json(content), OWN)


def _configure_logging() -> None:
    level = os.environ.get(LOG_LEVEL, "info")
    if level.upper() not in logging.getLevelNamesMapping():
        raise ReverieError(f"{LOG_LEVEL} cannot be {level!r}. Use debug, info, warning or error.")
    logging.basicConfig(format="%(message)s")
    logging.getLogger("reverie").setLevel(level.upper())
