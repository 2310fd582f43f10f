"""Vowpal Wabbit's contextual bandit logs: --cb, --cb_adf and --cats text, --json and --dsjson.

A reward is minus the cost. A feature that an example lacks is 0, so a first pass collects their
names. Actions that have features of their own become candidates.
"""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import chain, groupby, islice
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from reverie.logs import limits
from reverie.logs.formats.batch import Origin, RowBatch
from reverie.logs.formats.files import Source
from reverie.logs.formats.json_lines import json_records
from reverie.logs.formats.nested import by_key
from reverie.logs.formats.text import line_blocks
from reverie.logs.params import LogsParams
from reverie.runtime.errors import ReverieError

NUMBER = r"[-+]?[.\d]+(?:[eE][-+]?\d+)?"
LABEL = rf"(?<!\S)({NUMBER}):({NUMBER}):({NUMBER})"
LOOKS_LIKE = re.compile(
    rf"(?m)^(((ccb|slates) )?shared +|(ca )?{LABEL}( [^|,;\n]*)?)\|"
    r'|"_(label(_[cC]ost|_ca)?|multi)"\s*:'
)
BATCH_CELLS = 2**18
SLOTS = "several slots (--ccb_explore_adf or --slates)"

Features = dict[str, Any]


class Example(NamedTuple):
    label: Features
    features: Features
    actions: list[Features]
    """The features of each."""
    dropped: float = 0.0
    """The chance that a busy client would have left it out of the log."""


class Unsupported(Exception):
    """Names something that Vowpal Wabbit reads and Reverie does not."""


def read_vowpal(source: Source, params: LogsParams, is_json: bool) -> Iterator[RowBatch]:
    shared: Features = {}
    own: Features = {}
    dropped = set()
    for _, example in _examples(source, params, is_json):
        shared |= {name: None if isinstance(x, str) else 0 for name, x in example.features.items()}
        own |= {name: 0 for action in example.actions for name in _numeric(action)}
        dropped.add(example.dropped)
        if len(shared) + len(own) > limits.FEATURES:
            raise ReverieError(f"{source.name} is over the limit of {limits.FEATURES:,} features.")
    if len(dropped) > 1:
        raise ReverieError(
            f"{source.name} has events that Vowpal Wabbit weighs differently, by pdrop, and "
            "Reverie does not. Give it a stretch of the log in which pdrop is the same."
        )
    examples = _examples(source, params, is_json)
    while some := list(islice(examples, BATCH_CELLS // (1 + len(shared) + 10 * len(own)) + 1)):
        rows = [
            {_unlike_a_role(name): x for name, x in (shared | example.features).items()}
            | example.label
            | ({"candidates": [own | _numeric(a) for a in example.actions]} if own else {})
            for _, example in some
        ]
        kind = "continuous" if isinstance(rows[0]["action"], float) else "discrete"
        origin = Origin(source.name, np.array([line for line, _ in some]))
        stated = {"max_steps": 1, "actions": kind, "observed": True}
        yield RowBatch.of(pa.table(by_key(rows, source.name)), origin, stated=stated)


def _examples(source: Source, params: LogsParams, is_json: bool) -> Iterator[tuple[int, Example]]:
    """Each with its line."""
    blocks = line_blocks(source, params.encoding)
    records = (zip(rows, each, strict=True) for each, rows in json_records(blocks, source.name))
    for number, record in chain.from_iterable(records) if is_json else _paragraphs(blocks):
        try:
            if isinstance(record, list):
                yield number, _from_lines(record)
            elif not record.get("_skipLearn"):
                yield number, _from_json(record)
        except Unsupported as what:
            raise ReverieError(
                f"{source.name}, row {number}: this example of Vowpal Wabbit's has {what}, which "
                "Reverie does not read. Save the decisions as a table, with a row for each."
            ) from None
        except (ValueError, LookupError, TypeError, AttributeError):
            raise ReverieError(
                f"{source.name}, row {number}: this is no whole example of Vowpal Wabbit's, "
                "with one action:cost:probability. The file may be cut short."
            ) from None


def _paragraphs(blocks: Iterator[str]) -> Iterator[tuple[int, list[str]]]:
    """An example is a line, or a paragraph if its actions have features."""
    lines = enumerate((line.strip() for block in blocks for line in block.splitlines()), 1)
    for filled, paragraph in groupby(lines, lambda line: bool(line[1])):
        for number, line in paragraph if filled else ():
            several = re.match(r"shared\b|\||0:", line)
            yield number, [line, *(text for _, text in paragraph)] if several else [line]


def _unlike_a_role(name: str) -> str:
    """A feature may be called action, and must not be taken for the label's."""
    return f"feature.{name}" if name in ("action", "reward", "propensity", "legal") else name


def _label(action: Any, cost: Any, chance: Any, kind: type = int) -> Features:
    return {"action": kind(action), "reward": -float(cost), "propensity": float(chance)}


def _parse_label(text: str) -> Features:
    """Bare numbers beside the label are the other actions that were allowed."""
    ((action, cost, chance),) = re.findall(LABEL, text)
    if text.startswith("ca "):
        return _label(action, cost, chance, float)
    others = [int(word) for word in text.split() if word.isdigit()]
    return _label(action, cost, chance) | ({"legal": [int(action), *others]} if others else {})


def _from_lines(lines: list[str]) -> Example:
    if lines[0].startswith(("ccb ", "slates ")):
        raise Unsupported(SLOTS)
    # A word that touches the bar is a tag.
    heads = [re.sub(r"(?<=\s)\S+$", "", line[: line.index("|")]) for line in lines]
    if len(lines) == 1 and not heads[0].startswith("0:"):
        return Example(_parse_label(heads[0]), _from_text(lines[0]), [])
    first = lines[0].startswith("shared")
    ((index, label),) = ((i, x) for i, x in enumerate(heads[first:]) if re.search(LABEL, x))
    actions = [*map(_from_text, lines[first:])]
    shared = _from_text(lines[0]) if first else {}
    return Example(_parse_label(label) | {"action": index}, shared, actions)


def _from_text(line: str) -> Features:
    features: Features = {}
    for section in line.split("|")[1:]:
        head, *words = re.split(r"\s+", section.rstrip())
        space, _, scale = head.partition(":")
        for index, (name, _, value) in enumerate(word.partition(":") for word in words):
            name, equals, level = (name or str(index), "", "") if value else name.partition("=")
            name = f"{space}.{name}" if space else name
            if equals or not re.fullmatch(NUMBER, value or "1"):
                features[name] = level or value
            else:  # A feature that comes twice counts twice.
                features[name] = features.get(name, 0) + float(value or 1) * float(scale or 1)
    return features


def _from_json(record: Features) -> Example:
    """In --dsjson the features are under `c`, and what stands beside it describes the decision."""
    context = record.get("c")
    others = {key for key in record if not key.startswith("_")} - {"c"}
    if not (
        isinstance(context, dict) and ("_multi" in context or "EventId" in others or not others)
    ):
        context = record
    offered = context.get("_multi", ())
    if "_slots" in context:
        raise Unsupported(SLOTS)
    if any("__aid" in action for action in offered):
        raise Unsupported("actions that are stored elsewhere (__aid)")
    labels = [(i, x) for i, action in enumerate(offered) if (x := _json_label(action))]
    ((index, label),) = labels or [(-1, _json_label(record) or _json_label(context))]
    if offered:
        said = {key.lower(): value for key, value in record.items()}
        label["action"] = said.get("_labelindex", label["action"] - 1) if index < 0 else index
    actions = [dict(_flat(action)) for action in offered]
    return Example(label, dict(_flat(context)), actions, record.get("pdrop") or 0.0)


def _json_label(record: Features) -> Features:
    said = {key.lower(): value for key, value in record.items()}
    label = said.get("_label_ca") or said.get("_label")
    if isinstance(label, str):
        return _parse_label(label)
    parts = {key.removeprefix("_label_"): x for key, x in said.items() if key[:7] == "_label_"}
    parts |= {key.lower(): value for key, value in (label or {}).items()}
    if "pdf_value" in parts:
        return _label(parts["action"], parts["cost"], parts["pdf_value"], float)
    return _label(parts.get("action", 0), parts["cost"], parts["probability"]) if parts else {}


def _flat(value: Any, name: str = "") -> Iterator[tuple[str, Any]]:
    """Keys that start with an underscore are not features, but each word of a `_text` is one."""
    if not isinstance(value, dict | list):
        yield name, value
        return
    for key, part in value.items() if isinstance(value, dict) else enumerate(value):
        if key == "_text":
            yield from _flat(Counter(part.split()), name)
        elif not str(key).startswith("_"):
            yield from _flat(part, f"{name}.{key}" if name else str(key))


def _numeric(features: Features) -> Features:
    """A candidate is numbers alone, so each level of a text gets a flag."""
    pairs = features.items()
    return dict((f"{k}={x}", 1) if isinstance(x, str) else (k, x or 0) for k, x in pairs)
