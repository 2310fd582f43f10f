"""A release's workspace runs after `reverie refresh`, with every value kept."""

import re
import shutil

import pytest

from tests.released import measure
from tests.released.measure import RELEASED, command, dotted, read_yaml, recorded
from tests.released.upgrading import as_released, upgraded

RUNS = ("cccb7b5/cartpole", "cccb7b5/shop", "cccb7b5/pendulum", "f8b6aa1/shop")
WITHDRAWN = {"estimate.worst_tenth", "estimate.logged_worst_tenth"}
"""The changelog says why."""


@pytest.mark.parametrize("run", ["cccb7b5", "f8b6aa1", *RUNS])
def test_every_value_is_kept(run, tmp_path):
    upgraded(tmp_path, run)
    then, now = (dotted(read_yaml(each / "params.yaml")) for each in (RELEASED / run, tmp_path))
    assert {key: now.get(key, "gone") for key in then} == then


@pytest.mark.parametrize(
    ("run", "options"),
    [("cccb7b5/shop", []), ("cccb7b5/shop", ["--pin"]), ("f8b6aa1/shop", [])],
    ids=["vendored", "vendored to pinned", "pinned"],
)
def test_results_and_logs_stay_whole_and_out_of_git(run, options, tmp_path):
    workspace = as_released(tmp_path, run)
    shutil.copytree(RELEASED / run / "policy", tmp_path / "data/policy")
    shutil.copytree(RELEASED / "f8b6aa1/shop/metrics", tmp_path / "metrics")
    workspace.commit()
    results = workspace.outputs()
    command(tmp_path, "refresh", *options)
    changed = {path.name for path, _ in results.items() - workspace.outputs().items()}
    assert changed <= {".gitignore"}
    assert not (tmp_path / "reverie/reflex.py").exists()
    tracked = workspace.shell("git add -A && git ls-files")
    assert "shop.csv" not in tracked and "safetensors" not in tracked
    workspace.commit()
    assert "already matches" in command(tmp_path, "refresh")


def assert_same_keys_and_columns(workspace, run):
    for stage, keys in recorded(run)["metrics"].items():
        assert set(keys) - WITHDRAWN <= set(measure.metric_keys(workspace, stage)), stage
    found = measure.table_columns(workspace)
    for name, columns in recorded(run)["tables"].items():
        assert set(columns) <= set(found[name]), name


@pytest.mark.slow
def test_an_upgraded_workspace_writes_every_metric_that_it_did(tmp_path):
    workspace = upgraded(tmp_path, "f8b6aa1/shop")
    workspace.run_here()
    assert_same_keys_and_columns(workspace, "f8b6aa1/shop")


@pytest.mark.slow
def test_dvc_reproduces_an_upgraded_workspace(tmp_path):
    workspace = upgraded(tmp_path, "cccb7b5/cartpole")
    ran = re.findall(r"Running stage '(\w+)", workspace.shell("dvc repro"))
    assert set(ran) == {"link", *recorded("cccb7b5/cartpole")["metrics"]}
    assert_same_keys_and_columns(workspace, "cccb7b5/cartpole")
