"""Every command that writes, pointed at a file of the user's and at a disk that fills."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest
from typer.main import get_command
from typer.testing import CliRunner

from reverie import Policy, ReverieError
from reverie.cli import retrain
from reverie.cli.main import app
from reverie.cli.policies import load_policy
from reverie.envs.tasks.shop import write_logs
from tests.disks import contents, full_disk
from tests.serving.conftest import customers
from tests.serving.test_trial import by_hash, trial_logs
from tests.stages.workspace import ROOT, Workspace

READ_ONLY = {"params", "explain", "trial"}
INSPECT = "inspect logs.csv --write --max-steps 28"
MINE = "customer,action,propensity\n7,call,0.5\n"
AT_A_FILE = [
    *(
        (f"decide open.csv -o {name}", name)
        for name in ("mine.csv", "mine.parquet", "mine.jsonl", "mine.xlsx")
    ),
    ("decide open.csv", "next.csv"),
    ("decide open.csv -o open.csv", "other"),
    ("decide open.csv -o link", "linked"),
    ("export mine.onnx", "mine.onnx"),
    ("export link", "linked"),
    ("example mine.csv", "mine.csv"),
    ("retrain data/policy", "data/baseline/manifest.json"),
    ("retrain data/policy", "data/baseline/memory.json"),
    ("report --html mine.html", "mine.html"),
    ("serve --log mine.csv", "mine.csv"),
    ("serve --log mine.jsonl", "mine.jsonl"),
    ("init theirs", "theirs/params.yaml"),
    ("refresh", "dvc.yaml"),
    ("preset auto", "params.yaml"),
    (INSPECT, "params.yaml"),
]
ON_A_FULL_DISK = [  # with the bytes that a file may still take: git needs a few thousand
    *((f"decide open.csv -o next.{each}", 100) for each in ("csv", "parquet", "jsonl", "xlsx")),
    pytest.param("export", 100, marks=pytest.mark.slow),
    *((command, 100) for command in ("example new.csv --episodes 2", "retrain data/policy")),
    *((command, 5000) for command in ("report", "init new", "refresh", "preset auto", INSPECT)),
]


@pytest.fixture(scope="module")
def committed(tmp_path_factory, saved):
    workspace = Workspace.create(tmp_path_factory.mktemp("committed"), vendor=False)
    shutil.copytree(ROOT / "metrics", workspace.folder / "metrics")
    shutil.copytree(saved, workspace.folder / "data/policy")
    write_logs(workspace.folder / "logs.csv", episodes=20, seed=0)
    customers(20).head(20).assign(offer=None).to_csv(workspace.folder / "open.csv", index=False)
    (workspace.folder / "link").symlink_to("linked")
    workspace.commit()
    return workspace.folder


@pytest.fixture(autouse=True)
def workspace(committed, tmp_path, monkeypatch):
    """In which `retrain` leaves out the pipeline, and `serve` never listens."""

    def run(command, run=subprocess.run, **options):
        return (
            subprocess.CompletedProcess(command, 0) if "dvc" in command else run(command, **options)
        )

    monkeypatch.chdir(shutil.copytree(committed, tmp_path / "workspace", symlinks=True))
    monkeypatch.setenv("GIT_OPTIONAL_LOCKS", "0")  # or a full disk stops `git status` first
    monkeypatch.setattr(retrain.subprocess, "run", run)
    monkeypatch.setattr("uvicorn.Server.run", lambda *_, **__: pytest.fail("It began to serve."))


def reverie(command, status=0):
    result = CliRunner().invoke(app, command.split(), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output


def files():
    return {path: x for path, x in contents(Path()).items() if ".git" not in path.parts}


def answer(replace):
    metrics = Path("metrics/evaluate.json")
    said = {"replace_baseline": replace, "better_than_baseline": replace}
    said["baseline"] = {"gain": {"value": 0, "ci_low": -1, "ci_high": 1}}
    metrics.write_text(json.dumps(json.loads(metrics.read_bytes()) | said))


def test_no_command_is_left_out():
    assert {command.split()[0] for command, _ in AT_A_FILE} | READ_ONLY == {
        *get_command(app).commands
    }


@pytest.mark.parametrize(("command", "name"), AT_A_FILE)
def test_a_file_of_the_users_is_refused_and_kept(command, name):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text('{"version": 1}\n' if ".json" in name else MINE)
    before = files()
    _, error = reverie(command, status=1).split("Error: ")
    assert Path(name).name in error or command.split()[-1] in error
    assert files() == before


@pytest.mark.parametrize(("command", "room"), ON_A_FULL_DISK)
def test_a_full_disk_is_explained_and_changes_nothing(command, room, limited):
    if command.startswith("retrain"):
        limited.save("data/baseline")
    before = files()
    with full_disk(room):
        printed = reverie(command, status=1)
    assert files() == before
    assert "no disk space" in printed
    assert "draft" not in printed


def test_todays_decisions_never_replace_yesterdays():
    reverie("decide open.csv --explore 0.5")
    before = files()
    assert "only record" in reverie("decide open.csv --explore 0.5", status=1)
    assert files() == before


def test_a_policy_replaces_only_another_policy(policy, limited):
    Path("app").mkdir()
    Path("app/manifest.json").write_text('{"version": 1, "sha256": {}}')
    with pytest.raises(ReverieError, match=r"holds manifest\.json, but no whole policy"):
        policy.save("app")
    assert [*contents(Path("app")).values()] == [b'{"version": 1, "sha256": {}}']

    Path("data/policy/notes.txt").write_text("mine")
    Policy(limited.agent).save("data/policy")
    assert Policy.load("data/policy").provenance is None
    assert Path("data/policy/notes.txt").read_text() == "mine"


@pytest.mark.parametrize("room", [0, 2000])
def test_a_full_disk_ruins_no_saved_policy(room, limited):
    before = files()
    for folder in ("data/policy", "new"):
        with pytest.raises(ReverieError, match="no disk space"), full_disk(room):
            limited.save(folder)
    assert files() == before


def test_a_save_that_is_killed_leaves_the_last_policy_to_load(policy, limited, monkeypatch):
    def replace(self, target, replace=Path.replace):
        if target == Path("data/policy/manifest.json").resolve():
            raise KeyboardInterrupt
        return replace(self, target)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Path, "replace", replace)
        limited.save("data/policy")
    assert Policy.load("data/policy").fingerprint == policy.fingerprint
    limited.save("data/policy")
    assert Policy.load("data/policy").fingerprint == limited.fingerprint


def test_retrain_keeps_the_policy_that_stood_in_the_baseline(limited):
    limited.save("data/baseline")
    old, live = contents(Path("data/baseline")), contents(Path("data/policy"))
    assert "is kept in data/retired/1" in reverie("retrain data/policy")
    assert "is kept" not in reverie("retrain data/policy")
    assert (contents(Path("data/retired/1")), contents(Path("data/baseline"))) == (old, live)


def test_after_a_no_the_live_policy_stays_in_use(policy, limited):
    answer("no")
    assert "said to keep the live policy" in reverie("decide open.csv", status=1)
    limited.save("data/baseline")
    assert "live policy in data/baseline" in reverie("decide open.csv --legal all")
    assert load_policy(None).fingerprint == limited.fingerprint
    assert "verdict is about data/policy" in reverie("trial", status=1)
    assert "live policy" not in reverie("decide open.csv -o new.csv --policy data/policy")
    answer("yes")
    assert load_policy(None).fingerprint == policy.fingerprint


@pytest.mark.parametrize("number", ["nan", "inf", "-1"])
@pytest.mark.parametrize(
    "command", ["trial --gain", "trial --power", "trial --per-day", "decide open.csv --explore"]
)
def test_a_number_that_cannot_be_used_is_refused_by_its_option(command, number):
    result = CliRunner().invoke(app, [*command.split(), number], catch_exceptions=False)
    assert result.exit_code and command.split()[-1] in result.output


def test_a_gain_too_small_to_count_episodes_for_is_refused():
    assert "No trial can find" in reverie("trial --gain 1e-300", status=1)


@pytest.mark.parametrize("discount", [1, 0.5])
def test_a_trial_counts_with_the_verdicts_discount(discount):
    metrics = json.loads((file := Path("metrics/evaluate.json")).read_bytes())
    metrics["gain"]["discount"], metrics["estimate"]["horizon"] = discount, 6
    file.write_text(json.dumps(metrics))
    table, treated = trial_logs(by_hash)
    table.assign(revenue=1.0 * treated, cost=0.0).to_csv("trial.csv", index=False)
    planned, measured = reverie("trial"), reverie("trial trial.csv")
    assert f": {sum(discount**step for step in range(6)):.4g} (95%" in measured
    assert [("discounted by 0.5" in each) for each in (planned, measured)] == [discount < 1] * 2
