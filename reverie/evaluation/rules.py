"""The rules that `evaluate.rules` names, as actors."""

import runpy
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from reverie.dataset.episodes import Episodes
from reverie.evaluation.params import RuleParams
from reverie.policy.rule import Rule
from reverie.runtime.errors import ReverieError, suggestion


def load_rules(params: Mapping[str, RuleParams], file: Path, logs: Episodes) -> dict[str, Rule]:
    """Each is tried on some logged rows, so that a mistake shows before any long work."""
    rules, defined = {}, dict[str, Any]()
    for name, given in params.items():
        with _blaming(name, file):
            decide = given.always
            if given.function:
                defined = defined or runpy.run_path(str(file))
                functions = [key for key, x in defined.items() if callable(x) and key[0] != "_"]
                if (wanted := given.function.partition(":")[2]) not in functions:
                    raise ReverieError(f"{file} has no {wanted}. {suggestion(wanted, functions)}")
                decide = partial(_run, defined[wanted], name, file)
            rules[name] = Rule(logs.spec, decide).tried_on(logs)
    return rules


def _run(rule: Callable[[Any], Any], name: str, file: Path, rows: Any) -> Any:
    """Not a decorated rule, which could not be pickled for another process."""
    with _blaming(name, file):
        return rule(rows)


@contextmanager
def _blaming(name: str, file: Path) -> Iterator[None]:
    setting = f"evaluate.rules.{name}"
    try:
        yield
    except ReverieError as error:
        raise ReverieError(f"{setting}: {str(error).removeprefix(f'{setting}: ')}") from None
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = "".join(f", line {frame.lineno}" for frame in frames if frame.filename == str(file))
        raise ReverieError(f"{setting}: {file}{lines}: {type(error).__name__}: {error}") from None
