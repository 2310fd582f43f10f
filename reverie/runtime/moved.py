"""Released import paths that have moved. Each still imports, as the very same module."""

import sys
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

MOVED = {
    "reverie.agent": "reverie.policy.agent",
    "reverie.reflex": "reverie.policy.reflex",
    "reverie.evaluation.features": "reverie.ope.features",
    "reverie.evaluation.fqe": "reverie.ope.fqe",
    "reverie.evaluation.horizon": "reverie.ope.horizon",
    "reverie.evaluation.importance": "reverie.ope.importance",
    "reverie.evaluation.intervals": "reverie.ope.intervals",
    "reverie.evaluation.linear_q": "reverie.ope.linear_q",
    "reverie.evaluation.support": "reverie.training.straying",
    "reverie.logs.series": "reverie.logs.reading.ids",
    **{
        f"reverie.logs.{name}": f"reverie.logs.{room}.{name}"
        for room, names in {
            "formats": "arrays batch delimited files json_lines nested text tools",
            "reading": "actions assembly candidates cells choices ends features grouping kinds "
            "layout legal roles spaces table times",
            "checks": "leaks report",
        }.items()
        for name in names.split()
    },
}


class Forwarder(MetaPathFinder, Loader):
    def find_spec(self, name: str, *_: Any) -> ModuleSpec | None:
        return ModuleSpec(name, self) if name in MOVED else None

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = import_module(MOVED[module.__name__])
