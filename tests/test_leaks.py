"""Nothing that git tracks, a comment shows or a page holds gives away a row of the logs."""

import re
import shutil
import subprocess
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from safetensors.numpy import load_file

from reverie import Policy
from reverie.algos.learner import Problem
from reverie.dataset.privacy import shareable_spec
from reverie.dataset.spec import Feature
from reverie.evaluation.distilling import describe, distil
from reverie.evaluation.explanation import segments
from reverie.memory.pictures import draw_forecasts
from reverie.ope.evidence import Breakdown
from reverie.simulator import fidelity
from tests.pipeline import Lab, fit_model, make_episodes, make_memory, prepare, with_split
from tests.released.measure import RELEASED, command
from tests.stages.workspace import STAGES, Workspace
from tests.training.test_choosing import Scripted

OUTLIERS = {"temperature": 987_654.0, "salary": 8_765_432.0}
MARKS = re.compile(rb"(?i)zqx|987,?654|8,?765,?432|9\.877e\+05|8\.765e\+06")


def plant(path):
    """Every text that belongs to a person holds zqx."""
    logs = pd.read_csv(path)
    shop = logs.episode
    logs["email"] = "zqx.owner" + shop.astype(str) + "@example.org"
    logs["address"] = (shop + 1).astype(str) + " Zqxelm Street"
    logs["owner"] = ["Zqx" + "".join("abcdefghij"[int(x)] for x in str(each)) for each in shop]
    logs["supplier"] = np.where(shop % 2, "zqx.orders@example.org", "zqx.sales@example.org")
    logs["policy"] = np.where(shop < 50, "zqx.ada@example.org", "zqx.bob@example.org")
    logs["salary"] = 30_000.0 + 137 * shop
    logs.loc[shop == 3, "store"] = "Zqxenia Quirk"
    logs.loc[shop == 4, "store"] = "ZQXENIA QUIRK"
    logs.loc[shop == 5, "salary"] = OUTLIERS["salary"]
    logs.loc[200, "temperature"] = OUTLIERS["temperature"]
    logs["episode"] = "zqx-" + shop.astype(str)
    logs.to_csv(path, index=False)
    return logs


def git_objects(folder):
    """Reachable or not, so an experiment's commit and a stash count too."""
    everything = ["git", "cat-file", "--batch-all-objects", "--batch"]
    return subprocess.check_output(everything, cwd=folder)


def holds(file, values):
    arrays = [each.ravel() for each in load_file(file).values() if each.dtype.kind == "f"]
    return any(np.isclose(each[:, None], [*values], rtol=1e-4).any() for each in arrays)


@pytest.mark.slow
def test_the_walkthrough_gives_away_no_row(tmp_path):
    workspace, logs = Workspace(tmp_path), tmp_path / "data/logs/shop.csv"
    workspace.shell("reverie init .")
    command(tmp_path, "example", logs, "--episodes", 100)
    planted = plant(logs)
    settings = "--max-steps", 28, "-S", "logs.outcomes=waste"
    command(tmp_path, "inspect", "data/logs", *settings, "--write")
    command(tmp_path, "preset", "smoke")
    workspace.set({"collect.split.test": 0.3, "train.seeds": 1, "train.epochs": 1})
    workspace.shell("dvc exp run collect && git add -A")  # an experiment commits by itself
    workspace.run_here(STAGES[1:])
    explained, comment = command(tmp_path, "explain"), command(tmp_path, "report")
    waiting = planted[planted.step < 3].copy()
    waiting.loc[waiting.step == 2, ["action", "propensity", "reward", "waste"]] = None
    waiting.to_csv(tmp_path / "open.csv", index=False)
    command(tmp_path, "decide", "open.csv", "-o", "next.csv")
    waiting.to_json(tmp_path / "served.jsonl", orient="records", lines=True)
    command(tmp_path, "trial", "--gain", 10)
    command(tmp_path, "report", "--rows", "--html", "private.html")
    workspace.commit()

    shared = {
        "git": git_objects(tmp_path),
        "explain": explained.encode(),
        "comment": comment.encode(),
        "page": re.sub(rb"base64,[^\"]*", b"", (tmp_path / "report.html").read_bytes()),
    }
    shared |= {file.name: file.read_bytes() for file in tmp_path.glob("data/policy/*.json")}
    found = {name: MARKS.findall(re.sub(rb"[\da-f]{32,}", b"", x)) for name, x in shared.items()}
    assert {name: marks for name, marks in found.items() if marks} == {}
    weights = [*tmp_path.glob("data/policy/*.safetensors")]
    assert weights and [file.name for file in weights if holds(file, OUTLIERS.values())] == []
    # The search can find them, and what many share is still there to be read.
    assert all(MARKS.search((tmp_path / x).read_bytes()) for x in ("next.csv", "private.html"))
    assert b"Better than the logs?" in shared["comment"] and b"large,0." in shared["git"]


@pytest.mark.parametrize("name", ["next.csv", "lists/monday.xlsx", "environments/today.jsonl"])
def test_git_leaves_out_a_work_list_whatever_it_is_called(name, tmp_path):
    workspace = Workspace.create(tmp_path, vendor=False)
    (tmp_path / ".gitignore").write_text("")
    workspace.commit()
    policy, waiting = RELEASED / "f8b6aa1/shop/policy", RELEASED / "f8b6aa1/open.csv"
    command(tmp_path, "decide", waiting, "--policy", policy, "-o", name)
    assert (tmp_path / name).exists() and workspace.shell("git status --porcelain") == ""


def test_git_leaves_out_tables_that_are_put_in_a_workspace_but_not_its_metrics(tmp_path):
    workspace = Workspace.create(tmp_path, vendor=False)
    workspace.commit()
    shutil.copytree(RELEASED / "f8b6aa1/shop/metrics/collect", tmp_path / "metrics/collect")
    for name in ("served.jsonl", "open.csv", "data/trial.parquet", "a.csv.gz", "a.csv.dvc"):
        (tmp_path / name).touch()
    staged = workspace.shell("git add -A && git diff --cached --name-only").split()
    assert staged == ["a.csv.dvc", "metrics/collect/features.csv", "metrics/collect/returns.csv"]


def people(outlier, count=40):
    """The first has a name and a salary of their own. The others share a town or a help desk."""
    logs = make_episodes([[0.0] * 6] * count, labels=("wait", "call"))
    level = logs.spread(np.r_[0, np.arange(1, count) % 2 + 1])
    salary = logs.spread(np.r_[outlier, np.arange(1.0, count)])
    salary += np.random.default_rng(0).random(len(salary))
    levels = ("Zqxenia", "north", "zqx.desk@example.org")
    features = (
        Feature(name="salary", path=(0,)),
        Feature(name="owner", path=(1,), kind="categorical", levels=levels),
    )
    spec = logs.spec.model_copy(update={"features": features})
    return replace(logs, spec=spec, observation=np.float32(np.c_[salary, level]))


@pytest.mark.parametrize(
    ("chosen", "said"),
    [
        (lambda salary, owner: salary > 1000, "salary is over "),
        (lambda salary, owner: (owner == 2) | (salary > 1000), "owner is "),
        (lambda salary, owner: owner == 1, "owner is north"),
    ],
    ids=["an outlier", "an address", "a common level"],
)
def test_reasons_name_only_what_many_episodes_share(chosen, said):
    logs = people(OUTLIERS["salary"])
    shown = replace(logs, spec=shareable_spec(logs))

    class Teacher:
        spec, memory = logs.spec, make_memory(logs)
        learner = SimpleNamespace(setup=SimpleNamespace(problem=Problem(2, 2)))

        def decisions(self, episodes):
            return np.eye(2)[chosen(*episodes.observation.T).astype(int)]

        def prefer(self, states):
            return np.tile([0.0, 1.0], (len(states), 1))

    tree = distil(Teacher(), logs, None, np.zeros(0))
    starts = logs.observation[logs.starts].repeat([20] + [3] * 39, 0)
    gains = chosen(*starts.T).astype(float)
    returns = Breakdown(starts, gains, gains, np.arange(len(gains)), np.ones(len(gains)))
    for words in (str([*describe(tree, shown)]), str(segments(shown, returns, 0.5))):
        assert not re.search(r"(?i)zqx|(over|most) \d{3}", words)
        assert said in words or "#0" in words


def test_plots_stay_the_same_whatever_one_episode_holds(tmp_path):
    logs = with_split(people(100.0))
    model, worlds = fit_model(logs, updates=2), Lab(None, logs, None, 2).ensembles.simulator
    drawn = []
    for number, outlier in enumerate([1e5, 1e6]):
        held_out = people(outlier)
        draw_forecasts(tmp_path / f"{number}-forecasts.png", model, held_out)
        comparison = fidelity.compare(worlds, held_out, 0)
        fidelity.draw_comparison(tmp_path / f"{number}-imagined.png", worlds, comparison)
        drawn.append([file.read_bytes() for file in sorted(tmp_path.glob(f"{number}-*"))])
    assert drawn[0] == drawn[1]


def test_a_planner_ships_no_logged_row(tmp_path):
    logs = with_split(people(41.3))
    lab = Lab(None, logs, prepare(logs), world_updates=2)
    Policy(lab.agent({"name": "cem"}, updates=1, validator=Scripted([0.0]))).save(tmp_path)
    stored, fitted = load_file(tmp_path / "worlds.safetensors"), lab.ensembles.simulator
    assert len(stored["facts.starts"]) == 0
    kept = {tuple(each) for each in stored["support.anchors"].tolist()}
    assert not kept & {tuple(each) for each in fitted.support.anchors.tolist()}
    shipped = Policy.load(tmp_path).agent.learner.setup.worlds
    assert shipped.support.excess(fitted.support.anchors).max() == 0
    assert shipped.support.excess(fitted.support.anchors + 5).min() > 0
