"""The stages on a real Ray cluster, whose node has none of the workspace's code."""

import shutil
import sys
from unittest.mock import patch

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from benchmarks.loopback import PRIVATE, loopback
from reverie.dataset.parquet import read_episodes
from reverie.runtime.cluster import Cluster
from tests.stages.workspace import ENVIRONMENT, ROOT, STAGES, Workspace

pytestmark = pytest.mark.slow

APEX = {"budget.steps": 1000, "apex.actors": 2, "apex.evaluators": 1, "evaluation.every": 500}


def apex(stage):
    return {f"{stage}.loop.{key}": value for key, value in APEX.items()}


@pytest.fixture(scope="module")
def address():
    with loopback(cpus=2) as address, patch.dict(ENVIRONMENT, PRIVATE):
        yield address


@pytest.fixture(scope="module")
def local(tmp_path_factory):
    """A workspace that has run without a cluster."""
    folder, signs = tmp_path_factory.mktemp("local"), tmp_path_factory.mktemp("signs")
    changes = {
        "env.id": "mortal:Mortal-v0",
        "env.kwargs": {"folder": str(signs)},
        "collect.transitions": 9000,
        "memory": "stack",
        "train.seeds": 5,
        "evaluate.episodes": 100,
        "behaviour.warm_up": 200,
    }
    workspace = Workspace.create(folder, changes=changes | apex("behaviour") | apex("finetune"))
    shutil.copy(ROOT / "tests/mortal.py", folder)
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.syspath_prepend(folder)
        workspace.run_here([*STAGES, "finetune"])
        workspace.signs = signs
        yield workspace
    del sys.modules["mortal"]


@pytest.fixture
def workspace(local, address, tmp_path):
    workspace = local.copy(tmp_path / "copy")
    workspace.set({"cluster.address": address})
    for sign in local.signs.iterdir():
        sign.unlink()
    return workspace


def workers_seen(local):
    return len(list(local.signs.glob("*.pid")))


@pytest.mark.parametrize(("stage", "doom"), [("collect", 100), ("evaluate", 3)])
def test_episodes_are_spread_and_a_killed_worker_changes_no_byte(stage, doom, local, workspace):
    (local.signs / "doom").write_text(str(doom))
    shutil.rmtree(workspace.folder / "data" / stage)
    imports = workspace.shell(f"python -X importtime -m stages.{stage}")
    assert not (local.signs / "doom").exists()
    # The dead one and its successor; and for lanes a third. Ray may queue chunks on one worker.
    assert workers_seen(local) >= {"collect": 2, "evaluate": 3}[stage]
    assert workspace.outputs() == local.outputs()
    assert (" torch" in imports) == (stage == "evaluate")


def test_worlds_and_candidates_are_fitted_on_the_cluster_to_the_same_bytes(workspace, address):
    changes = {"env.id": None, "memory": "mdn_rnn", "algo.name": "auto", "train.seeds": 1}
    outputs, stages = [], ["world_model", "embed", "imitator", "train"]
    for where in (None, address):
        workspace.set(changes | {"cluster.address": where})
        with patch.object(Cluster, "begin", autospec=True, side_effect=Cluster.begin) as begun:
            workspace.run_here(stages)
        outputs.append((begun.call_count, workspace.outputs()))
    assert outputs[1] == (8, outputs[0][1])  # two ensembles, and six populations


def test_ape_x_gives_the_same_bytes_as_in_one_process(local, workspace):
    workspace.run_here(["finetune"])
    assert workers_seen(local) >= 3
    assert workspace.outputs() == local.outputs()


def test_ape_x_outlives_an_actor_and_logs_each_episode_once(local, workspace):
    (local.signs / "doom").write_text("60")
    workspace.run_here(["behaviour"])
    assert not (local.signs / "doom").exists()
    metrics = workspace.metrics("behaviour")
    logs = read_episodes(workspace.folder / "data/behaviour/logs")
    step, tags = logs.observation[:, 0], logs.observation[:, 1:]
    assert_array_equal(step, logs.step_numbers())
    assert_array_equal(tags, logs.spread(tags[logs.starts]))
    assert len(np.unique(tags, axis=0)) == len(logs)
    # Only those that are under way at the end, one in each lane, are left out.
    assert 0 <= metrics["episodes"] - len(logs) <= 8
    assert 1000 - 8 * 9 <= logs.transitions <= metrics["steps"] < 1008


@pytest.mark.parametrize(
    ("fault", "message"), [("broken", "On a worker: it broke"), ("plague", "lost its worker 4")]
)
def test_a_simulator_that_always_fails_ends_the_stage_plainly(fault, message, local, workspace):
    (local.signs / fault).touch()
    workspace.set({"cluster.workers": 1})
    with pytest.raises(SystemExit, match=message):
        workspace.run_here(["collect"])
