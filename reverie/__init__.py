"""Reverie turns logged decisions into a policy with memory.

Exports are lazy, so that a stage imports, and is cached on, only the code that it uses.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from reverie.memory.wrapper import WithMemory
    from reverie.policy import Policy
    from reverie.runtime.errors import ReverieError

__all__ = ["Policy", "ReverieError", "WithMemory"]

_MODULES = {
    "Policy": "reverie.policy",
    "ReverieError": "reverie.runtime.errors",
    "WithMemory": "reverie.memory.wrapper",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'reverie' has no attribute {name!r}")
    return getattr(import_module(_MODULES[name]), name)
