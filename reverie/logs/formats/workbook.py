"""Excel workbooks. A sheet is read as its CSV would be, and a formula as its stored value."""

import csv
import io
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import Any

from reverie.logs.formats.batch import RowBatch
from reverie.logs.formats.delimited import parse_delimited
from reverie.logs.formats.files import Source
from reverie.logs.names import roles_among
from reverie.logs.params import LogsParams

BLOCK_ROWS = 5000


def read_workbook(source: Source, params: LogsParams) -> Iterator[RowBatch]:
    """The sheets whose columns name the most roles, one after another."""
    import openpyxl

    with source.on_disk() as plain, plain.open("rb") if isinstance(plain, Path) else plain as file:
        found = []
        for sheet in openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets:
            sheet.reset_dimensions()  # Some programs state them wrongly, which would lose rows.
            place = f"{source.name}, sheet {sheet.title}"
            batches = parse_delimited(_blocks(sheet), place, params, ",", ".")
            first = next(batches, None) if sheet.sheet_state == "visible" else None
            roles = roles_among(first.columns, params) if first else -1
            found.append((roles, place, chain([first] if first else [], batches)))
        most = max(roles for roles, _, _ in found)
        notes = tuple(f"{place} is not read." for roles, place, _ in found if roles < most)
        for roles, _, sheet in found:
            yield from (replace(batch, notes=notes) for batch in sheet) if roles == most else ()


def _blocks(sheet: Any) -> Iterator[str]:
    rows, width = sheet.iter_rows(values_only=True), 0
    while block := list(islice(rows, BLOCK_ROWS)):
        text, width = io.StringIO(), width or max(map(len, block))
        padded = ((*row, *[None] * (width - len(row))) for row in block)
        csv.writer(text, lineterminator="\n").writerows(padded)
        yield text.getvalue()
