from pathlib import Path

import pytest
from dvc.utils.hydra import apply_overrides
from typer.testing import CliRunner

from reverie.cli.main import app
from reverie.runtime.params import SECTIONS, read_params
from reverie.workspace.defaults import default_keys
from reverie.workspace.params_file import flatten, render, update
from reverie.workspace.presets import available
from tests.cli.test_init import git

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


def test_the_page_has_a_key_to_a_line_and_explains_a_few_first(params):
    lines = [line for line in params.read_text().splitlines() if line.strip()[:1] not in "#"]
    assert len(lines) == len(CliRunner().invoke(app, "params").output.splitlines())
    explained = [number for number, line in enumerate(lines) if "  # " in line]
    assert len(explained) == 14 and max(explained) < 32


@pytest.mark.slow
def test_dvc_sets_every_key_and_disturbs_no_other_line(params):
    names = [f"feature {number}: a, b" for number in range(50)]
    params.write_text(text := render({"env.id": None, "logs.columns.observation": names}))
    apply_overrides(params, ["algo.gamma=0.95"])
    lines = zip(text.splitlines(), params.read_text().splitlines(), strict=True)
    assert [new.split()[:2] for old, new in lines if old != new] == [["gamma:", "0.95"]]
    assert read_params(params)["logs"]["columns"]["observation"] == names
    keys = [key for key, value in flatten({}).items() if value != {}]
    apply_overrides(params, [f"{key}=7" for key in keys])
    assert {flatten(read_params(params))[key] for key in keys} == {7}


def test_branches_that_change_different_keys_merge(params):
    git("init -q -b main && git add -A")
    git("commit -qm start")
    for name, change in (("gamma", "algo.gamma=0.95"), ("tau", "algo.tau=0.01")):
        git(f"checkout -qb {name} main")
        apply_overrides(params, [change])
        git(f"commit -qam {name}")
    git("merge -q --no-edit gamma")
    assert [read_params(params)["algo"][key] for key in ("gamma", "tau")] == [0.95, 0.01]


def test_a_preset_keeps_comments_and_what_is_to_be_judged(params):
    own = {"evaluate.gamma": 0.9, "evaluate.ship": "tree", "evaluate.episodes": 7, "seed": 3}
    update(params, own | {"evaluate.rules": {"never": {"always": "none"}}})
    text = params.read_text().replace("  tau:", "  # Ask Finance.\n  tau:  # not above 0.1", 1)
    params.write_text(text)
    preset("auto")
    assert own.items() < flatten(read_params(params)).items()
    assert "  # Ask Finance.\n  tau:  # not above 0.1\n" in params.read_text()
    preset("smoke")
    preset("auto")
    assert read_params(params)["evaluate"]["episodes"] is None

    before = params.read_text()
    assert "would reset evaluate.rules" in preset("catch").output
    assert params.read_text() == before
    git("init -q && git add -A")
    git("commit -qm mine")
    assert "evaluate.rules: " in preset("catch").output
    assert read_params(params)["evaluate"]["gamma"] == 0.9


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
