"""The habits of other tools, undone so that their batches read like any table."""

import json
from dataclasses import replace
from pathlib import PurePosixPath
from typing import Any
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from reverie.logs.batch import Batch, Origin
from reverie.logs.files import Source
from reverie.logs.names import OBSERVATION, role_of
from reverie.logs.nested import is_list, list_lengths
from reverie.logs.params import LogsParams
from reverie.runtime.errors import ReverieError


def a_step_a_row(batch: Batch, params: LogsParams) -> Batch:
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


def with_presence_applied(batch: Batch) -> Batch:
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


def with_partitions(batch: Batch, relative: str) -> Batch:
    """Spark and Hive keep a column in the names of folders, as in store=7/part-0.parquet."""
    folders = (folder.partition("=") for folder in PurePosixPath(relative).parent.parts)
    partitions = {
        name: pa.repeat(unquote(value).replace("__HIVE_DEFAULT_PARTITION__", ""), len(batch))
        for name, equals, value in folders
        if equals and name not in batch.columns
    }
    return replace(batch, columns={**batch.columns, **partitions})


def minari_folder(source: Source, names: list[str]) -> str | None:
    """The episode's number, if this is one of the files that Minari keeps a folder each for."""
    folder = PurePosixPath(source.member or source.path.absolute().as_posix()).parent.name
    fits = {"observations", "actions", "rewards", "terminations", "truncations"} <= set(names)
    return folder if fits and folder.isdigit() else None


def minari_table(table: pa.Table, episode: str) -> pa.Table:
    """Minari pads the closing row with an action, a reward and flags. Make them empty."""
    padded = pa.array(np.arange(len(table)), mask=np.arange(len(table)) == len(table) - 1)
    columns = {
        name: table[name] if name == "observations" else table[name].take(padded)
        for name in table.column_names
    }
    return pa.table({"episode": pa.repeat(episode, len(table)), **columns})


def minari_settings(source: Source, levels_up: int = 0) -> dict[str, Any]:
    """What a Minari dataset's metadata.json says of its actions, if it can be read."""
    try:
        metadata = json.loads((source.path.parents[levels_up] / "metadata.json").read_bytes())
        space = json.loads(metadata["action_space"])
        if space["type"] != "Box":
            return {"actions": "discrete"}
        low, high = (np.ravel(space[bound]).astype(float) for bound in ("low", "high"))
    except (OSError, ValueError, LookupError, TypeError):
        return {}
    if not np.isfinite([low, high]).all():
        return {"actions": "continuous"}
    return {"actions": "continuous", "action_low": tuple(low), "action_high": tuple(high)}
