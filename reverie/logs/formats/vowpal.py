"""Vowpal Wabbit's contextual bandit logs: --cb and --cb_adf text, --json and --dsjson.

A reward is minus the cost. A feature that an example lacks is 0, so a first pass collects their
names. Actions that have features of their own become candidates.
"""

import json
import re
from collections.abc import Iterator
from itertools import groupby, islice
from typing import Any

import numpy as np
import pyarrow as pa

from reverie.logs import limits
from reverie.logs.formats.batch import Origin, RowBatch
from reverie.logs.formats.files import Source
from reverie.logs.formats.nested import by_key
from reverie.logs.formats.text import line_blocks
from reverie.logs.params import LogsParams
from reverie.runtime.errors import ReverieError

LABEL = r"(\d+):([-+.\de]+):([.\de-]+)"
LOOKS_LIKE = re.compile(rf'(?m)^(shared +|{LABEL}( [^|,;\n]*)?)\||"_label(_[cC]ost)?"\s*:')
BATCH_CELLS = 2**18

Features = dict[str, Any]
Example = tuple[Features, Features, list[Features]]
"""Its label, its features, and those of each action."""


def read_vowpal(source: Source, params: LogsParams) -> Iterator[RowBatch]:
    shared: Features = {}
    own: Features = {}
    for _, (_, features, actions) in _examples(source, params):
        shared |= {name: None if isinstance(x, str) else 0 for name, x in features.items()}
        own |= {name: 0 for action in actions for name in _numeric(action)}
        if len(shared) + len(own) > limits.FEATURES:
            raise ReverieError(f"{source.name} is over the limit of {limits.FEATURES:,} features.")
    examples = _examples(source, params)
    while some := list(islice(examples, BATCH_CELLS // (1 + len(shared) + 10 * len(own)) + 1)):
        rows = [
            shared
            | features
            | label
            | ({"candidates": [own | _numeric(a) for a in actions]} if own else {})
            for _, (label, features, actions) in some
        ]
        table = pa.table(by_key(rows, source.name))
        origin = Origin(source.name, np.array([line for line, _ in some]))
        yield RowBatch.of(table, origin, stated={"max_steps": 1, "actions": "discrete"})


def _examples(source: Source, params: LogsParams) -> Iterator[tuple[int, Example]]:
    """Each with its line. Text has one a line, or one a paragraph if its actions have features."""
    blocks = line_blocks(source, params.encoding)
    lines = enumerate((line.strip() for b in blocks for line in b.splitlines()), 1)
    for filled, paragraph in groupby(lines, lambda line: bool(line[1])):
        for number, line in paragraph if filled else ():
            try:
                if line.startswith("{"):
                    yield number, _from_json(json.loads(line))
                elif re.match(r"shared\b|\||0:", line):
                    yield number, _from_lines([line, *(text for _, text in paragraph)])
                else:
                    yield number, (_label(*_labels(line)[0]), _from_text(line), [])
            except (ValueError, LookupError, TypeError, AttributeError):
                raise ReverieError(
                    f"{source.name}, row {number}: this is no whole example of Vowpal Wabbit's, "
                    "with one action:cost:probability. The file may be cut short."
                ) from None


def _label(action: Any, cost: Any, chance: Any) -> Features:
    return {"action": int(action), "reward": -float(cost), "propensity": float(chance)}


def _labels(line: str) -> list[tuple[str, str, str]]:
    return re.findall(LABEL, line[: line.index("|")])


def _from_lines(lines: list[str]) -> Example:
    shared = _from_text(lines.pop(0)) if lines[0].startswith("shared") else {}
    ((index, label),) = ((i, label) for i, line in enumerate(lines) for label in _labels(line))
    return _label(index, *label[1:]), shared, [*map(_from_text, lines)]


def _from_text(line: str) -> Features:
    features: Features = {}
    for section in line.split("|")[1:]:
        head, *words = re.split(r"\s+", section.rstrip())
        space, _, scale = head.partition(":")
        for name, colon, number in (word.partition(":") for word in words):
            name, equals, level = (name, "", "") if colon else name.partition("=")
            name = f"{space}.{name}" if space else name
            features[name] = level if equals else float(number or 1) * float(scale or 1)
    return features


def _from_json(record: Features) -> Example:
    said, context = {key.lower(): value for key, value in record.items()}, record.get("c")
    context = context if isinstance(context, dict) and "_multi" in context else record
    actions = [dict(_flat(action)) for action in context.get("_multi", ())]
    features = dict(_flat(context))
    if "_label" in said:
        return _label(*_labels(said["_label"] + "|")[0]), features, actions
    action = (
        said.get("_labelindex", said.get("_label_action", 0) - 1)
        if actions
        else said["_label_action"]
    )
    return _label(action, said["_label_cost"], said["_label_probability"]), features, actions


def _flat(value: Any, name: str = "") -> Iterator[tuple[str, Any]]:
    """Keys that start with an underscore are not features."""
    if not isinstance(value, dict | list):
        yield name, value
        return
    for key, part in value.items() if isinstance(value, dict) else enumerate(value):
        if not str(key).startswith("_"):
            yield from _flat(part, f"{name}.{key}" if name else str(key))


def _numeric(features: Features) -> Features:
    """A candidate is numbers alone, so each level of a text gets a flag."""
    pairs = features.items()
    return dict((f"{k}={x}", 1) if isinstance(x, str) else (k, x or 0) for k, x in pairs)
