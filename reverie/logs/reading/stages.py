"""A row that holds several decisions, as in a sequential trial, spread into a step for each."""

from collections.abc import Generator
from contextlib import closing
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from reverie.logs.formats import read_batches
from reverie.logs.formats.batch import RowBatch
from reverie.logs.formats.files import Source
from reverie.logs.names import named
from reverie.logs.params import LogsParams
from reverie.runtime.errors import ReverieError

ROW, STAGE, ACTION = "(row)", "(stage)", "(action)"
"""The columns that are added."""
OF_THE_ROW = ("episode", "time", "observation", "reward", "policy_id", "cluster", "weight")
"""The other roles describe one step, so a row of several cannot have them."""


def with_stage_roles(params: LogsParams) -> LogsParams:
    if not params.stages:
        return params
    given = params.columns
    columns = {role: x for role, x in given if role in OF_THE_ROW}
    columns |= {"episode": given.episode or ROW, "step": STAGE, "action": (ACTION,)}
    if given.observation is None:
        columns["observation"] = tuple(x for stage in params.stages for x in stage.observation)
    for role, value in given:
        if role not in columns:
            columns[role] = () if role == "next_observation" else ""
        if role not in OF_THE_ROW and value and value != columns[role]:
            raise ReverieError(f"logs.columns.{role} cannot go with logs.stages. Leave it out.")
    update = {"columns": given.model_copy(update=columns), "ends": params.ends or "terminal"}
    return params.model_copy(update=update)


def read_steps(sources: list[Source], params: LogsParams) -> Generator[RowBatch]:
    """As `read_batches`, with a row for each stage."""
    count = 0
    with closing(read_batches(sources, params)) as batches:
        for batch in batches:
            yield _spread(batch, count, params) if params.stages else batch
            count += len(batch)


def _spread(batch: RowBatch, first: int, params: LogsParams) -> RowBatch:
    """A column is blank until its stage. An episode stops at an action that is still to come."""

    def found(*patterns: str) -> list[str]:
        return named("stages", patterns, batch.columns, batch.origin.file)

    actions = [batch.columns[found(stage.action)[0]] for stage in params.stages]
    if len({each.type for each in actions}) > 1:
        actions = [each.cast(pa.string()) for each in actions]
    taken = np.column_stack([each.is_valid() for each in actions])
    later = np.maximum.accumulate(taken[:, ::-1], axis=1)[:, ::-1]
    reached = np.c_[np.ones(len(batch), bool), later[:, :-1]] | (params.empty_action is not None)
    row, stage = np.nonzero(reached)
    steps = batch.take(row)
    columns = dict(steps.columns)
    for number, each in reversed([*enumerate(params.stages)]):
        for name in found(*each.observation):
            columns[name] = pc.take(batch.columns[name], pa.array(row, mask=stage < number))
    columns[ACTION] = pa.concat_arrays(actions).take(stage * len(batch) + row)
    return replace(steps, columns=columns | {ROW: pa.array(first + row), STAGE: pa.array(stage)})
