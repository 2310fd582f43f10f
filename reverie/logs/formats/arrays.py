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

from reverie.dataset.images import channels_first
from reverie.logs import limits
from reverie.logs.formats import batch, minari
from reverie.logs.formats.batch import IMAGES, Origin, RowBatch
from reverie.logs.formats.files import Source
from reverie.logs.formats.folders import natural
from reverie.logs.formats.nested import from_numpy
from reverie.logs.formats.pictures import SIDE, are_pictures
from reverie.logs.formats.workbook import read_workbook
from reverie.logs.names import fits, role_of
from reverie.logs.params import LogsParams
from reverie.runtime.errors import ReverieError


def read_npz(source: Source, params: LogsParams) -> Iterator[RowBatch]:
    with source.on_disk() as path, zipfile.ZipFile(path) as archive, ExitStack() as stack:
        arrays = {
            member.removesuffix(".npy"): _Npy(stack.enter_context(archive.open(member)))
            for member in archive.namelist()
            if member.endswith(".npy")
        }
        if "xl/workbook.xml" in archive.namelist():
            yield from read_workbook(source, params)
        elif not arrays:
            raise ReverieError(
                f"{source.name} is a document, a saved model or a nested archive, not a table. "
                "Save the steps as CSV or .xlsx."
            )
        for name, array in arrays.items():
            if array.dtype.hasobject and not name.startswith("info"):
                raise ReverieError(
                    f"{source.name}, column {name}: this array is a pickle, and opening one can "
                    "run any code. Save it with a numeric or string dtype, not as objects."
                )
        plain = {name: array for name, array in arrays.items() if not array.dtype.hasobject}
        yield from _flat(plain, source.name, params, {})


def read_hdf5(source: Source, params: LogsParams, id_prefix: str) -> Iterator[RowBatch]:
    import h5py

    with source.on_disk() as path, h5py.File(path, "r", locking=False) as file:
        if groups := [name for name in file if re.fullmatch(r"episode_\d+", name)]:
            stated = minari.stated(source, older=file.attrs)
            for name in sorted(groups, key=natural):
                place, group = f"{source.name}/{name}", file[name]
                images = minari.images(group.get("observations"), stated, params)
                wanted = (key for key in minari.COLUMNS if key in group and key not in images)
                arrays = {key: _loaded(group[key], place) for key in wanted}
                if "infos/action_mask" in group:
                    arrays["infos"] = {"action_mask": _loaded(group["infos/action_mask"], place)}
                columns = {key: from_numpy(values) for key, values in arrays.items()}
                columns, said = minari.episode(columns, images, stated, place)
                number = name.removeprefix("episode_")
                yield episode_batch(columns, images, source, id_prefix, number, said)
        elif "num_episodes" in file and "rewards_0" in file:
            for number in range(int(file["num_episodes"][()])):
                columns, images = _d3rlpy_episode(file, number, source.name, params)
                yield episode_batch(columns, images, source, id_prefix, str(number), {})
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
) -> Iterator[RowBatch]:
    """The arrays with a row for each step. Those of another length describe something else."""
    ignored = [name for name in arrays if fits(params.ignore, name)]
    lengths = {name: array.shape[0] for name, array in arrays.items() if array.shape}
    lengths = {name: length for name, length in lengths.items() if name not in ignored}
    roles = {name: role_of(name, params) for name in lengths}
    rewards = [lengths[name] for name in lengths if roles[name] == "reward"]
    rows = (rewards or [n for n, _ in Counter(lengths.values()).most_common(1)] or [0])[0]
    for name, length in lengths.items():
        # Such as a feature with one more row for each episode, which must not just go missing.
        nearly = rows - 1 <= length <= 2 * rows and not re.match("info|meta|episode", name)
        if length != rows and (roles[name] or nearly or re.match("obs|state", name)):
            raise ReverieError(
                f"{file}, column {name}: it has {length:,} rows, but there are {rows:,} rewards. "
                "Give it a row for each step, or list it in logs.ignore."
            )
    kept = {name: arrays[name] for name, length in lengths.items() if length == rows}
    widths = {name: math.prod(array.shape[1:]) for name, array in kept.items()}
    pictured = [name for name, x in kept.items() if are_pictures(x.shape[1:], x.dtype, params)]
    for name, width in widths.items():
        if name in pictured:
            continue
        _refuse_images(kept[name], f"{file}, column {name}")
        if width > limits.FEATURES:
            raise ReverieError(
                f"{file}, column {name}: {width:,} values a row is over the limit of "
                f"{limits.FEATURES:,} features."
            )
    size = max(1, batch.BATCH_BYTES // (8 * max(1, sum(widths.values()))))
    for start in range(0, rows, size):
        stop = min(start + size, rows)
        pieces = {name: array[start:stop] for name, array in kept.items()}
        images = {name: channels_first(pieces.pop(name)) for name in pictured}
        columns = {name: from_numpy(piece) for name, piece in pieces.items()}
        columns |= dict.fromkeys(ignored, pa.nulls(stop - start))  # Named, and never loaded.
        origin = Origin(file, range(start + 1, stop + 1))
        yield RowBatch(columns, origin, stated, start == 0, images=images)


def _d3rlpy_episode(
    file: Any, number: int, place: str, params: LogsParams
) -> tuple[dict[str, pa.Array], dict[str, np.ndarray]]:
    columns = {name: from_numpy(file[f"{name}_{number}"][()]) for name in ("actions", "rewards")}
    name, images = f"observations_{number}", {}
    if name in file and are_pictures(file[name].shape[1:], file[name].dtype, params):
        images["observations"] = channels_first(file[name][()])
    elif name in file:
        columns["observations"] = from_numpy(_loaded(file[name], place))
    else:  # A tuple of observations.
        parts = sorted((key for key in file if key.startswith(f"{name}_")), key=natural)
        columns["observations"] = from_numpy({str(i): file[k][()] for i, k in enumerate(parts)})
    last = np.arange(len(columns["rewards"])) == len(columns["rewards"]) - 1
    terminated = bool(file[f"terminated_{number}"][()])
    columns["terminated"] = pa.array(last & terminated)
    columns["truncated"] = pa.array(last & (not terminated))
    return columns, images


def _loaded(item: Any, place: str) -> Any:
    if not hasattr(item, "shape"):  # Minari calls a tuple's parts _index_0 and so on.
        return {key.removeprefix("_index_"): _loaded(item[key], place) for key in item}
    _refuse_images(item, f"{place}, column {item.name.rpartition('/')[2]}")
    return item[()]


def _refuse_images(array: Any, place: str) -> None:
    """Those that are nested, or that have no known shape."""
    pixels = array.dtype == np.uint8 and sum(side >= SIDE for side in array.shape[1:]) > 1
    if pixels or (array.dtype.metadata or {}).get("vlen") == np.uint8:
        raise ReverieError(f"{place}: it {IMAGES}")


def episode_batch(
    columns: dict[str, pa.Array],
    images: Mapping[str, np.ndarray],
    source: Source,
    prefix: str,
    name: str,
    stated: Mapping[str, Any],
) -> RowBatch:
    rows = len(columns["rewards"])
    table = pa.table({"episode": pa.repeat(prefix + name, rows), **columns})
    origin = Origin(f"{source.name}, episode {name}", range(1, rows + 1))
    return RowBatch.of(table, origin, stated=stated, images=images)
