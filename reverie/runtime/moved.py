"""Released import paths that have moved. Each still imports, as the very same module."""

import sys
from collections.abc import Callable
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

_TOGETHER = {
    ("cli.review", "report"): "charts comparison markdown page results",
    ("evaluation", "ope"): "features fqe horizon importance intervals linear_q",
    ("logs", "logs.checks"): "leaks report",
    ("logs", "logs.formats"): "arrays batch delimited files json_lines nested text tools",
    ("logs", "logs.reading"): "actions assembly candidates cells choices ends features grouping "
    "kinds layout legal roles spaces table times",
    ("online", "training.online"): "actors apex exploration loop on_policy params priorities "
    "recorder replay starts validation",
    ("training", "training.offline"): "candidates choosing epochs judges params population "
    "records scorers",
}
_ALONE = {
    "agent": "policy.agent",
    "cli.review": "report",
    "cli.review.verdict": "report.change",
    "envs.translation": "envs.adapter",
    "evaluation.returns": "policy.playing",
    "evaluation.summary": "report.summary",
    "evaluation.support": "training.straying",
    "export": "serving",
    "export.file": "serving.export",
    "export.step": "serving.onnx_step",
    "logs.series": "logs.reading.ids",
    "online": "training.online",
    "online.teacher": "training.online.trainer",
    "reflex": "policy.single_step",
}
MOVED = {f"reverie.{old}": f"reverie.{new}" for old, new in _ALONE.items()} | {
    f"reverie.{old}.{name}": f"reverie.{new}.{name}"
    for (old, new), names in _TOGETHER.items()
    for name in names.split()
}
RENAMED = {
    "reverie.cli.review.verdict": ("Verdict", "Change"),
    "reverie.envs.translation": ("Translation", "EnvAdapter"),
    "reverie.online.on_policy": ("OnPolicyTeacher", "OnPolicyTrainer"),
    "reverie.online.teacher": ("Teacher", "OnlineTrainer"),
    "reverie.reflex": ("Reflex", "SingleStep"),
}
GROWN = {
    "reverie.training.offline": ("reverie.training.offline.race", ("Trained", "train_offline"))
}
"""Modules that are now packages, and where their names went."""


class Forwarder(MetaPathFinder, Loader):
    def find_spec(self, name: str, *_: Any) -> ModuleSpec | None:
        return ModuleSpec(name, self) if name in MOVED else None

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = found = import_module(MOVED[module.__name__])
        if names := RENAMED.get(module.__name__):
            setattr(found, names[0], getattr(found, names[1]))


def former_names(package: str) -> Callable[[str], Any]:
    """The `__getattr__` of a package that is in `GROWN`."""

    def find(name: str) -> Any:
        home, names = GROWN[package]
        if name not in names:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return getattr(import_module(home), name)

    return find
