"""A copy of the repository to run stages in."""

import contextlib
import json
import os
import re
import shutil
import subprocess
import sys
from importlib import import_module
from pathlib import Path

from reverie.workspace.links import INPUTS
from reverie.workspace.params_file import update
from reverie.workspace.presets import apply
from reverie.workspace.template import template_files
from stages.stage import run

ROOT = Path(__file__).parents[2]
STAGES = ("collect", "world_model", "embed", "imitator", "train", "evaluate")
ENVIRONMENT = os.environ | {
    "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
    "DVC_NO_ANALYTICS": "1",
    **{f"GIT_{who}_NAME": "Test" for who in ("AUTHOR", "COMMITTER")},
    **{f"GIT_{who}_EMAIL": "test@example.com" for who in ("AUTHOR", "COMMITTER")},
}


def ran(output):
    return [name for name in re.findall(r"Running stage '(\w+)'", output) if name != "link"]


class Workspace:
    def __init__(self, folder, environment=ENVIRONMENT):
        self.folder, self._environment = folder, environment

    @classmethod
    def create(cls, folder, preset="default", changes=(), vendor=True):
        """With a task preset, shrunk by the smoke recipe."""
        for name, content in template_files(vendor).items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content)
        for name in INPUTS.values():
            (folder / name).mkdir()
        for name in (preset, "smoke"):
            apply(ROOT / f"presets/{name}.yaml", folder / "params.yaml")
        workspace = cls(folder)
        workspace.set({"collect.transitions": 1500} | dict(changes))
        return workspace

    def copy(self, folder):
        """Its links are made anew, as in a clone."""
        shutil.copytree(self.folder, folder, ignore=shutil.ignore_patterns(".reverie"))
        if (self.folder / "dvc.lock").exists():
            type(self)(folder).shell("python -m stages.link")
        return type(self)(folder)

    def set(self, changes):
        update(self.folder / "params.yaml", changes)

    def shell(self, command, check=True):
        done = subprocess.run(
            command,
            shell=True,
            cwd=self.folder,
            env=self._environment,
            text=True,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )
        assert (done.returncode == 0) == check, done.stdout
        return done.stdout

    def commit(self):
        self.shell("git init -q -b main && git add -A && git commit -q -m state")

    def run_here(self, stages=STAGES):
        """In this process, without DVC."""
        with contextlib.chdir(self.folder):
            import_module("stages.link").main()
            for name in stages:
                shutil.rmtree(f"data/{name}", ignore_errors=True)
                run(name, import_module(f"stages.{name}").main)

    def metrics(self, stage):
        return json.loads((self.folder / f"metrics/{stage}.json").read_bytes())

    def outputs(self):
        files = [*self.folder.glob("data/**/*"), *self.folder.glob("metrics/**/*")]
        return {
            file.relative_to(self.folder): file.read_bytes() for file in files if file.is_file()
        }
