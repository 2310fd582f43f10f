"""Reverie as users install it, away from the checkout. Only its dependencies are borrowed."""

import json
import os
import shutil
import site
import subprocess
import sys

import pytest

from reverie.envs.tasks.shop import write_logs
from reverie.workspace.template import PIN
from tests.stages.workspace import ENVIRONMENT, ROOT, STAGES, Workspace, ran

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """A repository of the files as they are now, committed or not."""
    folder = tmp_path_factory.mktemp("source")
    listed = Workspace(ROOT).shell("git ls-files -z --cached --others --exclude-standard")
    for name in filter(lambda name: (ROOT / name).is_file(), listed.split("\0")):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, folder / name)
    Workspace(folder).commit()
    return folder


def install(way, source, folder):
    """Returns the library's folder, and the environment in which it is the one installed."""
    venv = folder / "venv"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    # A plain path, under which no .pth file is read, so the checkout's own install is not seen.
    (packages,) = venv.glob("lib/*/site-packages")
    (packages / "dependencies.pth").write_text("\n".join(site.getsitepackages()))
    environment = ENVIRONMENT | {"PATH": f"{venv}/bin{os.pathsep}{ENVIRONMENT['PATH']}"}
    environment.pop("PYTHONPATH", None)
    outside = Workspace(folder, environment)
    if way == "wheel":
        outside.shell(f"python -m build --no-isolation --outdir dist {source}")
    wanted = "dist/*.whl" if way == "wheel" else f"git+file://{source}"
    outside.shell(f"python -m pip install --no-deps --no-index --no-build-isolation -I {wanted}")
    return packages, environment


def stale(workspace):
    return set(json.loads(workspace.shell("dvc status --json")))


def edit(path, line="# edited"):
    with path.open("a") as file:
        file.write(f"{line}\n")


def test_from_a_wheel_a_workspace_follows_its_simulator_and_holds_to_its_pin(source, tmp_path):
    packages, environment = install("wheel", source, tmp_path)
    (packages / "signs").mkdir()
    shutil.copy(ROOT / "tests/signpost.py.txt", packages / "signs/__init__.py")
    Workspace(tmp_path, environment).shell("reverie init work --preset smoke")
    work = Workspace(tmp_path / "work", environment)
    work.set({"env.id": "signs:Signpost-v0", "memory": "stack", "collect.transitions": 1000})
    assert ran(work.shell("dvc repro")) == list(STAGES)
    work.commit()
    assert str(tmp_path) not in work.shell("git grep -Ih ''")

    assert ran(work.shell("dvc exp run -S algo.gamma=0.5")) == ["train", "evaluate"]
    assert work.shell("dvc metrics diff --all").splitlines()[1].split()[1] == "answer"
    assert "Created,parent,answer,gain.value," in work.shell("dvc exp show --csv")

    edit(packages / "signs/__init__.py")
    assert stale(work) == {"link"}
    work.shell("dvc repro link")
    assert stale(work) == {"collect", "train", "evaluate"}
    edit(packages / "reverie/evaluation/records.py")
    assert "not the one that requirements-reverie.txt names" in work.shell("dvc repro", check=False)


def test_from_a_git_url_a_queued_experiment_has_the_library_the_logs_and_the_baseline(
    source, tmp_path
):
    _, environment = install("git", source, tmp_path)
    write_logs(tmp_path / "shop.csv", 60, 0)
    Workspace(tmp_path, environment).shell(
        "reverie init work --preset smoke --logs shop.csv --max-steps 28 -S logs.outcomes=waste"
    )
    work = Workspace(tmp_path / "work", environment)
    assert Workspace(source).shell("git rev-parse HEAD").strip() in (work.folder / PIN).read_text()
    work.set({"memory": "stack", "evaluate.tree": False, "train.seeds": 1})
    assert ran(work.shell("dvc repro")) == list(STAGES)
    work.commit()

    work.shell("cp data/policy/* data/baseline")
    work.shell("dvc exp run --queue && dvc exp run --run-all")
    (commit,) = work.shell("dvc exp list --sha-only").split()
    assert "better_than_baseline" in work.shell(f"git show {commit}:metrics/evaluate.json")
    assert ".reverie" not in work.shell(f"git ls-tree -r --name-only {commit}")

    work.shell("cp ../shop.csv data/logs && dvc add data/logs data/baseline")
    assert work.shell("git status --porcelain").split()[1::2] == [
        "data/baseline.dvc",
        "data/logs.dvc",
    ]
