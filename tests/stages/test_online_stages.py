import json
import os
import shutil
import signal
import subprocess
import time

import pandas as pd
import pytest
from PIL import Image

import tests.tasks  # noqa: F401
from reverie import Policy
from stages.stage import Stage
from tests.stages.workspace import ENVIRONMENT, STAGES, Workspace, ran


def brief(stage):
    loop = {"budget.steps": 400, "evaluation.episodes": 2, "test_episodes": 2}
    return {f"{stage}.run": ["on"]} | {f"{stage}.loop.{key}": value for key, value in loop.items()}


BEHAVIOUR = brief("behaviour") | {"behaviour.warm_up": 200}
REPLAYED = {"collect.source": "logs", "logs.path": "data/behaviour/logs"}


@pytest.mark.parametrize(
    "changes",
    [
        {"observe": [0]},
        {"env.id": "reverie/Catch-v0", "memory": "stack", "behaviour.memory": "stack"},
    ],
    ids=["features", "pixels"],
)
def test_from_online_to_offline_and_back(changes, tmp_path):
    workspace = Workspace.create(
        tmp_path, changes=BEHAVIOUR | REPLAYED | brief("finetune") | changes
    )
    workspace.run_here(["behaviour", *STAGES, "finetune"])
    assert (
        workspace.metrics("collect")["transitions"]
        == workspace.metrics("behaviour")["logged"]["transitions"]
    )
    tuned = workspace.metrics("finetune")
    assert {"mean", "exploring", "before"} <= set(tuned["return"])
    assert (
        len(pd.read_parquet(tmp_path / "data/finetune/logs")) == tuned["logged"]["transitions"] > 0
    )
    assert (
        Policy.load(tmp_path / "data/finetune/policy").spec
        == Policy.load(tmp_path / "data/policy").spec
    )


def test_a_saved_policy_is_logged_with_noise(tmp_path):
    workspace = Workspace.create(tmp_path, changes=BEHAVIOUR)
    workspace.run_here(["behaviour"])
    shutil.copytree(tmp_path / "data/behaviour/policy", tmp_path / "saved")
    workspace.set(
        {
            "behaviour.policy": "saved",
            "behaviour.logging.extra_episodes": 5,
            "behaviour.loop.exploration.start": 0.5,
        }
    )
    workspace.run_here(["behaviour"])
    logs = pd.read_parquet(tmp_path / "data/behaviour/logs")
    assert (logs.episode.nunique(), set(logs.propensity)) == (5, {0.25, 0.75})
    assert workspace.metrics("behaviour")["updates"] == 0


def test_checkpoints_belong_to_one_set_of_params_inputs_and_code(tmp_path, monkeypatch):
    workspace = Workspace.create(tmp_path)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "data/embed").mkdir()
    folders = [Stage("train").checkpoints.folder]
    for change in (
        lambda: workspace.set({"algo.gamma": 0.5}),
        lambda: (tmp_path / "data/embed/part-0.parquet").write_text("other"),
        lambda: (tmp_path / "reverie/algos/dqn.py").write_text("other"),
        lambda: workspace.set({"evaluate.episodes": 3}),
    ):
        change()
        folders.append(Stage("train").checkpoints.folder)
    assert len(set(folders)) == 4
    assert folders[-1] == folders[-2]


@pytest.mark.slow
def test_a_stage_killed_partway_resumes_to_the_uninterrupted_result(tmp_path):
    changes = {"memory": "none", "train.epochs": 6, "train.updates_per_epoch": 200}
    workspace = Workspace.create(tmp_path, changes=changes)
    workspace.commit()
    workspace.run_here(STAGES[:5])
    whole = workspace.outputs()
    process = subprocess.Popen(
        ["dvc", "repro", "train"], cwd=tmp_path, env=ENVIRONMENT, start_new_session=True
    )
    while process.poll() is None and not list(
        tmp_path.glob(".scratch/checkpoints/train/*/epoch-2-*.safetensors")
    ):
        time.sleep(0.02)
    os.killpg(process.pid, signal.SIGKILL)
    process.wait()
    assert not (tmp_path / "metrics/train.json").exists()
    output = workspace.shell("dvc repro train")
    assert (ran(output), "Resuming from" in output) == (["train"], True)
    assert workspace.outputs().items() >= whole.items()


@pytest.mark.slow
def test_dvc_links_behaviour_to_collect_and_the_offline_settings_leave_it_alone(tmp_path):
    workspace = Workspace.create(tmp_path)
    workspace.commit()
    assert "behaviour" not in workspace.shell("dvc stage list --name-only")
    workspace.set(BEHAVIOUR | REPLAYED)
    assert "Running stage 'behaviour@on'" in workspace.shell("dvc repro collect")
    workspace.set({"algo.gamma": 0.5})
    assert json.loads(workspace.shell("dvc status --json behaviour collect")) == {}


@pytest.mark.slow
def test_tensorboard_logs_and_a_gif(tmp_path, monkeypatch):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    monkeypatch.setenv("DVC_EXP_NAME", "trial")
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    Workspace.create(tmp_path, changes={"tensorboard": True, "evaluate.gif": True}).run_here()
    events = EventAccumulator(str(tmp_path / ".scratch/tensorboard/trial/train")).Reload()
    assert [point.step for point in events.Scalars("dqn/validation_return")] == [1, 2]
    with Image.open(tmp_path / "data/evaluate/episode.gif") as gif:
        assert gif.n_frames > 3


@pytest.mark.slow
@pytest.mark.parametrize(
    ("preset", "changes"),
    [
        (
            "atari",
            {
                "memory": "stack",
                "env.max_steps": 30,
                "collect.transitions": 300,
                "train.updates_per_epoch": 2,
                "train.seeds": 1,
            },
        ),
        ("hopper", {"algo.name": "awac"}),
    ],
)
def test_the_presets_of_the_extras_run_through_every_stage(preset, changes, tmp_path):
    few = {"finetune.loop.budget.steps": 100, "finetune.loop.replay.capacity": 1000}
    workspace = Workspace.create(tmp_path, preset, brief("finetune") | few | changes)
    workspace.run_here([*STAGES, "finetune"])
    assert workspace.metrics("finetune")["updates"] > 0
