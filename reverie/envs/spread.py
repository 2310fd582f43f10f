"""One vector environment whose lanes are stepped on a cluster's workers.

The agent stays in this process and sees the batches that it would see without a cluster, so its
actions depend neither on the number of workers nor on their processors.
"""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from itertools import pairwise
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

import numpy as np
from gymnasium.vector import VectorEnv

from reverie.envs.simulator import OPTIONS, EnvParams, Simulator
from reverie.runtime.cluster import Cluster
from reverie.runtime.workers import Worker, surviving

T = TypeVar("T")

# Starting a process takes seconds, so a simulator keeps its workers from one use to the next.
_crews: WeakKeyDictionary[Simulator, list[Worker]] = WeakKeyDictionary()


def on_lanes(simulator: Simulator, lanes: int, work: Callable[[VectorEnv], T]) -> T:
    """`work` on new environments. It starts again if a worker dies, so it must keep no state."""
    cluster = simulator.cluster
    if cluster is None or simulator.native:
        with simulator.open(lanes) as envs:
            return work(envs)
    crew = _crews.setdefault(simulator, [])

    def dismiss() -> None:
        while crew:
            crew.pop().stop()

    return surviving(lambda: work(SpreadEnvs(simulator, cluster, crew, lanes)), dismiss)


def shares(lanes: int, workers: int) -> list[slice]:
    """Consecutive lanes for each worker, as evenly as they divide."""
    return [slice(*ends) for ends in pairwise(i * lanes // workers for i in range(workers + 1))]


def side_by_side(parts: Sequence[Any]) -> Any:
    """Join arrays along their lanes, or like nests of arrays."""
    first = parts[0]
    if isinstance(first, dict):
        return {key: side_by_side([part[key] for part in parts]) for key in first}
    if isinstance(first, tuple):
        fields = map(side_by_side, zip(*parts, strict=True))
        return getattr(first, "_make", tuple)(fields)
    return None if first is None else np.concatenate(parts)


class SpreadEnvs(VectorEnv):
    def __init__(
        self, simulator: Simulator, cluster: Cluster, crew: list[Worker], lanes: int
    ) -> None:
        size = min(cluster.workers, lanes)
        crew += [cluster.start(Share, simulator.params) for _ in range(size - len(crew))]
        self.num_envs, self._crew, self._shares = lanes, crew[:size], shares(lanes, size)

    def reset(self, *, seed: Any = None, options: Any = None) -> Any:
        return self._ask("reset", seed)

    def step(self, actions: np.ndarray) -> Any:
        return self._ask("step", actions)

    def _ask(self, method: str, by_lane: Any) -> tuple[Any, ...]:
        pairs = zip(self._crew, self._shares, strict=True)
        promises = [worker.ask(method, by_lane[share]) for worker, share in pairs]
        *columns, infos = zip(*(promise() for promise in promises), strict=True)
        info: dict[str, Any] = {}
        for lane, own in enumerate(own for share in infos for own in share):
            info = self._add_info(info, own, lane)
        return *map(side_by_side, columns), info


class Share:
    """One worker's lanes. It gives a list of infos, since theirs need not stack with others'."""

    def __init__(self, params: EnvParams) -> None:
        self._simulator, self._open = Simulator(params), ExitStack()

    def reset(self, seeds: Sequence[int]) -> tuple[Any, ...]:
        self._open.close()
        self._envs = self._open.enter_context(self._simulator.open(len(seeds)))
        return self._by_lane(*self._simulator.reset(self._envs, seeds))

    def step(self, actions: np.ndarray) -> tuple[Any, ...]:
        # What Ray delivers is read-only, and an environment may clip its action in place.
        return self._by_lane(*self._envs.step(actions.copy()))

    def _by_lane(self, *result: Any) -> tuple[Any, ...]:
        *columns, info = result
        return *columns, [
            {key: info[key][lane] for key in OPTIONS if key in info and info[f"_{key}"][lane]}
            for lane in range(self._envs.num_envs)
        ]
