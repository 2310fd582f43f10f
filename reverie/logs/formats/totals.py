"""The rows of totals that spreadsheets and reports put among the steps."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from reverie.dataset.values import to_number
from reverie.logs.formats.batch import RowBatch
from reverie.logs.formats.nested import try_cast
from reverie.logs.names import fits, role_of
from reverie.logs.params import LogsParams
from reverie.runtime.errors import ReverieError

LABEL = (
    r"(?i)(^|\s)((sub-?)?tota(ls?|le|al|ux)|sum(me|a)?|gesamt\w*|итого|всего|合計|合计|总计)"
    r"[\s:]*$|^\s*(total\s.*|average|avg|mean|median|all|overall)[\s:]*$"
)
FOOT = 5
"""The last rows, where a summary stands."""
ENOUGH = 10
"""Among fewer rows than this, a word or a sum proves nothing."""
ROUNDING = 0.005


def without_totals(batches: Iterator[RowBatch], params: LogsParams) -> Iterator[RowBatch]:
    """A word is not enough, since a brand may be called Total: the rewards must add up too."""
    earlier: dict[str, float] = defaultdict(float)
    for batch in filter(len, batches):
        names = [name for name in batch.columns if role_of(name, params) == "reward"]
        rewards = {name: _numbers(batch, name) for name in names}
        totals = _labelled(batch, rewards, earlier, params)
        if not totals.any() and len(batch) > ENOUGH:
            totals[-1] = _ends_in_sums(batch, rewards, earlier, params)
        for name, values in rewards.items():
            earlier[name] += values[~totals].sum()
        if totals.any():
            note = f"{batch.origin.place(totals.argmax())}: rows of totals are not read as steps."
            batch = replace(batch.take(np.flatnonzero(~totals)), notes=(*batch.notes, note))
        yield batch


def _labelled(
    batch: RowBatch, rewards: dict[str, np.ndarray], earlier: dict[str, float], params: LogsParams
) -> np.ndarray:
    totals = np.zeros(len(batch), bool)
    for name, array in batch.columns.items() if rewards else ():
        if not (marked := _says_total(array)).any():
            continue
        adds_up = np.any([_adds_up(x, marked, earlier[key]) for key, x in rewards.items()], axis=0)
        row = int(marked.argmax())
        at_the_foot = row >= max(ENOUGH, len(batch) - FOOT)
        if adds_up.mean() > 0.5 or (at_the_foot and adds_up.any()):
            totals |= marked
        elif at_the_foot and not fits((*params.categorical, *params.ignore), name):
            outsized = any(abs(x[row]) > 2 * np.abs(x[:row]).max() for x in rewards.values())
            if outsized or _has_new_action(batch, row, params):
                raise ReverieError(
                    f"{batch.origin.place(row, name)}: this looks like a summary of the rows above "
                    "it. Delete it or, if it is a step, list the column in logs.categorical."
                )
    return totals


def _has_new_action(batch: RowBatch, row: int, params: LogsParams) -> bool:
    actions = (x for name, x in batch.columns.items() if role_of(name, params) == "action")
    return any(x[row].as_py() not in x[:row].to_pylist() for x in actions)


def _says_total(array: pa.Array) -> np.ndarray:
    if pa.types.is_string(array.type) or pa.types.is_large_string(array.type):
        levels = array.unique()
        if len(words := levels.filter(pc.match_substring_regex(levels, LABEL))):
            return np.asarray(pc.is_in(array, words))
    return np.zeros(len(array), bool)


def _adds_up(values: np.ndarray, marked: np.ndarray, earlier: float) -> np.ndarray:
    """For each marked row: whether it is the sum of its group above it, or of all the steps."""
    running, rows = np.cumsum(values * ~marked), np.flatnonzero(marked)
    group = np.where(np.diff(rows, prepend=-1) > 2, np.diff(running[rows], prepend=0), np.nan)
    whole = running[-1] + earlier if (~marked).sum() > max(2, len(rows)) else np.nan
    return _agree(values[rows], group) | _agree(values[rows], whole)


def _ends_in_sums(
    batch: RowBatch, rewards: dict[str, np.ndarray], earlier: dict[str, float], params: LogsParams
) -> bool:
    """With no label, the reward is not enough: a last step may well pay as much as all before."""
    if not any(_agree(x[-1], x[:-1].sum() + earlier[name]) for name, x in rewards.items()):
        return False
    columns = ((_numbers(batch, name), earlier.get(name, 0)) for name in batch.columns)
    sums = [x for x, before in columns if _agree(x[-1], x[:-1].sum() + before)]
    if any(role_of(k, params) == "action" and not x[-1].is_valid for k, x in batch.columns.items()):
        return True
    return len(sums) > 1 and any(abs(x[-1]) > 3 * np.abs(x[:-1]).max() for x in sums)


def _agree(value: np.ndarray, total: np.ndarray | float) -> np.ndarray:
    return (value != 0) & np.isclose(value, total, rtol=ROUNDING, atol=0)


def _numbers(batch: RowBatch, name: str) -> np.ndarray:
    """0 for whatever is no number."""
    array = batch.columns[name]
    decimal = batch.stated.get("decimal")
    if array.type == pa.string() and (decimal == "," or try_cast(array, pa.float64()) is None):
        encoded = array.dictionary_encode()
        levels = np.zeros(len(encoded.dictionary))
        for index, text in enumerate(encoded.dictionary.to_pylist()):
            with suppress(ValueError):
                levels[index] = to_number(text, decimal)
        array = pa.array(levels).take(encoded.indices)
    numbers = try_cast(array, pa.float64())
    values = np.zeros(len(array)) if numbers is None else numbers.to_numpy(zero_copy_only=False)
    return np.nan_to_num(values, posinf=0, neginf=0)
