"""The episodes of a running loop, written as the transition table."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from reverie.dataset.episodes import Episodes
from reverie.dataset.parquet import write_episodes
from reverie.dataset.spec import Spec
from reverie.envs.collection import as_episodes
from reverie.envs.rollout import Step

STEPS_HELD = 1000


class Recorder:
    """Logs the episodes that start while `on`, once they are over. `counts` can resume it."""

    def __init__(
        self, folder: Path, spec: Spec, lanes: int, counts: tuple[int, ...] = (0, 0, 0)
    ) -> None:
        self.folder, self.on, self._spec = folder, False, spec
        self._files, self.episodes, self.transitions = counts
        for stale in sorted(folder.glob("*.parquet"))[self._files :]:
            stale.unlink()
        self._steps: list[Step] = []
        self._began = np.full(lanes, -1)  # where in `_steps` each lane's logged episode starts
        self._finished: list[tuple[int, int, int]] = []  # lane, start, stop

    @property
    def counts(self) -> tuple[int, ...]:
        return self._files, self.episodes, self.transitions

    def add(self, step: Step, wanted: np.ndarray | bool = True) -> None:
        """`wanted` may leave out some of the lanes that start an episode at this step."""
        self._began[step.situation.first & wanted & self.on] = len(self._steps)
        self._steps.append(step)
        for lane in np.flatnonzero(step.closing & (self._began >= 0)).tolist():
            self._finished.append((lane, self._began[lane], len(self._steps)))
            self._began[lane] = -1
        if len(self._steps) % STEPS_HELD == 0:
            self.flush()

    @property
    def under_way(self) -> bool:
        return bool((self._began >= 0).any())

    def flush(self) -> None:
        if self._finished:
            keep = np.zeros((len(self._began), len(self._steps)), bool)
            for lane, start, stop in self._finished:
                keep[lane, start:stop] = True
            by_lane = sorted(range(len(self._finished)), key=self._finished.__getitem__)
            self.write(as_episodes(self._steps, keep, self._spec).take(np.argsort(by_lane)))
        live = self._began >= 0
        oldest = self._began[live].min(initial=len(self._steps))
        self._steps, self._finished = self._steps[oldest:], []
        self._began[live] -= oldest

    def abandon(self) -> None:
        """Leave out the episodes that are under way."""
        self._began[:] = -1
        self.flush()

    def write(self, episodes: Episodes) -> None:
        numbered = replace(episodes, ids=self.episodes + np.arange(len(episodes)))
        self._files = write_episodes(self.folder, [numbered], first=self._files)
        self.episodes += len(episodes)
        self.transitions += episodes.transitions
