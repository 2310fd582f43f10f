"""A text file of any usual encoding, as UTF-8 blocks of whole lines."""

import codecs
from collections.abc import Iterator
from typing import IO

from reverie.logs import batch, limits
from reverie.logs.files import Source
from reverie.runtime.errors import ReverieError

QUOTED_LINES = 1000
"""The most lines that a quoted value may span where it meets the end of a block."""


def line_blocks(source: Source, encoding: str | None, quoted: bool = False) -> Iterator[bytes]:
    """With `quoted`, no block ends between a pair of double quotes."""
    wide = encoding or wide_encoding(source.head())
    with source.open() as stream:
        try:
            for block in _whole_lines(_pieces(stream, wide), source.name, quoted):
                yield _as_utf8(block.removeprefix(codecs.BOM_UTF8))
        except (UnicodeError, LookupError) as error:
            raise ReverieError(
                f"{source.name} cannot be read as text ({error}). Set logs.encoding."
            ) from None


def wide_encoding(head: bytes) -> str | None:
    if head.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        return "utf-32"
    if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    if head[1:4:2] == b"\0\0":
        return "utf-16-le"
    return "utf-16-be" if head[0:4:2] == b"\0\0" else None


def _pieces(stream: IO[bytes], encoding: str | None) -> Iterator[bytes]:
    pieces = iter(lambda: stream.read(batch.BATCH_BYTES), b"")
    return map(str.encode, codecs.iterdecode(pieces, encoding)) if encoding else pieces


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
    try:
        if not block.isascii():
            block.decode()
    except UnicodeDecodeError:
        return block.decode("cp1252").encode()
    return block
