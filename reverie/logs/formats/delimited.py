"""CSV and its relatives, as programs, people and spreadsheets save them."""

import csv
import re
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import reduce
from itertools import chain, islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv

from reverie.dataset.values import TWO_WAYS, decimal_marks
from reverie.logs import limits
from reverie.logs.formats.batch import Origin, RowBatch
from reverie.logs.names import holds_labels, names_any, role_of, roles_among
from reverie.logs.params import LogsParams
from reverie.runtime.errors import ReverieError

DELIMITERS = ",;\t|"
TITLE_ROWS = 30
SAMPLE_CELLS = 5000
QUOTED = r'"(?:[^"]++|"")*+"'

_one_at_a_time = threading.Lock()


@dataclass(frozen=True)
class Dialect:
    delimiter: str
    header: list[str]
    header_row: int
    header_lines: int
    """The lines up to the header's end: more than its row number if a cell above spans lines."""

    @property
    def names(self) -> list[str]:
        return [name.strip() or f"Unnamed: {i}" for i, name in enumerate(self.header)]


def parse_delimited(
    blocks: Iterator[str],
    file: str,
    params: LogsParams,
    delimiters: str = DELIMITERS,
    decimal: str | None = None,
) -> Iterator[RowBatch]:
    if not (first := next((block for block in blocks if not block.isspace()), None)):
        return
    dialect, decimal = _find_layout(first, file, params, delimiters), decimal or params.decimal
    first = "".join(first.split("\n", dialect.header_lines)[dialect.header_lines :])
    row = dialect.header_row + 1
    for block in filter(None, chain([first], blocks)):
        decimal = decimal or _find_decimal(block, dialect, file, row, params)
        table, origin, row = _parse(block, dialect, decimal, params, file, row)
        yield _without_filler(
            RowBatch.of(table, origin, stated={"decimal": decimal, "untyped": True})
        )


def _lines(block: str) -> Iterator[str]:
    return (line[0] for line in re.finditer(".*\n|.+", block))


@contextmanager
def _long_fields() -> Iterator[None]:
    """The limit of Python's CSV reader is the whole process's, so it is put back."""
    with _one_at_a_time, ExitStack() as stack:
        stack.callback(csv.field_size_limit, csv.field_size_limit(limits.LINE_BYTES))
        yield


@_long_fields()
def _find_layout(block: str, file: str, params: LogsParams, delimiters: str) -> Dialect:
    """The header is the early row that names the most roles, under any of the delimiters."""
    top = list(islice(_lines(block), TITLE_ROWS))
    layouts = []
    for delimiter in delimiters if set(delimiters) & set("".join(top[-3:])) else delimiters + " ":
        reader = csv.reader(top, delimiter=delimiter, skipinitialspace=True)
        layouts += [Dialect(delimiter, row, i + 1, reader.line_num) for i, row in enumerate(reader)]
    if max(len(dialect.header) for dialect in layouts) > 2 * limits.FEATURES:
        raise ReverieError(f"{file} has too many columns: the limit is {2 * limits.FEATURES:,}.")

    def merit(dialect: Dialect) -> tuple[int, int, int]:
        names = [name for name in dialect.header if name[:1] not in "-0123456789"]
        roles = roles_among(names, params)
        return roles, len(dialect.header), roles and len(set(names))

    best = max(layouts, key=merit)
    numbered = [f"c{i + 1}" for i in range(len(best.header))]
    numbers = all(decimal_marks(cell.strip().lower()) or not cell for cell in best.header)
    if not names_any(best.header, params) and (numbers or names_any(numbered, params)):
        first = next(
            x for x in layouts if x.delimiter == best.delimiter and len(x.header) == len(numbered)
        )
        return Dialect(best.delimiter, numbered, first.header_row - 1, first.header_lines - 1)
    # A separator may end every row but not the header, or the other way round.
    below = [x.header for x in layouts if x.delimiter == best.delimiter][best.header_row :]
    below = [row for row in below if any(row)]
    width = len(below[0]) if below else len(best.header)
    if any(any(row[min(width, len(best.header)) :]) for row in (best.header, *below)):
        return best
    return replace(best, header=(best.header + [""] * width)[:width])


@_long_fields()
def _find_decimal(
    block: str, dialect: Dialect, file: str, first_row: int, params: LogsParams
) -> str | None:
    """The mark that a block's first rows use. None if they use both, or neither."""
    rows = csv.reader(_lines(block), delimiter=dialect.delimiter, skipinitialspace=True)
    names = dialect.names
    lists = {name for name in names if role_of(name, params) in ("legal", "next_legal")}
    cells = (
        (number, name, cell)
        for number, row in enumerate(rows, first_row)
        for name, cell in zip(names, row, strict=False)
    )
    return decimal_mark((x for x in cells if x[1] not in lists), file, dialect.delimiter == ";")


def decimal_mark(cells: Iterator[tuple[int, str, str]], file: str, wary: bool) -> str | None:
    """Of rows, columns and texts. If `wary`, 1.500 is refused where nothing shows the mark."""
    marks, doubt = set(), None
    for number, name, cell in islice(cells, SAMPLE_CELLS):
        if (cell := cell.strip()).isalnum():
            continue
        if len(possible := decimal_marks(cell)) == 1:
            marks.add(possible[0])
        elif wary and TWO_WAYS.fullmatch(cell):
            doubt = doubt or f"{file}, row {number}, column {name}: {cell}"
    if doubt and not marks:
        raise ReverieError(f"{doubt} could be a fraction or thousands. Set logs.decimal.")
    return marks.pop() if len(marks) == 1 else None


def _parse(
    block: str, dialect: Dialect, decimal: str | None, params: LogsParams, file: str, first_row: int
) -> tuple[pa.Table, Origin, int]:
    """With the number of the next row. Labels stay text, since 007 and 7 may be two things."""
    mark, names, quoted, skipped = dialect.delimiter, dialect.names, '"' in block, []
    if quoted and f'{mark} "' in block:
        block = re.sub(rf"(?<![^{mark}\n]) *({QUOTED})", r"\1", block)
    if mark == " " and block.count(" ") > (len(names) - 1) * (block.rstrip().count("\n") + 1):
        block = re.sub(r"(?m)^ +| +(?= )", "", block)  # The columns are aligned.
    faults: list[tuple[int, str]] = []

    def uneven(row: arrow_csv.InvalidRow) -> str:
        if row.text.strip(f"` \t\x1a{mark}"):
            counts = f"{row.actual_columns} values where the header has {len(names)}"
            faults.append((row.number - 1, f"it has {counts}"))
        skipped.append(row.number - 1)
        return "skip"

    data = block.encode()
    table = arrow_csv.read_csv(
        pa.BufferReader(data),
        # On several threads Arrow does not know a row's number.
        arrow_csv.ReadOptions(column_names=names, use_threads=False, block_size=len(data) + 1),
        arrow_csv.ParseOptions(
            delimiter=mark,
            newlines_in_values=quoted,
            ignore_empty_lines=False,
            invalid_row_handler=uneven,
        ),
        arrow_csv.ConvertOptions(
            column_types={name: pa.string() for name in names if holds_labels(name, params)},
            null_values=[""],
            strings_can_be_null=True,
            decimal_point=decimal or ".",
        ),
    )
    count = len(table) + len(skipped)
    if quoted and (count < block.count("\n") or block.count('"') % 2):
        faults[:0] = _stray_quote(block, mark)
    if faults:
        row, fault = min(faults, key=lambda fault: fault[0])
        raise ReverieError(
            f"{file}, row {first_row + row}: {fault}. The file may be cut short, or a value "
            f"with a {mark!r} or a quote in it may lack quotes around it."
        )
    rows = range(first_row, first_row + count)
    return table, Origin(file, np.delete(rows, skipped) if skipped else rows), rows.stop


def _stray_quote(block: str, mark: str) -> list[tuple[int, str]]:
    """The row of a quote that is never closed. Arrow takes the rows after it for its text."""
    value = rf'(?:{QUOTED} *|"[^"\n]*"[^"{mark}\n]+|[^"{mark}\n][^{mark}\n]*+|)'
    whole, row, end = re.compile(rf"{value}(?:[{mark}]{value})*+(?:\n|\Z)"), 0, 0
    while end < len(block) and (found := whole.match(block, end)):
        row, end = row + 1, found.end()
    return [(row, "a quote is never closed")] if end < len(block) else []


def _without_filler(batch: RowBatch) -> RowBatch:
    """Drop empty rows, and the header where it comes again because files were joined."""
    columns = {name: array for name, array in batch.columns.items() if "Unnamed: " not in name}
    if any(array.null_count == 0 and array.type != pa.string() for array in columns.values()):
        return batch
    blank = (
        pc.is_in(pc.utf8_trim(array, " \t\ufeff"), pa.array([None, "", name], pa.string()))
        if array.type == pa.string()
        else array.is_null()
        for name, array in columns.items()
    )
    filler = reduce(np.logical_and, map(np.asarray, blank), np.ones(len(batch), bool))
    return batch.take(np.flatnonzero(~filler)) if filler.any() else batch
