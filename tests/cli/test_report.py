"""`reverie report` on the repository's own results, edited as a run would change them."""

import json
import os
import re
import shutil
import subprocess
import sys
from copy import deepcopy
from functools import reduce
from html.parser import HTMLParser
from operator import getitem

import numpy as np
import pytest
from markdown_it import MarkdownIt
from ruamel.yaml import YAML
from typer.testing import CliRunner

from reverie.cli.main import app
from reverie.reporting.change import Bar, _measured
from reverie.reporting.panels import Panels
from reverie.reporting.results import Results
from reverie.reporting.story import Story
from reverie.workspace.baseline import md5
from reverie.workspace.revisions import read_runs
from tests.disks import contents, full_disk
from tests.released.measure import RELEASED
from tests.stages.workspace import ROOT, Workspace

HOSTILE = "<script>x</script> **b** | `c` [l](http://e.org) www.e.org @all #1 $\\frac$ _i_ &amp;"
FAILING = ("worse", "cannot tell")


class Review(Workspace):
    def change(self, params=(), logs=None, code=None, scores=None, **evaluated):
        """As if `dvc repro` had run with these params, on those logs, with this result."""
        yaml = YAML(typ="safe")
        given, lock = (yaml.load(self.folder / name) for name in ("params.yaml", "dvc.lock"))
        for key, value in dict(params).items():
            *sections, name = key.split(".")
            reduce(getitem, sections, given)[name] = value
        for stage in lock["stages"].values():
            ran_with = stage["params"]["params.yaml"]
            ran_with |= {key: deepcopy(reduce(getitem, key.split("."), given)) for key in ran_with}
        for dependency in lock["stages"]["collect"]["deps"]:
            if logs and dependency["path"] == "data/logs":
                dependency["md5"] = logs
        for dependency in lock["stages"]["train"]["deps"]:
            if code and dependency["path"] == "stages/train.py":
                dependency["md5"] = code
        metrics = {k: v for k, v in (self.metrics("evaluate") | evaluated).items() if v}
        (self.folder / "metrics/evaluate.json").write_text(json.dumps(metrics))
        if scores is not None:
            (self.folder / "metrics/evaluate/scores.json").write_text(json.dumps(scores))
        for out in lock["stages"]["evaluate"]["outs"]:
            if out["path"] == "data/policy" and evaluated:
                out["md5"] = md5(json.dumps(evaluated).encode())
            elif (self.folder / out["path"]).is_file():
                out["md5"] = md5((self.folder / out["path"]).read_bytes())
        yaml.dump(given, self.folder / "params.yaml")
        yaml.dump(lock, self.folder / "dvc.lock")

    def report(self, *arguments, status=0):
        page = [] if "--html" in arguments else ["--no-html"]
        result = CliRunner().invoke(app, ["report", *arguments, *page], catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result.output if status == 1 else result.stdout

    def verdict(self, *arguments):
        return self.report(*arguments).partition("\n")[0].removeprefix("## Reverie: ")


def played(mean, low, high):
    figures = {"mean": mean, "ci_low": low, "ci_high": high}
    return {"return": figures | {"worst_seed": low, "shipped": high, "logged": 22}}


def estimated(value, margin, reliable=True):
    interval = {"value": value, "ci_low": value - margin, "ci_high": value + margin}
    return interval | {"logged": 1, "reliable": reliable}


def offline(gain, opt_outs=0.1, episodes="these", reliable=True, seed=0):
    """A run with no simulator. Its own interval is wide, but two runs share most of their luck."""
    shared, own = np.random.default_rng(0).normal(size=40), np.random.default_rng(seed).random(40)
    luck = shared - shared.mean() + (own - own.mean()) / 10
    signals = [
        {"real": (x + size * luck).tolist(), "guessed": 0}
        for x, size in ((gain, 20), (opt_outs, 3))
    ]
    return {
        "scores": {"episodes": episodes, "quantiles": [2, 1.7], "signals": signals},
        "return": None,
        "gain": estimated(gain, 6) | {"discount": 1},
        "estimate": estimated(1000 + gain, 9, reliable),
        "outcomes": {"optouts": estimated(opt_outs, 1)},
    }


@pytest.fixture
def review(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "metrics", tmp_path / "metrics")
    for name in ("params.yaml", "dvc.lock"):
        shutil.copy(ROOT / name, tmp_path)
    monkeypatch.chdir(tmp_path)
    review = Review(tmp_path)
    review.change(scores={}, **played(500, 500, 500))
    review.commit()
    return review


@pytest.mark.parametrize(
    ("scores", "options", "verdict"),
    [
        ((500, 500, 500), [], "no worse"),
        ((499, 499, 499), [], "no worse"),
        ((499, 499, 499), ["--tolerance", "0"], "worse"),
        ((440, 350, 500), [], "no worse"),
        ((440, 350, 500), ["--margin", "0.1"], "cannot tell"),
        ((300, 50, 500), [], "cannot tell"),
        ((440, 420, 460), [], "worse"),
        ((560, 540, 580), [], "better"),
    ],
)
def test_a_change_counts_once_it_passes_the_margin_and_the_tolerance(
    review, scores, options, verdict
):
    review.change({"seed": 1}, **played(*scores))
    assert review.verdict(*options) == verdict
    text = review.report(*options, "--fail-on-regression", status=3 * (verdict in FAILING))
    assert "| `seed` | 0 | 1 |" in text
    assert "| `return` | 500 (500 to 500) | {} ({} to {}) |".format(*scores) in text


def test_the_review_says_when_nothing_but_the_machine_or_the_seed_differs(review):
    assert "noise between" not in review.report()
    review.change(**played(498, 490, 500))
    assert "every difference is noise between machines" in review.report()
    review.change({"seed": 1})
    assert "Only the seed changed, so every difference is noise between seeds" in review.report()
    for change in ({"code": "edited"}, {"logs": "newer"}, {"params": {"algo.gamma": 0.5}}):
        review.shell("git checkout -q .")
        review.change(**change, **played(498, 490, 500))
        assert "noise between" not in review.report()


def test_another_task_cannot_be_compared(review):
    review.change({"env.kwargs": {"gravity": 1}}, **played(9, 9, 9))
    assert "cannot tell\n\nIt is another task: env.kwargs.gravity" in review.report()


def test_metrics_that_are_stale_or_absent_fail_the_gate(review):
    review.set({"algo.gamma": 0.5})
    assert "do not match algo.gamma" in review.report("--fail-on-regression", status=3)
    shutil.rmtree(review.folder / "metrics")
    assert "workspace has no results" in review.report("--html", "empty.html")


def test_code_that_has_not_been_run_is_stale(review):
    (review.folder / "stages").mkdir()
    for name in ("stages/train.py", "stages/unused.py"):
        (review.folder / name).write_text("old")
    review.commit()
    (review.folder / "stages/unused.py").write_text("new")
    assert review.verdict() == "no worse"
    (review.folder / "stages/train.py").write_text("new")
    assert "do not match `stages/train.py.`" in review.report()
    review.commit()
    assert review.verdict("HEAD~", "HEAD") == "stale"
    review.change(code=md5(b"new"))
    assert review.verdict("HEAD~") == "no worse"
    (review.folder / "stages/train.py").write_text("newer")
    assert review.verdict("HEAD~") == "stale"
    review.commit()
    assert review.verdict("HEAD~2", "HEAD") == "stale"


def test_a_folder_of_code_is_hashed_as_dvc_hashes_it(review):
    (review.folder / "algorithms/deep").mkdir(parents=True)
    for name in ("mine.py", "deep/er.py", ".keep"):
        (review.folder / "algorithms" / name).write_text(name)
    shutil.copy(ROOT / ".dvcignore", review.folder)
    review.shell("dvc init -q && dvc stage add -q -n probe -d algorithms true")
    lock = (review.folder / "dvc.lock").read_text()
    review.shell("dvc repro -q probe")
    stages = YAML(typ="safe").load(review.folder / "dvc.lock")["stages"]
    (now,), (then,) = (
        stages["probe"]["deps"],
        (x for x in stages["train"]["deps"] if x["path"] == "algorithms"),
    )
    (review.folder / "dvc.lock").write_text(lock.replace(then["md5"], now["md5"]))
    assert review.verdict() == "no worse"
    (review.folder / "algorithms/deep/er.py").write_text("edited")
    assert "do not match algorithms" in review.report()


@pytest.mark.parametrize("key", ["limits", "capacity"])
def test_a_param_that_was_added_and_not_run_is_stale(review, key):
    review.set({key: {"call": 3}})
    assert f"do not match {key}.call" in review.report()


@pytest.mark.parametrize("pointer", ["data.dvc", "data/baseline.dvc"])
def test_a_tracked_baseline_or_folder_around_the_logs_is_stale_once_it_changes(review, pointer):
    (review.folder / "data").mkdir()
    for digest, verdict in (("first", "no worse"), ("second", "stale")):
        (review.folder / pointer).write_text(f"outs:\n- md5: {digest}.dir\n")
        review.commit()
        assert review.verdict("HEAD~", "HEAD") == verdict


def test_an_edited_environment_is_another_task(review):
    lock, hashed = review.folder / "dvc.lock", review.folder / "metrics/link/simulator.md5"
    review.change(**played(600, 590, 610))
    assert review.verdict() == "better"
    hashed.write_text("easier")
    listed = re.compile(r"md5:\s+\w+(?=,\s+path:\s+metrics/link/simulator)")
    lock.write_text(listed.sub(f"md5: {md5(b'easier')}", lock.read_text()))
    assert "another task: the environment's code changed" in review.report()


def test_new_logs_that_were_committed_with_no_rerun_are_stale(review):
    (review.folder / "data").mkdir()
    (review.folder / "data/logs.dvc").write_text("outs:\n- md5: newer.dir\n  path: logs\n")
    review.commit()
    assert "`data/logs.dvc" in review.report("HEAD~", "HEAD", "--fail-on-regression", status=3)
    review.change(logs="newer.dir")
    assert review.verdict("HEAD~") == "no worse"


def test_metrics_from_one_side_of_a_merge_and_a_lock_from_the_other_are_stale(review):
    review.change({"algo.gamma": 0.1}, **played(30, 20, 40))
    review.shell("git checkout HEAD metrics")
    assert re.match(r"## Reverie: stale\n\n.*dvc.lock's `metrics/evaluate.json", review.report())


@pytest.mark.parametrize(
    ("new", "verdict"),
    [
        (offline(0, seed=1), "worse"),
        (offline(7, seed=1), "worse"),
        (offline(9.9, seed=1), "no worse"),
        (offline(13, seed=1), "better"),
        (offline(13, seed=1) | {"better_than_logs": "cannot tell"}, "no worse"),
        (offline(13, seed=1, reliable=False), "cannot tell"),
        (offline(13, seed=1, episodes="others"), "cannot tell"),
        (offline(13, seed=1) | {"limits": {"cost": {"met": False}}}, "over a limit"),
    ],
)
def test_with_no_simulator_two_runs_are_paired_on_their_episodes(review, new, verdict):
    review.change({"env.id": None}, **offline(10))
    review.commit()
    review.change(**new)
    passes = verdict in ("better", "no worse")
    comment = review.report("--fail-on-regression", status=0 if passes else 3)
    assert comment.startswith(f"## Reverie: {verdict}\n") and "optouts rose" not in comment


def test_an_outcome_that_moved_is_named_above_the_tables(review):
    review.change({"env.id": None}, **offline(10))
    review.commit()
    review.change(**offline(10, opt_outs=0.6, seed=1))
    assert "optouts rose from 0.1 to 0.6 an episode" in review.report().partition("|")[0]


def test_on_other_logs_runs_compare_through_a_baseline(review):
    review.change({"env.id": None}, **offline(10))
    review.commit()
    newer, baseline = offline(15, episodes="others"), estimated(12, 9) | {"gain": estimated(3, 1)}
    review.change(logs="other", baseline=baseline | {"md5": "another policy"}, **newer)
    assert "Set evaluate.baseline to the commit of HEAD" in review.report()
    (listed := review.folder / "metrics/collect/features.csv").rename("kept.csv")
    listed.write_text("feature\nother\n")
    assert "The logs no longer have" in _measured(*read_runs(["HEAD"]), Bar())
    (review.folder / "kept.csv").replace(listed)
    baseline |= {"md5": read_runs(["HEAD"])[0].inputs.policy}
    review.change(baseline=baseline, replace_baseline="yes", **newer)
    comment = review.report()
    assert comment.startswith("## Reverie: better") and "Replace the live policy? Yes." in comment
    assert "| `hash of the logs` | d7517139 | other |" in comment
    (review.folder / "dvc.lock").unlink()
    assert "workspace do not match dvc.lock" in review.report()


def test_the_comment_shows_the_mix_of_actions_and_stays_within_githubs_limit(review):
    mix = "group,action,logged,policy\naction,0,0.5,0.02\naction,1,0.5,0.98\n"
    (review.folder / "metrics/evaluate/actions.csv").write_text(mix)
    names = [f"column {n} " * 9 for n in range(3000)]
    review.change({"limits": dict.fromkeys(names, 1)}, warnings=dict(enumerate(names)))
    comment = review.report()
    assert re.search(r"\| `1` \| \d+% \| 98% \|", comment) and "and 2960 more" in comment
    assert len(comment) <= 65_536 and comment.endswith("The rest is on the report's page.\n")


def test_the_comment_and_the_page_give_the_verdict_that_evaluate_gave(review):
    gain = {"value": 3, "ci_low": -1, "ci_high": 7, "discount": 1.0}
    review.change(**{"return": None}, better_than_logs="cannot tell", gain=gain)
    said = "Better than the logs? Cannot tell. From the logs alone, the gain is 3 (-1 to 7)."
    assert said in review.report("--html", "page.html")
    assert said in (review.folder / "page.html").read_text()


def gaining(**discount):
    gain = {"value": 3, "ci_low": 1, "ci_high": 5} | discount
    return offline(3, episodes=str(discount.get("discount") == 1)) | {"gain": gain}


@pytest.mark.parametrize(
    ("gamma", "stored", "discount"),
    [(None, {"discount": 0.9}, 0.9), (0.9, {}, 0.9), (1, {"discount": 1}, 1)],
)
def test_a_discount_is_named_beside_the_gain_and_runs_that_differ_in_it_do_not_compare(
    review, gamma, stored, discount
):
    review.change({"env.id": None, "evaluate.gamma": None}, **gaining(discount=1.0))
    review.commit()
    review.change({"evaluate.gamma": gamma}, **gaining(**stored))
    comment, plain = review.report(), discount == 1
    assert comment.startswith("## Reverie: " + ("no worse" if plain else "cannot tell"))
    assert ("another discount" in comment) != plain
    assert ("the gain is 3 (1 to 5), discounted by 0.9 a step." in comment) != plain
    assert ("discounted" in comment) != plain
    header = " ".join(Story(Results.of_workspace()).answer)
    assert ("Each step counts 0.9 times as much" in header) != plain


def test_the_page_replaces_only_a_page_that_reverie_wrote(review):
    shutil.rmtree(review.folder / "metrics")  # so that it draws nothing
    (review.folder / "logs.csv").write_text("mine")
    (review.folder / "index.html").write_text("<!doctype html><title>Mine</title>")
    review.report("--html", "page.html")
    review.report("--html", "page.html")
    before = contents(review.folder)
    for name in ("logs.csv", "index.html", "params.yaml"):
        assert "is not a page that Reverie wrote" in review.report("--html", name, status=1)
    with full_disk(room=2000):
        assert "page.html" in review.report("--html", "page.html", status=1)
    assert contents(review.folder) == before


def test_real_episodes_are_shown_only_when_asked_for_and_never_to_git(review):
    for name in ("world_model", "train", "collect"):  # so that it draws little
        shutil.rmtree(review.folder / "metrics" / name)
    step = {"seen": {"salary": "81234"}, "logged": "wait", "policy": "call", "reward": 1}
    examples = {"examples": [{"id": "ada", "length": 1, "return": 1, "steps": [step]}]}
    (review.folder / "data/evaluate").mkdir(parents=True)
    (review.folder / "data/evaluate/examples.json").write_text(json.dumps(examples))
    review.report("--html", "shared.html")
    assert "Episode ada" not in (review.folder / "shared.html").read_text()
    assert "ada" not in review.report("--rows", "--html", "private.html")
    assert "Episode ada" in (review.folder / "private.html").read_text()
    review.commit()
    assert review.shell("git ls-files '*.html'").split() == ["shared.html"]
    assert "git tracks shared.html" in review.report("--rows", "--html", "shared.html", status=1)


def test_the_results_of_the_last_release_still_make_a_report(review):
    shutil.rmtree(review.folder / "metrics")
    shutil.copytree(RELEASED / "f8b6aa1/shop/metrics", review.folder / "metrics")
    shutil.copy(RELEASED / "f8b6aa1/shop/params.yaml", review.folder)
    assert "discounted by 0.97 a step" in review.report()
    assert "Rule: restock" in str(Panels(Story(Results.of_workspace())).ranking)


def test_several_revisions_make_one_table(review):
    for name, gamma, score in (("low", 0.5, 20), ("high", 0.9, 495)):
        review.change({"algo.gamma": gamma}, **played(score, score, score))
        review.shell(f"git commit -qam {name} && git tag {name}")
    text = review.report("HEAD~2", "low", "high", "--fail-on-regression", status=3)
    assert "| `verdict` |  | worse | no worse |\n| `algo.gamma` | 0.99 | 0.5 | 0.9 |" in text


class Parsed(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.sources, self.texts = set(), [], []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.sources += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.texts.append(data)


def test_users_text_stays_text_and_the_page_needs_nothing_else(review):
    review.change(
        {"logs.columns.reward": HOSTILE},
        outcomes={HOSTILE: estimated(1, 1)},
        warnings={"1": f"{HOSTILE}\n# {HOSTILE}"},
    )
    tables = {"evaluate/actions": "group,action,logged,policy\naction,{},1,1"}
    tables["collect/features"] = "feature,kind\n{},numeric"
    for name, table in tables.items():
        (review.folder / f"metrics/{name}.csv").write_text(table.format(HOSTILE))
    posted = Parsed(MarkdownIt("gfm-like").render(review.report("--html", "page.html")))
    assert not posted.tags & {"script", "a", "strong", "em", "h1"}
    assert "".join(posted.texts).count(HOSTILE) == 6

    page = Parsed((review.folder / "page.html").read_text())
    assert not page.tags & {"script", "link", "a"}
    assert "".join(page.texts).count(HOSTILE) == 9
    assert [source[:15] for source in page.sources] == ["data:image/png;"] * 8


def test_a_mistake_is_explained(review):
    assert "neither a git revision nor an experiment" in review.report("mian", status=1)
    assert "No experiment started from HEAD" in review.report("--experiments", status=1)
    (review.folder / "metrics/train/curves.csv").write_text("epoch,td_loss\n<<<<<<< HEAD\n1,2\n")
    assert "curves.csv in workspace cannot be read" in review.report("--html", "p.html", status=1)
    review.change(**{"return": {"mean": 1}})
    assert "not as the stages write it (KeyError('worst_seed'))" in review.report(status=1)
    (review.folder / "metrics/train.json").write_text("<<<<<<< HEAD")
    assert "metrics/train.json in workspace cannot be read" in review.report(status=1)


def test_the_report_needs_no_more_than_the_workflow_installs(review):
    absent = ("torch", "dvc", "pandas", "pyarrow", "scipy", "sklearn", "safetensors")
    script = f"import sys; sys.modules.update(dict.fromkeys({absent})); import reverie.__main__"
    command = [sys.executable, "-c", script, "report"]
    printed = subprocess.check_output(command, env=os.environ | {"PYTHONPATH": str(ROOT)})
    assert printed.startswith(b"## Reverie: no worse")


@pytest.mark.parametrize(
    ("listed", "call"),
    [("", "pr comment 7 --body-file"), ("3\n12", "PATCH repos/o/r/issues/comments/12 -F")],
)
def test_the_workflow_rewrites_its_own_last_comment_or_adds_one(listed, call):
    steps = YAML(typ="safe").load(ROOT / ".github/workflows/review.yml")["jobs"]["report"]["steps"]
    gh = 'gh() { if [ "$2" = --paginate ]; then echo "$LISTED"; else echo "$@"; fi; }\n'
    given = {"LISTED": listed, "GH_REPO": "o/r", "NUMBER": "7"}
    script = ["bash", "-ec", gh + steps[-1]["run"]]
    (called,) = subprocess.check_output(script, env=os.environ | given, text=True).splitlines()
    assert call in called


def test_a_policy_with_no_figure_makes_a_comment_and_a_page_that_say_so(review):
    for name in ("world_model", "train", "collect"):  # so that it draws little
        shutil.rmtree(review.folder / "metrics" / name)
    review.change({"env.id": None}, **offline(10))
    blank = {"gain": {"discount": 1, "answer": "cannot tell"}, "better_than_logs": "cannot tell"}
    blank["estimate"] = {"logged": 1, "reliable": False, "reason": "it leaves the logs"}
    review.change(**offline(3) | blank | {"outcomes": {"optouts": {"logged": 1}}})
    assert "the gain is unknown" in review.report("--html", "page.html")
    assert "The logs give no figure for its gain" in (review.folder / "page.html").read_text()
