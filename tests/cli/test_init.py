import os
import subprocess

import pytest
from typer.testing import CliRunner

from reverie.cli.main import app
from reverie.cli.params_file import update
from reverie.cli.template import template_files
from reverie.envs.tasks.shop import write_logs
from reverie.runtime.params import read_params


@pytest.fixture(autouse=True)
def nobody(tmp_path, monkeypatch):
    """git knows no one, and may not guess."""
    for name in [name for name in os.environ if name.startswith("GIT_") or name == "EMAIL"]:
        monkeypatch.delenv(name)
    (tmp_path / "gitconfig").write_text("[user]\nuseConfigOnly = true\n")
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "gitconfig"))
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    (tmp_path / "here").mkdir()
    monkeypatch.chdir(tmp_path / "here")


@pytest.fixture
def here(tmp_path):
    return tmp_path / "here"


def reverie(*arguments, status=0):
    result = CliRunner().invoke(app, arguments, catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output


def git(command):
    identity = "-c user.name=Test -c user.email=test@example.com"
    return subprocess.check_output(f"git {identity} {command}", shell=True, text=True)


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and ".git" not in path.parts)
    return {path: path.read_bytes() for path in files}


def test_a_workspace_is_committed_whole_though_git_has_no_identity(here):
    assert "user.email" in reverie("init", ".", "--preset", "pocman")
    assert set(git("ls-files").split()) == set(map(str, template_files()))
    assert git("status --porcelain") == ""
    assert read_params(here / "params.yaml")["env"]["id"] == "reverie/PocMan-v0"
    assert (here / ".github/workflows/review.yml").exists()


def test_logs_and_the_users_other_files_stay_out_of_the_commit(here):
    write_logs(here / "my [1] logs.csv", 20, seed=0)
    (here / "notes.txt").write_text("mine")
    git("init -q && git add notes.txt")
    reverie("init", ".", "--logs", "my [1] logs.csv", "--max-steps", "28")
    params = read_params(here / "params.yaml")
    assert (params["env"]["id"], params["algo"]["name"]) == (None, "auto")
    assert (params["logs"]["path"], params["logs"]["max_steps"]) == (f"{here}/my [1] logs.csv", 28)
    assert git("status --porcelain") == "A  notes.txt\n"


def test_a_committed_ignore_file_keeps_its_lines_and_gains_ours(here):
    (here / ".gitignore").write_text("secrets/")
    git("init -q && git add .gitignore")
    assert "already holds .gitignore" in reverie("init", ".", status=1)
    git("commit -qm mine")
    reverie("init", ".")
    assert {"secrets/", "/report.html"} < set(git("show HEAD:.gitignore").splitlines())
    assert "`reverie refresh`" in reverie("init", ".", status=1)
    assert f"its own git repository, inside {here}" in reverie("init", "inner")


@pytest.mark.parametrize("name", ["params.yaml", ".gitignore", "data/train/x", "stages/x", "data"])
def test_nothing_of_the_users_is_overwritten_or_left_for_dvc_to_delete(name, here):
    (here / name).parent.mkdir(parents=True, exist_ok=True)
    (here / name).write_text("mine")
    assert "already holds" in reverie("init", ".", status=1)
    assert contents(here) == {here / name: b"mine"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--preset", "pockman"], "Did you mean pocman?"),
        (["--logs", "absent.csv"], "absent.csv"),
        (["--max-steps", "9"], "Add --logs"),
    ],
)
def test_a_mistake_leaves_no_folder_behind(options, message, here):
    assert message in reverie("init", "new", *options, status=1)
    assert list(here.iterdir()) == []


def test_refresh_replaces_the_code_and_keeps_what_is_the_users(here):
    reverie("init", ".")
    update(here / "params.yaml", {"algo.gamma": 0.5})
    own = ["algorithms/__init__.py", "stages/mine.py", "presets/mine.yaml", ".dvc/config"]
    for name in own:
        (here / name).write_text("# mine\n")
    wanted = contents(here)

    text = (here / "params.yaml").read_text()
    (here / "params.yaml").write_text(text.replace("  scouts: 2\n", ""))
    (here / "reverie/obsolete.py").touch()
    (here / "reverie/api.py").write_text("old")
    (here / "stages/train.py").unlink()
    (here / ".dvcignore").write_text("mine/\n")
    wanted[here / ".dvcignore"] = wanted[here / ".dvcignore"] + b"mine/\n"
    stale = contents(here)
    assert "Commit or stash" in reverie("refresh", status=1)
    assert contents(here) == stale

    git("add -A")
    git("commit -qm old")
    assert "reverie/obsolete.py" in reverie("refresh")
    assert contents(here) == wanted


def test_refresh_changes_nothing_if_it_cannot_keep_a_param(here):
    reverie("init", ".")
    (here / "params.yaml").write_text("algo:\n  gama: 1\n")
    (here / "reverie/api.py").write_text("old")
    git("commit -qam old")
    assert "Did you mean algo.gamma?" in reverie("refresh", status=1)
    assert git("status --porcelain") == ""
