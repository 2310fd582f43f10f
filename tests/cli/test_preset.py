from pathlib import Path

import pytest
from dvc.utils.hydra import apply_overrides
from typer.testing import CliRunner

from reverie.cli.main import app
from reverie.cli.preset import available
from reverie.online.params import FinetuneParams
from reverie.runtime.params import SECTIONS, read_params
from reverie.workspace.defaults import default_keys
from reverie.workspace.params_file import flatten, render, update

ROOT = Path(__file__).parents[2]


@pytest.fixture
def params(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "params.yaml").write_text(render(flatten({})))
    return tmp_path / "params.yaml"


def preset(*arguments):
    return CliRunner().invoke(app, ["preset", *arguments])


def test_the_committed_params_are_the_defaults():
    assert (ROOT / "params.yaml").read_text() == render(flatten({}))
    assert tuple(default_keys()) == SECTIONS


def test_every_setting_is_explained_with_its_value(params):
    update(params, {"algo.tau": 0.3})
    lines = CliRunner().invoke(app, "params").output.splitlines()
    assert len(lines) > len(flatten({}))
    assert [line for line in lines if line.endswith("# ")] == []
    assert CliRunner().invoke(app, "params algo.tau").output.startswith("algo.tau: 0.3  ")
    assert "Did you mean algo.tau?" in CliRunner().invoke(app, "params algo.taus").output


@pytest.mark.parametrize("features", [2, 50])
def test_dvc_sets_every_offline_key_of_a_page_for_logs_and_disturbs_no_other_line(features, params):
    names = [f"feature {number}: a, b" for number in range(features)]
    values = flatten({}) | {"collect.source": "logs", "env.id": None, "logs.outcomes": ["cost"]}
    params.write_text(text := render(values | {"logs.columns.observation": names}))
    assert len(text.splitlines()) <= 100
    apply_overrides(params, ["algo.gamma=0.95"])
    assert params.read_text() == text.replace("dqn, gamma: 0.99", "dqn, gamma: 0.95")
    assert read_params(params)["logs"]["columns"]["observation"] == names
    offline = [key for key in values if not key.startswith(("behaviour.", "finetune."))]
    apply_overrides(params, [f"{key}=7" for key in offline if values[key] != {}])
    assert flatten(read_params(params))["algo.cql_samples"] == 7


def test_the_online_stages_keys_come_with_a_simulator_and_keep_their_defaults_without(params):
    params.write_text(render(flatten({}) | {"env.id": None}))
    apply_overrides(params, ["+finetune.loop.budget.updates=5"])
    loop = FinetuneParams(**read_params(params)["finetune"]).loop
    assert (loop.budget.updates, loop.budget.steps, loop.exploration.start) == (5, 20_000, 0.1)
    params.write_text(render(flatten({}) | {"env.id": None}))
    update(params, {"env.id": "CartPole-v1"})
    assert read_params(params)["behaviour"]["loop"]["lanes"] == 8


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


@pytest.mark.parametrize(("tuned", "name"), [({}, "auto"), ({"algo.gamma": 0.5}, "dqn")])
def test_a_workspace_pointed_at_logs_starts_with_auto_unless_it_was_tuned(params, tuned, name):
    update(params, tuned)
    for command in ("example shop.csv --episodes 5", "inspect shop.csv --max-steps 28 --write"):
        assert CliRunner().invoke(app, command).exit_code == 0
    assert read_params(params)["algo"]["name"] == name
