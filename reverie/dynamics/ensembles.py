"""The three ensembles that a run uses, and the episodes that each may see."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from reverie.dataset.episodes import Episodes
from reverie.dataset.split import Part
from reverie.dynamics.fitting import can_simulate, fit_worlds, most_steps
from reverie.dynamics.params import SimulatorParams
from reverie.dynamics.storage import JUDGES, SIMULATOR, load_worlds, save_worlds
from reverie.dynamics.worlds import Worlds
from reverie.runtime.artifacts import has_artifact
from reverie.runtime.seeding import derive, generator

VALIDATION_EMPHASIS = 3
USUAL_STEPS, MOST_EFFORT = 80_000, 3


@dataclass(frozen=True, eq=False)
class Ensembles:
    """Each is read from `folder` or fitted when first needed, and is None where none applies."""

    logs: Episodes
    params: SimulatorParams
    seed: int
    folder: Path | None = None

    @cached_property
    def simulator(self) -> Worlds | None:
        """For a policy to learn in."""
        return self._provide(SIMULATOR, self.params.worlds, Part.TRAINING)

    @cached_property
    def choosers(self) -> Worlds | None:
        """To choose among candidates. Validation episodes, which are new to every candidate,
        count more; alone they are often too few to fit a world on.
        """
        return self._provide("choosers", self.params.worlds, Part.TRAINING, Part.VALIDATION)

    @cached_property
    def judges(self) -> Worlds | None:
        """For the verdict. They share no episode, weight or statistic with the other two."""
        if is_one_step(self.logs):
            return None
        return self._provide(JUDGES, self.params.judges, Part.TEST)

    def save(self, folder: Path) -> None:
        for name, worlds in ((SIMULATOR, self.simulator), (JUDGES, self.judges)):
            if worlds is not None:
                save_worlds(folder, name, worlds)

    def sample(self, part: Part) -> np.ndarray:
        """The episodes of a part that worlds are fitted on."""
        return self.logs.draw(
            part, most_steps(self.logs, self.params.updates), generator(self.seed, "worlds", part)
        )

    def _provide(self, name: str, count: int, *parts: Part) -> Worlds | None:
        if not can_simulate(self.logs):
            return None
        if self.folder is not None and has_artifact(self.folder, name):
            return load_worlds(self.folder, name)
        drawn = [*map(self.sample, parts)]
        emphasis = np.repeat([1, VALIDATION_EMPHASIS][: len(drawn)], [*map(len, drawn)])
        episodes, seed = self.logs.take(np.concatenate(drawn)), derive(self.seed, name)
        chances, kinds = emphasis / emphasis.sum(), 1 if name == SIMULATOR else 2
        size = effort(episodes.transitions) if name == JUDGES else 1
        return fit_worlds(episodes, count, self.params.updates, seed, name, chances, kinds, size)


def effort(steps: int) -> float:
    """How many times the usual work a verdict on so many steps deserves."""
    return float(np.clip(steps / USUAL_STEPS, 1, MOST_EFFORT))


def is_one_step(logs: Episodes) -> bool:
    return bool(logs.lengths.max() == 1)
