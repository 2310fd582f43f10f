"""Any log file as batches. Its first bytes say what it is, or else its suffix."""

import re
from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import chain
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from reverie.dataset.parquet import METADATA_KEY
from reverie.logs import served
from reverie.logs.formats import minari, tools, vowpal
from reverie.logs.formats.arrays import episode_batch, read_hdf5, read_npz
from reverie.logs.formats.batch import Origin, RowBatch
from reverie.logs.formats.delimited import parse_delimited
from reverie.logs.formats.files import Source, naming_damage
from reverie.logs.formats.folders import refuse_foreign
from reverie.logs.formats.json_lines import parse_json
from reverie.logs.formats.nested import without_views
from reverie.logs.formats.stata import read_stata
from reverie.logs.formats.text import line_blocks
from reverie.logs.formats.totals import without_totals
from reverie.logs.params import LogsParams
from reverie.runtime.errors import ReverieError

PARQUET, ARROW, HDF5, ZIP = b"PAR1", b"ARROW1", b"\x89HDF", b"PK\x03\x04"
ARROW_STREAM, OFFICE = b"\xff\xff\xff\xff", b"\xd0\xcf\x11\xe0"
PARQUET_ROWS, PARQUET_BUFFER = 2**15, 2**16
FIRST_LINE_BYTES = 2**21
PICKLE = re.compile(rb"\x80[\x02-\x05]")
JSON = re.compile(r"(\s|(//|#|```).*)*(\{|\[\s*[\[{\]])")


def read_batches(sources: list[Source], params: LogsParams) -> Generator[RowBatch]:
    """Every batch that has rows, a step to a row. The next is parsed while one is being used."""
    with closing(_all_batches(sources, params)) as batches, ThreadPoolExecutor(1) as reader:
        coming = reader.submit(next, batches, None)
        while (batch := coming.result()) is not None:
            coming = reader.submit(next, batches, None)
            yield batch


def _all_batches(sources: list[Source], params: LogsParams) -> Generator[RowBatch]:
    first_dataset = None
    for source in sources:
        # Each dataset of Minari or d3rlpy numbers its episodes from 0, so later ones get a prefix.
        dataset = re.sub(r"(^|/)\d+/[^/]+$", "/", source.relative)
        first_dataset = first_dataset or dataset
        prefix = "" if dataset == first_dataset else f"{dataset}:"
        with naming_damage(source.name):
            for batch in filter(len, _read(source, params, prefix)):
                if len(batch := tools.undone(batch, params)):
                    yield tools.with_partitions(batch, source.relative)


def first_line(source: Source) -> bytes:
    with naming_damage(source.name):
        return source.head(FIRST_LINE_BYTES).partition(b"\n")[0]


def is_own_dataset(source: Source) -> bool:
    """Whether Reverie wrote this file."""
    with naming_damage(source.name):
        if not source.head().startswith(PARQUET):
            return False
        with source.on_disk() as path:
            return METADATA_KEY in (pq.read_schema(path).metadata or {})


def _read(source: Source, params: LogsParams, id_prefix: str) -> Iterator[RowBatch]:
    head = source.head()
    if head.startswith((PARQUET, ARROW, ARROW_STREAM)):
        return without_totals(_read_columnar(source, head, params, id_prefix), params)
    refuse_foreign(source.name)
    if ".dta" in Path(source.name.lower()).suffixes[-2:]:
        return read_stata(source, params)
    if head.startswith(HDF5):
        return read_hdf5(source, params, id_prefix)
    if head.startswith(ZIP):
        return read_npz(source, params)
    if head.startswith(OFFICE):
        raise ReverieError(
            f"{source.name} is an old .xls workbook, or has a password. Save it as a plain .xlsx."
        )
    if PICKLE.match(head) or source.name.lower().endswith((".pkl", ".pickle")):
        raise ReverieError(
            f"{source.name} is a pickle, and opening one can run any code. Save the steps as "
            "Parquet, CSV or NPZ instead."
        )
    blocks = line_blocks(source, params.encoding)
    first = next(blocks, "")
    text, blocks = first[:4096], chain([first], blocks)
    if vowpal.LOOKS_LIKE.search(first[: 2**16]) or re.search(r"\.(vw|dsjson)\b", source.relative):
        return vowpal.read_vowpal(source, params, bool(JSON.match(text)))
    if JSON.match(text):
        is_served = text.startswith(served.OPENING)
        return parse_json(served.whole_rows(blocks) if is_served else blocks, source.name)
    return without_totals(parse_delimited(blocks, source.name, params), params)


def _read_columnar(
    source: Source, head: bytes, params: LogsParams, id_prefix: str
) -> Iterator[RowBatch]:
    with (
        source.on_disk() as plain,
        pa.OSFile(str(plain)) if isinstance(plain, Path) else pa.PythonFile(plain, "r") as stream,
    ):
        if head.startswith(PARQUET):
            # By default Arrow keeps every byte that it has read, until the file is closed.
            file = pq.ParquetFile(stream, pre_buffer=False, buffer_size=PARQUET_BUFFER)
            schema, pieces = file.schema_arrow, file.iter_batches(PARQUET_ROWS)
        elif head.startswith(ARROW):
            file = pa.ipc.open_file(stream)
            schema, pieces = file.schema, map(file.get_batch, range(file.num_record_batches))
        else:
            pieces = pa.ipc.open_stream(stream)
            schema = pieces.schema
        if schema.names == ["item"]:
            raise ReverieError(
                f"{source.name} holds RLlib's packed episodes, not a table. Record with "
                "config.offline_data(output_write_episodes=False, output_compress_columns=[])."
            )
        if number := minari.folder_number(source, schema.names):
            whole = RowBatch.of(
                pa.Table.from_batches(pieces, schema), Origin(source.name, range(0))
            )
            stated = minari.stated(source, 1)
            images = minari.images(whole.columns["observations"], stated, params)
            columns, stated = minari.episode(whole.columns, images, stated, source.name)
            yield episode_batch(columns, images, source, id_prefix, number, stated)
            return
        row = 1
        for piece in pieces:
            origin = Origin(source.name, range(row, row + len(piece)))
            yield tools.with_categories(RowBatch.of(without_views(pa.table(piece)), origin), schema)
            row += len(piece)
