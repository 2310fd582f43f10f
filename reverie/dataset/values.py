"""How people spell names, numbers, flags and lists.

The importer and `RowReader` both read text through these functions, so a raw value means the same
when it is served as it did in training.
"""

import ast
import hashlib
import json
import math
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from datetime import timedelta
from decimal import Decimal
from enum import Enum
from functools import lru_cache
from typing import Any

import numpy as np

Label = bool | int | float | str

MISSING = frozenset({"", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "\\n"})
# Among names these are names: "none" is a common action.
NO_NUMBER = MISSING | {"none", "-", "–", "—", "?", "."}
FLAGS = {
    **dict.fromkeys(("true", "yes", "y", "t", "on", "wahr", "vrai", "verdadero"), True),
    **dict.fromkeys(("false", "no", "n", "f", "off", "falsch", "faux", "falso"), False),
}
DIGEST = "sha256:"

DURATION = re.compile(r"(-?\d+) days?,? \+?(\d+):(\d\d):(\d\d(?:\.\d+)?)")
"""As pandas and Python print one."""
TWO_WAYS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
"""1.234 and 1,234 are each a fraction in some countries and a thousand in others."""
_WRITTEN_WITH = {
    mark: re.compile(
        rf"[-+]?(\d*|[1-9]\d{{0,2}}([{other} '’]\d{{3}})+)([{mark}]\d*)?(?<=[\d{mark}])(e[-+]?\d+)?"
    )
    for mark, other in (".,", ",.")
}
_WHOLE = re.compile(r"-?(0|[1-9]\d*)")
_PADDING = re.compile(r"^0+(?=\d+$)|(?<=\d)\.0(?=, -?[\w.]+[])]$|[])]$)")
_NUMERAL = re.compile(r"-?(0|[1-9]\d*)([.,]\d+)?([eE][-+]\d+)?")
_FORMULA = re.compile(r"\s*[-=+@]|[\t\r]")
_SIGNED_AMOUNT = re.compile(r"[-+]([$€£¥]?\.?\d[\w .,%€]*)?|-[\d.]+ to [-\d.e+]+")
_BRACKETED = re.compile(r"(array|tensor)?[\[{(].*[\]})]", re.DOTALL)
_BARE_LIST = re.compile(r"-?[\d.]++(e[-+]?\d+)?([ ,;|]++-?[\d.]++(e[-+]?\d+)?)+")
_NUMPY_CALL = re.compile(r"\b(?:np\.\w+|array|tensor)(?=\()|,\s*dtype=[\w.]+")


@lru_cache(maxsize=4096)
def name_key(name: str) -> str:
    """What is left of a column's name once letter case and spacing no longer count."""
    return re.sub(r"[\s_-]+", "_", _folded(name))


def decimal_marks(text: str) -> list[str]:
    """The decimal marks under which this text is a number."""
    return [mark for mark, pattern in _WRITTEN_WITH.items() if pattern.fullmatch(text)]


def to_number(value: Any, decimal: str | None = None) -> float:
    """A raw value as a number: NaN if it is missing, 0 or 1 for a flag, seconds for a duration.

    Anything else is a ValueError. `decimal` only settles what could be read in two ways.
    """
    if isinstance(value, timedelta):
        return value.total_seconds()
    if not isinstance(value, str):
        try:
            return math.nan if value is None else float(value)
        except (TypeError, OverflowError):
            raise ValueError("is not a number") from None
    text = _folded(value).replace("−", "-")
    if text in NO_NUMBER:
        return math.nan
    if text in FLAGS:
        return float(FLAGS[text])
    if text.lstrip("+-") in ("inf", "infinity"):
        return float(text)
    if duration := DURATION.fullmatch(text):
        return float(np.dot([*map(float, duration.groups())], [86400, 3600, 60, 1]))
    text = re.sub(r" ?[$€£¥] ?", "", text)
    if negative := re.fullmatch(r"\((.+)\)|(.+)-", text):
        text = "-" + (negative[1] or negative[2])
    if text.endswith("%"):
        return _plain_number(text[:-1].rstrip(), decimal) / 100
    return _plain_number(text, decimal)


def to_label(value: Any, decimal: str | None = None) -> Label | None:
    """A raw value as an action or a level, None if it is missing. 3, "3" and 3.0 are one label.

    So are 19.99 and the float32 nearest to it. Text that only resembles a number, such as 007 or
    10%, stays text.
    """
    if (value := plain(value)) is None or isinstance(value, int):
        return value
    if isinstance(value, float):
        if value.is_integer():
            return int(value)
        widened = len(repr(value)) > 12 and float(single := np.float32(value)) == value
        return float(str(single)) if widened else value
    text = unicodedata.normalize("NFC", str(value)).strip().strip("\0")
    if text.lower() in MISSING:
        return None
    if text.lower() in ("true", "false"):
        return FLAGS[text.lower()]
    if _WHOLE.fullmatch(text):
        return int(text)
    if _NUMERAL.fullmatch(text):
        return to_label(_plain_number(text.lower(), decimal))
    return text


def plain(value: Any) -> Any:
    """Python's own value for a library's, and None for every library's way to say missing."""
    if isinstance(value, np.timedelta64):
        value = value.astype("timedelta64[us]")  # Nanoseconds would become a bare number.
    if isinstance(value, np.generic) or (isinstance(value, np.ndarray) and value.size == 1):
        value = value.item()
    if isinstance(value, Enum):
        value = value.value
    if isinstance(value, Decimal):
        value = int(value) if value.is_finite() and value == int(value) else float(value)
    if isinstance(value, float):
        return None if math.isnan(value) else value
    return None if type(value).__name__ in ("NAType", "NaTType") else value


def digest(label: Label) -> str:
    """Stands for a level that may not be stored as text. Case, spacing and padding do not count."""
    text = f"{label:.12g}" if isinstance(label, bool | float) else str(label)
    if text.startswith(DIGEST):
        return text
    text = _PADDING.sub("", " ".join(_folded(text).split()))
    return DIGEST + hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16]


class Labels:
    """Finds a label by its own spelling, or else as the only one that has its digest."""

    def __init__(self, labels: Sequence[Label]) -> None:
        meant = [label if (read := to_label(label)) is None else read for label in labels]
        self._exact = {label: place for place, label in reversed([*enumerate(meant)])}
        digests = {place: digest(label) for label, place in self._exact.items()}
        counts = Counter(digests.values())
        self._alike = {each: place for place, each in digests.items() if counts[each] == 1}

    def find(self, label: Label) -> int | None:
        return self._exact[label] if label in self._exact else self._alike.get(digest(label))


def as_text(value: Any) -> Any:
    """For a CSV: text that a spreadsheet would run as a formula gets an apostrophe before it.

    +471008 and -10% off have no operator, call or reference to run, and stay as they are.
    """
    if not isinstance(value, str) or not _FORMULA.match(value):
        return value
    return value if _SIGNED_AMOUNT.fullmatch(value) or _NUMERAL.fullmatch(value) else f"'{value}"


def is_packed(text: str) -> bool:
    """Whether text prints a list or a map. "[EU] north", "(2.5)" and "1,234" do not."""
    text = text.strip()
    if decimal_marks(text.strip("()")) or not (
        _BARE_LIST.fullmatch(text) or _BRACKETED.fullmatch(text)
    ):
        return False
    try:
        return "..." in text or isinstance(unpack(text), list | dict)
    except ValueError:
        return False


def unpack(text: str) -> Any:
    """The list or map in a string, as JSON, Python or NumPy prints one. Nothing is executed."""
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        text = _NUMPY_CALL.sub("", text.strip())
    if "..." in text:
        raise ValueError("was shortened with ... when it was printed, so values are lost")
    if _BARE_LIST.fullmatch(text):
        text = f"[{text.replace('|', ';')}]"
    if not re.search("['\"]", text):
        if ";" in text:
            text = text.replace(",", ".").replace(";", ",")
        text = re.sub(r"(?<=[\w.\]])\s+(?=[-+\w.\[])", ",", text)
    try:
        return _literal(ast.parse(text, mode="eval").body)
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        raise ValueError("is not a list or a map") from None


def _literal(node: ast.expr | None) -> Any:
    """Like `ast.literal_eval`, but a bare word such as nan or left stands for itself."""
    match node:
        case ast.List(items) | ast.Tuple(items) | ast.Set(items):
            return [_literal(item) for item in items]
        case ast.Dict(keys, items):
            return {str(_literal(k)): _literal(item) for k, item in zip(keys, items, strict=True)}
        case ast.Name(word) | ast.Constant(str(word)):
            return word
        case ast.Constant(None | int() | float() as number):
            return number
        case ast.UnaryOp(ast.USub() | ast.UAdd() as sign, operand):
            number = _literal(operand)
            number = float(number) if isinstance(number, str) else number
            return -number if isinstance(sign, ast.USub) else number
    raise ValueError("not a literal")


def _folded(text: str) -> str:
    return unicodedata.normalize("NFKC", text).strip().strip("\0\ufeff").casefold()


def _plain_number(text: str, decimal: str | None) -> float:
    marks = decimal_marks(text)
    if not marks or not any(map(str.isdigit, text.partition("e")[0])):
        raise ValueError("is not a number")
    if decimal is None and len(marks) > 1 and "," in text:
        raise ValueError("could be a fraction or thousands, so logs.decimal must give the mark")
    mark = decimal if decimal in marks else marks[0]
    return float(re.sub(rf"[^-+\de{mark}]", "", text).replace(",", "."))
