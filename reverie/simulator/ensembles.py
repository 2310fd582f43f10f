"""The three ensembles that a run uses, and the episodes that each may see."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TypeVar

import numpy as np
import torch

from reverie.dataset.episodes import Episodes
from reverie.dataset.split import Part
from reverie.nets.cores import in_turn, side_by_side
from reverie.nets.device import CPU, one_thread
from reverie.runtime.cluster import Cluster
from reverie.runtime.seeding import derive, generator
from reverie.simulator.fitting import can_simulate, fit_worlds, most_steps, thrift
from reverie.simulator.params import SimulatorParams
from reverie.simulator.storage import JUDGES, SIMULATOR, load_worlds, save_worlds, worlds_format
from reverie.simulator.worlds import Worlds

T = TypeVar("T")

CHOOSERS = "choosers"
PARTS = {
    SIMULATOR: [Part.TRAINING],
    CHOOSERS: [Part.TRAINING, Part.VALIDATION],
    JUDGES: [Part.TEST],
}
VALIDATION_EMPHASIS, USUAL_UPDATES = 3, 1000
FEWEST_UPDATES = 100
"""Worlds with fewer have not learnt what actions do, and all of them agree on a wrong gain."""


@dataclass(frozen=True, eq=False)
class Ensembles:
    """Each is read from `folder` or fitted when first needed, and is None where none applies."""

    logs: Episodes
    params: SimulatorParams
    seed: int
    folder: Path | None = None
    judges_seed: int = 0
    """Apart from the run's, so that two runs on the same logs are evaluated with the same luck."""
    device: torch.device = CPU
    """Where they are fitted and played. They are kept on the CPU."""
    _found: dict[str, Worlds] = field(default_factory=dict, init=False)

    @property
    def simulator(self) -> Worlds | None:
        """For a policy to learn in."""
        return self._provide(SIMULATOR)

    @property
    def choosers(self) -> Worlds | None:
        """To choose among candidates. Validation episodes, which are new to every candidate,
        count more; alone they are often too few to fit a world on.
        """
        return self._provide(CHOOSERS)

    @property
    def judges(self) -> Worlds | None:
        """For the verdict. They share no episode, weight or statistic with the other two."""
        return self._provide(JUDGES)

    @property
    def diligence(self) -> float:
        """Below 1, this is only a trial run: its estimates are hurried too, and prove nothing."""
        return min(1.0, self.params.updates / FEWEST_UPDATES)

    def fit_beside(self, work: Callable[[], T], *names: str, cluster: Cluster | None = None) -> T:
        """Do some other work while the named ensembles are fitted. Name the largest first."""
        wanted = [*filter(self._applies, names)]
        works = [work, *map(self._fitting, wanted)]
        result, *fitted = side_by_side(works, cluster) if self.device == CPU else in_turn(works)
        self._found.update(zip(wanted, fitted, strict=True))
        return result

    def save(self, folder: Path) -> None:
        for name, worlds in ((SIMULATOR, self.simulator), (JUDGES, self.judges)):
            if worlds is not None:
                save_worlds(folder, name, worlds)

    def sample(self, part: Part) -> np.ndarray:
        """The episodes of a part that worlds are fitted on."""
        steps = most_steps(
            int(self.logs.lengths[self.logs.members(part)].sum()), self.params.updates
        )
        return self.logs.draw(part, steps, generator(self._seed(part), "worlds", part))

    @property
    def _updates(self) -> int:
        share, asked = thrift(self.logs), self.params.updates
        return asked if share == 1 else min(asked, round(share * USUAL_UPDATES))

    def _seed(self, part: Part) -> int:
        return self.judges_seed if part == Part.TEST else self.seed

    def _applies(self, name: str) -> bool:
        return can_simulate(self.logs) and not (name == JUDGES and is_one_step(self.logs))

    def _provide(self, name: str) -> Worlds | None:
        if self._applies(name) and name not in self._found:
            if self.folder is not None and worlds_format(name).is_in(self.folder):
                self._found[name] = load_worlds(self.folder, name)
            else:
                with one_thread():
                    self._found[name] = self._fitting(name)()
        return self._found.get(name)

    def _fitting(self, name: str) -> Callable[[], Worlds]:
        drawn = [*map(self.sample, PARTS[name])]
        emphasis = np.repeat([1, VALIDATION_EMPHASIS][: len(drawn)], [*map(len, drawn)])
        episodes = self.logs.take(np.concatenate(drawn))
        return partial(
            fit_worlds,
            episodes,
            count=self.params.judges if name == JUDGES else self.params.worlds,
            updates=self._updates,
            seed=derive(self._seed(PARTS[name][0]), name),
            label=name,
            emphasis=emphasis,
            bootstrap=name == JUDGES,
            device=self.device,
        )


def is_one_step(logs: Episodes) -> bool:
    return bool(logs.lengths.max() == 1)
