"""From the `algo` section to the settings that will be tried."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

from reverie.algos.learner import Learner
from reverie.algos.registry import DEFAULT_ALGORITHM, applicable, find_algorithm, settle
from reverie.algos.settings import PER_MEMBER, AlgoSettings
from reverie.dataset.spec import Actions
from reverie.runtime.errors import ReverieError

MOST_CANDIDATES = 64

# What `auto` tries: the logs' own behaviour, then each family from cautious to bold.
IMITATION: dict[str, Any] = {"name": "bc", "fallback": True}
FITTED_Q: dict[str, Any] = {
    # Linear, with a ridge, and a target that moves only a few times. It has little noise to fit.
    **{"name": "dqn", "hidden": (), "weight_decay": 0.1, "n_step": 3, "target_period": 1400},
    **{"dueling": True, "bcq_threshold": 0, "support_penalty": 0, "cql_weight": 0.005},
    "label": "a few steps of linear fitted Q (dqn)",
}
AUTO_DISCRETE: list[dict[str, Any]] = [
    IMITATION | {"acting": "softmax", "temperature": 1, "label": "imitation (bc)"},
    # A clone that mixes good and poor logging policies at every step does worse than they did.
    IMITATION | {"acting": "softmax", "temperature": 0.5, "label": "imitation (bc), sharpened"},
    # Where a rule made the logs, and people or noise now and then overrode it, this is that rule.
    {"name": "bc", "remember": False, "label": "the logged habit without its noise (bc)"},
    {"name": "dqn", "bcq_threshold": 0.3, "support_penalty": 1, "cql_weight": 0.02},
    {"name": "dqn", "bcq_threshold": 0, "support_penalty": 0, "cql_weight": 0},
    FITTED_Q,
    {"name": "imagine", "kl_weight": 0.08, "support_penalty": 1},
    {"name": "imagine", "kl_weight": 0.03, "support_penalty": 0.3},
]
AUTO_CONTINUOUS: list[dict[str, Any]] = [
    IMITATION | {"remember": False, "label": "imitation (bc) of the observation alone"},
    IMITATION | {"remember": True, "label": "imitation (bc)"},
    {"name": "td3_bc", "bc_weight": [0.4, 0.04, 0], "support_penalty": 0, "layer_norm": True},
    {"name": "imagine", "kl_weight": [0.03, 0.004], "support_penalty": 0.3},
]


@dataclass(frozen=True, eq=False)
class Candidate:
    algorithm: type[Learner]
    settings: AlgoSettings
    label: str
    """The algorithm, and the settings that tell it from the other candidates."""
    fallback: bool = False
    """Whether it only imitates the logs. It is never dropped early, and wins a tie."""

    @property
    def population_key(self) -> str:
        """Candidates that share it can be members of one population."""
        return self.algorithm.name + self.settings.model_dump_json(exclude=PER_MEMBER)


def list_candidates(
    section: Mapping[str, Any], actions: Actions, rows: int | None = None, imagines: bool = False
) -> list[Candidate]:
    """A null is the algorithm's default, and a list of numbers means "try each".

    `auto` keeps its batches within the `rows` that there are to train on, and tries `imagine`
    where there is a learned simulator.
    """
    given = {key: value for key, value in section.items() if value is not None}
    name = given.pop("name", DEFAULT_ALGORITHM)
    if name == "auto" and rows and isinstance(given.get("batch_size"), int):
        given["batch_size"] = min(given["batch_size"], rows)
    candidates = (
        _auto(given, actions, imagines) if name == "auto" else _grid(name, given, actions, set())
    )
    distinct: dict[str, Candidate] = {}
    for candidate in candidates:
        distinct.setdefault(
            candidate.algorithm.name + candidate.settings.model_dump_json(), candidate
        )
    return list(distinct.values())


def _grid(
    name: str, given: Mapping[str, Any], actions: Actions, shown: set[str]
) -> list[Candidate]:
    algorithm = find_algorithm(str(name), actions.kind == "continuous")
    lists = {k: v for k, v in given.items() if isinstance(v, list) and k != "hidden"}
    count = 1
    for key, listed in lists.items():
        if not listed or not all(type(value) in (int, float) for value in listed):
            raise ReverieError(f"algo.{key} cannot be {listed}: a list to try holds numbers only.")
        count *= len(listed)
    if count > MOST_CANDIDATES:
        raise ReverieError(
            f"The lists in algo make {count} candidates. Keep it to {MOST_CANDIDATES}."
        )
    candidates = []
    for combination in product(*lists.values()):
        values = {**given, **dict(zip(lists, combination, strict=True))}
        label = " ".join(
            [name, *(f"{k}={v}" for k, v in values.items() if k in shown or k in lists)]
        )
        candidates.append(Candidate(algorithm, settle(algorithm, actions, values), label))
    return candidates


def _auto(given: Mapping[str, Any], actions: Actions, imagines: bool) -> list[Candidate]:
    """The user's own settings override those of each recipe that has them."""
    continuous, candidates, unused = actions.kind == "continuous", [], dict(given)
    for recipe in AUTO_CONTINUOUS if continuous else AUTO_DISCRETE:
        if recipe["name"] == "imagine" and not imagines:
            continue
        own = dict(recipe)
        name, label, fallback = own.pop("name"), own.pop("label", None), own.pop("fallback", False)
        usable = applicable(find_algorithm(name, continuous), actions)
        own = {key: value for key, value in own.items() if key in usable}
        unused = {key: value for key, value in unused.items() if key not in usable}
        grid = _grid(name, own | {k: v for k, v in given.items() if k in usable}, actions, set(own))
        if label:
            grid = [replace(grid[0], label=label, fallback=fallback)]
        candidates += grid
    if unused:
        _grid("td3_bc" if continuous else "dqn", unused, actions, set())  # explains the mistake
    return candidates
