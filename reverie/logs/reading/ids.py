"""The ids of episodes and of policies, as codes."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from reverie.dataset.columns import Column
from reverie.logs.formats.nested import is_binary, try_cast
from reverie.logs.reading.cells import Cells


class Ids:
    """Names that may be as many as the rows, so that Arrow tidies them and Python never does."""

    def __init__(self) -> None:
        self._distinct: list[pa.Array] = []
        self._codes = Column()
        self._count = 0

    def add(self, cells: Cells) -> None:
        if pa.types.is_nested(cells.array.type):
            cells = next(cells.leaves(), cells)
        array = cells.array
        if is_binary(array):
            distinct, codes = cells.distinct(lambda name: name and name.hex())
            array = pa.array(distinct, pa.string()).take(codes)
        if pa.types.is_floating(array.type) and _are_whole(cells.numbers()):
            array = array.cast(pa.int64(), safe=False)
        encoded = array.cast(pa.string()).dictionary_encode(null_encoding="encode")
        self._codes.append(encoded.indices.to_numpy().astype(np.int64) + self._count)
        self._distinct.append(encoded.dictionary)
        self._count += len(encoded.dictionary)

    def finish(self) -> tuple[np.ndarray, np.ndarray]:
        """The names in order of appearance, and each row's index among them: -1 if it has none."""
        names = pc.utf8_trim_whitespace(pa.concat_arrays(self._distinct))
        names = pc.replace_substring_regex(names, r"^(-?\d+)(\.0+|,00?)$", r"\1")
        absent = pc.is_in(names, pa.array(["", "nan", "NaN", "null", "NULL", "None", "#N/A"]))
        encoded = pc.if_else(absent, None, names).dictionary_encode()
        codes = encoded.indices.fill_null(-1).to_numpy()[self._codes.finish()]
        names = encoded.dictionary
        whole = try_cast(names, pa.int64())
        if whole is not None and whole.cast(pa.string()).equals(names):
            names = whole
        return names.to_numpy(zero_copy_only=False), codes


def _are_whole(numbers: np.ndarray) -> bool:
    return not ((numbers % 1 > 0) | (abs(numbers) >= 2**63)).any()


def combined(columns: list[np.ndarray]) -> np.ndarray:
    """One code for each combination of these columns' codes, in order of appearance."""
    codes, *others = columns
    for other in others:
        pairs = codes.astype(np.int64) * (other.max() + 2) + other + 1
        codes = pa.array(pairs).dictionary_encode().indices.to_numpy()
    return codes


def joined(keys: list[Ids]) -> tuple[np.ndarray, np.ndarray]:
    """As `Ids.finish`, for a key of any number of columns."""
    names, parts = zip(*(key.finish() for key in keys), strict=True)
    codes = combined([*parts])
    if len(keys) == 1 or np.min(parts) < 0:
        return names[0], np.min(parts, 0)
    firsts = np.unique(codes, return_index=True)[1]
    columns = (
        pa.array(n[part[firsts]]).cast(pa.string()) for n, part in zip(names, parts, strict=True)
    )
    return pc.binary_join_element_wise(*columns, "|").to_numpy(zero_copy_only=False), codes
