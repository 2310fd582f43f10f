"""The habits of other tools, undone so that their batches read like any table."""

from dataclasses import replace
from pathlib import PurePosixPath
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from reverie.logs.formats.batch import Origin, RowBatch
from reverie.logs.formats.nested import is_list, list_lengths
from reverie.logs.names import OBSERVATION, role_of
from reverie.logs.params import LogsParams
from reverie.runtime.errors import ReverieError


def a_step_a_row(batch: RowBatch, params: LogsParams) -> RowBatch:
    """Spread out rows that hold a list of steps in each field, as RLlib's batches do."""
    lists = {name: array for name, array in batch.columns.items() if is_list(array)}
    reward = next((lists[name] for name in lists if role_of(name, params) == "reward"), None)
    if reward is None:
        return batch
    roles = {name: role_of(name, params) for name in batch.columns}
    lengths = list_lengths(reward)
    row = np.repeat(np.arange(len(batch)), lengths)

    def spread(name: str, array: pa.Array) -> pa.Array:
        if pa.types.is_struct(array.type) and array.type.num_fields:
            fields = [spread(name, child) for child in array.flatten()]
            return pa.StructArray.from_arrays(fields, array.type.names)
        if is_list(array) and (list_lengths(array) == lengths).all():
            return array.flatten()
        if is_list(array) and lengths.max() > 1 and (roles[name] or OBSERVATION.fullmatch(name)):
            place = batch.origin.place(int((list_lengths(array) != lengths).argmax()), name)
            raise ReverieError(f"{place}: this list is not as long as the row's list of rewards.")
        return array.take(row)

    columns = {name: spread(name, array) for name, array in batch.columns.items()}
    if lengths.max() > 1 and not {"episode", "terminated", "done", "start"} & {*roles.values()}:
        columns["episode_start"] = pa.array(np.diff(row, prepend=-1) > 0)
    origin = Origin(batch.origin.file, np.asarray(batch.origin.rows)[row])
    return replace(batch, columns=columns, origin=origin)


def with_presence_applied(batch: RowBatch) -> RowBatch:
    """ReAgent writes a missing feature as 0, with false beside it in a `*_presence` list."""
    columns = dict(batch.columns)
    for name, values in batch.columns.items():
        presence = columns.get(f"{name}_presence")
        if presence is None or not (is_list(values) and is_list(presence)):
            continue
        lengths = list_lengths(values)
        if (lengths == list_lengths(presence)).all():
            items = pc.if_else(presence.flatten().cast(pa.bool_()), values.flatten(), None)
            offsets = np.append(0, np.cumsum(lengths)).astype(np.int32)
            columns[name] = pa.ListArray.from_arrays(offsets, items)
            del columns[f"{name}_presence"]
    return replace(batch, columns=columns)


def with_partitions(batch: RowBatch, relative: str) -> RowBatch:
    """Spark and Hive keep a column in the names of folders, as in store=7/part-0.parquet."""
    folders = (folder.partition("=") for folder in PurePosixPath(relative).parent.parts)
    partitions = {
        name: pa.repeat(unquote(value).replace("__HIVE_DEFAULT_PARTITION__", ""), len(batch))
        for name, equals, value in folders
        if equals and name not in batch.columns
    }
    return replace(batch, columns={**batch.columns, **partitions})
