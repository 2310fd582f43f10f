"""Arrow arrays of lists and maps, made from Python's values and from NumPy's."""

import json
from collections import Counter
from collections.abc import Mapping
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from reverie.logs import limits
from reverie.runtime.errors import ReverieError

FLAT_LIST = r"^ *\[ *[-+\w.]+(,? *\n? *[-+\w.]+)* *\] *$"


def is_list(array: pa.Array) -> bool:
    return isinstance(array.type, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def is_binary(array: pa.Array) -> bool:
    return (
        pa.types.is_binary(array.type)
        or pa.types.is_large_binary(array.type)
        or pa.types.is_fixed_size_binary(array.type)
    )


def list_lengths(array: pa.Array) -> np.ndarray:
    return pc.list_value_length(array).fill_null(0).to_numpy()


def without_views(table: pa.Table) -> pa.Table:
    """Polars keeps text as string views, which Arrow can neither take from nor write as levels."""

    def plain(field: pa.Field) -> pa.Field:
        kind = field.type
        if pa.types.is_string_view(kind):
            kind = pa.large_string()
        elif pa.types.is_dictionary(kind) and pa.types.is_string_view(kind.value_type):
            kind = pa.dictionary(pa.int32(), pa.string())
        elif pa.types.is_large_list(kind):
            kind = pa.large_list(plain(kind.value_field))
        elif pa.types.is_struct(kind):
            kind = pa.struct(map(plain, kind))
        return field.with_type(kind)

    schema = pa.schema(map(plain, table.schema), table.schema.metadata)
    return table if schema == table.schema else table.cast(schema)


def parse_printed(texts: pa.Array) -> pa.Array | None:
    """The lists that the texts print, if all are flat lists of numbers."""
    if not pc.all(pc.match_substring_regex(texts, FLAT_LIST)).as_py():
        return None
    spaced = pc.replace_substring(pc.ascii_trim(texts, "[] \n"), ",", " ")
    return try_cast(pc.ascii_split_whitespace(spaced), pa.list_(pa.float64()))


def try_cast(array: pa.Array, kind: pa.DataType) -> pa.Array | None:
    """Arrow is slow to fail on every value, so the first few are tried alone."""
    try:
        array[:32].cast(kind, safe=False)
        return array.cast(kind, safe=False)
    except pa.ArrowException:
        return None


def from_python(values: list[Any], place: str, depth: int = 0) -> pa.Array:
    """An array of the values' one type, with text wherever they are of several."""
    if depth > limits.DEPTH:
        raise ReverieError(f"{place} is nested deeper than the limit of {limits.DEPTH} levels.")
    kinds = set(map(type, values)) - {type(None)}
    if kinds in ({list}, {dict}):
        absent = pa.array([value is None for value in values])
        if kinds == {list}:
            offsets = np.cumsum([0, *(len(value or ()) for value in values)], dtype=np.int32)
            items = from_python([*chain.from_iterable(filter(None, values))], place, depth + 1)
            return pa.ListArray.from_arrays(offsets, items, mask=absent)
        if fields := by_key([value or {} for value in values], place, depth):
            return pa.StructArray.from_arrays(fields.values(), list(fields), mask=absent)
        return pa.nulls(len(values))
    try:
        return pa.array(values)
    except (pa.ArrowException, OverflowError):
        texts = [v if v is None or isinstance(v, str) else json.dumps(v) for v in values]
        return pa.array(texts, pa.string())


def by_key(maps: list[dict[str, Any]], place: str, depth: int = 0) -> dict[str, pa.Array]:
    """An array for each key that any of the maps has."""
    counts = Counter(chain.from_iterable(maps))
    lone = min(len(maps), sum(count == 1 for count in counts.values()))
    if len(counts) > 2 * limits.FEATURES or lone > limits.LONE_KEYS:
        raise ReverieError(
            f"{place} is over the limit of {2 * limits.FEATURES:,} distinct keys, or "
            f"{limits.LONE_KEYS:,} that one line alone has. Log what varies as a value, not a key."
        )
    return {key: from_python([each.get(key) for each in maps], place, depth + 1) for key in counts}


def from_numpy(values: np.ndarray | Mapping[str, Any]) -> pa.Array:
    """The first axis is rows, further axes become lists, and a mapping becomes a map."""
    if isinstance(values, np.ndarray) and values.dtype.names:
        values = {name: values[name] for name in values.dtype.names}
    if isinstance(values, Mapping):
        return pa.StructArray.from_arrays([from_numpy(v) for v in values.values()], list(values))
    if values.ndim > 1:
        rows, width, *rest = values.shape
        items = from_numpy(values.reshape(rows * width, *rest))
        return pa.ListArray.from_arrays(np.arange(rows + 1, dtype=np.int32) * width, items)
    return pa.array(values.astype(values.dtype.newbyteorder("="), copy=False))
