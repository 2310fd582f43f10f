"""A text file as blocks of whole lines. It is UTF-8 unless `logs.encoding` says otherwise."""

import io
from collections.abc import Iterator

from reverie.logs import limits
from reverie.logs.formats import batch
from reverie.logs.formats.files import Source
from reverie.runtime.errors import ReverieError

QUOTED_LINES = 1000
"""The most lines that a quoted value may span where it meets the end of a block."""
ENCODINGS = (
    'Set logs.encoding to what it was saved in. For Excel\'s plain "CSV" that is likely cp1252, '
    'or cp1251 in Cyrillic, and for its "Unicode Text" utf-16. If it is no text at all, save '
    "its steps as CSV or Parquet; a compressed file's name must end in .gz or the like."
)


def line_blocks(source: Source, encoding: str | None) -> Iterator[str]:
    """Any line end becomes \\n. No block ends between a pair of double quotes."""
    unreadable = f"{source.name} is not {encoding or 'UTF-8'} text"
    with source.open() as stream:
        text = io.TextIOWrapper(stream, encoding or "utf-8")
        try:
            while block := text.read(batch.BATCH_BYTES).removeprefix("\ufeff"):
                lines = [block, text.readline(limits.LINE_BYTES)]
                quotes = sum(line.count('"') for line in lines)
                while quotes % 2 and len(lines) < QUOTED_LINES:
                    lines.append(text.readline(limits.LINE_BYTES))
                    quotes += lines[-1].count('"')
                if "\0" in block and block.count("\0") > len(block) / 8:
                    raise ReverieError(f"{unreadable}: it is full of zero bytes. {ENCODINGS}")
                _refuse_oversized(lines, source.name)
                yield "".join(lines)
        except UnicodeError as error:
            at = getattr(error, "start", 0)
            near = getattr(error, "object", b"")[max(0, at - 20) : at + 20]
            raise ReverieError(f"{unreadable} near {near!r}. {ENCODINGS}") from None


def _refuse_oversized(lines: list[str], name: str) -> None:
    if max(map(len, lines[1:])) == limits.LINE_BYTES:
        raise ReverieError(
            f"{name} has a line longer than the limit of {limits.LINE_BYTES:,} bytes. "
            "Write one step a line."
        )
    if len(lines[0]) >= limits.BLANK_BYTES and len(lines[0].strip()) < 4096:
        raise ReverieError(
            f"{name} is over the limit of {limits.BLANK_BYTES:,} blank bytes on end."
        )
