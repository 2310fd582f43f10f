"""A loaded table's columns in the types that they mean, whether they came as text or not."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from reverie.dataset.values import MISSING
from reverie.logs.formats.batch import Origin
from reverie.logs.formats.nested import try_cast
from reverie.logs.limits import FEW_NUMBERS
from reverie.logs.names import LIKE_AN_ID, fits
from reverie.logs.params import LogsParams
from reverie.logs.reading.cells import Cells
from reverie.logs.reading.features import contents
from reverie.logs.reading.times import OFFSET, Times
from reverie.runtime.errors import ReverieError


def keys_among(params: LogsParams) -> tuple[str, ...]:
    """The columns whose values are names, even where they look like numbers."""
    episode = np.ravel(params.columns.episode or ()).tolist()
    tables = params.tables.values()
    kinds = filter(None, (table.by for table in tables))
    return (*episode, *(name for table in tables for name in table.key), *kinds)


def joined(pieces: list[pa.Array]) -> pa.ChunkedArray:
    """Blocks of one column, in a type that holds them all."""
    tables = [pa.table({"column": piece}) for piece in pieces or [pa.nulls(0)]]
    try:
        return pa.concat_tables(tables, promote_options="permissive")["column"]
    except pa.ArrowException:
        return pa.chunked_array([piece.cast(pa.string()) for piece in pieces])


def cleaned(table: pa.Table, name: str, params: LogsParams) -> pa.Table:
    stated, origin = table.schema.metadata or {}, Origin(name, range(1, len(table) + 1))
    decimal = stated.get(b"decimal", b"").decode() or params.decimal
    if len({each.casefold() for each in table.column_names}) < table.num_columns:
        raise ReverieError(f"{name} has two columns of one name. Rename one.")
    columns = {}
    for column, values in zip(table.column_names, table.columns, strict=True):
        if not (pa.types.is_integer(values.type) or pa.types.is_timestamp(values.type)):
            cells = Cells.of((column,), values.combine_chunks(), origin, decimal)
            values = _cleaned(cells, name, params, b"untyped" in stated)
        columns[column] = values
    return pa.table(columns)


def is_banded(values: pa.ChunkedArray) -> bool:
    """Whether text holds a few values such as 1, 2 and 3+. Those are levels, not faults."""
    if values.type not in (pa.string(), pa.large_string()):
        return False
    levels = pc.unique(values).drop_null()
    if len(levels) > FEW_NUMBERS or try_cast(levels, pa.float64()) is not None:
        return False
    return bool(pc.any(pc.match_substring_regex(levels, r"^\d+$")).as_py())


def _cleaned(cells: Cells, table: str, params: LogsParams, untyped: bool) -> pa.Array:
    array, names = cells.array, (cells.name, f"{table}.{cells.name}")
    if pa.types.is_null(array.type):
        return array.cast(pa.float64())
    if pa.types.is_floating(array.type):
        return pc.if_else(pc.is_nan(array), None, array)
    if pa.types.is_duration(array.type):
        return pa.array(cells.numbers(), from_pandas=True)
    if not cells.is_text or any(fits(params.ignore, name) for name in names):
        return array
    if fits(keys_among(params), cells.name) or LIKE_AN_ID.fullmatch(cells.name.lower()):
        return _key(array, untyped)
    timed = {x for each in params.tables.values() for x in (each.time, each.starts, each.ends)}
    is_time, holds = cells.name in {*timed, params.columns.time}, contents(cells)
    labelled = (*params.categorical, *(params.columns.action or ()))
    is_label = any(fits(labelled, name) for name in names)
    if holds is None:
        return pa.nulls(len(array), pa.float64())
    if holds == "dates" or (is_time and holds == "labels"):
        try:
            return _times(cells, params)
        except ReverieError:
            if is_time:
                raise
    elif holds == "numbers" and not (is_label or cells.any_match(r"^0\d+$")):
        try:
            remedy = f"Correct it, or list {names[1]} in logs.categorical or logs.ignore."
            return pa.array(cells.numbers(remedy=remedy), from_pandas=True)
        except ReverieError:
            if pc.count_distinct(array).as_py() > FEW_NUMBERS:  # or else bands, such as 1, 2, 3+
                raise
    return _blanked(array, {""} if is_label else MISSING)


def _blanked(texts: pa.Array, blanks: frozenset[str] | set[str]) -> pa.Array:
    texts = pc.utf8_trim_whitespace(texts)
    return pc.if_else(pc.is_in(pc.utf8_lower(texts), pa.array(sorted(blanks))), None, texts)


def _key(texts: pa.Array, untyped: bool) -> pa.Array:
    """pandas writes 7 as 7.0 in a column that has blanks."""
    texts = _blanked(texts, {"", "null", "nan", "\\n"})
    if not untyped:
        return texts
    if pc.any(pc.ends_with(texts, ".0")).as_py():
        texts = pc.replace_substring_regex(texts, r"^(-?\d+)\.0$", r"\1")
    whole = try_cast(texts, pa.int64())
    return whole if whole is not None and whole.cast(pa.string()).equals(texts) else texts


def _times(cells: Cells, params: LogsParams) -> pa.Array:
    """With a zone only if the text names one."""
    texts = _blanked(cells.array, MISSING)
    for zone in () if params.date_format else (None, "UTC"):
        if (stamps := try_cast(texts, pa.timestamp("us", zone))) is not None:
            return stamps
    never = pc.match_substring(texts, "9999-12-31")
    zoned = cells.any_match(OFFSET) or cells.any_match(r":\d\d [A-Z]{3,5}\b")
    changes = {"time_unit": "day"} | ({} if zoned else {"timezone": None})
    times = Times(params.model_copy(update=changes))
    times.add(Cells(cells.path, pc.if_else(never, None, texts), cells.origin, None))
    microseconds = pa.array((times.finish() * 1e6).round(), from_pandas=True)
    return microseconds.cast(pa.int64(), safe=False).cast(pa.timestamp("us", "UTC" * zoned or None))
