"""CSV and its relatives, as programs, people and spreadsheets save them."""

import csv
import io
from collections.abc import Iterator
from dataclasses import dataclass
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
SAMPLE_BYTES = 2**18
SAMPLE_CELLS = 5000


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
    blocks: Iterator[bytes],
    file: str,
    params: LogsParams,
    delimiters: str = DELIMITERS,
    decimal: str | None = None,
) -> Iterator[RowBatch]:
    csv.field_size_limit(limits.LINE_BYTES)
    if not (first := next((block for block in blocks if not block.isspace()), None)):
        return
    dialect, decimal = _find_layout(first, file, params, delimiters), decimal or params.decimal
    lines = _lines(first)
    first = first[sum(len(line.encode()) for line in islice(lines, dialect.header_lines)) :]
    row = dialect.header_row + 1
    for block in chain([first], blocks):
        decimal = decimal or _find_decimal(block, dialect, file, row, params)
        table = _parse_tidy(block, dialect, decimal, params)
        if table is None:
            table = _parse_untidy(block, dialect, file, row)
        origin = Origin(file, range(row, row + len(table)))
        row += len(table)
        yield _without_filler(RowBatch.of(table, origin, stated={"decimal": decimal}))


def _lines(block: bytes) -> Iterator[str]:
    return io.TextIOWrapper(io.BytesIO(block), "utf-8", newline="")


def _find_layout(block: bytes, file: str, params: LogsParams, delimiters: str) -> Dialect:
    """The header is the early row that names the most roles, under any of the delimiters."""
    top = []
    for line in islice(_lines(block), TITLE_ROWS):
        top.append(line)
        if sum(map(len, top)) > SAMPLE_BYTES:
            break
    layouts = []
    for delimiter in delimiters if set(delimiters) & set("".join(top[-3:])) else delimiters + " ":
        reader = csv.reader(top, delimiter=delimiter, skipinitialspace=True)
        layouts += [Dialect(delimiter, row, i + 1, reader.line_num) for i, row in enumerate(reader)]
    if max(len(dialect.header) for dialect in layouts) > 2 * limits.FEATURES:
        raise ReverieError(f"{file} has too many columns: the limit is {2 * limits.FEATURES:,}.")

    def merit(dialect: Dialect) -> tuple[int, int]:
        names = [name for name in dialect.header if name[:1] not in "-0123456789"]
        return roles_among(names, params), len(dialect.header)

    best = max(layouts, key=merit)
    numbered = [f"c{i + 1}" for i in range(len(best.header))]
    numbers = all(decimal_marks(cell.strip().lower()) or not cell for cell in best.header)
    if not names_any(best.header, params) and (numbers or names_any(numbered, params)):
        first = next(
            x for x in layouts if x.delimiter == best.delimiter and len(x.header) == len(numbered)
        )
        return Dialect(best.delimiter, numbered, first.header_row - 1, first.header_lines - 1)
    return best


def _find_decimal(
    block: bytes, dialect: Dialect, file: str, first_row: int, params: LogsParams
) -> str | None:
    """The mark that a block's first rows use. None if they use both, or neither."""
    rows = csv.reader(_lines(block), delimiter=dialect.delimiter, skipinitialspace=True)
    names = dialect.names
    lists = {name for name in names if role_of(name, params) in ("legal", "next_legal")}
    cells = (
        (number, name, cell.strip())
        for number, row in enumerate(rows, first_row)
        for name, cell in zip(names, row, strict=False)
    )
    marks, doubt = set(), None
    for number, name, cell in islice(cells, SAMPLE_CELLS):
        if cell.isalnum():
            continue
        if len(possible := decimal_marks(cell)) == 1 and name not in lists:
            marks.add(possible[0])
        elif dialect.delimiter == ";" and TWO_WAYS.fullmatch(cell):
            doubt = doubt or f"{file}, row {number}, column {name}: {cell}"
    if doubt and not marks:
        raise ReverieError(f"{doubt} could be a fraction or thousands. Set logs.decimal.")
    return marks.pop() if len(marks) == 1 else None


def _parse_tidy(
    block: bytes, dialect: Dialect, decimal: str | None, params: LogsParams
) -> pa.Table | None:
    """Arrow's parser. Labels stay text, since 007 and 7 may be two things."""
    quoted = b'"' in block
    if quoted and (block.count(b'"') % 2 or f'{dialect.delimiter} "'.encode() in block):
        return None
    try:
        return arrow_csv.read_csv(
            pa.BufferReader(block),
            arrow_csv.ReadOptions(column_names=dialect.names),
            arrow_csv.ParseOptions(
                delimiter=dialect.delimiter, newlines_in_values=quoted, ignore_empty_lines=False
            ),
            arrow_csv.ConvertOptions(
                column_types={n: pa.string() for n in dialect.names if holds_labels(n, params)},
                null_values=[""],
                strings_can_be_null=True,
                decimal_point=decimal or ".",
            ),
        )
    except pa.ArrowInvalid:
        return None


def _parse_untidy(block: bytes, dialect: Dialect, file: str, first_row: int) -> pa.Table:
    """Python's parser, for a block that Arrow's gave up on: it forgives more, or names the row."""
    width = len(dialect.header)
    needed = max(i for i, name in enumerate(dialect.header) if name.strip()) + 1
    rows: list[list[str]] = []
    reader = csv.reader(
        _lines(block),
        delimiter=dialect.delimiter,
        skipinitialspace=True,
        strict=block.count(b'"') % 2 == 1,
    )
    try:
        for row in reader:
            if not "".join(row).strip("` \t\x1a"):
                row = []
            elif len(row) < needed or "".join(row[width:]).strip():
                raise csv.Error(f"it has {len(row)} values where the header has {needed}")
            rows.append(row[:width] + [""] * (width - len(row)))
    except csv.Error as error:
        raise ReverieError(
            f"{file}, row {first_row + len(rows)}: {error}. The file may be cut short, or a value "
            f"with a {dialect.delimiter!r} or a quote in it may lack quotes around it."
        ) from None
    columns = [pa.array([row[i] or None for row in rows], pa.string()) for i in range(width)]
    return pa.table(columns, names=dialect.names)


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
