"""A peer's network of stacked frames, behind the `decide` that the suite calls on a policy."""

import numpy as np
import torch

from benchmarks.frames import coded
from reverie.dataset.rows import RowReader
from reverie.dataset.spec import Spec

FRAMES = 4


def as_numbers(spec: Spec, observations: np.ndarray) -> np.ndarray:
    """Categories are one-hot, and a missing number is 0."""
    columns = [
        column[:, None] == np.arange(len(feature.levels)) if feature.levels else column[:, None]
        for feature, column in zip(spec.features, observations.T, strict=True)
    ]
    return np.nan_to_num(np.hstack(columns, dtype=np.float32))


class Stacking:
    """An episode's memory is its last frames, and its last action."""

    def __init__(self, network, spec: Spec) -> None:
        self.spec, self._network, self._read = spec, network, RowReader(spec)

    def decide(self, observations, memories, rewards, legal=None) -> tuple[list, None, list]:
        """It knows nothing of legal actions. A business takes its fallback for an illegal one."""
        actions = self.spec.actions
        seen = as_numbers(self.spec, np.stack([*map(self._read, observations)]))
        blank = np.zeros((FRAMES, seen.shape[1] + actions.size)), np.zeros(actions.size)
        known = (each or blank for each in memories or [None] * len(seen))
        frames, before = map(np.stack, zip(*known, strict=True))
        frames = np.hstack([frames[:, 1:], np.hstack([seen, before])[:, None]], dtype=np.float32)
        chosen = self._network(torch.from_numpy(frames).flatten(1)).detach().numpy()
        taken = coded(chosen, 0 if actions.kind == "continuous" else actions.size)
        return [*map(actions.label, chosen)], None, [*zip(frames, taken, strict=True)]
