"""The pipeline under the real `dvc`."""

import json

import pytest

from tests.stages.workspace import STAGES, Workspace, ran


@pytest.fixture
def workspace(finished, tmp_path):
    return finished.copy(tmp_path / "copy")


def test_an_experiment_reruns_little_reads_well_and_is_undone_from_the_cache(workspace, tmp_path):
    before = workspace.outputs()
    assert ran(workspace.shell("dvc exp run -S algo.gamma=0.95")) == ["train", "evaluate"]
    assert workspace.shell("git diff --numstat params.yaml").split()[:2] == ["1", "1"]
    table = workspace.shell("dvc metrics diff main --all").splitlines()
    assert table[1].split()[1] == "answer" and len(table) < 20 and max(map(len, table)) <= 100

    workspace.shell(
        f"git checkout -qb experiment && git commit -qam gamma && git clone -q . {tmp_path}/clone"
    )
    clone = Workspace(tmp_path / "clone")
    assert "mean_value" in clone.shell("dvc metrics diff origin/main --targets metrics/train.json")
    assert "up to date" in clone.shell("dvc repro --dry --allow-missing")

    assert ran(workspace.shell("dvc exp run -S algo.gamma=0.99")) == []
    assert workspace.outputs() == before


@pytest.mark.slow
def test_a_forced_rerun_gives_the_same_bytes(workspace):
    before = workspace.outputs()
    assert ran(workspace.shell("dvc repro -f")) == list(STAGES)
    assert workspace.outputs() == before


def test_an_algorithm_or_the_bcq_threshold_disturbs_nothing_before_training(workspace):
    workspace.set({"algo.bcq_threshold": 0.5})
    with (workspace.folder / "reverie/algos/dqn.py").open("a") as file:
        file.write("# edited\n")
    assert set(json.loads(workspace.shell("dvc status --json"))) == {"train", "evaluate"}


def test_what_a_file_browser_leaves_behind_reruns_nothing(workspace):
    for folder in ("reverie/dataset", "data/logs", "data/collect"):
        (workspace.folder / folder / ".DS_Store").write_bytes(b"\0\0\0\1Bud1")
    assert json.loads(workspace.shell("dvc status --json")) == {}
    assert workspace.shell("git status --porcelain") == ""


def test_the_learning_curves_are_dvc_plots(workspace):
    plots = json.loads(workspace.shell("dvc plots show --json"))
    assert not plots.get("errors")
    assert next(iter(plots["data"])) == "Gain over the logs"
    assert {"Validation return", "metrics/world_model/trajectories.png"} <= set(plots["data"])


def test_a_mistake_stops_the_stage_without_a_traceback(workspace):
    output = workspace.shell("dvc exp run -S collect.transitions=-5", check=False)
    assert "Error in collect: collect.transitions cannot be -5" in output
    assert "Traceback" not in output


def test_rules_rerun_evaluate_alone_and_limits_rerun_training(workspace):
    (workspace.folder / "rules.py").write_text("# edited\n")
    assert set(json.loads(workspace.shell("dvc status --json"))) == {"evaluate"}
    workspace.set({"limits": {"cost ($)": 5}})
    assert set(json.loads(workspace.shell("dvc status --json"))) == {"train", "evaluate"}


def test_a_param_that_is_edited_while_its_stage_runs_never_reaches_the_lock(workspace):
    edit = "from reverie.workspace.params_file import Path, update\n"
    edit += "update(Path('params.yaml'), {'algo.gamma': 0.5})\n"
    (workspace.folder / "algorithms/meddling.py").write_text(edit)
    output = workspace.shell("dvc repro train", check=False)
    assert "algo changed while the stage ran" in output
    assert "gamma: 0.5" not in (workspace.folder / "dvc.lock").read_text()
