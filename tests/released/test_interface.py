"""The imports, signatures, commands and programs in the release's docs still work."""

import operator
import shlex
import shutil
from importlib import import_module

import gymnasium as gym
import pytest
from ruamel.yaml import YAML

import reverie
from tests.released import record
from tests.released.record import RELEASED, read_json
from tests.stages.workspace import ROOT, STAGES, Workspace

INTERFACE = read_json("interface.json")


def test_every_export_is_still_exported():
    assert set(INTERFACE["all"]) <= set(reverie.__all__)
    assert [getattr(reverie, name).__name__ for name in INTERFACE["all"]] == INTERFACE["all"]


@pytest.mark.parametrize("line", INTERFACE["imports"])
def test_an_import_in_the_docs_works(line):
    module, names = line.removeprefix("from ").split(" import ")
    assert [name for name in names.split(", ") if not hasattr(import_module(module), name)] == []


@pytest.mark.parametrize("name", INTERFACE["signatures"])
def test_a_call_that_was_right_still_is(name):
    then, now = INTERFACE["signatures"][name], record.parameters(operator.attrgetter(name)(reverie))
    positional = [each for each in then if each["kind"] != "KEYWORD_ONLY"]
    assert now[: len(positional)] == positional
    assert [each for each in then if each not in now] == []
    added = [each for each in now if each not in then and not each["kind"].startswith("VAR_")]
    assert [each for each in added if "default" not in each] == []


def test_decisions_keep_their_names_and_order():
    policy = reverie.Policy.load(RELEASED / "shop/policy")
    assert policy.decide([record.SHOP_STEPS[0][0]])._fields == (
        "actions",
        "propensities",
        "memories",
    )
    assert sorted(policy.spec.actions.labels) == ["large", "none", "small"]


@pytest.mark.parametrize("name", INTERFACE["commands"])
def test_a_command_keeps_its_arguments_and_options(name):
    then, now = INTERFACE["commands"][name], record.commands()[name]
    assert now["arguments"][: len(then["arguments"])] == then["arguments"]
    assert set(then["options"]) <= set(now["options"])
    assert set(now["required"]) <= set(then["required"])


def test_every_preset_and_built_in_task_is_still_there():
    assert set(INTERFACE["presets"]) <= {file.stem for file in ROOT.glob("presets/*.yaml")}
    assert set(INTERFACE["environments"]) <= set(gym.registry)


def test_the_own_algorithm_trains_in_the_own_environment_and_is_served(tmp_path):
    changes = {"env.id": "environments.signpost:Signpost-v0", "memory": "stack"}
    workspace = Workspace.create(tmp_path, changes=changes | {"train.updates_per_epoch": 300})
    shutil.copy(RELEASED / "soft_q.py.txt", tmp_path / "algorithms/soft_q.py")
    shutil.copy(RELEASED / "signpost.py.txt", tmp_path / "environments/signpost.py")
    params = record.read_yaml(tmp_path / "params.yaml")
    params["algo"] |= {"name": "soft_q", "softness": 0.02}
    YAML().dump(params, tmp_path / "params.yaml")
    # In a process of its own, so that other tests never meet what it registers.
    program = f"""
import runpy
for stage in {STAGES}:
    runpy.run_module(f"stages.{{stage}}", run_name="__main__")
"""
    workspace.shell(f"python -c {shlex.quote(program)}")
    assert workspace.metrics("evaluate")["return"]["mean"] == 1
    program = """
import algorithms.soft_q
from reverie import Policy

policy = Policy.load("data/policy")
for sign in (-1, 1):
    memory = None
    for observation in ([sign, 0], [0, 0], [0, 0], [0, 1]):
        action, memory = policy.act(observation, memory, reward=0)
    print(policy.spec.actions.labels.index(action))
"""
    assert workspace.shell(f"python -c {shlex.quote(program)}").split()[-2:] == ["0", "1"]
