import os
import sys

import pytest
from filelock import FileLock

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ.setdefault("OMP_NUM_THREADS", "1")  # or work goes to other processes, out of sight
os.environ.setdefault("GOMP_SPINCOUNT", "5000")  # as in the stages, for tests that take two threads


@pytest.fixture(autouse=True)
def seeded_torch():
    if torch := sys.modules.get("torch"):
        torch.manual_seed(0)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A file's tests share a worker, and so their fixtures. The manual's are too slow for one.

    Files with slow tests come first, so that no worker is left with one at the end.
    """
    slow = {item.path for item in items if item.get_closest_marker("slow")}
    items.sort(key=lambda item: item.path not in slow)
    for item in items:
        if item.path.name != "test_docs.py":
            item.add_marker(pytest.mark.xdist_group(item.nodeid.partition("::")[0]))


@pytest.fixture(scope="session")
def finished(tmp_path_factory, worker_id):
    """The built-in task after `dvc repro`, committed. All workers share it, so only read it."""
    from tests.stages.workspace import STAGES, Workspace, ran

    base = tmp_path_factory.getbasetemp()
    folder = (base if worker_id == "master" else base.parent) / "finished"
    with FileLock(folder.with_suffix(".lock")):
        if not folder.exists():
            workspace = Workspace.create(folder)
            workspace.commit()
            assert ran(workspace.shell("dvc repro")) == list(STAGES)
            workspace.commit()
    return Workspace(folder)
