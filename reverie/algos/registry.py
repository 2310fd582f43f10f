"""The algorithms that `algo.name` can choose, and which settings apply to each."""

from collections.abc import Mapping
from importlib import import_module
from pathlib import Path
from typing import Any, TypeVar

from reverie.algos.awac import AWAC
from reverie.algos.bc import BC, DiscreteBC
from reverie.algos.c51 import C51
from reverie.algos.cem import CEM, DiscreteCEM
from reverie.algos.cql import CQL, DiscreteCQL
from reverie.algos.decision_transformer import DecisionTransformer, DiscreteDecisionTransformer
from reverie.algos.dqn import DQN
from reverie.algos.imagine import DiscreteImagine, Imagine
from reverie.algos.iql import IQL
from reverie.algos.iqn import IQN
from reverie.algos.learner import Learner
from reverie.algos.ppo import PPO, DiscretePPO
from reverie.algos.qr_dqn import QRDQN
from reverie.algos.rebrac import ReBRAC
from reverie.algos.sac import SAC
from reverie.algos.settings import AlgoSettings
from reverie.algos.td3_bc import TD3BC
from reverie.algos.tree import DiscreteTree, Tree
from reverie.dataset.spec import Actions
from reverie.runtime.errors import ReverieError, suggestion
from reverie.runtime.settings import parse

L = TypeVar("L", bound=Learner)

DEFAULT_ALGORITHM = "dqn"
ALGORITHMS: list[type[Learner]] = [
    *(DQN, C51, QRDQN, IQN, DiscreteCQL, DiscreteBC),
    *(SAC, AWAC, TD3BC, ReBRAC, IQL, CQL, BC),
]
"""These learn from batches of transitions."""
MODEL_BASED: list[type[Learner]] = [DiscreteImagine, Imagine, DiscreteCEM, CEM]
"""These need the learned simulator."""
SEQUENCE_MODELS: list[type[Learner]] = [DiscreteDecisionTransformer, DecisionTransformer]
ONLINE_ONLY: list[type[Learner]] = [DiscretePPO, PPO]

FIXED_ACTIONS_ONLY = {"dueling", "reward_boost"}
"""Settings that need each action to be the same one at every step."""


def offline_algorithms() -> list[type[Learner]]:
    return ALGORITHMS + MODEL_BASED + SEQUENCE_MODELS


def register(algorithm: type[L]) -> type[L]:
    """A class decorator that lets `algo.name` choose an algorithm of your own."""
    for known in offline_algorithms() + ONLINE_ONLY:
        if (known.name, known.continuous) == (algorithm.name, algorithm.continuous):
            raise ReverieError(
                f"{algorithm.__module__} names its algorithm {known.name}, as "
                f"{known.__module__} does. Choose another name."
            )
    ALGORITHMS.append(algorithm)
    return algorithm


def import_algorithms(package: Path) -> None:
    """Import each file of a package that is on the path, so that it registers what it holds."""
    for file in sorted(package.glob("[!_.]*.py")):
        import_module(f"{package.name}.{file.stem}")


def find_algorithm(name: str, continuous: bool, section: str = "algo") -> type[Learner]:
    """`section` is where params.yaml named it. The section `algo` trains offline."""
    offered = offline_algorithms() + ([] if section == "algo" else ONLINE_ONLY)
    offered += [DiscreteTree, Tree] if section == "learner" else []
    fitting = {each.name: each for each in offered if each.continuous == continuous}
    if name in fitting:
        return fitting[name]
    if any(each.name == name for each in offline_algorithms() + ONLINE_ONLY):
        kind = "continuous" if continuous else "discrete"
        what = f"{kind} actions" if any(each.name == name for each in offered) else "logs"
        raise ReverieError(
            f"{section}.name {name} does not apply to {what}. These do: {', '.join(fitting)}."
        )
    if section == "learner":
        raise ReverieError(
            f"This was trained with {name!r}, an algorithm that Reverie does not know. Import the "
            "file that registers it first, or upgrade Reverie."
        )
    raise ReverieError(
        f"{section}.name cannot be {name!r}. {suggestion(str(name), [*fitting, 'auto'])}"
    )


def applicable(algorithm: type[Learner], actions: Actions) -> list[str]:
    excluded = FIXED_ACTIONS_ONLY if actions.kind == "parametric" else set()
    return [key for key in algorithm.Settings.model_fields if key not in excluded]


def settle(
    algorithm: type[Learner], actions: Actions, given: Mapping[str, Any], section: str = "algo"
) -> AlgoSettings:
    """The algorithm's defaults, overridden by the given values."""
    usable = applicable(algorithm, actions)
    known = {
        key for each in offline_algorithms() + ONLINE_ONLY for key in each.Settings.model_fields
    }
    for key in given:
        if key not in known:
            raise ReverieError(f"{section}.{key} is not a setting. {suggestion(str(key), usable)}")
        if key not in usable:
            raise ReverieError(
                f"{section}.{key} does not apply to {algorithm.name} with {actions.kind} actions. "
                f"Set it to null. These apply: {', '.join(usable)}."
            )
    return parse(algorithm.Settings, dict(given), section)
