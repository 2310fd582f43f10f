"""Results as the text that goes to git."""

import json
import math
from collections.abc import Mapping, Sequence
from typing import Any

from reverie.runtime.errors import ReverieError


def tidy(value: Any, key: str = "") -> Any:
    """Four digits, or two decimals if that is more; and no key without a value."""
    if isinstance(value, Mapping):
        tidied = {k: tidy(v, k) for k, v in value.items()}
        return {k: v for k, v in tidied.items() if v is not None and v != {}}
    if isinstance(value, list):
        return [tidy(each, key) for each in value]
    value = value.item() if hasattr(value, "item") else value
    if not isinstance(value, float):
        return value
    if not math.isfinite(value):
        raise ReverieError(f"The run diverged: its metric {key} is {value}.")
    return round(value, 2) if 100 <= abs(value) < 1e6 else float(f"{value:.4g}") + 0.0


def with_warnings(metrics: Mapping[str, Any], warnings: Sequence[str]) -> Any:
    """They are numbered, since DVC drops lists."""
    return tidy({**metrics, "warnings": {str(n): text for n, text in enumerate(warnings, 1)}})


def as_json(content: Any) -> str:
    return json.dumps(content, indent=2, allow_nan=False, ensure_ascii=False) + "\n"
