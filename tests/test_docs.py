import json
import re

import pandas as pd
import pytest

from reverie import Policy
from reverie.reporting.results import dotted
from tests.pages import follow, follow_the_walkthrough
from tests.stages.workspace import ROOT, STAGES, Workspace, ran

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings]


def test_the_readme_lists_every_page():
    assert [p for p in PAGES[1:] if f"({p.relative_to(ROOT)})" not in PAGES[0].read_text()] == []


@pytest.mark.parametrize("stage", STAGES)
def test_every_metric_is_explained(stage):
    quoted = re.findall("`.*?`", (ROOT / "docs/metrics.md").read_text())
    words = set(re.findall(r"\w+", " ".join(quoted)))
    keys = dotted(json.loads((ROOT / f"metrics/{stage}.json").read_bytes()))
    named_by_users = ("importance", "change_importance", "sensitivity", "warnings")
    parts = [key.split(".")[: 1 if key.startswith(named_by_users) else None] for key in keys]
    assert [part for part in parts if not words.issuperset(part)] == []


@pytest.fixture
def workspace(finished, tmp_path):
    return finished.copy(tmp_path / "workspace")


SMALL_FIT = """
from reverie import api
api.AUTO["world_model"] |= {"updates": 20, "simulator": {"worlds": 2, "judges": 4, "updates": 8}}
api.AUTO["train"]["updates_per_epoch"] = 10
"""


@pytest.mark.slow
def test_the_readme(tmp_path):
    smoke = "dvc repro", "reverie preset smoke && dvc repro"
    (trained,) = follow("README.md", Workspace(tmp_path), slice(1, 2), sooner=smoke)
    assert "Is this policy better than the one that made the logs?" in trained
    assert len(pd.read_csv(tmp_path / "my-policy/today.csv")) > 100
    (reviewed,) = follow("README.md", Workspace(tmp_path / "my-policy"), slice(2, 3))
    assert ran(reviewed) == ["train", "evaluate"]
    assert re.search(r"Path +Metric .*\nmetrics/answer.json ", reviewed)
    assert "## Reverie: " in reviewed


@pytest.mark.slow
def test_the_python_in_the_readme_and_its_pages(workspace):
    workspace.shell("reverie example shop.csv --episodes 30")
    (fitted,) = follow("README.md", workspace, slice(3, 4), SMALL_FIT)
    assert "Better than the logs?" in fitted
    assert "Better than the logs?" in follow("docs/python.md", workspace, prelude=SMALL_FIT)[0]
    novelty = float(follow("docs/simulator.md", workspace)[0])
    assert novelty < 0.05, "a logged start and an action that the logs often take are nothing new"


@pytest.mark.slow
def test_the_walkthrough(tmp_path):
    """With less training. `benchmarks.walkthrough` holds the whole of it to its "yes"."""
    less = "-S world_model.updates=60 -S world_model.simulator.updates=100 -S train.epochs=1"
    sooner = "dvc exp run", f"dvc exp run {less} -S train.updates_per_epoch=100"
    trained, _, _, tried = follow_the_walkthrough(tmp_path, sooner)
    assert "Is this policy better than the one that made the logs?" in trained
    assert "<svg" in (tmp_path / "club/report.html").read_text()
    listed = pd.read_csv(tmp_path / "club/monday.csv")
    assert (listed.action == "call").sum() <= 40 < len(listed)
    assert "In 36 weeks" in tried and "Did the policy beat the control?" in tried


@pytest.mark.slow
def test_your_own_environment_is_learned_and_tracked(workspace):
    workspace.set({"train.updates_per_epoch": 300})
    follow("docs/own-environment.md", workspace)
    assert workspace.metrics("evaluate")["return"]["mean"] == 1
    with (workspace.folder / "environments/signpost.py").open("a") as file:
        file.write("# edited\n")
    stale = set(json.loads(workspace.shell("dvc status --json")))
    assert stale == {"link", "collect", "train", "evaluate"}


@pytest.mark.slow
def test_your_own_algorithm_is_trained_tracked_and_exported(workspace):
    trained, _ = follow("docs/own-algorithm.md", workspace)
    assert ran(trained) == ["train", "evaluate"]
    in_force = json.loads((workspace.folder / "data/train/_params.json").read_bytes())["algo"]
    assert (in_force["name"], in_force["softness"]) == ("soft_q", 0.02)
    assert "Wrote policy.onnx" in workspace.shell("reverie export")
    with pytest.raises(ValueError, match="Import the file that registers it"):
        Policy.load(workspace.folder / "data/policy")


@pytest.mark.slow
def test_a_release_is_exported_fetched_from_the_remote_and_rolled_back(workspace, tmp_path):
    def weights(folder):
        return (folder / "learner.safetensors").read_bytes()

    page, first = "docs/release.md", weights(workspace.folder / "data/policy")
    no_torch = "import sys; sys.modules.update(torch=None, reverie=None)\n"
    follow(page, workspace, slice(2))
    second = weights(workspace.folder / "data/policy")
    workspace.shell("rm -r .dvc/cache data/policy")
    follow(page, workspace, slice(2, 3))
    assert weights(tmp_path / "policy-v2") == second != first
    assert set(follow(page, workspace, slice(3, None), no_torch)[-1].split()) <= {"0", "1"}
    assert weights(tmp_path / "policy-v1") == weights(workspace.folder / "data/policy") == first
    assert not [f for f in tmp_path.glob("releases/*/*/*/*") if f.read_bytes()[:4] == b"PAR1"]


@pytest.mark.slow
def test_reviewing_experiments(workspace):
    one, several = follow("docs/review.md", workspace)
    assert "| `algo.gamma` | 0.99 | 0.95 |" in one
    assert several.count("| `algo.gamma` | 0.99 | 0.95 | 0.9 |") == 2
    assert (workspace.folder / "report.html").read_text().count("data:image/png") == 8


@pytest.mark.slow
def test_making_and_refreshing_workspaces(tmp_path):
    *_, refreshed = follow("docs/workspaces.md", Workspace(tmp_path))
    assert "already matches" in refreshed
    assert "name: auto" in (tmp_path / "shop/params.yaml").read_text()
