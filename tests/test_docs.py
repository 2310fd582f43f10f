import json
import re
import shutil
import sys
from pathlib import Path

import pandas as pd
import pytest

from reverie import Policy
from reverie.report.results import dotted
from tests.pages import follow
from tests.stages.test_dvc import ran
from tests.stages.workspace import ROOT, STAGES, Workspace

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings]


def test_the_readme_lists_every_page():
    assert [p.name for p in PAGES[1:] if f"(docs/{p.name})" not in PAGES[0].read_text()] == []


@pytest.mark.parametrize("stage", STAGES)
def test_every_metric_is_explained(stage):
    quoted = re.findall("`.*?`", (ROOT / "docs/metrics.md").read_text())
    words = set(re.findall(r"\w+", " ".join(quoted)))
    keys = dotted(json.loads((ROOT / f"metrics/{stage}.json").read_bytes()))
    named_by_users = ("importance", "change_importance", "sensitivity", "warnings")
    parts = [key.split(".")[: 1 if key.startswith(named_by_users) else None] for key in keys]
    assert [part for part in parts if not words.issuperset(part)] == []


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    workspace = Workspace.create(tmp_path_factory.mktemp("finished"))
    workspace.commit()
    workspace.shell("dvc repro")
    workspace.commit()
    return workspace


@pytest.fixture
def workspace(finished, tmp_path):
    return finished.copy(tmp_path / "workspace")


@pytest.mark.slow
def test_the_readme(workspace):
    # A clone whose environment is installed already.
    for name in ("Makefile", "pyproject.toml", "requirements.lock"):
        shutil.copy2(ROOT / name, workspace.folder)
    (workspace.folder / ".venv").mkdir()
    (workspace.folder / ".venv/bin").symlink_to(Path(sys.executable).parent)
    (workspace.folder / ".venv/installed").touch()
    printed = "".join(follow("README.md", workspace, slice(1, 3)))
    assert ran(printed) == ["train", "evaluate"]
    assert "| mean_value" in printed
    assert "## Reverie: " in printed

    workspace.shell("reverie example orders.csv --episodes 60")
    (trained,) = follow("README.md", workspace, slice(3, 4))
    assert "Shipped the seed with the best estimated value" in trained
    rows = "row = next_row = dict(store='city', stock=1, temperature=9, waste=0); reward = 1\n"
    follow("README.md", Workspace(workspace.folder / "my-policy"), slice(4, None), rows)


@pytest.mark.slow
def test_the_python_in_the_readme_and_its_pages(workspace):
    workspace.shell("reverie example shop.csv --episodes 30")
    (fitted,) = follow("README.md", workspace, slice(1))
    assert "imagine kl_weight" in fitted and "Better than the logs?" in fitted
    assert "Better than the logs?" in follow("docs/python.md", workspace)[0]
    assert float(follow("docs/simulator.md", workspace)[0]) >= 0


@pytest.mark.slow
def test_the_walkthrough_reaches_a_yes_that_its_trial_bears_out(workspace):
    workspace.shell("reverie preset default")
    _, trained, explained, decided, served, tried = follow("docs/walkthrough.md", workspace)
    assert "Is this policy better than the one that made the logs? Yes." in trained
    assert "The rule restock gains" in trained
    assert "The policy as a tree" in explained
    assert "<h1>Yes: the new policy" in (workspace.folder / "report.html").read_text()
    assert "Wrote 200 open episodes" in decided
    assert served.strip() in ("none", "small", "large")
    assert "episodes per arm" in tried
    assert "Did the policy beat the control? Yes." in tried
    assert "The two disagree" not in tried
    logs = pd.read_csv(workspace.folder / "trial.csv").query("propensity == 1")
    assert (logs.waste * 0.99**logs.step).sum() / logs.episode.nunique() < 25 * 1.05


@pytest.mark.slow
def test_your_own_environment_is_learned_and_tracked(workspace):
    workspace.set({"train.updates_per_epoch": 300})
    follow("docs/own-environment.md", workspace)
    assert workspace.metrics("evaluate")["return"]["mean"] == 1
    with (workspace.folder / "environments/signpost.py").open("a") as file:
        file.write("# edited\n")
    assert set(json.loads(workspace.shell("dvc status --json"))) == {"collect", "train", "evaluate"}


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
    assert set(follow(page, workspace, slice(4), no_torch)[1].split()) <= {"0", "1"}
    second = weights(workspace.folder / "data/policy")
    workspace.shell("rm -r .dvc/cache data/policy")
    follow(page, workspace, slice(4, 5))
    assert weights(tmp_path / "policy-v2") == second != first
    follow(page, workspace, slice(5, None))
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
