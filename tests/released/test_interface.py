"""The names, calls, commands and programs in the last release's manual still work."""

import contextlib
import pkgutil
import shutil
from importlib import import_module

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest

import reverie
from tests.pages import blocks
from tests.released import measure
from tests.released.measure import RELEASED, read_json
from tests.released.upgrading import upgraded
from tests.stages.workspace import ROOT

INTERFACE = read_json("f8b6aa1/interface.json")
PROGRAMS = INTERFACE["programs"]


def test_every_export_is_still_exported():
    assert set(INTERFACE["exports"]) <= set(reverie.__all__)
    assert [name for name in INTERFACE["exports"] if not hasattr(reverie, name)] == []


@pytest.mark.parametrize("line", INTERFACE["imports"])
def test_an_import_in_the_manual_works(line):
    module, names = line.removeprefix("from ").split(" import ")
    assert [name for name in names.split(", ") if not hasattr(import_module(module), name)] == []


@pytest.mark.parametrize("name", INTERFACE["signatures"])
def test_a_call_that_was_right_still_is(name):
    then, now = INTERFACE["signatures"][name], measure.parameters(pkgutil.resolve_name(name))
    positional = [each for each in then if each["kind"] == "POSITIONAL_OR_KEYWORD"]
    assert now[: len(positional)] == positional
    assert [each for each in then if each not in now] == []
    assert [each for each in now if each not in then and not each["optional"]] == []


def test_a_verdict_keeps_its_attributes():
    attributes = {*dir(reverie.Verdict), *reverie.Verdict.__annotations__}
    assert set(INTERFACE["verdict"]) <= attributes


@pytest.mark.parametrize("name", INTERFACE["commands"])
def test_a_command_keeps_its_arguments_and_options(name):
    then, now = INTERFACE["commands"][name], measure.commands()[name]
    assert len(now["arguments"]) >= len(then["arguments"])
    assert set(then["options"]) <= set(now["options"])
    assert len(now["required"]) <= len(then["required"])


def test_every_preset_and_built_in_task_is_still_there():
    assert set(INTERFACE["presets"]) <= {file.stem for file in ROOT.glob("presets/*.yaml")}
    assert set(INTERFACE["environments"]) <= set(gym.registry)


def run_here(code, folder, **given):
    """Returns the program's variables."""
    with contextlib.chdir(folder):
        exec(code, given)
    return given


@pytest.fixture
def shop(tmp_path):
    shutil.copytree(RELEASED / "f8b6aa1/shop", tmp_path / "data")
    return tmp_path


def test_the_programs_that_act(shop):
    assert run_here(PROGRAMS["README.md"][1], shop)["action"] in ("none", "small", "large")
    assert run_here(PROGRAMS["docs/walkthrough.md"][1], shop)["order"] in ("none", "small", "large")


def test_the_programs_that_serve(shop):
    acting, deciding, recalling, _ = PROGRAMS["docs/serving.md"]
    history = pd.read_csv(RELEASED / "cccb7b5/shop.csv").head(5)
    given = {"observation": measure.SHOP_STEPS[0][0], "reward": 3.0, "last_reward": -2.0}
    given = run_here(acting + recalling, shop, history=history, **given)
    given |= {"rows": history.head(2), "memories": [given["memory"], None]}
    found = run_here(deciding, shop, **given, rewards=[1.0, None], taken=["large", None])
    assert set(found["actions"]) <= {"none", "small", "large"}
    assert all(0 < each < 1 for each in found["propensities"])


def test_the_program_that_steps_the_learned_simulator(shop):
    found = run_here(PROGRAMS["docs/simulator.md"][0], shop)
    assert found["rewards"].shape == (64,) and np.isfinite(found["rewards"]).all()


def rewritten(page, index):
    """A program that today's manual no longer has. tests/test_docs.py runs those that it has."""
    code = PROGRAMS[page][index]
    if ("python", code) in blocks(page):
        pytest.skip(f"{page} still has this program")
    return code


@pytest.mark.slow
@pytest.mark.parametrize("page", ["README.md", "docs/python.md"])
def test_the_programs_that_fit_and_judge(page, tmp_path, capsys):
    code = rewritten(page, 0).replace("fit(logs)", "fit(logs, minutes=0.1)")
    shutil.copy(RELEASED / "cccb7b5/shop.csv", tmp_path)
    run_here(code, tmp_path)
    assert "Better than the logs?" in capsys.readouterr().out


@pytest.mark.slow
@pytest.mark.parametrize(
    ("page", "changes"),
    [
        ("docs/own-algorithm.md", {"algo.name": "soft_q"}),
        ("docs/own-environment.md", {"env.id": "environments.signpost:Signpost-v0"}),
    ],
    ids=["algorithm", "environment"],
)
def test_a_users_own_file_is_trained_with(page, changes, tmp_path):
    code, workspace = rewritten(page, 0), upgraded(tmp_path, "cccb7b5/cartpole")
    (tmp_path / code.split()[1]).write_text(code, encoding="utf-8")
    workspace.set({"behaviour.run": [], "finetune.run": []} | changes)
    workspace.shell("dvc repro")
    assert np.isfinite(workspace.metrics("evaluate")["return"]["mean"])
