"""A workspace that a release made, and its upgrade as a user would do it."""

import shutil
from pathlib import Path

from tests.released.measure import RELEASED, command, read_json
from tests.stages.workspace import Workspace


def as_released(folder, run):
    """With the params.yaml of a run, or given only a release, the one that it came with."""
    for name, text in read_json(f"{Path(run).parts[0]}/workspace.json").items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8")
    shutil.copy(RELEASED / run / "params.yaml", folder)
    for name in ("logs", "baseline", "behaviour_policy"):
        (folder / "data" / name).mkdir(exist_ok=True)
    if run.endswith("shop"):
        shutil.copy(RELEASED / "cccb7b5/shop.csv", folder / "data/logs")
    if run == "f8b6aa1/shop":
        rules, *_ = read_json("f8b6aa1/interface.json")["programs"]["docs/walkthrough.md"]
        (folder / "rules.py").write_text(rules, encoding="utf-8")
    workspace = Workspace(folder)
    workspace.commit()
    return workspace


def upgraded(folder, run, holding=()):
    """After `reverie refresh`, holding these folders of the run's data."""
    workspace = as_released(folder, run)
    for name in holding:
        shutil.copytree(RELEASED / run / name, folder / "data" / name)
    command(folder, "refresh", "--pin")
    return workspace
