import os
import sys

import pytest

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ.setdefault("OMP_NUM_THREADS", "1")  # or work goes to other processes, out of sight
os.environ.setdefault("GOMP_SPINCOUNT", "5000")  # as in the stages, for tests that take two threads


@pytest.fixture(autouse=True)
def seeded_torch():
    if torch := sys.modules.get("torch"):
        torch.manual_seed(0)
