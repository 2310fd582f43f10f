"""`python -m reverie.workspace STAGE`: a stage, from a workspace that holds no copy of them."""

import runpy
import sys

from reverie.runtime.errors import ReverieError
from reverie.workspace.links import SOURCE
from reverie.workspace.pin import check_pin

if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit("This dvc.yaml is of an earlier Reverie. Run `reverie refresh`.")
    try:
        check_pin()
    except ReverieError as error:
        sys.exit(f"Error in {sys.argv[1]}: {error}")
    sys.path.insert(0, str(SOURCE))
    runpy.run_module(f"stages.{sys.argv[1]}", run_name="__main__")
