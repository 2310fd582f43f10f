"""`python .reverie/stages NAME`: a stage, from a workspace that holds no copy of them."""

import runpy
import sys
from importlib import import_module
from pathlib import Path

sys.path[:1] = [str(Path(__file__).parent.parent), str(Path.cwd())]
import_module("stages")
import_module("stages.link").main()  # the links may still lead to another Python's Reverie
runpy.run_module(f"stages.{sys.argv[1]}", run_name="__main__")
