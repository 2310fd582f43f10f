"""Which episodes a policy learnt from or was chosen on, so that it is never judged on them.

Logs come back shuffled, numbered anew, grown, or with their blanks filled in. So an episode is
known in several ways, each a hash, and where none of them settles it, that is the answer.
"""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np

from reverie.dataset.columns import in_chunks
from reverie.dataset.episodes import Episodes
from reverie.dataset.split import Part
from reverie.runtime.artifacts import Artifact, Stored
from reverie.runtime.seeding import derive

Keys = dict[str, np.ndarray]

CONTENTS = ("numbers", "outcome", "whole")
"""Of an episode: its first numeric features; its first action and reward; all of those, with its
first categories and its later actions and rewards."""
NEARLY_ALL, CHECKED = 0.99, 2000
UNKNOWN = (
    "may have learnt from any of these episodes. It records none, or they have no lasting ids to "
    "be known by: name those in logs.columns.episode"
)


def _name_the_one_key(stored: Stored) -> Stored:
    name = "named numbers" if stored.description.pop("by_id") else "numbers"
    return Stored(stored.description, {name: stored.arrays["keys"]})


PROVENANCE = Artifact("provenance", (_name_the_one_key,))


@dataclass(frozen=True, eq=False)
class Provenance:
    keys: Keys
    """Of the ids; of each of the `CONTENTS` that tells the episodes apart; and, as `checked`, of a
    sample of the ids, each with its contents."""
    reading: dict[str, Any] = field(default_factory=dict)
    """How those logs were read, as `Episodes.reading`."""
    one_step: bool = False
    limits: dict[str, float] = field(default_factory=dict)
    """Those that it was trained to keep to."""

    @classmethod
    def of(cls, logs: Episodes, limits: dict[str, float] | None = None) -> Self:
        used = np.asarray(logs.part != Part.TEST)
        found = {name: keys[used] for name, keys in _keys(logs).items()}
        keys = {name: np.unique(found[name]) for name in CONTENTS}
        keys = {name: each for name, each in keys.items() if len(each) >= NEARLY_ALL * used.sum()}
        sample = found["ids"].argsort()[:CHECKED]
        checked = np.stack([found[name][sample] for name in ("ids", *CONTENTS)])
        keys |= {"ids": np.unique(found["ids"]), "checked": checked}
        return cls(keys, logs.reading, bool(logs.lengths.max() == 1), limits or {})

    def has_seen(self, logs: Episodes) -> np.ndarray | None:
        """For each episode, given in the policy's terms. None if it cannot be known."""
        found = _keys(logs)
        found["named numbers"] = found["numbers"] + found["ids"]
        matches = {k: np.isin(found[k], self.keys[k]) for k in found.keys() & self.keys.keys()}
        named = matches.pop("ids", np.zeros(len(logs), bool))
        if "named numbers" in matches and _are_counted(logs.ids) and _recur(found["numbers"]):
            return None
        seen = np.any([np.zeros(len(logs), bool), *matches.values()], 0)
        if self._ids_hold(found, logs.ids):
            return seen | named
        if not matches:
            return None if named.any() or _are_counted(logs.ids) else seen
        # Where only some are found, the others may be here too, with their values edited.
        learnt = max(len(self.keys[name]) for name in matches)
        by_chance = 2 * (1 - NEARLY_ALL) * len(matches)
        none, every = seen.mean() <= by_chance, seen.sum() >= NEARLY_ALL * learnt
        two_ways = matches.keys() >= {"numbers", "outcome"}
        return seen if none or every or two_ways or seen.all() else None

    def _ids_hold(self, found: Keys, ids: np.ndarray) -> bool:
        """Whether an id still names the episode that it did, as a row number may not."""
        if (checked := self.keys.get("checked")) is None:
            return False
        _, theirs, ours = np.intersect1d(checked[0], found["ids"], return_indices=True)
        if not len(ours):
            return False
        then, now = checked[1:, theirs], np.stack([found[name][ours] for name in CONTENTS])
        differ, by_chance = ((then != np.roll(now, shift, 1)).mean(1) for shift in (0, 1))
        telling = (by_chance > 0.1) & (differ <= (1 - NEARLY_ALL) * by_chance)
        return bool(telling.any() or (not differ.any() and not _are_counted(ids)))

    def save(self, folder: Path) -> None:
        description = {name: value for name, value in vars(self).items() if name != "keys"}
        PROVENANCE.save(folder, description, self.keys)

    @classmethod
    def load(cls, folder: Path) -> Self | None:
        """None for a policy that was saved without one."""
        if not PROVENANCE.is_in(folder):
            return None
        description, arrays = PROVENANCE.load(folder)
        return cls(arrays, **description)


def _keys(logs: Episodes) -> Keys:
    """Categories count only in the whole, since each import may pool their rare levels anew."""
    firsts, spec = logs.observation[logs.starts], logs.spec
    numbers = firsts if spec.image else firsts[:, [f.kind != "categorical" for f in spec.features]]
    steps = _hashed(np.c_[logs.action, logs.reward])
    steps[logs.ends] = 0
    in_order = steps * _factors("step", logs.lengths.max() + 1)[logs.step_numbers()]
    return {
        "ids": np.fromiter(map(derive, logs.ids.tolist()), np.uint64, len(logs)),
        "numbers": _hashed(numbers),
        "outcome": steps[logs.starts],
        "whole": _hashed(firsts) + np.add.reduceat(in_order, logs.starts),
    }


def _hashed(table: np.ndarray) -> np.ndarray:
    """A random linear hash of each row's bits, modulo 2⁶⁴."""
    factors = _factors("provenance", table.shape[1])

    def hashed(rows: slice) -> np.ndarray:
        bits = np.nan_to_num(table[rows].astype(np.float32) + 0, nan=np.inf).view(np.uint32)
        return np.ascontiguousarray(bits, np.uint64) @ factors

    return np.array(in_chunks(hashed, len(table)))


def _factors(purpose: str, count: int) -> np.ndarray:
    return np.array([2 * derive(purpose, index) + 1 for index in range(count)], np.uint64)


def _are_counted(ids: np.ndarray) -> bool:
    """Whether they are row numbers, or the like, which every export starts again."""
    return ids.dtype.kind == "i" and ids.min() <= 1 and np.ptp(ids) == len(ids) - 1


def _recur(keys: np.ndarray) -> bool:
    return len(np.unique(keys)) < NEARLY_ALL * len(keys)
