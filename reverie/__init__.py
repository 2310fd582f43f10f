"""Reverie turns logged decisions into a policy with memory.

Exports are lazy and tasks are registered by name, so that a stage imports, and is cached on, only
the code that it uses.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from gymnasium import register

if TYPE_CHECKING:
    from reverie.api import Logs, evaluate, fit, read_logs, report
    from reverie.memory.wrapper import WithMemory
    from reverie.ope.verdict import Verdict
    from reverie.policy import EpisodeMemory, Policy
    from reverie.runtime.errors import ReverieError
    from reverie.serving.deciding import decide
    from reverie.simulator.environment import LearnedSimulator

__all__ = [
    "EpisodeMemory",
    "LearnedSimulator",
    "Logs",
    "Policy",
    "ReverieError",
    "Verdict",
    "WithMemory",
    "decide",
    "evaluate",
    "fit",
    "read_logs",
    "report",
]

_MODULES = {
    **dict.fromkeys(("Logs", "evaluate", "fit", "read_logs", "report"), "reverie.api"),
    "decide": "reverie.serving.deciding",
    "LearnedSimulator": "reverie.simulator.environment",
    "Verdict": "reverie.ope.verdict",
    "EpisodeMemory": "reverie.policy",
    "Policy": "reverie.policy",
    "ReverieError": "reverie.runtime.errors",
    "WithMemory": "reverie.memory.wrapper",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'reverie' has no attribute {name!r}")
    return getattr(import_module(_MODULES[name]), name)


register("reverie/Learned-v0", vector_entry_point="reverie.simulator.environment:load_simulator")
_TASKS = "reverie.envs.tasks"
register(
    "reverie/BlindCartPole-v1",
    f"{_TASKS}.blind_cartpole:BlindCartPole",
    vector_entry_point=f"{_TASKS}.blind_cartpole:BlindCartPoles",
    max_episode_steps=500,
    reward_threshold=475,
)
register("reverie/StringGame-v0", f"{_TASKS}.string_game:StringGame", max_episode_steps=6)
register("reverie/PocMan-v0", f"{_TASKS}.pocman:PocMan", max_episode_steps=200)
register("reverie/Catch-v0", f"{_TASKS}.catch:Catch")
register("reverie/Atari-v0", f"{_TASKS}.atari:make_atari", max_episode_steps=27_000)
register("reverie/JoinOrder-v0", f"{_TASKS}.join_order:JoinOrder")
# Gymnasium's checker takes a missing reading for an error.
register("reverie/Shop-v0", f"{_TASKS}.shop:Shop", max_episode_steps=28, disable_env_checker=True)
