"""JSON Lines, and a JSON array of the same records."""

import json
import re
from collections.abc import Iterator
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from reverie.logs import limits
from reverie.logs.formats.batch import Origin, RowBatch
from reverie.logs.formats.files import Source
from reverie.logs.formats.nested import from_python, parse_json, refuse_sprawl
from reverie.logs.formats.text import line_blocks
from reverie.logs.names import holds_labels
from reverie.logs.params import LogsParams
from reverie.runtime.errors import ReverieError

# Between records: space, an array's punctuation, a comment, a Markdown fence.
BETWEEN = re.compile(r"(?:[\s,\[\]\ufeff]+|(?://|#|```)[^\r\n]*)*")


def read_json_lines(source: Source, params: LogsParams) -> Iterator[RowBatch]:
    blocks = line_blocks(source, params.encoding)
    line, keys = 1, set[bytes]()
    for block in blocks:
        if line == 1 and _spans_lines(block):
            block = _whole(chain([block], blocks), source.name)
        refuse_sprawl(block, keys, source.name)
        if b"\r" in block:
            block = block.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        table = parse_json(block)
        rows: range | np.ndarray = range(line, line + block.rstrip().count(b"\n") + 1)
        if table is not None and len(table) != len(rows):
            rows = line + np.flatnonzero([bool(text.strip()) for text in block.split(b"\n")])
        if table is None or len(table) != len(rows) or _rounded_labels(table, params):
            table, rows = _parse_untidy(block.decode(), source.name, line)
        line += block.count(b"\n")
        yield RowBatch.of(table, Origin(source.name, rows))


def _spans_lines(block: bytes) -> bool:
    """Whether records are indented over several lines, so that a block could end inside one."""
    return re.search(rb"\{[ \t]*[\r\n]", block[:1024]) is not None


def _whole(blocks: Iterator[bytes], file: str) -> bytes:
    whole = bytearray()
    for block in blocks:
        whole += block
        if len(whole) > limits.INDENTED_BYTES:
            raise ReverieError(
                f"{file} is over the limit of {limits.INDENTED_BYTES:,} bytes for indented JSON. "
                "Write one step a line."
            )
    return bytes(whole)


def _rounded_labels(table: pa.Table, params: LogsParams) -> bool:
    """Arrow reads an id too large for 64 bits as a float, which would merge neighbours."""
    while any(map(pa.types.is_struct, table.schema.types)):
        table = table.flatten()
    return any(
        (pc.max(pc.abs(column)).as_py() or 0) > 2**53
        for name, column in zip(table.column_names, table.columns, strict=True)
        if pa.types.is_floating(column.type) and holds_labels(name, params)
    )


def _parse_untidy(text: str, file: str, first_line: int) -> tuple[pa.Table, np.ndarray]:
    """Python's parser, for a block that Arrow's gave up on: it allows mixed types."""
    records: list[dict[str, Any]] = []
    rows = []
    decode = json.JSONDecoder().raw_decode
    line, start, end = first_line, 0, 0
    while (between := BETWEEN.match(text, end)) and between.end() < len(text):
        line += text.count("\n", start, between.end())
        start = between.end()
        try:
            record, end = decode(text, start)
        except (ValueError, RecursionError) as error:
            reason = getattr(error, "msg", "too large").removesuffix(" at").lower()
            raise ReverieError(
                f"{file}, row {line}: this is not valid JSON ({reason}). The file may be cut short."
            ) from None
        if not isinstance(record, dict):
            raise ReverieError(f"{file}, row {line}: a step must be an object of named values.")
        records.append(record)
        rows.append(line)
    names = dict.fromkeys(chain.from_iterable(records))
    columns = {name: from_python([record.get(name) for record in records]) for name in names}
    return pa.table(columns), np.array(rows)
