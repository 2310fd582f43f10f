import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from typer.testing import CliRunner

from reverie.cli.defaults import default_keys
from reverie.cli.main import app
from reverie.cli.params_file import flatten, render, update
from reverie.cli.preset import available
from reverie.runtime.params import SECTIONS, read_params

ROOT = Path(__file__).parents[2]


@pytest.fixture
def params(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "params.yaml").write_text(render(flatten({})))
    return tmp_path / "params.yaml"


def preset(*arguments):
    return CliRunner().invoke(app, ["preset", *arguments])


def test_the_committed_params_are_the_defaults_and_each_has_a_comment():
    text = (ROOT / "params.yaml").read_text()
    assert text == render(flatten({}))
    assert "# \n" not in text
    assert tuple(default_keys()) == SECTIONS


def test_a_task_preset_sets_everything_and_says_what_changed(params):
    update(params, {"observe": [0], "algo.gamma": 0.5})
    output = preset("string-game").output
    assert "env.id: reverie/BlindCartPole-v1 -> reverie/StringGame-v0" in output
    assert "algo.gamma: 0.5 -> 0.99" in output
    assert read_params(params)["observe"] is None
    assert "already matches" in preset("string-game").output


def test_a_recipe_keeps_the_users_data_and_resets_the_rest(params):
    kept = {
        "env.id": None,
        "env.kwargs": {"a": [1]},
        "observe": [1],
        "collect.source": "logs",
        "logs.columns.action": "no: #1",
    }
    update(params, kept | {"algo.gamma": 0.5})
    preset("smoke")
    now = flatten(read_params(params))
    assert {key: now[key] for key in kept} == kept
    assert (now["algo.gamma"], now["train.seeds"]) == (0.99, 2)


@pytest.mark.parametrize("name", available())
def test_every_preset_names_real_settings_and_is_listed(name, params):
    assert preset(name).exit_code == 0
    assert f"{name} " in preset().output


def test_an_unknown_preset_changes_nothing(params):
    before, result = params.read_text(), preset("smok")
    assert (result.exit_code, params.read_text()) == (1, before)
    assert "Did you mean smoke" in result.output


@pytest.mark.slow
def test_the_wheel_carries_the_presets_stages_and_dvc_files(params, tmp_path):
    build = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", tmp_path, ROOT]
    subprocess.run(build, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path)
    for name in ("stages/train.py", "dvc.yaml", "params.yaml", ".dvc/config", ".dvcignore"):
        assert (tmp_path / "reverie/template" / name).read_bytes() == (ROOT / name).read_bytes()
    shutil.copy(ROOT / "presets/smoke.yaml", tmp_path / "reverie/template/presets/shipped.yaml")
    subprocess.run(
        [sys.executable, "-c", "from reverie.cli.main import app; app()", "preset", "shipped"],
        check=True,
    )
    assert read_params(params)["train"]["seeds"] == 2


@pytest.mark.parametrize(("tuned", "name"), [({}, "auto"), ({"algo.gamma": 0.5}, "dqn")])
def test_a_workspace_pointed_at_logs_starts_with_auto_unless_it_was_tuned(params, tuned, name):
    update(params, tuned)
    for command in ("example shop.csv --episodes 5", "inspect shop.csv --max-steps 28 --write"):
        assert CliRunner().invoke(app, command).exit_code == 0
    assert read_params(params)["algo"]["name"] == name
