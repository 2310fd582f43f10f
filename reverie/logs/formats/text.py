"""A text file of any usual encoding, as UTF-8 blocks of whole lines."""

import codecs
import json
from collections.abc import Iterator
from typing import IO

from reverie.logs import limits
from reverie.logs.formats import batch
from reverie.logs.formats.files import Source
from reverie.runtime.errors import ReverieError

QUOTED_LINES = 1000
"""The most lines that a quoted value may span where it meets the end of a block."""


def line_blocks(source: Source, encoding: str | None, quoted: bool = False) -> Iterator[bytes]:
    """With `quoted`, no block ends between a pair of double quotes."""
    encoding = encoding or json.detect_encoding(source.head())
    with source.open() as stream:
        try:
            for block in _whole_lines(_pieces(stream, encoding), source.name, quoted):
                _refuse_blank(block, source.name)
                yield _as_utf8(block.removeprefix(codecs.BOM_UTF8))
        except (UnicodeError, LookupError) as error:
            raise ReverieError(
                f"{source.name} cannot be read as text ({error}). Set logs.encoding."
            ) from None


def _pieces(stream: IO[bytes], encoding: str) -> Iterator[bytes]:
    pieces = iter(lambda: stream.read(batch.BATCH_BYTES), b"")
    is_utf8 = encoding in ("utf-8", "utf-8-sig")
    return pieces if is_utf8 else map(str.encode, codecs.iterdecode(pieces, encoding))


def _refuse_blank(block: bytes, name: str) -> None:
    if len(block) > 0.99 * limits.BLANK_BYTES and len(block.translate(None, b" \t\r\n")) < 4096:
        raise ReverieError(
            f"{name} is over the limit of {limits.BLANK_BYTES:,} blank bytes on end."
        )


def _whole_lines(pieces: Iterator[bytes], name: str, quoted: bool) -> Iterator[bytes]:
    held = next(pieces, b"")
    for piece in pieces:
        if end := _last_line_end(held, quoted):
            yield held[:end]
        held = held[end:] + piece
        if len(held) > limits.LINE_BYTES and not _last_line_end(held[: limits.LINE_BYTES], False):
            raise ReverieError(
                f"{name} has a line longer than the limit of {limits.LINE_BYTES:,} bytes. "
                "Write one step a line."
            )
    if held:
        yield held


def _last_line_end(block: bytes, quoted: bool) -> int:
    mark = b"\n" if b"\n" in block else b"\r"
    last = end = block.rfind(mark) + 1
    quotes = block.count(b'"', 0, end) if quoted and b'"' in block else 0
    for _ in range(QUOTED_LINES):
        if quotes % 2 == 0:
            return end
        end, after = block.rfind(mark, 0, end - 1) + 1, end
        quotes -= block.count(b'"', end, after)
    return last  # The odd quote opens nothing, as in 5" nails.


def _as_utf8(block: bytes) -> bytes:
    """Excel's plain CSV is Windows-1252, and has been read as that in every release."""
    try:
        if not block.isascii():
            block.decode()
    except UnicodeDecodeError:
        return block.decode("cp1252").encode()
    return block
