"""A workspace's own code, which the `reverie` command does not find on its path as stages do."""

import sys
from pathlib import Path


def find_own_modules() -> None:
    if (workspace := str(Path.cwd())) not in sys.path:
        sys.path.append(workspace)


def load_own_algorithms() -> None:
    from reverie.algos.registry import import_algorithms

    if Path("dvc.yaml").exists():
        find_own_modules()
        import_algorithms(Path("algorithms"))
