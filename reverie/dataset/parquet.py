"""Episodes as Parquet files that pandas reads as they are: a row a step, the spec in the metadata.

What the closing position holds stands in the `final_*` columns of an episode's last row.
"""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from reverie.dataset.episodes import Episodes, concatenate
from reverie.dataset.spec import ContinuousActions, DiscreteActions, ParametricActions, Spec
from reverie.dataset.split import Part
from reverie.runtime.errors import ReverieError, needing_room
from reverie.runtime.formats import Format

DATASET = Format[tuple[pa.Table, dict[str, Any]]]("dataset", (lambda stored: stored,))
"""Version 2 may have clusters, weights and times, which a reader of version 1 would pass over."""
METADATA_KEY = b"reverie"
FILE_BYTES = 32 * 2**20
OUTCOME, ORIGINAL = "outcome.", "original."
DESIGN = ("cluster", "weight")
PARTS = [part.name.lower() for part in Part]


def write_episodes(
    folder: Path, pieces: Iterable[Episodes], column: str = "observation", first: int = 0
) -> int:
    """Write each piece as one or more files of whole episodes. `column` names the observation.

    Files are numbered from `first`. Returns the number that the next one would have.
    """
    folder.mkdir(parents=True, exist_ok=True)
    number = first
    for piece in pieces:
        for chunk in piece.chunks(_positions_per_file(piece)):
            _write_table(_to_table(chunk, column), folder / f"part-{number:05}.parquet")
            number += 1
    return number


def read_episodes(folder: Path) -> Episodes:
    return concatenate(stream_episodes(folder))


def stream_episodes(folder: Path) -> Iterator[Episodes]:
    files = sorted(folder.glob("*.parquet"))
    if not files:
        raise ReverieError(f"{folder} holds no dataset. Run `dvc repro` or `dvc pull`.")
    return map(read_file, files)


def read_file(path: Path | IO[bytes]) -> Episodes:
    try:
        with pq.ParquetFile(path) as file:
            table = file.read()
        header = json.loads((table.schema.metadata or {})[METADATA_KEY])
    except (OSError, KeyError, pa.ArrowException) as error:
        raise ReverieError(f"{path} is damaged, or is not Reverie's dataset: {error}") from None
    return _from_table(*DATASET.migrate((table, header), header.get("version"), path))


def _write_table(table: pa.Table, path: Path) -> None:
    # No reader can filter on a list's minimum and maximum, which take a quarter of the time.
    flat = [field.name for field in table.schema if not pa.types.is_list(field.type)]
    with needing_room(path.parent):
        pq.write_table(
            table, path, use_dictionary=["episode", "action", "split"], write_statistics=flat
        )


def _positions_per_file(episodes: Episodes) -> int:
    wide = (episodes.observation, episodes.action, episodes.legal, episodes.candidates)
    return max(1, FILE_BYTES // (64 + sum(part[0].nbytes for part in wide if part is not None)))


def _to_table(episodes: Episodes, column: str) -> pa.Table:
    steps, actions = episodes.steps(), episodes.spec.actions
    episode = np.repeat(np.arange(len(episodes)), episodes.lengths)
    last = steps + 1 == episodes.ends[episode]
    action = episodes.action[steps]
    columns = {
        "episode": pa.array(episodes.ids).take(episode),
        "step": pa.array(steps - episodes.starts[episode]),
        column: _to_lists(episodes.observation[steps]),
        "action": pa.array(actions.labels).take(action)
        if isinstance(actions, DiscreteActions)
        else _to_lists(action),
        "reward": pa.array(episodes.reward[steps]),
        "terminated": pa.array(last & episodes.terminated[episode]),
        "truncated": pa.array(last & ~episodes.terminated[episode]),
    }
    optional = {
        "propensity": episodes.propensity,
        "legal": episodes.legal,
        "candidates": episodes.candidates,
        "gap": episodes.gap,
        "time": episodes.time,
        **{OUTCOME + name: values for name, values in episodes.outcomes.items()},
        **{ORIGINAL + name: values for name, values in episodes.originals.items()},
    }
    columns |= {name: _to_lists(part[steps]) for name, part in optional.items() if part is not None}
    closing = pa.array(episode, mask=~(last & episodes.final_known[episode]))
    for name, values in (
        (column, episodes.observation),
        ("legal", episodes.legal),
        ("candidates", episodes.candidates),
    ):
        if values is not None:
            columns[f"final_{name}"] = _to_lists(values[episodes.ends]).take(closing)
    if episodes.policy_id is not None:
        columns["policy_id"] = pa.array(episodes.policy_id, pa.string()).take(episode)
    for name in DESIGN:
        if (values := getattr(episodes, name)) is not None:
            columns[name] = pa.array(values[episode])
    if episodes.part is not None:
        columns["split"] = pa.array(PARTS).take(episodes.part[episode])
    header = {
        "version": DATASET.version,
        "column": column,
        "spec": episodes.spec.model_dump(mode="json"),
    }
    for key in ("doubts", "guessed", "spellings", "continuing", "reading"):
        if value := getattr(episodes, key):
            header[key] = value
    return pa.table(columns, metadata={METADATA_KEY: json.dumps(header)})


def _from_table(table: pa.Table, header: dict[str, Any]) -> Episodes:
    spec, column = Spec.model_validate(header["spec"]), header["column"]
    first = np.flatnonzero(table["step"].to_numpy() == 0)
    lengths = np.diff(first, append=len(table))
    last = first + lengths - 1
    steps = np.arange(len(table)) + np.repeat(np.arange(len(first)), lengths)
    ends = steps[last] + 1
    known = table[f"final_{column}"].is_valid().to_numpy()[last]

    def laid_out(values: np.ndarray) -> np.ndarray:
        positions = np.zeros((len(steps) + len(ends), *values.shape[1:]), values.dtype)
        positions[steps] = values
        return positions

    def read(name: str, *shape: int) -> np.ndarray:
        positions = laid_out(_from_lists(table[name], shape))
        if f"final_{name}" in table.schema.names:
            positions[ends[known]] = _from_lists(table[f"final_{name}"].drop_null(), shape)
        return positions

    actions, names = spec.actions, table.schema.names
    shapes: dict[str, tuple[int, ...]] = dict.fromkeys(("propensity", "gap", "time"), ())
    shapes["legal"] = (actions.size,)
    if isinstance(actions, ParametricActions):
        shapes["candidates"] = (actions.size, len(actions.features))
    if isinstance(actions, DiscreteActions):
        index = pc.index_in(table["action"], pa.array(actions.labels))
        action = laid_out(index.to_numpy().astype(np.int64))
    else:
        action = read("action", *([actions.size] if isinstance(actions, ContinuousActions) else []))
    per_episode = {}
    if "split" in names:
        parts = pc.index_in(table["split"].take(first), pa.array(PARTS))
        per_episode["part"] = parts.to_numpy().astype(np.int8)
    for name in {"policy_id", *DESIGN}.intersection(names):
        per_episode[name] = table[name].take(first).to_numpy()
    return Episodes(
        spec=spec,
        doubts=tuple(header.get("doubts", ())),
        guessed=tuple(header.get("guessed", ())),
        spellings={name: tuple(each) for name, each in header.get("spellings", {}).items()},
        continuing=header.get("continuing", False),
        reading=header.get("reading", {}),
        ids=table["episode"].take(first).to_numpy(),
        lengths=lengths,
        terminated=table["terminated"].to_numpy()[last],
        final_known=known,
        observation=read(column, len(table[column][0].as_py())),
        action=action,
        reward=read("reward"),
        outcomes={name[len(OUTCOME) :]: read(name) for name in names if name.startswith(OUTCOME)},
        originals={x[len(ORIGINAL) :]: read(x) for x in names if x.startswith(ORIGINAL)},
        **{name: read(name, *shape) for name, shape in shapes.items() if name in names},
        **per_episode,
    )


def _to_lists(values: np.ndarray) -> pa.Array:
    """An array of any rank as nested lists; the rows of an image as bytes."""
    if values.ndim == 1:
        return pa.array(values)
    rows, width, *rest = values.shape
    if values.dtype == np.uint8:
        return pa.Array.from_buffers(pa.binary(width), rows, [None, pa.py_buffer(values.tobytes())])
    offsets = np.arange(rows + 1, dtype=np.int32) * width
    return pa.ListArray.from_arrays(offsets, _to_lists(values.reshape(rows * width, *rest)))


def _from_lists(lists: pa.ChunkedArray, shape: tuple[int, ...]) -> np.ndarray:
    rows = len(lists)
    if pa.types.is_fixed_size_binary(lists.type):
        return np.frombuffer(b"".join(lists.to_pylist()), np.uint8).reshape(rows, *shape)
    for _ in shape:
        lists = pc.list_flatten(lists)
    return lists.to_numpy().reshape(rows, *shape)
