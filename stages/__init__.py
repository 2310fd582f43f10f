"""The DVC stages. Each reads its params, calls the library, and writes its outputs."""

import atexit
import gc
import os
import sys
from importlib import import_module
from importlib.util import find_spec

if missing := [
    name for name in ("gymnasium", "pydantic", "pyarrow", "ruamel") if not find_spec(name)
]:
    sys.exit(
        f"{sys.executable} has no {missing[0]}, so it is not Reverie's Python. "
        "Activate the environment first (source .venv/bin/activate), or use `make run`."
    )

# Idle threads spin by default, which makes small operations many times slower whenever the cores
# are shared, as in a queued sweep. These are read when numpy and torch are first imported.
os.environ.setdefault("GOMP_SPINCOUNT", "5000")
if os.environ.setdefault("OPENBLAS_NUM_THREADS", "1") == "1":
    import_module("threadpoolctl").threadpool_limits(1, "blas")  # if numpy is loaded already
# Or each stage spends most of a second collecting torch's modules as it exits.
atexit.register(gc.freeze)
