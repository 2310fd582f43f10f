"""Arrow arrays of lists and maps, made from JSON, from Python's values and from NumPy's."""

import json
import re
from collections import Counter
from collections.abc import Mapping
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json as arrow_json

from reverie.logs import limits
from reverie.runtime.errors import ReverieError

STRING = rb'"(?:[^"\\\n]++|\\.)*+"'
NOT_BRACKETS = bytes(set(range(256)) - set(b"[]{}"))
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


def parse_json(lines: bytes) -> pa.Table | None:
    """None where Arrow cannot: the text is not JSON Lines, or a column's type changes."""
    try:
        options = arrow_json.ReadOptions(block_size=len(lines) + 1)
        table = arrow_json.read_json(pa.BufferReader(lines), options)
        if (schema := pa.schema(_undated(pa.struct(table.schema)))) != table.schema:
            table = arrow_json.read_json(
                pa.BufferReader(lines), options, arrow_json.ParseOptions(schema)
            )
        table.validate(full=True)  # Arrow can mislay the nulls at the start of a list.
    except pa.ArrowException:
        return None
    return table


def _undated(kind: pa.DataType) -> pa.DataType:
    """Arrow takes text that looks like a date for one, and then spells it differently."""
    if pa.types.is_struct(kind):
        return pa.struct([(field.name, _undated(field.type)) for field in kind])
    if pa.types.is_list(kind):
        return pa.list_(_undated(kind.value_type))
    return pa.string() if pa.types.is_timestamp(kind) else kind


def refuse_sprawl(text: bytes, keys: set[bytes], place: str) -> None:
    """Before any parser sees it. `keys` are those so far, and gain this text's."""
    counts = Counter(re.findall(rb'"([^"]*)"\s*:', text))
    keys.update(counts)
    once = min(text.count(b"\n"), sum(count == 1 for count in counts.values()))
    if len(keys) > 2 * limits.FEATURES or once > limits.LONE_KEYS:
        raise ReverieError(
            f"{place} is over the limit of {2 * limits.FEATURES:,} distinct keys, or "
            f"{limits.LONE_KEYS:,} that one line alone has. Log what varies as a value, not a key."
        )
    if _depth(text) > limits.DEPTH and _depth(re.sub(STRING, b"", text)) > limits.DEPTH:
        raise ReverieError(f"{place} is nested deeper than the limit of {limits.DEPTH} levels.")


def _depth(text: bytes) -> int:
    brackets = np.frombuffer(text.translate(None, NOT_BRACKETS), np.int8)
    return int(((brackets & 2) - 1).cumsum(dtype=np.int32).max(initial=0))  # [ and { have that bit


def parse_printed(texts: pa.Array, place: str) -> pa.Array | None:
    """The lists or maps that the texts print. None unless all are in a form that Arrow reads."""
    if pc.all(pc.match_substring_regex(texts, FLAT_LIST)).as_py():
        spaced = pc.replace_substring(pc.ascii_trim(texts, "[] \n"), ",", " ")
        if (
            lists := try_cast(pc.ascii_split_whitespace(spaced), pa.list_(pa.float64()))
        ) is not None:
            return lists
    if not pc.any(pc.match_substring_regex(texts, r'["\\]')).as_py():
        texts = pc.replace_substring(texts, "'", '"')  # Python's quotes, as pandas writes them.
    records = pc.binary_join_element_wise('{"cell":', texts.fill_null("null"), "}", "")
    lines = pc.binary_join(pa.ListArray.from_arrays([0, len(records)], records), "\n")[0]
    refuse_sprawl(text := lines.as_buffer().to_pybytes(), set(), place)
    table = parse_json(text)
    return None if table is None or len(table) != len(texts) else table["cell"].combine_chunks()


def try_cast(array: pa.Array, kind: pa.DataType) -> pa.Array | None:
    """Arrow is slow to fail on every value, so the first few are tried alone."""
    try:
        array[:32].cast(kind, safe=False)
        return array.cast(kind, safe=False)
    except pa.ArrowException:
        return None


def from_python(values: list[Any]) -> pa.Array:
    """An array of the values' one type, with text wherever they are of several."""
    kinds = {type(value) for value in values} - {type(None)}
    absent = pa.array([value is None for value in values], pa.bool_())
    if kinds == {list}:
        offsets = np.cumsum([0, *(len(value or ()) for value in values)], dtype=np.int32)
        items = from_python([item for value in values for item in value or ()])
        return pa.ListArray.from_arrays(offsets, items, mask=absent)
    if kinds == {dict}:
        keys = list(dict.fromkeys(chain.from_iterable(value or () for value in values)))
        fields = [from_python([(value or {}).get(key) for value in values]) for key in keys]
        return (
            pa.StructArray.from_arrays(fields, keys, mask=absent) if keys else pa.nulls(len(values))
        )
    try:
        return pa.array(values)
    except (pa.ArrowException, OverflowError):
        texts = [v if v is None or isinstance(v, str) else json.dumps(v) for v in values]
        return pa.array(texts, pa.string())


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
