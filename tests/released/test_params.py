"""A params.yaml that the release wrote still runs as it stands, and gives the same metric keys."""

import contextlib
import re
import shutil

import pytest
from typer.testing import CliRunner

from reverie.cli.main import app
from tests.released import record
from tests.released.record import RELEASED, dotted, read_json, read_yaml
from tests.stages.workspace import ROOT, STAGES, Workspace

RUNS = ("cartpole", "shop", pytest.param("pendulum", marks=pytest.mark.slow))


def with_released_params(folder, params):
    workspace = Workspace.create(folder)
    shutil.copy(params, folder)  # `Workspace.set` would add the keys that came later
    return workspace


@pytest.fixture(scope="module", params=RUNS)
def finished(request, tmp_path_factory):
    run = request.param
    workspace = with_released_params(tmp_path_factory.mktemp(run), RELEASED / run / "params.yaml")
    record.supply(workspace, run)
    workspace.run_here(record.stages_of(run))
    return run, workspace


def test_every_stage_runs_and_leaves_the_params_unchanged(finished):
    run, workspace = finished
    done = {file.parent.name for file in workspace.folder.glob("data/*/_params.json")}
    assert done >= set(record.stages_of(run))
    now, then = (folder / "params.yaml" for folder in (workspace.folder, RELEASED / run))
    assert now.read_bytes() == then.read_bytes()


def test_every_metric_key_is_still_written(finished):
    run, workspace = finished
    for stage, keys in read_json(f"{run}/recorded.json")["metrics"].items():
        assert set(keys) <= set(record.metric_keys(workspace, stage)), stage


def test_every_table_keeps_its_columns(finished):
    run, workspace = finished
    found = record.table_columns(workspace)
    for name, columns in read_json(f"{run}/recorded.json")["tables"].items():
        assert set(columns) <= set(found[name]), name


def test_every_param_is_still_a_setting(tmp_path):
    workspace, released = Workspace.create(tmp_path), dotted(read_yaml(RELEASED / "params.yaml"))
    workspace.set(released)
    now = dotted(read_yaml(tmp_path / "params.yaml"))
    assert {key: now[key] for key in released} == released


def test_dvc_accepts_the_params(tmp_path):
    workspace = with_released_params(tmp_path, RELEASED / "params.yaml")
    for name in record.FOLDERS:  # a dry run needs each stage's inputs to exist
        shutil.copytree(RELEASED / "shop" / name, tmp_path / "data" / name)
    workspace.commit()
    assert set(
        re.findall(r"stages\.(\w+)", workspace.shell("python -m stages.link && dvc repro --dry"))
    ) == {"link", *STAGES}


@pytest.mark.slow
def test_dvc_reproduces_the_whole_pipeline(tmp_path):
    workspace = with_released_params(tmp_path, RELEASED / "cartpole/params.yaml")
    workspace.commit()
    ran = re.findall(r"Running stage '(\w+)", workspace.shell("dvc repro"))
    assert set(ran) == {"link", *record.stages_of("cartpole")}
    assert "up to date" in workspace.shell("dvc status")


@pytest.mark.parametrize("options", [[], ["--pin"]])
def test_a_released_workspace_is_refreshed_with_its_settings_and_results_whole(options, tmp_path):
    workspace = with_released_params(tmp_path, RELEASED / "shop/params.yaml")
    shutil.copytree(RELEASED / "shop/policy", tmp_path / "data/policy")
    shutil.copytree(ROOT / "metrics", tmp_path / "metrics")
    (tmp_path / "reverie/reflex.py").touch()
    (tmp_path / "data/.gitignore").write_text("/policy\n")
    (tmp_path / "data/logs/.gitignore").write_text("*\n!.gitignore\n")
    (tmp_path / "data/logs/shop.csv").write_text("mine")
    workspace.commit()
    settings, results = dotted(read_yaml(tmp_path / "params.yaml")), workspace.outputs()
    with contextlib.chdir(tmp_path):
        assert CliRunner().invoke(app, ["refresh", *options]).exit_code == 0
    assert dotted(read_yaml(tmp_path / "params.yaml")).items() >= settings.items()
    changed = {path.name for path, _ in results.items() - workspace.outputs().items()}
    assert changed == {".gitignore"}
    assert not (tmp_path / "reverie/reflex.py").exists()
    assert "shop.csv" not in workspace.shell("git add -A && git ls-files")
