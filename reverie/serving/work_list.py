"""Decisions as a file, in the format that its name asks for."""

import csv
import io
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from zipfile import ZIP_DEFLATED, ZipFile

import pyarrow as pa
import pyarrow.parquet as pq

from reverie.dataset.values import as_text
from reverie.runtime.errors import ReverieError
from reverie.runtime.writing import writing

COMPRESSED = (".gz", ".bz2", ".lz4", ".zst")
NOT_WRITTEN = (".xls", ".xlsm", ".xlsb", ".ods", ".arrow", ".feather", ".zip", ".xz", ".pkl")
EXCEL_ROWS, EXCEL_DIGITS = 2**20, 15


def check_name(path: Path) -> None:
    """Refuses as `write_work_list` would, before the slow work."""
    if _suffix(path) in NOT_WRITTEN:
        raise ReverieError(
            f"{path} names a format that Reverie does not write. Use .csv, .parquet, .jsonl or "
            ".xlsx."
        )
    if path.is_file():
        raise ReverieError(
            f"{path} exists already, and decisions never replace a file: it may be the only record "
            "of their propensities. Move it, or name another with -o, such as one with the date."
        )


def write_work_list(table: pa.Table, path: Path) -> int:
    """Returns how many cells of a CSV got an apostrophe, lest a spreadsheet run them."""
    check_name(path)
    suffix, escaped = _suffix(path), 0
    with writing(path) as draft, pa.output_stream(draft, compression="detect") as file:
        if suffix in (".parquet", ".pq"):
            pq.write_table(table, file)
        elif suffix == ".xlsx":
            file.write(_workbook(table))
        elif suffix in (".jsonl", ".ndjson", ".json"):
            file.write(_json(table, lines=suffix != ".json").encode())
        else:
            rows, text = [table.column_names, *_rows(table)], io.StringIO()
            escaped = sum(as_text(cell) is not cell for row in rows for cell in row)
            writer = csv.writer(
                text, delimiter="\t" if suffix == ".tsv" else ",", lineterminator="\n"
            )
            writer.writerows(map(as_text, row) for row in rows)
            file.write(text.getvalue().encode())
    return escaped


def _suffix(path: Path) -> str:
    return (Path(path.stem) if path.suffix in COMPRESSED else path).suffix.lower()


def _rows(table: pa.Table) -> Iterator[tuple[Any, ...]]:
    return zip(*(map(_plain, column.to_pylist()) for column in table.columns), strict=True)


def _plain(value: Any) -> Any:
    """An id may be bytes, a UUID, a date or a decimal."""
    if value is None or isinstance(value, str | int | float):
        return value
    return value.hex() if isinstance(value, bytes) else str(value)


def _json(table: pa.Table, lines: bool) -> str:
    names = table.column_names
    records = [json.dumps(dict(zip(names, row, strict=True))) for row in _rows(table)]
    return "\n".join(records) + "\n" if lines else "[" + ",\n".join(records) + "]\n"


def _workbook(table: pa.Table) -> bytes:
    """Text is marked as text, so it needs no apostrophe. So is an id that Excel would round."""
    from openpyxl import Workbook
    from openpyxl.utils.exceptions import IllegalCharacterError
    from openpyxl.writer.excel import ExcelWriter

    if len(table) >= EXCEL_ROWS:
        raise ReverieError(f"A sheet cannot hold {len(table):,} decisions. Use .parquet or .csv.")
    book = Workbook()
    for row, values in enumerate([table.column_names, *_rows(table)], 1):
        for column, value in enumerate(values, 1):
            is_long = isinstance(value, int) and abs(value) >= 10**EXCEL_DIGITS
            try:
                cell = book.active.cell(row, column, str(value) if is_long else value)
            except IllegalCharacterError:
                raise ReverieError(f"A sheet cannot hold {value!r}. Use .parquet.") from None
            if isinstance(cell.value, str):
                cell.data_type, cell.number_format = "s", "@"
    with ZipFile(content := io.BytesIO(), "w", ZIP_DEFLATED) as archive:
        ExcelWriter(book, archive).save()
    return content.getvalue()
