"""Writes the folder `f8b6aa1`: files that the release saved, and what it did with them.

Run it against that commit, never against later code, or the tests compare that code with itself:

    mkdir ../released && git archive f8b6aa1 | tar -x -C ../released
    PYTHONPATH=../released OMP_NUM_THREADS=1 python tests/released/record.py

A run that is there already is kept. The folder `cccb7b5` was written by this file as f8b6aa1
has it, and by `workspace_files`.
"""

import json
import pkgutil
import re
import shutil
import tempfile
from pathlib import Path

import gymnasium as gym
import measure
import numpy as np
import pandas as pd
from fastapi.testclient import TestClient
from measure import FOLDERS, RELEASED, SEED

import reverie
from reverie.serving.service import create_app
from tests.stages.workspace import ROOT, STAGES, Workspace

TARGET = RELEASED / "f8b6aa1"
LOGS = {"shop": RELEASED / "cccb7b5/shop.csv", "calls": TARGET / "calls.csv"}

SMALL = {"world_model.hidden": 8, "algo.hidden": [16], "imitator.depth": 3, "train.seeds": 1}
LOGGED = SMALL | {"env.id": None, "collect.source": "logs"}
SHOP = LOGGED | {"logs.max_steps": 28, "logs.outcomes": ["waste"]}
CALLS = LOGGED | {"logs.columns.action": "contact", "logs.columns.reward": "paid - cost"}
PENDULUM = SMALL | {"env.max_steps": 20, "collect.transitions": 300}
PLAYED = SMALL | {"collect.transitions": 300, "algo.hidden": [4]}
PLANNER = {"algo.name": "cem", "algo.plans": 6, "algo.plan_steps": 2, "memory": "none"}
TREE = {"evaluate.ship": "tree", "evaluate.tree": True}
# A value that is not the default in every section, and of every kind.
TUNED = {
    "seed": 3,
    "collect.split.by": "time",
    "collect.split.validation": 0.15,
    "collect.split.test": 0.3,
    "history.previous_reward": True,
    "logs.columns.policy_id": "",
    "logs.categorical": ["store"],
    "logs.min_level_count": 3,
    "logs.encoding": "utf-8",
    "world_model.gaussians": 2,
    "world_model.weights.reward": 0.5,
    "imitator.learning_rate": 0.25,
    "algo.name": "imagine",
    "algo.gamma": 0.95,
    "algo.kl_weight": [0.03, 0.3],
    "algo.learning_rate": 1e-05,
    "limits": {"waste": 250.5},
    "train.thrifty": False,
    "train.keep": "last",
    "train.scouts": 1,
    "evaluate.gamma": 0.97,
    "evaluate.rules": {"never": {"always": "none"}, "restock": {"function": "rules:restock"}},
    "cluster.files": ["a b.py"],
    "behaviour.algo.tau": 0.02,
    "behaviour.loop.exploration.floor": 0.125,
    "finetune.keep_constraints": True,
    "finetune.loop.apex.alpha": 5.0,
}
# Each run's task preset, its changes to the smoke recipe, and the folders of data/ that are kept.
RUNS = {
    "shop": ("default", SHOP | TUNED, FOLDERS),
    "shop-planner": ("default", SHOP | PLANNER, ["policy"]),
    "shop-tree": ("default", SHOP | TREE | {"memory": "stack"}, ["policy"]),
    "shop-quantiles": (
        "default",
        SHOP | {"algo.name": "iqn", "algo.worst_share": 0.5, "memory": "none"},
        ["policy"],
    ),
    "shop-transformer": (
        "default",
        SHOP | {"algo.name": "decision_transformer", "algo.context": 3, "memory": "none"},
        ["policy"],
    ),
    "calls": ("default", CALLS | {"algo.bcq_threshold": 0.3}, ["collect", "policy"]),
    "pendulum": ("blind-pendulum", PENDULUM | {"algo.name": "iql"}, ["policy"]),
    "pendulum-imagine": (
        "blind-pendulum",
        PENDULUM | {"algo.name": "imagine", "memory": "stack"},
        ["policy"],
    ),
    "pendulum-planner": ("blind-pendulum", PENDULUM | PLANNER, ["policy"]),
    "pendulum-tree": ("blind-pendulum", PENDULUM | TREE | {"algo.name": "sac"}, ["policy"]),
    "joins": ("join-order", PLAYED, ["policy"]),
    "catch": ("catch", PLAYED, ["policy"]),
}
CALLED = (
    *(f"reverie:{name}" for name in ("read_logs", "fit", "evaluate", "WithMemory")),
    *(f"reverie:Policy.{name}" for name in ("load", "save", "act", "decide", "recall")),
    "reverie:EpisodeMemory.from_bytes",
    "reverie:EpisodeMemory.to_bytes",
    "reverie:LearnedSimulator.load",
    "reverie.serving.trial:arms",
)


def write_calls():
    """Logs with ids that are text, dates, a flag, true ends and legal actions."""
    rng, rows = np.random.default_rng(SEED), []
    for case in range(60):
        balance, plan, calls = rng.uniform(100, 600), rng.choice(["basic", "family"]), 0
        for week in range(8):
            legal = ["wait", "email", "call"][: 3 if calls < 2 else 2]
            contact = rng.choice(legal)
            paid = min(balance, rng.exponential(40 + 40 * legal.index(contact)))
            rows.append(
                {
                    "episode": f"case-{case:03}",
                    "date": pd.Timestamp("2025-01-06") + pd.Timedelta(days=case + 7 * week),
                    "balance": balance if rng.random() < 0.9 else None,
                    "plan": plan,
                    "replied": rng.random() < 0.3,
                    "legal": "|".join(legal),
                    "contact": contact,
                    "paid": paid,
                    "cost": 2 * legal.index(contact),
                    "terminated": paid == balance,
                    "truncated": paid < balance and week == 7,
                }
            )
            balance, calls = balance - paid, calls + (contact == "call")
            if not balance:
                break
    pd.DataFrame(rows).to_csv(LOGS["calls"], index=False, float_format="%.2f")


def record_run(run, folder):
    preset, changes, kept = RUNS[run]
    workspace, target = Workspace.create(folder, preset, changes), TARGET / run
    if changes.get("collect.source") == "logs":
        shutil.copy(LOGS[measure.task_of(run)], folder / "data/logs")
    (folder / "rules.py").write_text(programs()["docs/walkthrough.md"][0], encoding="utf-8")
    workspace.run_here()
    for name in kept:
        shutil.copytree(folder / "data" / name, target / name)
    policy = target / "policy"
    recorded = {"conduct": measure.conduct(policy, run)}
    if changes.get("algo.name") != "cem":
        recorded["onnx"] = measure.onnx_interface(policy, folder)
    datasets = [name for name in ("collect", "embed") if name in kept]
    recorded["figures"] = {name: measure.figures(target / name) for name in datasets}
    if run == "shop":
        shutil.copy(folder / "params.yaml", target)
        pictures = shutil.ignore_patterns("*.png")
        shutil.copytree(folder / "metrics", target / "metrics", ignore=pictures)
        recorded["metrics"] = {stage: measure.metric_keys(workspace, stage) for stage in STAGES}
        recorded["tables"] = measure.table_columns(workspace)
        recorded["states"] = measure.wrapped_states(target / "embed", run)
        recorded["seen"] = measure.seen(policy, LOGS["shop"])
        recorded["work list"] = measure.work_list(policy, TARGET / "open.csv", folder)
        for name in ("simulator", "judges"):
            recorded[name] = measure.imagined(target / "world_model", name, folder)
    write_json(target / "recorded.json", recorded)


def record_service(folder):
    """Interleaved episodes, which end, are cut short or stay open."""
    target = TARGET / "service"
    target.mkdir(exist_ok=True)
    policy, rng = reverie.Policy.load(TARGET / "shop/policy", SEED), np.random.default_rng(SEED)
    with (target / "served.jsonl").open("w", encoding="utf-8") as log:
        client, latest = TestClient(create_app(policy, 0.5, log)), {}
        for step, (observation, _, _) in enumerate(measure.SHOP_STEPS[:4]):
            for shop in range(12):
                question = {"observation": observation | {"stock": int(rng.integers(20))}}
                question |= latest[shop] if step else {"episode": f"shop-{shop}"}
                latest[shop] = {
                    "memory": client.post("/decide", json=question).json()["memory"],
                    "reward": int(rng.integers(-9, 30)),
                    "outcomes": {"waste": int(rng.integers(4))},
                }
        for shop in range(10):
            client.post("/end", json=latest[shop] | {"terminated": shop < 6}).raise_for_status()
        question = {"observation": measure.SHOP_STEPS[4][0]} | latest[11]
        answer = TestClient(create_app(policy)).post("/decide", json=question).json()
    workspace = Workspace.create(folder, changes=LOGGED)
    shutil.copy(target / "served.jsonl", folder / "data/logs")
    workspace.run_here(["collect"])
    figures = {"collect": measure.figures(folder / "data/collect")}
    recorded = {"figures": figures, "question": question, "answer": answer}
    write_json(target / "recorded.json", recorded)


def workspace_files(folder):
    """What `reverie init` commits. A copy of the library is stood in for by a few empty files."""
    Workspace(folder).shell("python -m reverie init .")
    copied = re.compile(r"(reverie|stages|presets)/")
    return {
        name: "" if copied.match(name) else (folder / name).read_text(encoding="utf-8")
        for name in Workspace(folder).shell("git ls-files").split()
        if not re.match(r"reverie/.*/|params.yaml", name)
    }


def manual():
    pages = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    return {page.relative_to(ROOT).as_posix(): page.read_text(encoding="utf-8") for page in pages}


def programs():
    found = {
        page: re.findall(r"^```python\n(.*?)^```", text, re.M | re.S)
        for page, text in manual().items()
    }
    return {page: blocks for page, blocks in found.items() if blocks}


def record_interface():
    """Only the names that the manual shows."""
    text = "\n".join(manual().values())

    def shown(names):
        return [name for name in names if re.search(rf"(?<![\w-]){name}(?![\w-])", text)]

    verdict = manual()["docs/python.md"].split("## The verdict")[1].split("##")[0]
    interface = {
        "exports": shown(reverie.__all__),
        "imports": sorted(set(re.findall(r"^from reverie\S* import .*", text, re.M))),
        "signatures": {name: measure.parameters(pkgutil.resolve_name(name)) for name in CALLED},
        "verdict": re.findall(r"\w+", " ".join(re.findall(r"^\| (`.*?) \|", verdict, re.M))),
        "commands": {
            name: each | {"options": shown(each["options"])}
            for name, each in measure.commands().items()
            if f"reverie {name}" in text
        },
        "presets": shown(sorted(file.stem for file in ROOT.glob("presets/*.yaml"))),
        "environments": shown(sorted(name for name in gym.registry if name.startswith("reverie/"))),
        "programs": programs(),
    }
    write_json(TARGET / "interface.json", interface)


def write_json(path, content):
    """A list of numbers stands on one line."""
    text = json.dumps(content, indent=1)
    text = re.sub(r"\[\n[-\s\d.,eNa]+\]", lambda found: "".join(found[0].split()), text)
    path.write_text(text + "\n", encoding="utf-8")


def main():
    if (ROOT / "CHANGELOG.md").exists() or not Path(reverie.__file__).is_relative_to(ROOT):
        raise SystemExit("This is not the released code. Set PYTHONPATH to a copy of f8b6aa1.")
    TARGET.mkdir(exist_ok=True)
    (TARGET / "open.csv").unlink(missing_ok=True)
    shutil.copy(ROOT / "params.yaml", TARGET)
    measure.command(TARGET, "example", "open.csv", "--open", "--episodes", 6, "--first", 2000)
    write_calls()
    record_interface()
    with tempfile.TemporaryDirectory() as scratch:
        for run in RUNS:
            if not (TARGET / run).exists():
                record_run(run, Path(tempfile.mkdtemp(dir=scratch)))
        record_service(Path(tempfile.mkdtemp(dir=scratch)))
        write_json(TARGET / "workspace.json", workspace_files(Path(tempfile.mkdtemp(dir=scratch))))


if __name__ == "__main__":
    main()
