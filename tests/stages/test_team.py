"""Two colleagues, two clones and a remote, through a month of work with the real git and DVC."""

import json
import re

import pytest

from tests.recipes import small
from tests.stages.test_decision import customers
from tests.stages.workspace import STAGES, Workspace, ran

SETTINGS = small(5, 60) | {
    "memory": "none",
    "algo.name": "dqn",
    "algo.gamma": 0.5,
    "collect.split.test": 0.3,
    "evaluate.tree": False,
    "train.seeds": 1,
}
GATE = "reverie report --no-html --fail-on-regression"


def decisions(count, first=0):
    """Single decisions, whose verdict is the quickest."""
    rows = customers(count // 4, first).drop(columns="step")
    return rows.assign(episode=range(first, first + count))


def started(folder, logs):
    options = f"--preset smoke --logs {logs} --ends terminal -S logs.outcomes=cost"
    Workspace(folder).shell(f"reverie init ann {options}")
    ann = Workspace(folder / "ann")
    ann.set(SETTINGS)
    return ann


def cloned(folder, name):
    Workspace(folder).shell(f"git clone -q origin.git {name} && cd {name} && dvc pull -q")
    return Workspace(folder / name)


def would_run(workspace, command="dvc repro --dry"):
    return ran(workspace.shell(command))


@pytest.mark.slow
def test_a_team_trains_reviews_merges_and_retrains_and_sees_the_same_figures(tmp_path):
    (tmp_path / "ann/data/logs").mkdir(parents=True)
    decisions(2000).to_csv(tmp_path / "ann/data/logs/may.csv", index=False)
    ann = started(tmp_path, "ann/data/logs")
    ann.shell("git init -q --bare -b main ../origin.git && git remote add origin ../origin.git")
    ann.shell(f"dvc remote add -d store {tmp_path}/store && dvc add -q data/logs")
    assert ran(ann.shell("dvc repro")) == list(STAGES)
    ann.commit()
    ann.shell("git tag may && git push -q --tags -u origin main && dvc push -q")

    bob = cloned(tmp_path, "bob")
    assert set(json.loads(bob.shell("dvc status --json"))) == {"link"}
    assert would_run(bob) == would_run(bob, "dvc exp run --dry --allow-missing") == []

    # Bob tries a change that learns nothing in the queue, and another seed in a temporary copy.
    bob.shell("dvc exp run --queue -n idle -S algo.learning_rate=1e-9 && dvc exp run --run-all")
    assert bob.shell(f"{GATE} HEAD idle", check=False).startswith("## Reverie: worse")
    assert ran(bob.shell("dvc exp run --temp -n hasty -S algo.gamma=0.4")) == ["train", "evaluate"]
    assert bob.shell(f"{GATE} HEAD hasty").startswith("## Reverie: no worse")
    table = bob.shell("dvc metrics diff HEAD idle").splitlines()
    assert table[1].split()[1] == "answer" and len(table) < 20 and max(map(len, table)) <= 100

    # Each changes one param, and Bob merges.
    ann.set({"train.updates_per_epoch": 80})
    ann.shell("dvc repro && git commit -qam longer && git push -q && dvc push -q")
    bob.shell("dvc exp apply hasty && git commit -qam hasty")
    assert "CONFLICT" in bob.shell("git pull --no-rebase", check=False)
    assert "train.updates_per_epoch" in bob.shell(GATE, check=False)
    assert ran(bob.shell("dvc repro && git commit -qam merge")) == ["train", "evaluate"]
    assert bob.shell(f"{GATE} HEAD^1").startswith("## Reverie: no worse")
    bob.shell("git push -q && dvc push -q")
    assert ran(ann.shell("git pull -q && dvc pull -q && dvc repro")) == []
    assert ann.metrics("evaluate") == bob.metrics("evaluate")

    # New logs are stale until Ann retrains against the tag, and then against the live folder.
    decisions(2000, first=2000).to_csv(ann.folder / "data/logs/june.csv", index=False)
    assert re.match(r"## Reverie: stale\n\n.*`data/logs", ann.shell(GATE, check=False))
    ann.shell("dvc add -q data/logs && git commit -qam june")
    assert "data/logs.dvc" in ann.shell(f"{GATE} HEAD^ HEAD", check=False)
    for live, clone in (("may", "cat"), ("../bob/data/policy", "dan")):
        assert "Replace the live policy?" in ann.shell(f"reverie retrain {live}")
        ann.commit()
        ann.shell("git push -q && dvc push -q")
        newcomer = cloned(tmp_path, clone)
        assert ran(newcomer.shell("dvc repro")) == []
        assert "baseline" in newcomer.metrics("evaluate")
        assert newcomer.shell("git status --porcelain") == ""
    assert "On the new logs" in ann.shell("reverie report --no-html HEAD~3")


@pytest.mark.slow
def test_a_temporary_experiment_follows_a_link_to_the_logs_that_has_moved(tmp_path):
    for month, count in (("may", 60), ("june", 80)):
        decisions(count).to_csv(tmp_path / f"{month}.csv", index=False)
    (tmp_path / "latest.csv").symlink_to("may.csv")
    ann = started(tmp_path, "latest.csv")
    for month, count in (("may", 60), ("june", 80)):
        ann.shell(f"ln -sf {month}.csv ../latest.csv && dvc exp run --temp -n {month} collect")
        commit = ann.shell(f"git for-each-ref --format='%(objectname)' 'refs/exps/*/*/{month}'")
        shown = ann.shell(f"git show {commit.strip()}:metrics/collect.json")
        assert json.loads(shown)["episodes"] == count
