"""From the `algo` section to the settings that will be tried."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import product
from typing import Any

from reverie.algos.learner import Learner
from reverie.algos.registry import applicable, find_algorithm, settle
from reverie.algos.settings import PER_MEMBER, AlgoSettings
from reverie.dataset.spec import Actions
from reverie.runtime.errors import ReverieError

DEFAULT_ALGORITHM = "dqn"
MOST_CANDIDATES = 64

# What `auto` tries. The first of each list imitates the logs, and ships unless another beats it.
AUTO_DISCRETE: list[dict[str, Any]] = [
    # Sharpened, since a clone that mixes good and poor logging policies at every step does worse
    # than they did; but not greedy, which would make something arbitrary of random logs.
    {"name": "bc", "acting": "softmax", "temperature": 0.5},
    {"name": "dqn", "bcq_threshold": 1, "support_penalty": 0, "cql_weight": 0.02},
    {"name": "dqn", "bcq_threshold": 0, "support_penalty": 0, "cql_weight": 0},
    {"name": "dqn", "bcq_threshold": 0.3, "support_penalty": [0, 1], "cql_weight": 0.02},
    {"name": "dqn", "bcq_threshold": 0.05, "support_penalty": 0, "cql_weight": 0.2},
    # Where rewards are noisy, a long horizon piles up more error than it brings foresight.
    *(
        {
            "name": "dqn",
            "gamma": gamma,
            "bcq_threshold": 0.03,
            "support_penalty": 0,
            "cql_weight": 0.01,
        }
        for gamma in (0.85, 0.6)
    ),
]
AUTO_CONTINUOUS: list[dict[str, Any]] = [
    {"name": "bc"},
    {"name": "td3_bc", "bc_weight": [0, 0.04, 0.4], "support_penalty": 0},
    {"name": "td3_bc", "bc_weight": 0.004, "support_penalty": 1},
]


@dataclass(frozen=True, eq=False)
class Candidate:
    algorithm: type[Learner]
    settings: AlgoSettings
    label: str
    """The algorithm, and the settings that tell it from the other candidates."""
    fallback: bool = False
    """Whether it ships unless another is credibly better."""

    @property
    def kin(self) -> str:
        """Candidates of one kin can be members of one population."""
        return self.algorithm.name + self.settings.model_dump_json(exclude=PER_MEMBER)


def list_candidates(
    section: Mapping[str, Any], actions: Actions, rows: int | None = None
) -> list[Candidate]:
    """A null is the algorithm's default, and a list of numbers means "try each".

    `auto` keeps its batches within the `rows` that there are to train on.
    """
    given = {key: value for key, value in section.items() if value is not None}
    name = given.pop("name", DEFAULT_ALGORITHM)
    if name == "auto" and rows and isinstance(given.get("batch_size"), int):
        given["batch_size"] = min(given["batch_size"], rows)
    candidates = _auto(given, actions) if name == "auto" else _grid(name, given, actions, set())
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


def _auto(given: Mapping[str, Any], actions: Actions) -> list[Candidate]:
    """The user's own settings override each recipe's, but for the short discounts."""
    continuous = actions.kind == "continuous"
    imitation, *learners = AUTO_CONTINUOUS if continuous else AUTO_DISCRETE
    candidates = []
    for recipe in learners:
        own = {key: value for key, value in recipe.items() if key != "name"}
        shorter = {"gamma": own["gamma"]} if "gamma" in own else {}
        candidates += _grid(recipe["name"], own | dict(given) | shorter, actions, set(own))
    algorithm = find_algorithm(imitation["name"], continuous)
    usable = applicable(algorithm, actions)
    values = {k: v for k, v in (imitation | dict(given)).items() if k in usable}
    first = _grid(algorithm.name, values, actions, set())[0]
    return [Candidate(algorithm, first.settings, "imitation (bc)", fallback=True), *candidates]
