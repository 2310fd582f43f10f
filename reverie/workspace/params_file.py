"""Writing params.yaml: a key to a line, as `dvc exp run -S` leaves it. Edits keep every comment."""

import json
from collections.abc import Iterator, Mapping
from io import StringIO
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedMap

from reverie.runtime.errors import ReverieError, suggestion
from reverie.runtime.params import load_page, read_params
from reverie.runtime.writing import OWN, write
from reverie.workspace.defaults import Key, default_keys

HEADING = """\
# The settings that people change most come first. A blank is null.
# `reverie params KEY` explains any setting, and `dvc exp run -S KEY=VALUE` tries a change."""
COMMON = {
    *(
        "seed",
        "limits",
        "guardrails",
        "capacity",
        "memory",
        "env.id",
        "collect.source",
        "collect.transitions",
    ),
    *("collect.split.test", "evaluate.gamma", "evaluate.rules", "algo.name", "algo.gamma"),
    "algo.batch_size",
}
"""These are explained on their own lines."""
SUBHEADINGS = {
    "algo.hidden": "Seldom changed. Blank is the learner's default. A list of numbers tries each.",
    "device": "Where the work runs, and whether TensorBoard can watch it.",
}


def render(values: Mapping[str, Any]) -> str:
    """A new page, with some dotted keys set."""
    page = YAML().load("\n".join([HEADING, *_lines(default_keys(), "")]))
    return edited(page, values)


def update(path: Path, changes: Mapping[str, Any]) -> list[str]:
    """Set some dotted keys and keep the others. Returns a line for each value that changed."""
    before = flatten(read_params(path))
    write(path, edited(load_page(path, "rt"), changes), OWN)
    return [
        f"{key}: {_shown(before[key])} -> {_shown(value)}"
        for key, value in changes.items()
        if _shown(before[key]) != _shown(value)
    ]


def edited(page: CommentedMap, changes: Mapping[str, Any]) -> str:
    """The page with these values. Absent keys are added too, since DVC cannot set those."""
    values, known = flatten(page) | dict(changes), flatten({})
    for key in values.keys() - known.keys():
        raise ReverieError(f"{key} is not a setting. {suggestion(key, known)}")
    _fill(page, default_keys(), values, "")
    text = StringIO()
    YAML().dump(page, text)
    return text.getvalue()


def flatten(params: Mapping[str, Any]) -> dict[str, Any]:
    """Nested params by dotted key, with the defaults for those that are absent."""

    def walk(keys: Mapping[str, Key], given: Any, prefix: str) -> dict[str, Any]:
        if not isinstance(given, Mapping):
            raise ReverieError(f"{prefix[:-1]} is a section of settings, and cannot be {given!r}.")
        flat = {f"{prefix}{name}": value for name, value in given.items() if name not in keys}
        for name, key in keys.items():
            if key.is_section:
                flat |= walk(key.default, given.get(name) or {}, f"{prefix}{name}.")
            else:
                flat[prefix + name] = given.get(name, key.default)
        return flat

    return walk(default_keys(), params, "")


def _lines(keys: Mapping[str, Key], prefix: str) -> Iterator[str]:
    """Every key at its default, with the headings and comments."""
    indent = "  " * prefix.count(".")
    for name, key in keys.items():
        path, heading = prefix + name, SUBHEADINGS.get(prefix + name)
        if key.is_section and not prefix:
            heading = f"{key.comment[0].upper()}{key.comment[1:]}."
        if heading:
            yield f"\n{indent}# {heading}"
        value = "" if key.is_section or key.default is None else f" {_shown(key.default)}"
        yield f"{indent}{name}:{value}" + f"  # {key.comment}" * (path in COMMON)
        if key.is_section:
            yield from _lines(key.default, f"{path}.")


def _fill(
    section: CommentedMap, keys: Mapping[str, Key], values: Mapping[str, Any], prefix: str
) -> None:
    section.fa.set_block_style()
    for place, (name, key) in enumerate(keys.items()):
        if name not in section:
            # Never last, where it would come after the next section's heading.
            section.insert(min(place, max(len(section) - 1, 0)), name, None)
        if key.is_section:
            section[name] = section[name] or CommentedMap()
            _fill(section[name], key.default, values, f"{prefix}{name}.")
        elif _as_json(section[name]) != _as_json(value := values[prefix + name]):
            section[name] = json.loads(_as_json(value))
        elif isinstance(section[name], list) and section[name]:
            section[name].fa.set_block_style()


def _as_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, default=str)


def _shown(value: Any) -> str:
    return value if isinstance(value, str) else _as_json(value)
