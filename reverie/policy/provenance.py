"""Which episodes a policy learnt from or was chosen on, so that it is never judged on them."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np

from reverie.dataset.columns import in_chunks
from reverie.dataset.episodes import Episodes
from reverie.dataset.spec import Spec
from reverie.dataset.split import Part
from reverie.runtime.artifacts import Artifact
from reverie.runtime.seeding import derive

PROVENANCE = Artifact("provenance")
DISTINCT = 0.99


@dataclass(frozen=True, eq=False)
class Provenance:
    """An episode is known by a hash of its first observation, which holds though the episode grows
    or is numbered anew. Where first observations recur, its id is in the hash too."""

    keys: np.ndarray
    by_id: bool
    reading: dict[str, Any] = field(default_factory=dict)
    """How those logs were read, as `Episodes.reading`."""
    one_step: bool = False
    limits: dict[str, float] = field(default_factory=dict)
    """Those that it was trained to keep to."""

    @classmethod
    def of(cls, logs: Episodes, limits: dict[str, float] | None = None) -> Self:
        used = logs.part != Part.TEST
        firsts = _lasting(logs.observation[logs.starts[used]], logs.spec)
        keys = np.unique(_keys(firsts, None))
        if by_id := len(keys) < DISTINCT * len(firsts):
            keys = np.unique(_keys(firsts, logs.ids[used]))
        return cls(keys, by_id, logs.reading, bool(logs.lengths.max() == 1), limits or {})

    def has_seen(self, firsts: np.ndarray, ids: np.ndarray, spec: Spec) -> np.ndarray:
        """For each episode, given its first observation in the policy's terms."""
        return np.isin(_keys(_lasting(firsts, spec), ids if self.by_id else None), self.keys)

    def save(self, folder: Path) -> None:
        description = {name: value for name, value in vars(self).items() if name != "keys"}
        PROVENANCE.save(folder, description, {"keys": self.keys})

    @classmethod
    def load(cls, folder: Path) -> Self | None:
        """None for a policy that was saved without one."""
        if not PROVENANCE.is_in(folder):
            return None
        description, arrays = PROVENANCE.load(folder)
        return cls(arrays["keys"], **description)


def _lasting(firsts: np.ndarray, spec: Spec) -> np.ndarray:
    """Without the categories, whose rare levels each import may pool differently."""
    return firsts if spec.image else firsts[:, [f.kind != "categorical" for f in spec.features]]


def _keys(firsts: np.ndarray, ids: np.ndarray | None) -> np.ndarray:
    """A random linear hash of the values' bits, modulo 2⁶⁴."""
    factors = np.array([2 * derive("provenance", i) + 1 for i in range(firsts.shape[1])], np.uint64)

    def hashed(rows: slice) -> np.ndarray:
        bits = np.nan_to_num(firsts[rows].astype(np.float32) + 0, nan=np.inf).view(np.uint32)
        keys = bits.astype(np.uint64) @ factors
        if ids is None:
            return keys
        return keys + np.array([derive(name) for name in ids[rows].tolist()], np.uint64)

    return in_chunks(hashed, len(firsts))
