"""One run's params, metrics and tables, wherever they are stored."""

import csv
import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, Self

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from reverie.runtime.discount import Discount
from reverie.runtime.errors import ReverieError

STAGES = ("collect", "world_model", "imitator", "train", "evaluate")
OPTIONAL_STAGES = ("behaviour", "finetune")


class Inputs(NamedTuple):
    """What a run was made from, as far as that is on record."""

    logs: str | None = None
    """A hash of the files."""
    policy: str | None = None
    """A hash of the policy that it made."""
    sources: frozenset[tuple[Path, str]] = frozenset()
    """The hash of all the code and data that it read, and that no stage made."""
    stale: tuple[str, ...] = ()
    """The params and files that its results do not match."""


@dataclass(frozen=True)
class Results:
    name: str
    read: Callable[[str], bytes | None]
    """A file by its path in the workspace, or None if there is none."""
    inputs: Inputs = field(default_factory=Inputs)

    @classmethod
    def of_workspace(cls) -> Self:
        if not Path("params.yaml").exists():
            raise ReverieError("There is no params.yaml here. Run this in a Reverie workspace.")
        return cls("workspace", lambda p: Path(p).read_bytes() if Path(p).is_file() else None)

    @cached_property
    def params(self) -> dict[str, Any]:
        """By dotted key."""
        return dotted(self.parsed("params.yaml"))

    @cached_property
    def metrics(self) -> dict[str, dict[str, Any]]:
        """By stage. One that has not run, or is switched off, has none."""
        stages = [*STAGES, *(name for name in OPTIONAL_STAGES if self.params.get(f"{name}.run"))]
        found = {name: self.parsed(f"metrics/{name}.json") for name in stages}
        return {name: found.get(name, {}) for name in STAGES + OPTIONAL_STAGES}

    @cached_property
    def scores(self) -> dict[str, Any]:
        return self.parsed("metrics/evaluate/scores.json")

    @property
    def discount(self) -> Discount:
        """Of every gain and estimate. Metrics that do not say were made with `evaluate.gamma`."""
        gamma, gain = self.params.get("evaluate.gamma"), self.metrics["evaluate"].get("gain", {})
        return Discount.of_metrics({"discount": 1 if gamma is None else gamma} | gain)

    def table(self, path: str) -> list[dict[str, str]]:
        text = (self.read(f"metrics/{path}.csv") or b"").decode(errors="replace")
        rows = list(csv.DictReader(text.splitlines(keepends=True)))
        if any(None in row or None in row.values() for row in rows):
            raise ReverieError(
                f"metrics/{path}.csv in {self.name} cannot be read: its rows differ in length."
            )
        return rows

    def parsed(self, path: str) -> dict[str, Any]:
        text = self.read(path) or b"{}"
        try:
            content = json.loads(text) if path.endswith(".json") else YAML(typ="safe").load(text)
            if not isinstance(content, dict):
                raise ValueError("it does not map names to values")
        except (ValueError, YAMLError) as error:
            raise ReverieError(f"{path} in {self.name} cannot be read: {error}") from None
        return content


def dotted(nested: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in nested.items():
        if isinstance(value, Mapping):
            flat |= dotted(value, f"{prefix}{key}.")
        else:
            flat[f"{prefix}{key}"] = value
    return flat
