"""One column of one batch, read as numbers or labels, or split into the values nested in it.

Clean columns are converted by Arrow. Any other goes through `dataset.values`, one distinct value
at a time.
"""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Self, TypeVar
from uuid import UUID

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from reverie.dataset.spec import Label
from reverie.dataset.values import DURATION, NO_NUMBER, is_packed, to_label, to_number, unpack
from reverie.logs import limits
from reverie.logs.formats.batch import IMAGES, Origin, Row
from reverie.logs.formats.nested import (
    from_python,
    is_binary,
    is_list,
    list_lengths,
    parse_printed,
    try_cast,
)
from reverie.runtime.errors import ReverieError

T = TypeVar("T")
Path = tuple[int | str, ...]

SAMPLE = 20
# The base64 of an LZ4 frame, which is how RLlib packs a pickle, or of a pickle itself.
PICKLED = re.compile(r"(BCJNG|gA[SW]V)[A-Za-z0-9+/=]{24,}")


@dataclass(frozen=True)
class Cells:
    path: Path
    array: pa.Array
    origin: Origin
    decimal: str | None
    is_category: bool = False
    """Whether the file says so, as it does of a pandas category."""

    @classmethod
    def of(cls, path: Path, array: pa.Array, origin: Origin, decimal: str | None) -> Self:
        """Cells of a plain type: no dictionary, view, half float, decimal or extension."""
        if is_category := pa.types.is_dictionary(array.type):
            array = array.dictionary_decode()
        if array.type == pa.uuid():
            texts = (x and str(UUID(bytes=x)) for x in array.storage.to_pylist())
            array = pa.array(texts, pa.string())
        if isinstance(array, pa.ExtensionArray):
            array = array.storage
        if pa.types.is_large_string(array.type) or pa.types.is_string_view(array.type):
            array = array.cast(pa.string())
        if is_binary(array):
            with suppress(pa.ArrowException):
                array = array.cast(pa.string())
        if pa.types.is_float16(array.type):
            array = array.cast(pa.float64())
        if pa.types.is_decimal(array.type):  # Arrow's own cast can miss the nearest float.
            texts = pc.replace_substring_regex(array.cast(pa.string()), r"\.0+$|^(0)E-\d+$", r"\1")
            floats = texts.cast(pa.float64())
            array = texts if (pc.max(pc.abs(floats)).as_py() or 0) >= 2**53 else floats
        return cls(path, array, origin, decimal, is_category)

    @property
    def name(self) -> str:
        return path_name(self.path)

    @property
    def is_text(self) -> bool:
        return self.array.type == pa.string()

    @property
    def is_duration(self) -> bool:
        sample = self.array.drop_null()[:1].to_pylist() if self.is_text else ()
        return pa.types.is_duration(self.array.type) or any(map(DURATION.fullmatch, sample))

    @property
    def is_empty(self) -> bool:
        return self.array.null_count == len(self.array)

    def fault(self, index: Row, problem: str) -> ReverieError:
        shown = repr(self.array[int(index)].as_py())
        shown = shown if len(shown) <= 60 else shown[:57] + "..."
        return ReverieError(f"{self.origin.place(index, self.name)}: {shown} {problem}")

    def numbers(self, dtype: type = np.float64, remedy: str = "Correct it.") -> np.ndarray:
        """NaN where a value is missing. Infinity is a fault."""
        numbers = self.plain_numbers()
        if pa.types.is_duration(self.array.type):
            numbers = self.array.to_numpy(zero_copy_only=False) / np.timedelta64(1, "s")
        if numbers is None:
            distinct, codes = self.distinct(lambda value: to_number(value, self.decimal), remedy)
            numbers = np.array(distinct, float)[codes]
        with np.errstate(over="ignore"):
            numbers = numbers.astype(dtype, copy=False)
        if (infinite := np.isinf(numbers)).any():
            raise self.fault(infinite.argmax(), "is infinite or too large. Correct or clear it.")
        return numbers

    def plain_numbers(self) -> np.ndarray | None:
        """The numbers, if Arrow reads them all and as they were meant."""
        if pa.types.is_temporal(self.array.type):
            return None
        array = self.array
        if self.is_text and self.decimal == ",":
            if pc.any(pc.match_substring(array, ".")).as_py():
                return None
            array = pc.replace_substring(array, ",", ".")
        numbers = try_cast(array, pa.float64())
        if numbers is None and self.is_text:
            array = pc.ascii_lower(pc.ascii_trim_whitespace(array))
            absent = pc.is_in(array, pa.array(sorted(NO_NUMBER)))
            numbers = try_cast(pc.if_else(absent, None, array), pa.float64())
        return None if numbers is None else numbers.to_numpy(zero_copy_only=False)

    def flags(self, remedy: str) -> np.ndarray:
        """An empty cell is false."""
        numbers = np.nan_to_num(self.numbers(remedy=remedy))
        if (other := (numbers != 0) & (numbers != 1)).any():
            raise self.fault(other.argmax(), f"is neither true nor false. {remedy}")
        return numbers == 1

    def labels(self) -> tuple[list[Label | None], np.ndarray]:
        return self.distinct(lambda value: to_label(value, self.decimal))

    def distinct(
        self, read: Callable[[Any], T], remedy: str = "Correct it."
    ) -> tuple[list[T], np.ndarray]:
        """`read` of each distinct value, and each row's index among them."""
        if pa.types.is_nested(self.array.type) and not self.is_empty:
            raise self.fault(np.argmax(self.array.is_valid()), "should be a single value.")
        array = pa.nulls(len(self.array), pa.string()) if self.is_empty else self.array
        encoded = array.dictionary_encode(null_encoding="encode")
        codes = encoded.indices.to_numpy()
        results = []
        for code, value in enumerate(encoded.dictionary.to_pylist()):
            try:
                results.append(read(value))
            except ValueError as error:
                raise self.fault(np.argmax(codes == code), f"{error}. {remedy}") from None
        return results, codes

    def any_match(self, pattern: str) -> bool:
        return bool(pc.any(pc.match_substring_regex(self.array, pattern)).as_py())

    def unpacked(self) -> Self:
        """These cells with lists and maps in place of their printed forms."""
        place = f"{self.origin.file}, column {self.name}"
        if pa.types.is_map(self.array.type):
            maps = [
                None if m is None else {str(k): v for k, v in m} for m in self.array.to_pylist()
            ]
            return replace(self, array=from_python(maps, place))
        if self.is_empty or not (self.is_text or is_binary(self.array)):
            return self
        sample = self.array.drop_null()[:SAMPLE].to_pylist()
        if not self.is_text and sample[0].startswith((b"\x89PNG", b"\xff\xd8\xff")):
            raise self.fault(np.argmax(self.array.is_valid()), IMAGES)
        if not self.is_text or any(map(PICKLED.fullmatch, sample)):
            raise self.fault(
                np.argmax(self.array.is_valid()),
                "is a pickle or other packed object, and opening one can run any code. Record "
                "plain numbers (in RLlib, set output_compress_columns=[]), or use logs.ignore.",
            )
        sample = [text for text in sample if text.strip().lower() not in NO_NUMBER]
        if 2 * sum(map(is_packed, sample)) <= len(sample):
            return self
        if (array := parse_printed(self.array)) is None:
            distinct, codes = self.distinct(_unpack_or_missing)
            array = from_python(distinct, place).take(codes)
        return replace(self, array=array)

    def leaves(self) -> Iterator[Self]:
        """The single values in these cells. Lists must be of one length, or empty."""
        array = self.unpacked().array
        if pa.types.is_struct(array.type):
            for child in replace(self, array=array).fields():
                yield from child.leaves()
        elif is_list(array):
            lengths = list_lengths(array)
            width = int(np.bincount(lengths, minlength=2)[1:].argmax()) + 1 if lengths.any() else 0
            if (odd := (lengths != width) & (lengths > 0)).any():
                count = lengths[odd.argmax()]
                problem = (
                    f"has {count} values, but other rows have {width}. Pad it, or use logs.ignore."
                )
                raise self.fault(odd.argmax(), problem)
            if width > limits.FEATURES:
                raise self.fault(lengths.argmax(), f"is over the limit of {limits.FEATURES:,}.")
            items, starts = array.flatten(), np.cumsum(lengths) - lengths
            for index in range(width):
                picked = items.take(pa.array(starts + index, mask=lengths == 0))
                yield from self._child(index, picked).leaves()
        else:
            yield replace(self, array=array)

    def fields(self) -> list[Self]:
        """The named values in these cells, if they are maps."""
        array = self.unpacked().array
        children = (
            zip(array.type, array.flatten(), strict=True) if pa.types.is_struct(array.type) else ()
        )
        return [self._child(field.name, child) for field, child in children]

    def items(self) -> tuple[Self, np.ndarray]:
        """The items of every row's list, end to end, and each list's length."""
        array = self.unpacked().array
        if array.null_count == len(array):
            array = pa.nulls(len(array), pa.list_(pa.null()))
        if not is_list(array):
            raise self.fault(np.argmax(array.is_valid()), "should be a list.")
        lengths = list_lengths(array)
        origin = Origin(self.origin.file, np.repeat(self.origin.rows, lengths))
        return self.of(self.path, array.flatten(), origin, self.decimal), lengths

    def _child(self, key: int | str, array: pa.Array) -> Self:
        return self.of((*self.path, key), array, self.origin, self.decimal)


def path_name(path: Path) -> str:
    return str(path[0]) + "".join(f"[{k}]" if isinstance(k, int) else f".{k}" for k in path[1:])


def _unpack_or_missing(text: str | None) -> Any:
    return None if text is None or text.strip().lower() in NO_NUMBER else unpack(text)
