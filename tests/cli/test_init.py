import json
import os
import subprocess
from importlib.metadata import version
from pathlib import Path
from types import SimpleNamespace

import pytest
from ruamel.yaml import YAML
from typer.testing import CliRunner

from reverie.cli.main import app
from reverie.envs.tasks.shop import write_logs
from reverie.runtime.errors import ReverieError
from reverie.runtime.params import read_params
from reverie.workspace.migrations import RENAMED
from reverie.workspace.params_file import flatten, update
from reverie.workspace.pin import PIN, check_pin, pin
from reverie.workspace.template import template_files
from tests.stages.workspace import ROOT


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
    assert set(git("ls-files").split()) == set(map(str, template_files(vendor=False)))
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
    assert (params["logs"]["path"], params["logs"]["max_steps"]) == ("my [1] logs.csv", 28)
    assert git("status --porcelain") == "A  notes.txt\n"


@pytest.mark.parametrize(
    ("folder", "path"), [("work", "../shop.csv"), ("a/b/work", "data/logs/shop.csv")]
)
def test_a_workspace_for_logs_is_small_and_holds_no_absolute_path(folder, path, here, monkeypatch):
    write_logs(here / "shop.csv", 20, seed=0)
    reverie("init", folder, "--logs", str(here / "shop.csv"), "--max-steps", "28")
    monkeypatch.chdir(folder)
    committed = [Path(name) for name in git("ls-files").split()]
    assert len(committed) <= 20 and Path("README.md") in committed
    assert [p for p in committed if str(here) in p.read_text() or str(ROOT) in p.read_text()] == []
    assert read_params(Path("params.yaml"))["logs"]["path"] == path
    assert Path(path).samefile(here / "shop.csv")
    assert git("status --porcelain") == ""


def install(monkeypatch, origin):
    installed = SimpleNamespace(read_text=lambda _: json.dumps(origin))
    monkeypatch.setattr("reverie.runtime.installation.distribution", lambda _: installed)
    monkeypatch.setattr("reverie.workspace.pin.version", lambda _: "7")


@pytest.mark.parametrize(
    ("origin", "requirement"),
    [
        ({"url": "file:///home/me/r.whl"}, "--no-index\nreverie==7"),
        ({"url": "https://e.org/r.whl"}, "reverie @ https://e.org/r.whl"),
        (
            {"url": "https://e.org/r", "vcs_info": {"vcs": "git", "commit_id": "abc"}},
            "reverie @ git+https://e.org/r@abc",
        ),
    ],
)
def test_the_pin_names_where_reverie_came_from_and_never_an_index(origin, requirement, monkeypatch):
    install(monkeypatch, origin)
    assert pin().endswith(f"\n{requirement}\n") and "/home" not in pin()


def test_refresh_moves_the_pin_and_keeps_what_the_user_put_there(monkeypatch):
    install(monkeypatch, {"url": "file:///home/me/r.whl"})
    reverie("init", ".")
    PIN.write_text(own := "# Reverie 6.\nreverie[serve] @ git+https://e.org/r@abc\npygame==2\n")
    git("commit -qam pin")
    assert "keeps its URL" in reverie("refresh")
    assert PIN.read_text().partition("\n")[2] == own
    git("commit -qam hashed")
    install(monkeypatch, {"url": "https://e.org/r", "vcs_info": {"vcs": "git", "commit_id": "def"}})
    reverie("refresh")
    requirements = [line for line in PIN.read_text().splitlines() if line[0] != "#"]
    assert requirements == ["reverie[serve] @ git+https://e.org/r@def", "pygame==2"]


def test_a_stage_runs_only_under_the_pinned_commit_and_code(monkeypatch):
    def at(commit):
        source = {"url": "https://e.org/r", "vcs_info": {"vcs": "git", "commit_id": commit}}
        install(monkeypatch, source)

    at("a" * 40)
    PIN.write_text(pinned := pin())
    check_pin()
    PIN.write_text(pinned.replace("hash ", "hash 0"))
    with pytest.raises(ReverieError, match="not the one that requirements-reverie"):
        check_pin()
    PIN.write_text(pinned)
    at("b" * 40)
    with pytest.raises(ReverieError, match="not the one that requirements-reverie"):
        check_pin()


def test_refresh_merges_the_users_workflow_and_stages_with_the_new_ones(monkeypatch):
    workflow, pipeline = Path(".github/workflows/review.yml"), Path("dvc.yaml")
    new = template_files(vendor=False)
    old = new | {workflow: b"# Old.\n" + new[workflow]}
    old[pipeline] = new[pipeline].replace(b"workspace train", b"workspace old")
    monkeypatch.setattr("reverie.cli.init.template_files", lambda _: old)
    reverie("init", ".")
    gated = "reverie report --fail-on-regression"
    workflow.write_text(workflow.read_text().replace("reverie report", gated))
    pipeline.write_text(pipeline.read_text().replace("stages:\n", "stages:\n  mine: {cmd: ls}\n"))
    git("commit -qam mine")
    reverie("refresh")
    assert workflow.read_text() == new[workflow].decode().replace("reverie report", gated)
    stages = YAML().load(pipeline)["stages"]
    assert (stages["mine"]["cmd"], stages["train"]["cmd"]) == (
        "ls",
        "python -m reverie.workspace train",
    )

    workflow.write_text(own := "# Mine.\n" + workflow.read_text())
    git("commit -qam conflict")
    assert "stays as you edited it" in reverie("refresh")
    assert workflow.read_text() == own


def test_refresh_moves_a_renamed_key_unfolds_the_page_and_keeps_its_comments(monkeypatch):
    reverie("init", ".")
    Path("params.yaml").write_text("# Mine.\nrandomness: 4\nalgo: {discount: 0.5, tau: 0.1}\n")
    git("commit -qam old")
    monkeypatch.setitem(RENAMED, "algo.discount", "algo.gamma")
    monkeypatch.setitem(RENAMED, "randomness", "seed")
    reverie("refresh")
    wanted = flatten({}) | {"seed": 4, "algo.gamma": 0.5, "algo.tau": 0.1}
    assert flatten(read_params(Path("params.yaml"))) == wanted
    assert {"# Mine.", "  tau: 0.1"} < set(Path("params.yaml").read_text().splitlines())


def test_the_version_is_the_packages():
    assert reverie("--version") == f"Reverie {version('reverie')}\n"


def test_refresh_changes_one_kind_of_workspace_into_the_other(here):
    reverie("init", ".")
    pinned = contents(here)
    reverie("refresh", "--vendor")
    assert contents(here) == {here / name: data for name, data in template_files().items()}
    (here / "stages/mine.py").touch()
    git("add -A")
    git("commit -qm vendored")
    assert "stages/mine.py needs the copy" in reverie("refresh", "--pin", status=1)
    git("rm -q stages/mine.py")
    git("commit -qm tidied")
    reverie("refresh", "--pin")
    assert contents(here) == pinned
    assert "python -m reverie.workspace train" in (here / "dvc.yaml").read_text()
    assert not (here / "reverie").exists()


def test_a_readme_of_the_users_stays(here):
    (here / "README.md").write_text("mine")
    reverie("init", ".")
    assert (here / "README.md").read_text() == "mine"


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
    reverie("init", ".", "--vendor")
    update(here / "params.yaml", {"algo.gamma": 0.5})
    own = ["algorithms/__init__.py", "stages/mine.py", "presets/mine.yaml", ".dvc/config"]
    for name in own:
        (here / name).write_text("# mine\n")
    wanted = contents(here)

    text = (here / "params.yaml").read_text()
    (here / "params.yaml").write_text(text.replace("  scouts: 2\n", ""))
    (here / "reverie/obsolete.py").touch()
    (here / "reverie/api/reading.py").write_text("old")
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
    reverie("init", ".", "--vendor")
    (here / "params.yaml").write_text("algo:\n  gama: 1\n")
    (here / "reverie/api/reading.py").write_text("old")
    git("commit -qam old")
    assert "Did you mean algo.gamma?" in reverie("refresh", status=1)
    assert git("status --porcelain") == ""
