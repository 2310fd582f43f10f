"""JSON Lines, and a JSON array of the same records."""

import json
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from reverie.logs import limits
from reverie.logs.formats.batch import Origin, RowBatch
from reverie.logs.formats.nested import by_key
from reverie.runtime.errors import ReverieError

# Between records: space, an array's punctuation, a comment, a Markdown fence.
BETWEEN = re.compile(r"(?:[\s,\[\]\ufeff]+|(?://|#|```).*)*")
COMMENT = re.compile(r"(?://|#|```).*")


def parse_json(blocks: Iterator[str], file: str) -> Iterator[RowBatch]:
    for records, rows in json_records(blocks, file):
        yield RowBatch.of(pa.table(by_key(records, file)), Origin(file, np.array(rows)))


def json_records(
    blocks: Iterator[str], file: str
) -> Iterator[tuple[list[dict[str, Any]], list[int]]]:
    """Each block's records, and the lines that they start on. A record may span blocks."""
    decode = json.JSONDecoder().raw_decode
    line, text, open_arrays = 1, "", 0
    for block in blocks:
        text += block
        records, rows, counted, end = [], [], 0, 0
        while between := BETWEEN.match(text, end):
            if between[0] != "\n":
                punctuation = COMMENT.sub("", between[0])
                open_arrays += punctuation.count("[") - punctuation.count("]")
            line, counted = line + text.count("\n", counted, between.end()), between.end()
            try:
                record, end = decode(text, counted)
            except (ValueError, RecursionError) as error:
                if getattr(error, "pos", 0) == len(text) < counted + limits.LINE_BYTES:
                    break  # The block has ended.
                reason = getattr(error, "msg", "too large").removesuffix(" at").lower()
                raise _invalid(file, line, reason) from None
            if not isinstance(record, dict):
                raise ReverieError(f"{file}, row {line}: a step must be an object of named values.")
            records.append(record)
            rows.append(line)
        text = text[counted:]
        yield records, rows
    if text or open_arrays:
        raise _invalid(file, line, "a bracket is left open")


def _invalid(file: str, line: int, reason: str) -> ReverieError:
    return ReverieError(
        f"{file}, row {line}: this is not valid JSON ({reason}). The file may be cut short."
    )
