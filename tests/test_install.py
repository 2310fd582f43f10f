"""Reverie as users install it, away from the checkout. Only its dependencies are borrowed."""

import os
import shutil
import site
import subprocess
import sys

import pytest

from tests.stages.test_dvc import ran
from tests.stages.workspace import ENVIRONMENT, ROOT, STAGES, Workspace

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


@pytest.mark.parametrize("way", ["wheel", "git"])
def test_an_install_makes_a_workspace_that_runs(way, source, tmp_path):
    venv = tmp_path / "venv"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    # A plain path, under which no .pth file is read, so the checkout's own install is not seen.
    (packages,) = venv.glob("lib/*/site-packages")
    (packages / "dependencies.pth").write_text("\n".join(site.getsitepackages()))
    environment = ENVIRONMENT | {"PATH": f"{venv}/bin{os.pathsep}{ENVIRONMENT['PATH']}"}
    environment.pop("PYTHONPATH", None)
    outside, inside = (Workspace(tmp_path / name, environment) for name in (".", "work"))

    if way == "wheel":
        outside.shell(f"python -m build --no-isolation --outdir dist {source}")
    wanted = "dist/*.whl" if way == "wheel" else f"git+file://{source}"
    outside.shell(f"python -m pip install --no-deps --no-index --no-build-isolation -I {wanted}")
    assert str(venv) in outside.shell("python -c 'import reverie; print(reverie.__file__)'")

    if way == "wheel":
        outside.shell("reverie init work --preset smoke")
    else:
        outside.shell("reverie example shop.csv --episodes 60")
        outside.shell("reverie init work --preset smoke --logs shop.csv --max-steps 28")
    assert "reverie/template" not in inside.shell("git ls-files")
    assert ran(inside.shell("dvc repro")) == list(STAGES)
    inside.commit()
    assert "## Reverie: within noise" in inside.shell("reverie report")
    assert "already matches" in inside.shell("reverie refresh")

    with (inside.folder / "reverie/algos/dqn.py").open("a") as file:
        file.write("raise SystemExit('the workspace has its own copy')\n")
    assert "the workspace has its own copy" in inside.shell("dvc repro", check=False)
