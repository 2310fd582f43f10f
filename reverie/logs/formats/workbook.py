"""Excel workbooks. A sheet is read as its CSV would be, and a formula as its stored value."""

import csv
import io
import re
import zipfile
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime, time, timedelta
from itertools import islice
from pathlib import Path
from typing import Any

from reverie.logs.formats.batch import BATCH_BYTES, RowBatch
from reverie.logs.formats.delimited import TITLE_ROWS, decimal_mark, parse_delimited
from reverie.logs.formats.files import Source
from reverie.logs.formats.totals import without_totals
from reverie.logs.names import fits, role_of, roles_among
from reverie.logs.params import LogsParams
from reverie.runtime.errors import ReverieError, suggestion

BLOCK_ROWS, SAMPLE_ROWS = 5000, 200
MERGED = re.compile(rb'<(?:\w+:)?mergeCell ref="(\w+:\w+)"')
FORMULA = re.compile(rb"(?:</f>|<f\b[^>]*/>)(?:<v>([^<]*)</v>|<v ?/>|</c>)")

Merged = tuple[int, int, int, int]
"""The first column and row, then the last, counted from 1."""


def read_workbook(source: Source, params: LogsParams) -> Iterator[RowBatch]:
    import openpyxl

    with source.on_disk() as plain, plain.open("rb") if isinstance(plain, Path) else plain as file:
        book = openpyxl.load_workbook(file, read_only=True, data_only=True)
        sheets = {sheet.title: sheet for sheet in book.worksheets}
        if unknown := next((title for title in params.sheets if title not in sheets), None):
            hint = suggestion(unknown, list(sheets))
            raise ReverieError(f"logs.sheets names {unknown}, which {source.name} lacks. {hint}")
        chosen = dict.fromkeys(params.sheets or [_sheet_of_logs(sheets, source.name, params)])
        notes = tuple(f"{source.name}, sheet {x} is not read." for x in sheets if x not in chosen)
        # Programs that write formulas without calculating them leave that to Excel.
        due = b'fullCalcOnLoad="1"' in zipfile.ZipFile(file).read("xl/workbook.xml")
        for title in chosen:
            place = f"{source.name}, sheet {title}"
            merged, results = _survey(sheets[title])
            if due and results and results <= {b"", b"0"}:
                raise ReverieError(
                    f"{place} has formulas that were never calculated. Open it in Excel or "
                    "LibreOffice, and save it."
                )
            texts = _texts(_rows(sheets[title], [], params))
            decimal = params.decimal or decimal_mark(texts, place, True) or "."
            blocks = _blocks(_rows(sheets[title], merged, params), decimal)
            batches = parse_delimited(blocks, place, params, ",", decimal)
            for batch in without_totals(batches, params):
                _refuse_merged_results(batch, merged, params)
                yield replace(batch, notes=(*notes, *batch.notes))


def _sheet_of_logs(sheets: dict[str, Any], file: str, params: LogsParams) -> str:
    """The one whose columns name the most roles. Another like it may be more steps, or a copy."""
    if len(sheets) == 1:
        return next(iter(sheets))
    headers = {}
    for title, sheet in sheets.items():
        blocks = _blocks(_rows(sheet, [], params), ".", TITLE_ROWS)
        first = next(parse_delimited(blocks, f"{file}, sheet {title}", params, ",", "."), None)
        headers[title] = {name.lower() for name in first.columns} if first else set()
    shown = {title: sheet.sheet_state == "visible" for title, sheet in sheets.items()}
    roles = {title: roles_among(header, params) for title, header in headers.items()}
    best = max(sheets, key=lambda title: (roles[title], shown[title], bool(headers[title])))

    def is_rival(title: str) -> bool:
        alike = 2 * len(headers[title] & headers[best]) > len(headers[best])
        return shown[title] and bool(headers[title]) and (alike or roles[title] == roles[best])

    rivals = [title for title in sheets if title == best or is_rival(title)]
    if len(rivals) > 1:
        raise ReverieError(
            f"{file} has several sheets that may hold logs: {', '.join(rivals)}. Set logs.sheets "
            "to the one to read, or to a list of those that follow one another."
        )
    return best


def _survey(sheet: Any) -> tuple[list[Merged], set[bytes]]:
    """Its merged cells, and its formulas' results. openpyxl only tells if it holds every cell."""
    from openpyxl.utils import range_boundaries

    merged, results, text = set(), set(), b""
    with sheet._get_source() as xml:
        while block := xml.read(BATCH_BYTES):
            text = text[-100:] + block
            merged.update(MERGED.findall(text))
            results.update(FORMULA.findall(text))
    return sorted(range_boundaries(cells.decode()) for cells in merged), results


def _texts(rows: Iterator[list[Any]]) -> Iterator[tuple[int, str, str]]:
    """Numbers that were typed or pasted as text have a decimal mark of their own."""
    from openpyxl.utils import get_column_letter as letter

    for number, row in enumerate(islice(rows, SAMPLE_ROWS), 1):
        yield from ((number, letter(i), x) for i, x in enumerate(row, 1) if isinstance(x, str))


def _blocks(rows: Iterator[list[Any]], mark: str, size: int = BLOCK_ROWS) -> Iterator[str]:
    width = 0
    while block := list(islice(rows, size)):
        text, width = io.StringIO(), width or max(map(len, block))
        writer = csv.writer(text, lineterminator="\n")
        for row in block:
            cells = [repr(x).replace(".", mark) if isinstance(x, float) else x for x in row]
            writer.writerow(cells + [None] * (width - len(row)))
        yield text.getvalue()


def _rows(sheet: Any, merged: list[Merged], params: LogsParams) -> Iterator[list[Any]]:
    """A merged cell's value is in every row that it spans."""
    starting: dict[int, list[Merged]] = defaultdict(list)
    for area in merged:
        starting[area[1]].append(area)
    spanning: dict[Merged, Any] = {}
    sheet.reset_dimensions()  # Some programs state them wrongly, which would lose rows.
    clocks: set[int] = set()
    for number, cells in enumerate(sheet.iter_rows(), 1):
        row = [_value(cell, index in clocks) for index, cell in enumerate(cells)]
        if number <= TITLE_ROWS:
            roles = (isinstance(x, str) and role_of(x, params) for x in row)
            clocks |= {index for index, role in enumerate(roles) if role in ("time", "action")}
        while row and row[-1] is None:
            row.pop()
        spanning = {area: value for area, value in spanning.items() if number <= area[3]}
        spanning |= {x: row[x[0] - 1] for x in starting.get(number, ()) if x[0] <= len(row)}
        is_heading = all(x is None or isinstance(x, str) for x in row)
        for (left, _, right, _), value in spanning.items():
            right = left if is_heading else right
            row += [None] * (right - len(row))
            row[left - 1 : right] = [value] * (right - left + 1)
        yield row


def _value(cell: Any, is_clock: bool) -> Any:
    """A duration is in seconds. One shown as h:mm comes as a time, or past a day as a date."""
    value = cell.value
    if isinstance(value, timedelta):
        return value.total_seconds()
    if is_clock or not isinstance(value, time | datetime):
        return value
    if isinstance(value, datetime) and (value.year > 1905 or "y" in cell.number_format.lower()):
        return value
    from openpyxl.utils.datetime import to_excel

    return round(to_excel(value, cell.parent.parent.epoch) * 86_400, 3)


def _refuse_merged_results(batch: RowBatch, merged: list[Merged], params: LogsParams) -> None:
    spanned = {
        left for left, top, _, end in merged if len(batch) and batch.origin.rows[0] <= top < end
    }
    for number, name in enumerate(batch.columns, 1):
        if number in spanned and (role_of(name, params) == "reward" or fits(params.outcomes, name)):
            raise ReverieError(
                f"{batch.origin.file}, column {name}: a merged cell spans several rows, and could "
                "be each one's value or their total. Unmerge it, and give each row its own."
            )
