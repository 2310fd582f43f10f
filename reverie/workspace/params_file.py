"""Writing params.yaml: a page for people, in the form that `dvc exp run -S` keeps."""

import json
from collections.abc import Mapping
from io import StringIO
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from reverie.runtime.errors import ReverieError, suggestion
from reverie.runtime.params import read_params
from reverie.workspace.defaults import Key, default_keys

MOST_ITEMS = 8
HEADING = "# A blank is null. `reverie params KEY` explains any setting."
ALGO = """
# name: the learner, or auto to try several. gamma: the discount, for training only.
# The rest may stay: null is the learner's own default, and a list of numbers tries each."""
REST = "\n# Seldom changed."
ONLINE = {"behaviour": ("run", "policy"), "finetune": ("run",)}
"""The stages that need a simulator, and the keys of theirs that dvc.yaml reads."""


def update(path: Path, changes: Mapping[str, Any]) -> list[str]:
    """Set some dotted keys and keep the others. Returns a line for each value that changed."""
    return rewrite(path, flatten(read_params(path)) | dict(changes))


def revised(params: Mapping[str, Any]) -> str:
    """The same settings, with this version's keys and comments."""
    return _page(flatten(params), params)


def rewrite(path: Path, values: Mapping[str, Any]) -> list[str]:
    """Set some dotted keys and reset the others. Returns a line for each value that changed."""
    params = read_params(path)
    before, after = flatten(params), flatten({}) | dict(values)
    text = _page(after, params)
    draft = path.with_name(path.name + ".new")
    draft.write_text(text, encoding="utf-8", newline="\n")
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
            if key.is_section:
                flat |= walk(key.default, given.get(name) or {}, f"{prefix}{name}.")
            else:
                flat[prefix + name] = given.get(name, key.default)
        return flat

    return walk(default_keys(), params, "")


def render(values: Mapping[str, Any], whole: bool = False) -> str:
    """What most users set, a line each; then the rest, folded. DVC sets no key that is absent.

    Unless it is to be `whole`, the online stages of a workspace with no simulator are left out.
    """
    keys, on_logs = default_keys(), values["collect.source"] == "logs"
    opened = [
        "seed",
        *(("logs", "limits") if on_logs else ("memory", "env", "collect")),
        "evaluate",
    ]
    nested = _nested(keys, values, "")
    if not (whole or values["env.id"]):
        for name, kept in ONLINE.items():
            if nested[name] == _nested(keys, flatten({}), "")[name]:
                nested[name] = {key: nested[name][key] for key in kept}
    lines = [HEADING]
    for name in opened:
        lines += [""] * keys[name].is_section + _opened(name, keys[name], nested.pop(name))
    lines += [ALGO, f"algo: {_folded(nested.pop('algo'))}", REST]
    lines += [f"{name}: {_folded(value)}" for name, value in nested.items()]
    # As `dvc exp run -S` writes it, so that an experiment changes no other line.
    yaml, text = YAML(), StringIO()
    yaml.dump(yaml.load("\n".join(lines)), text)
    return text.getvalue()


def _page(values: Mapping[str, Any], before: Mapping[str, Any]) -> str:
    """No key leaves a file that had it."""
    defaults = flatten({})
    for key in values.keys() - defaults.keys():
        raise ReverieError(f"{key} is not a setting. {suggestion(key, defaults)}")
    return render(values, whole=any("loop" in (before.get(name) or ()) for name in ONLINE))


def _nested(keys: Mapping[str, Key], values: Mapping[str, Any], prefix: str) -> dict[str, Any]:
    return {
        name: _nested(key.default, values, f"{prefix}{name}.")
        if key.is_section
        else values[prefix + name]
        for name, key in keys.items()
    }


def _opened(name: str, key: Key, value: Any) -> list[str]:
    """DVC gives each item of a list a line, unless the list is inside something folded."""
    heading = f"{name}:  # {key.comment}"
    if (
        name == "columns"
        and sum(len(x) for x in value.values() if isinstance(x, list)) > MOST_ITEMS
    ):
        return [f"# {key.comment}", f"{name}: {_folded(value)}"]
    if key.is_section:
        inner = (line for k, each in key.default.items() for line in _opened(k, each, value[k]))
        return [heading, *(f"  {line}" for line in inner)]
    if value is None or (isinstance(value, list) and value):
        return [heading, *(f"- {_folded(each)}" for each in value or ())]
    return [f"{name}: {_folded(value)}  # {key.comment}"]


def _folded(value: Any) -> str:
    yaml, text = YAML(typ="safe", pure=True), StringIO()
    yaml.default_flow_style, yaml.width = True, 2**30
    yaml.representer.sort_base_mapping_type_on_output = False
    yaml.dump({"x": json.loads(json.dumps(value))}, text)
    return text.getvalue().strip().removeprefix("{x: ").removesuffix("}")


def _shown(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value)
