"""The habits of other tools, undone so that their batches read like any table."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import PurePosixPath
from typing import Any
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from reverie.logs.formats.batch import Origin, RowBatch
from reverie.logs.formats.nested import from_numpy, is_list, list_lengths, try_cast
from reverie.logs.names import OBSERVATION, role_of
from reverie.logs.params import LogsParams
from reverie.runtime.errors import ReverieError


def refuse_unknown_scale(stated: Mapping[str, Any], params: LogsParams) -> None:
    """Only for logs to learn from: a policy reads new logs in the units that it learnt in."""
    if stated.get("may_be_scaled"):
        raise ReverieError(
            f"{params.path}, column actions: by default RLlib logs continuous actions scaled to -1 "
            "and 1, not as the environment got them. Set logs.normalize_actions: true, with the "
            "environment's bounds in logs.action_low and logs.action_high; or false, if they were "
            "recorded unscaled."
        )
    if params.normalize_actions and not stated.get("stretched"):
        raise ReverieError(
            f"logs.normalize_actions is for RLlib's logs, and {params.path} lacks their columns "
            "eps_id and actions. Leave it out, and log actions in the environment's units."
        )


def undone(batch: RowBatch, params: LogsParams) -> RowBatch:
    if {"mdp_id", "sequence_number"} <= batch.columns.keys():
        batch = _from_reagent(batch, params)
    batch = _with_presence_applied(_a_step_a_row(batch, params))
    if batch.columns.keys() & {"eps_id", "action_dist_inputs", "policy_batches"}:
        batch = _from_rllib(batch, params)
    return batch


def _from_reagent(batch: RowBatch, params: LogsParams) -> RowBatch:
    """Its timeline marks a true end by an empty `next_action`. Other episodes were cut short."""
    columns = batch.columns
    if (following := columns.get("next_action")) is None:
        return batch
    dense = {"not_terminal", "step", "time_diff"} <= columns.keys()
    if is_list(columns.get("reward", pa.nulls(0))) or (dense and any(_floats(columns["step"]) > 1)):
        raise ReverieError(
            f"{batch.origin.file} is ReAgent's multi-step timeline, in which each reward counts in "
            "several rows. Give the table that it was made from, or one made without multi_steps."
        )
    if "action" not in columns or {"terminated", "done"} & {role_of(x, params) for x in columns}:
        return batch
    actions = columns["action"].to_pylist()
    empty: list[object] = [None, "", [], "{}", "[]"]
    if pa.types.is_struct(following.type):
        empty.append(dict.fromkeys(following.type.names))
    elif pa.types.is_integer(following.type):  # Numbered, it is the number after the last action.
        empty += [x for x in following.unique().to_pylist() if {x, str(x)}.isdisjoint(actions)]
    goes_on = pa.array([x not in empty for x in following.to_pylist()])
    return replace(batch, columns={**columns, "not_terminal": goes_on})


def _from_rllib(batch: RowBatch, params: LogsParams) -> RowBatch:
    """It logs an action as the network gave it, and only then clips and stretches it."""
    columns = dict(batch.columns)
    agents = (columns[name] for name in ("agent_index", "agent_id") if name in columns)
    if "policy_batches" in columns or any(len(agent.unique()) > 1 for agent in agents):
        raise ReverieError(
            f"{batch.origin.file} holds RLlib's multi-agent logs, which Reverie does not read. "
            "Save one agent's steps as a table."
        )
    if "actions" not in columns or not len(batch) or params.normalize_actions is False:
        return batch
    action = columns["actions"]
    values = _floats(action)
    if params.normalize_actions is None:
        by_a_network = "action_dist_inputs" in columns or (np.abs(values) <= 1).all()
        scaled = by_a_network and (values % 1 > 0).any()
        return replace(batch, stated={**batch.stated, "may_be_scaled": scaled})
    low, high = np.array([params.action_low, params.action_high])
    width, rest = divmod(len(values), len(batch))
    if rest or not width or pa.types.is_struct(action.type) or len(low) not in (1, width):
        raise ReverieError(
            f"{batch.origin.file}, column actions: logs.normalize_actions needs a number, or a "
            "list with one for each of logs.action_low."
        )
    amounts = low + (values.reshape(len(batch), -1).clip(-1, 1) + 1) / 2 * (high - low)
    columns["actions"] = from_numpy(amounts if is_list(action) else amounts[:, 0])
    # These are densities of the action before it was clipped.
    columns |= dict.fromkeys(columns.keys() & {"action_prob", "action_logp"}, pa.nulls(len(batch)))
    return replace(batch, columns=columns, stated={**batch.stated, "stretched": True})


def _floats(array: pa.Array) -> np.ndarray:
    """Every number in the array, however it is nested."""
    if pa.types.is_struct(array.type):
        return np.concatenate([*map(_floats, array.flatten())])
    if is_list(array):
        return _floats(array.flatten())
    numbers = try_cast(array, pa.float64())
    return np.zeros(0) if numbers is None else numbers.to_numpy(zero_copy_only=False)


def _a_step_a_row(batch: RowBatch, params: LogsParams) -> RowBatch:
    """Spread out rows that hold a list of steps in each field, as RLlib's batches do."""
    lists = {name: array for name, array in batch.columns.items() if is_list(array)}
    reward = next((lists[name] for name in lists if role_of(name, params) == "reward"), None)
    if reward is None:
        return batch
    roles = {name: role_of(name, params) for name in batch.columns}
    lengths = list_lengths(reward)
    row = np.repeat(np.arange(len(batch)), lengths)
    actions = [array for name, array in batch.columns.items() if roles[name] == "action"]
    if lengths.max() > 1 and actions and not any(pa.types.is_nested(x.type) for x in actions):
        place = batch.origin.place(lengths.argmax(), next(n for n in lists if lists[n] is reward))
        raise ReverieError(
            f"{place}: one action has a list of rewards. Give each a column of its own, and set "
            "logs.columns.reward to arithmetic over those."
        )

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


def _with_presence_applied(batch: RowBatch) -> RowBatch:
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


def with_categories(batch: RowBatch, schema: pa.Schema) -> RowBatch:
    """Parquet stores a pandas category of numbers as plain numbers, and says so on the side."""
    described = (schema.pandas_metadata or {}).get("columns", ())
    names = {x["field_name"] for x in described if x["pandas_type"] == "categorical"}
    categories = {
        name: batch.columns[name].dictionary_encode() for name in names & {*batch.columns}
    }
    return replace(batch, columns={**batch.columns, **categories})


def with_partitions(batch: RowBatch, relative: str) -> RowBatch:
    """Spark and Hive keep a column in the names of folders, as in store=7/part-0.parquet."""
    folders = (folder.partition("=") for folder in PurePosixPath(relative).parent.parts)
    partitions = {
        name: pa.repeat(unquote(value).replace("__HIVE_DEFAULT_PARTITION__", ""), len(batch))
        for name, equals, value in folders
        if equals and name not in batch.columns
    }
    return replace(batch, columns={**batch.columns, **partitions})
