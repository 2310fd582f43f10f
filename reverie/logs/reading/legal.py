"""The actions allowed at each step, logged as masks or as lists of labels."""

import re
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from reverie.dataset.columns import Column
from reverie.dataset.spec import Label
from reverie.dataset.values import FLAGS, MISSING, to_label, to_number, unpack
from reverie.logs.formats.nested import is_list
from reverie.logs.reading.cells import Cells

SEPARATOR = "\x1f"
UNKNOWN = 0
"""The code of a row that does not say, where every action is taken to be legal."""

Entry = tuple[Label | None, ...]


class LegalLog:
    """Rows repeat a few lists, so each row holds only the code of its list."""

    def __init__(self, fallback: Label | None) -> None:
        self.fallback = None if fallback is None else to_label(fallback) or fallback
        """Given where the column is a flag: the one action that is legal where it is false."""
        self._known: dict[Entry | None, int] = {None: UNKNOWN}
        self._columns: dict[str, Column] = {}
        self._called_mask = False

    def add(self, role: str, cells: Cells) -> None:
        self._called_mask |= "mask" in cells.name.lower()
        if is_list(cells.array):
            joined = pc.binary_join(cells.array.cast(pa.list_(pa.string())), SEPARATOR)
            cells = replace(cells, array=pc.binary_join_element_wise(joined, "", SEPARATOR))
        entries, index = cells.distinct(_entry)
        codes = [self._known.setdefault(entry, len(self._known)) for entry in entries]
        self._columns.setdefault(role, Column()).append(np.array(codes, np.int32)[index])

    def finish(self) -> dict[str, np.ndarray]:
        """Each row's code, for the roles `legal` and `next_legal` where they are present."""
        return {role: column.finish() for role, column in self._columns.items()}

    def mask_width(self, numbered: bool = True) -> int | None:
        """None for lists of labels. [0, 1] could be either: it is labels if `numbered`."""
        entries = [entry for entry in self._known if entry]
        widths = {len(entry) for entry in entries}
        if (
            len(widths) != 1
            or self.is_flag
            or any(item not in (0, 1) for entry in entries for item in entry)
        ):
            return None
        repeats = any(len(set(entry)) < len(entry) for entry in entries)
        flags = isinstance(entries[0][0], bool)
        return widths.pop() if self._called_mask or repeats or flags or not numbered else None

    @property
    def is_flag(self) -> bool:
        """Whether each row holds just a true or a false, which may also be one label."""
        return all(_truth(entry) is not None for entry in self._known if entry is not None)

    def withheld(self) -> np.ndarray:
        """bool [codes]: whether the flag is false."""
        return np.array([entry is not None and _truth(entry) is False for entry in self._known])

    def labels(self) -> set[Label]:
        if self.fallback is not None:
            return {self.fallback}
        return {item for entry in self._known for item in entry or () if item is not None}

    def allows_nothing(self) -> np.ndarray:
        """bool [codes]."""
        mask = self.mask_width() is not None
        return np.array([e is not None and not (any(e) if mask else e) for e in self._known])

    def masks(self, labels: list[Label], are_masks: bool) -> np.ndarray:
        """bool [codes, actions]. An empty list only marks an end, so it forbids nothing."""
        masks = np.ones((len(self._known), len(labels)), bool)
        if self.fallback is not None and self.is_flag:
            masks[self.withheld()] = [str(label) == str(self.fallback) for label in labels]
            return masks
        for entry, code in self._known.items():
            if entry and are_masks and any(entry):
                masks[code] = entry
            elif entry and not are_masks:
                allowed = set(entry)
                masks[code] = [label in allowed for label in labels]
        return masks


def _truth(entry: Entry) -> bool | None:
    word = str(entry[0]).lower() if len(entry) == 1 else ""
    return bool(to_number(word)) if word in ("0", "1", *FLAGS) else None


def _entry(value: object) -> Entry | None:
    text = "" if value is None else str(value)
    if SEPARATOR in text:
        items = text.split(SEPARATOR)
    elif text.strip().lower() in MISSING:
        return None
    elif text.strip().startswith(("[", "(", "{", "array(")):
        items = unpack(text)
        if isinstance(items, dict):
            items = [label for label, allowed in items.items() if allowed]
        elif not isinstance(items, list):
            items = [items]
    else:
        items = re.split(r"[|;,]|(?<=\d) +(?=\d)", text)
    return tuple(to_label(item) for item in items if item != "")
