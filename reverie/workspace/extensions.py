"""A workspace's own code, which the `reverie` command does not find on its path as stages do."""

import sys
from pathlib import Path


def find_own_modules() -> None:
    if sys.path[0] != (workspace := str(Path.cwd())):
        sys.path.insert(0, workspace)


def load_own_algorithms() -> None:
    from reverie.algos.registry import import_algorithms

    if Path("dvc.yaml").exists():
        find_own_modules()
        import_algorithms(Path("algorithms"))
