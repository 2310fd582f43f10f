"""Writing params.yaml: every key with its comment, in the form that `dvc exp run -S` keeps."""

import json
from collections.abc import Mapping
from io import StringIO
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from reverie.cli.defaults import Key, default_keys
from reverie.runtime.errors import ReverieError, suggestion
from reverie.runtime.params import read_params


def update(path: Path, changes: Mapping[str, Any]) -> list[str]:
    """Set some dotted keys and keep the others. Returns a line for each value that changed."""
    return rewrite(path, flatten(read_params(path)) | dict(changes))


def rewrite(path: Path, values: Mapping[str, Any]) -> list[str]:
    """Set some dotted keys and reset the others. Returns a line for each value that changed."""
    defaults = flatten({})
    for key in values:
        if key not in defaults:
            raise ReverieError(f"{key} is not a setting. {suggestion(key, defaults)}")
    before, after = flatten(read_params(path)), defaults | dict(values)
    draft = path.with_name(path.name + ".new")
    draft.write_text(render(after), encoding="utf-8", newline="\n")
    draft.replace(path)
    return [
        f"{key}: {_shown(before.get(key))} -> {_shown(after.get(key))}"
        for key in before | after
        if _shown(before.get(key)) != _shown(after.get(key))
    ]


def flatten(params: Mapping[str, Any]) -> dict[str, Any]:
    """Nested params by dotted key, with the defaults for those that are absent."""

    def walk(keys: Mapping[str, Key], given: Mapping[str, Any], prefix: str) -> dict[str, Any]:
        flat = {f"{prefix}{name}": value for name, value in given.items() if name not in keys}
        for name, key in keys.items():
            if _is_section(key):
                flat |= walk(key.default, given.get(name) or {}, f"{prefix}{name}.")
            else:
                flat[prefix + name] = given.get(name, key.default)
        return flat

    return walk(default_keys(), params, "")


def render(values: Mapping[str, Any]) -> str:
    def lines(keys: Mapping[str, Key], prefix: str) -> list[str]:
        written = []
        for name, key in keys.items():
            if _is_section(key):
                first = f"{name}:"
                rest = ["  " + line for line in lines(key.default, f"{prefix}{name}.")]
            else:
                first, *rest = _dump({name: values[prefix + name]}).splitlines()
            # A comment on a line of its own survives any value that DVC writes.
            gap = [""] if _is_section(key) and not prefix else []
            written += [*gap, f"# {key.comment}", first, *rest]
        return written

    return "\n".join(lines(default_keys(), "")) + "\n"


def _is_section(key: Key) -> bool:
    return isinstance(key.default, dict) and bool(key.default)


def _dump(content: Mapping[str, Any]) -> str:
    yaml, text = YAML(), StringIO()
    yaml.default_flow_style, yaml.width = False, 2**16
    yaml.dump(json.loads(json.dumps(content)), text)
    return text.getvalue()


def _shown(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value)
