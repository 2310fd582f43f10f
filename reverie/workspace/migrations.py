"""Bringing an earlier release's params.yaml up to date. Its values and comments stay."""

from pathlib import Path

from ruamel.yaml.comments import CommentedMap

from reverie.runtime.params import load_page
from reverie.workspace.params_file import edited

RENAMED: dict[str, str] = {}
"""Each dotted key that a release wrote and that has since moved, and where it is now."""


def migrated(path: Path) -> str:
    page = load_page(path, "rt")
    moved = {}
    for old, new in RENAMED.items():
        *parents, name = old.split(".")
        section = page
        for parent in parents:
            section = section.get(parent) or CommentedMap()
        if name in section:
            moved[new] = section.pop(name)
    return edited(page, moved)
