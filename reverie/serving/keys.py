"""The columns that say whose each decision is, exactly as they came, so that output joins back."""

from collections.abc import Mapping
from contextlib import closing

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from reverie.dataset.spec import Spec
from reverie.dataset.values import name_key
from reverie.logs.formats.files import Source
from reverie.logs.formats.nested import try_cast
from reverie.logs.names import LIKE_AN_ID, role_of
from reverie.logs.reading.cells import Cells
from reverie.logs.reading.features import contents
from reverie.logs.reading.reader import cells_of
from reverie.logs.reading.stages import read_steps
from reverie.logs.reading.table import Table


def read_keys(
    sources: list[Source], table: Table, rows: np.ndarray, spec: Spec
) -> dict[str, np.ndarray]:
    """At these rows: the episode's id, or in logs that have none, whatever looks like one."""
    with closing(read_steps(sources, table.params)) as batches:
        sample = cells_of(next(batches), {}, table.params)
    names = table.roles.episode or _like_ids(sample, table, spec)
    params = table.params.model_copy(update={"categorical": tuple(names)})  # 007 then stays text
    pieces: dict[str, list[pa.Array]] = {name: [] for name in names}
    for batch in read_steps(sources, params) if names else ():
        cells = cells_of(batch, sample, params)
        for name, arrays in pieces.items():
            column = cells[name].array if name in cells else pa.nulls(len(batch))
            arrays.append(
                next(cells[name].leaves()).array if pa.types.is_nested(column.type) else column
            )
    return {name: _joined(arrays, rows, table.features.typed) for name, arrays in pieces.items()}


def _like_ids(sample: Mapping[str, Cells], table: Table, spec: Spec) -> list[str]:
    """Of the columns that the policy does not use, those called an id, or else the first that never
    repeats. Failing both, the features that are called one."""
    used = {name_key(str(feature.path[0])) for feature in spec.features}
    free = [
        name
        for name, cells in sample.items()
        if role_of(name, table.params) in (None, "episode")
        and not pa.types.is_nested(cells.array.type)
    ]
    unused = [name for name in free if name_key(name) not in used]
    named = [name for name in free if LIKE_AN_ID.fullmatch(name_key(name))]
    own = [name for name in unused if name in named]
    own = own or [name for name in unused if _names_rows(sample[name])][:1]
    return own or named


def _names_rows(cells: Cells) -> bool:
    array = cells.array
    kind = contents(cells) == "labels" or pa.types.is_integer(array.type)
    return kind and pc.count_distinct(array).as_py() == len(array)


def _joined(arrays: list[pa.Array], rows: np.ndarray, typed: bool) -> np.ndarray:
    """A CSV's ids are numbers if that changes none of their spellings."""
    kinds = {array.type for array in arrays} - {pa.null()}
    kind = kinds.pop() if len(kinds) == 1 else pa.string()
    keys = pa.concat_arrays([array.cast(kind) for array in arrays]).take(rows)
    whole = None if typed or kind != pa.string() else try_cast(keys, pa.int64())
    if whole is not None and whole.cast(kind).equals(keys):
        keys = whole
    return np.array(keys.to_pylist(), object) if keys.null_count else keys.to_numpy(False)
