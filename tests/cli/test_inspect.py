import subprocess
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from reverie.cli.inspect import inspect
from reverie.logs.importing import import_logs
from reverie.logs.params import LogsParams
from reverie.runtime.errors import ReverieError
from reverie.workspace.params_file import update
from stages.link import main as link_stage

LOGS = "episode,price,action,profit\n0,2.5,wait,1\n0,3.5,order,2\n1,1.5,wait,5\n"
SETTINGS = ["logs.columns.reward=profit"]


@pytest.fixture
def workspace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    defaults = {
        "env": {"id": "Acrobot-v1"},
        "collect": {"source": "random"},
        "logs": LogsParams().model_dump(mode="json"),
    }
    YAML().dump(defaults, Path("params.yaml"))
    Path("shop.csv").write_text(LOGS)
    return tmp_path


def written():
    return YAML(typ="safe").load(Path("params.yaml"))


def test_it_shows_the_columns_and_changes_nothing(workspace, capsys):
    before = written()
    inspect("shop.csv", max_steps=2, settings=SETTINGS)
    shown = " ".join(capsys.readouterr().out.split())
    assert "2 episodes, 3 steps, mean return 4" in shown
    assert "reward profit" in shown
    assert "1 true ends, 1 cut short" in shown
    assert written() == before


def test_it_shows_the_columns_even_when_it_must_ask_about_ends(workspace):
    with pytest.raises(ReverieError, match=r"(?s)logs\.max_steps.*observation +price"):
        inspect("shop.csv", settings=SETTINGS)


def test_what_it_writes_imports_the_same_logs(workspace):
    inspect("shop.csv", write=True, ends="terminal", settings=SETTINGS)
    params = written()
    assert (params["collect"]["source"], params["env"]["id"]) == ("logs", None)
    assert params["logs"]["columns"]["action"] == ["action"]
    assert import_logs(LogsParams(**params["logs"])).episodes.guessed == ("price",)
    assert params["logs"]["path"] == "shop.csv"
    assert import_logs(LogsParams(**params["logs"])).episodes.returns().tolist() == [3, 5]


def test_settings_carry_over_for_the_same_logs_but_not_for_others(workspace):
    inspect("shop.csv", write=True, ends="terminal", settings=SETTINGS)
    inspect("shop.csv", write=True, max_steps=2)
    assert written()["logs"]["columns"]["reward"] == "profit"
    Path("other.csv").write_text("x,action,reward\n1,a,1\n2,b,0\n")
    inspect("other.csv", write=True)
    assert written()["logs"]["columns"]["reward"] == "reward"
    assert written()["logs"]["max_steps"] is None


def test_a_named_simulator_gives_the_time_limit(workspace):
    Path("cart.csv").write_text('episode,obs,action,reward\n0,"[1, 2, 3, 4]",0,1\n0,,1,1\n')
    inspect("cart.csv", write=True, env="CartPole-v1")
    assert written()["env"]["id"] == "CartPole-v1"


def test_logs_in_a_workspace_are_kept_out_of_git(workspace, capsys):
    def staged():
        subprocess.run(["git", "add", "-A"], check=True)
        return subprocess.check_output(["git", "ls-files"], text=True).split()

    subprocess.run(["git", "init", "-q"], check=True)
    inspect("shop.csv", write=True, ends="terminal", settings=SETTINGS)
    assert staged() == ["params.yaml"]
    Path("next month.csv").write_text(LOGS)
    update(Path("params.yaml"), {"logs.path": "next month.csv"})
    link_stage()
    assert not [name for name in staged() if name.endswith(".csv")]

    subprocess.run(["git", "add", "--force", "shop.csv"], check=True)
    inspect("shop.csv", ends="terminal", settings=SETTINGS)
    assert "git already holds shop.csv" in capsys.readouterr().err


def test_a_mistyped_setting_is_named(workspace):
    with pytest.raises(ReverieError, match="Did you mean reward"):
        inspect("shop.csv", settings=["logs.columns.rewad=profit"])
