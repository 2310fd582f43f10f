"""Readies a clone, or an experiment's copy, for the other stages."""

import sys
from pathlib import Path

from reverie.runtime.errors import ReverieError
from reverie.runtime.params import read_params
from reverie.workspace.git import keep_out_of_git
from reverie.workspace.links import input_paths, link


def main() -> None:
    try:
        link(params := read_params(Path("params.yaml")))
        # `dvc exp run` commits whatever a stage depends on, unless git ignores it.
        for path in filter(Path.exists, input_paths(params)):
            keep_out_of_git(path)
    except (ReverieError, OSError) as error:
        sys.exit(f"Error in link: {error}")


if __name__ == "__main__":
    main()
