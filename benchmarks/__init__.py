"""Long runs that measure quality and speed. Run each as `python -m benchmarks.NAME`."""

import os
from importlib import import_module

PLAIN_ENVIRONMENT = dict(os.environ)
"""For peers. Reverie is timed with the thread settings of its stages, which this import makes."""
import_module("stages")
