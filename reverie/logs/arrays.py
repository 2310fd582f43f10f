"""NPZ and HDF5: flat arrays as in D4RL, and the per-episode layouts of Minari and d3rlpy."""

import math
import re
import zipfile
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from typing import IO, Any

import numpy as np
import pyarrow as pa

from reverie.logs import batch, limits
from reverie.logs.batch import Batch, Origin
from reverie.logs.files import Source, natural
from reverie.logs.names import role_of
from reverie.logs.nested import from_numpy
from reverie.logs.params import LogsParams
from reverie.logs.tools import minari_settings
from reverie.runtime.errors import ReverieError


def read_npz(source: Source, params: LogsParams) -> Iterator[Batch]:
    with source.on_disk() as path, zipfile.ZipFile(path) as archive, ExitStack() as stack:
        arrays = {
            member.removesuffix(".npy"): _Npy(stack.enter_context(archive.open(member)))
            for member in archive.namelist()
            if member.endswith(".npy")
        }
        if not arrays:
            raise ReverieError(
                f"{source.name} is a workbook, a saved model or a nested archive, not a table. "
                "Save the steps as CSV."
            )
        for name, array in arrays.items():
            if array.dtype.hasobject and not name.startswith("info"):
                raise ReverieError(
                    f"{source.name}, column {name}: this array is a pickle, and opening one can "
                    "run any code. Save it with a numeric or string dtype, not as objects."
                )
        plain = {name: array for name, array in arrays.items() if not array.dtype.hasobject}
        yield from _flat(plain, source.name, params, {})


def read_hdf5(source: Source, params: LogsParams, id_prefix: str) -> Iterator[Batch]:
    import h5py

    with source.on_disk() as path, h5py.File(path, "r", locking=False) as file:
        if groups := [name for name in file if re.fullmatch(r"episode_\d+", name)]:
            stated = minari_settings(source)
            for name in sorted(groups, key=natural):
                columns = _minari_episode(file[name], f"{source.name}/{name}")
                yield _episode(columns, source, id_prefix, name.removeprefix("episode_"), stated)
        elif "num_episodes" in file and "rewards_0" in file:
            for number in range(int(file["num_episodes"][()])):
                yield _episode(_d3rlpy_episode(file, number), source, id_prefix, str(number), {})
        else:
            stated = {}
            if "discrete_action" in file:  # d3rlpy before 2.0, which began to write versions in 1.0
                stated["actions"] = "discrete" if file["discrete_action"][()] else "continuous"
                stated["late_rewards"] = "version" not in file
            yield from _flat(_datasets(file), source.name, params, stated)


class _Npy:
    """One array of an NPZ, inflated a slice at a time. Slices must be asked for in order."""

    def __init__(self, stream: IO[bytes]) -> None:
        npy = np.lib.format
        old = npy.read_magic(stream) == (1, 0)
        read_header = npy.read_array_header_1_0 if old else npy.read_array_header_2_0
        self.shape, self._by_column, self.dtype = read_header(stream)
        self._stream = stream
        self._whole: np.ndarray | None = None

    def __getitem__(self, rows: slice) -> np.ndarray:
        if not self._by_column:
            return self._read((rows.stop - rows.start, *self.shape[1:]))
        if self._whole is None:
            self._whole = self._read(self.shape[::-1]).T
        return self._whole[rows]

    def _read(self, shape: tuple[int, ...]) -> np.ndarray:
        data = self._stream.read(math.prod(shape) * self.dtype.itemsize)
        return np.frombuffer(data, self.dtype).reshape(shape)


def _datasets(group: Any, prefix: str = "") -> dict[str, Any]:
    """Every dataset under a group, by its path. Links to other files are not followed."""
    found: dict[str, Any] = {}
    group.visititems(lambda name, item: found.update({prefix + name: item}))
    return {name: item for name, item in found.items() if hasattr(item, "shape")}


def _flat(
    arrays: Mapping[str, Any], file: str, params: LogsParams, stated: Mapping[str, Any]
) -> Iterator[Batch]:
    """The arrays with a row for each step. Those of another length describe something else."""
    lengths = {name: array.shape[0] for name, array in arrays.items() if array.shape}
    roles = {name: role_of(name, params) for name in lengths}
    rewards = [lengths[name] for name in lengths if roles[name] == "reward"]
    rows = (rewards or [n for n, _ in Counter(lengths.values()).most_common(1)] or [0])[0]
    for name, length in lengths.items():
        if length != rows and (roles[name] or re.match("obs|state", name)):
            raise ReverieError(
                f"{file}, column {name}: it has {length:,} rows, but there are {rows:,} rewards."
            )
    kept = {name: arrays[name] for name, length in lengths.items() if length == rows}
    widths = {name: math.prod(array.shape[1:]) for name, array in kept.items()}
    for name, width in widths.items():
        if width > limits.FEATURES:
            raise ReverieError(
                f"{file}, column {name}: {width:,} values a row is over the limit of "
                f"{limits.FEATURES:,} features."
            )
    size = max(1, batch.BATCH_BYTES // (8 * max(1, sum(widths.values()))))
    for start in range(0, rows, size):
        stop = min(start + size, rows)
        columns = {name: from_numpy(array[start:stop]) for name, array in kept.items()}
        yield Batch(columns, Origin(file, range(start + 1, stop + 1)), stated, start == 0)


def _minari_episode(group: Any, place: str) -> dict[str, pa.Array]:
    """Only the observations have a closing row, so the other columns get an empty one."""
    names = ("observations", "actions", "rewards", "terminations", "truncations")
    columns = {name: from_numpy(_loaded(group[name])) for name in names if name in group}
    if len(columns) < len(names) or any(
        len(columns[name]) + 1 != len(columns["observations"]) for name in names[1:]
    ):
        raise ReverieError(f"{place} needs T + 1 observations and T {', '.join(names[1:])}.")
    for name in names[1:]:
        columns[name] = pa.concat_arrays([columns[name], pa.nulls(1, columns[name].type)])
    return columns


def _d3rlpy_episode(file: Any, number: int) -> dict[str, pa.Array]:
    columns = {name: from_numpy(file[f"{name}_{number}"][()]) for name in ("actions", "rewards")}
    if (name := f"observations_{number}") in file:
        columns["observations"] = from_numpy(file[name][()])
    else:  # A tuple of observations.
        parts = sorted((key for key in file if key.startswith(f"{name}_")), key=natural)
        columns["observations"] = from_numpy({str(i): file[k][()] for i, k in enumerate(parts)})
    last = np.arange(len(columns["rewards"])) == len(columns["rewards"]) - 1
    terminated = bool(file[f"terminated_{number}"][()])
    columns["terminated"] = pa.array(last & terminated)
    columns["truncated"] = pa.array(last & (not terminated))
    return columns


def _loaded(item: Any) -> Any:
    return item[()] if hasattr(item, "shape") else {key: _loaded(item[key]) for key in item}


def _episode(
    columns: dict[str, pa.Array], source: Source, prefix: str, name: str, stated: Mapping[str, Any]
) -> Batch:
    rows = len(columns["rewards"])
    table = pa.table({"episode": pa.repeat(prefix + name, rows), **columns})
    origin = Origin(f"{source.name}, episode {name}", range(1, rows + 1))
    return Batch.of(table, origin, stated=stated)
