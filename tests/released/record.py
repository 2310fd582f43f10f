"""Writes the folder `cccb7b5`: files that the released version saved, and what it did with them.

Run it against commit cccb7b5, never against later code, or the tests compare that code with itself:

    mkdir ../released && git archive cccb7b5 | tar -x -C ../released
    PYTHONPATH=../released OMP_NUM_THREADS=1 python tests/released/record.py

The tests take today's measurements with the same functions.
"""

import inspect
import json
import re
import shutil
import tempfile
from pathlib import Path

import gymnasium as gym
import numpy as np
import pandas as pd
from ruamel.yaml import YAML
from typer.main import get_command

import reverie
from reverie import EpisodeMemory, Policy, WithMemory
from reverie.cli.main import app
from tests.stages.workspace import ROOT, STAGES, Workspace

RELEASED = Path(__file__).parent / "cccb7b5"
FOLDERS = ("collect", "world_model", "embed", "imitator", "train", "policy")
SEED, EXPLORE = 7, 0.3

SMALL = {"world_model.hidden": 8, "algo.hidden": [16], "imitator.depth": 3}
SHOP = SMALL | {
    "env.id": None,
    "collect.source": "logs",
    "logs.max_steps": 28,
    "logs.outcomes": ["waste"],
}
CLONED = SHOP | {"algo.name": "bc", "train.seeds": 1}
ONLINE = {"run": ["on"], "loop.budget.steps": 300}
ONLINE |= {"loop.evaluation.episodes": 2, "loop.test_episodes": 2}
BEHAVIOUR, FINETUNE = (
    {f"{stage}.{key}": value for key, value in ONLINE.items()}
    for stage in ("behaviour", "finetune")
)
# Each run's task preset, its changes to the smoke recipe, and the folders of data/ that are kept.
RUNS = {
    "softmax": ("default", CLONED | {"memory": "stack", "algo.acting": "softmax"}, ["policy"]),
    "epsilon": (
        "default",
        CLONED | {"memory": "none", "algo.acting": "epsilon", "algo.epsilon": 0.4},
        ["policy"],
    ),
    "shop": (
        "default",
        SHOP | {"history.previous_reward": True, "algo.bcq_threshold": 0.3, "imitator.trees": 10},
        FOLDERS,
    ),
    "pendulum": (
        "blind-pendulum",
        SMALL | FINETUNE | {"algo.name": "td3_bc", "env.max_steps": 20, "collect.transitions": 400},
        FOLDERS,
    ),
    "cartpole": ("default", BEHAVIOUR | FINETUNE | {"behaviour.warm_up": 200}, []),
}
SIMULATORS = {"shop": "reverie/Shop-v0", "pendulum": "Pendulum-v1"}

# An observation, the reward that came with it, and the legal actions in each documented form.
SHOP_STEPS = [
    ({"store": "city", "stock": 2, "temperature": 18.5}, None, [True, False, True]),
    ({"store": "city", "stock": 0, "temperature": None}, 13.0, ["none", "large"]),
    ({"store": "city", "stock": 14, "temperature": 4.2}, -20.0, None),
    ({"store": "airport", "stock": 5, "temperature": 25.1}, 31.0, [0, 1, 1]),
    ({"store": "village", "stock": 19, "temperature": None}, -11.0, ["large"]),
    ({"store": "suburb", "stock": 1, "temperature": 11.3}, 4.0, [1, 1, 0]),
    ({"store": "suburb", "stock": 11, "temperature": 29.7}, -2.0, ["small", "large"]),
    ({"store": "village", "stock": 3, "temperature": 15.9}, 22.0, [1, 0, 0]),
]
PENDULUM_STEPS = [
    ([0.54, 0.84], None, None),
    ([0.41, 0.91], -1.1, None),
    ([0.17, 0.99], -1.7, None),
    ([-0.23, 0.97], -2.9, None),
    ([-0.67, 0.74, 7.5], -5.2, None),  # with the feature that `observe` leaves out
    ([-0.98, 0.2], -8.4, None),
]

# These come and go with the results, or take the names of a user's features.
UNPROMISED = re.compile(r"(^|\.)(warnings|unused_rows)\.|(?<!choice)\.reason$|solved_at")
BY_FEATURE = re.compile(r"^(importance|change_importance|sensitivity)\..*")


def stages_of(run):
    changes = RUNS[run][1]
    first, last = ([name] if f"{name}.run" in changes else [] for name in ("behaviour", "finetune"))
    return [*first, *STAGES, *last]


def steps_of(run):
    return PENDULUM_STEPS if run == "pendulum" else SHOP_STEPS


def supply(workspace, run):
    """The inputs that a run's params.yaml points at."""
    if "logs.outcomes" in RUNS[run][1]:
        shutil.copy(RELEASED / "shop.csv", workspace.folder / "data/logs")
    if run == "shop":
        baseline = workspace.folder / "data/baseline"
        shutil.copytree(RELEASED / "softmax/policy", baseline, dirs_exist_ok=True)


def acted(folder, run, masked):
    policy, memory, played = Policy.load(folder, seed=SEED), None, []
    for observation, reward, legal in steps_of(run):
        action, memory = policy.act(observation, memory, reward, legal=legal if masked else None)
        played.append({"action": np.asarray(action).tolist(), "memory": memory.to_bytes().hex()})
    return played


def decided(folder, run, memories, masked=False, explore=0.0, taken=None):
    """Every step in one batch, each from the stored bytes that the step before it left."""
    observations, rewards, legal = zip(*steps_of(run), strict=True)
    actions, propensities, memories = Policy.load(folder, seed=SEED).decide(
        observations,
        [None, *map(bytes.fromhex, memories[:-1])],
        rewards,
        legal=legal if masked else None,
        taken=taken and [None, *[taken] * (len(memories) - 1)],
        explore=explore,
    )
    return [
        {"action": np.asarray(action).tolist(), "propensity": float(p), "memory": bytes(m).hex()}
        for action, p, m in zip(actions, propensities, memories, strict=True)
    ]


def conduct(folder, run, memories):
    """What a policy does, by the way of asking it."""
    override = [1.5] if run == "pendulum" else "large"
    ways = {
        "act": acted(folder, run, masked=False),
        "decide": decided(folder, run, memories),
        "decide, exploring": decided(folder, run, memories, explore=EXPLORE),
        "decide, overridden": decided(folder, run, memories, taken=override),
    }
    if run != "pendulum":
        ways["act, masked"] = acted(folder, run, masked=True)
        ways["decide, masked"] = decided(folder, run, memories, masked=True, explore=EXPLORE)
    return ways


def wrapped_states(folder, run):
    env = WithMemory(gym.make(SIMULATORS[run]), folder)
    actions = np.float32([[1.5], [-2], [0.25]]) if run == "pendulum" else [2, 0, 1]
    return [env.reset(seed=SEED)[0].tolist(), *(env.step(each)[0].tolist() for each in actions)]


def figures(folder):
    table = pd.read_parquet(folder)
    vectors = np.stack(table["state" if "state" in table else "observation"]).astype(float)
    totals = table.select_dtypes(["number", "bool"]).astype(float).sum()
    return {
        "columns": list(table),
        "counts": {
            "rows": len(table),
            "episodes": table.episode.nunique(),
            "missing": int(np.isnan(vectors).sum()),
            **table.split.value_counts().to_dict(),
        },
        "totals": totals.to_dict(),
        "means": np.nanmean(vectors, 0).tolist(),
        "deviations": np.nanstd(vectors, 0).tolist(),
    }


def dotted(nested, prefix=""):
    flat = {}
    for key, value in nested.items():
        is_section = isinstance(value, dict) and value
        flat |= dotted(value, f"{prefix}{key}.") if is_section else {prefix + key: value}
    return flat


def read_yaml(path):
    return YAML(typ="safe").load(path)


def metric_keys(workspace, stage):
    keys = (BY_FEATURE.sub(r"\1.*", key) for key in dotted(workspace.metrics(stage)))
    return sorted({key for key in keys if not UNPROMISED.search(key)})


def table_columns(workspace):
    return {
        file.relative_to(workspace.folder).as_posix(): list(pd.read_csv(file))
        for file in sorted(workspace.folder.glob("metrics/*/*.csv"))
    }


def parameters(function):
    return [
        {"name": name, "kind": each.kind.name}
        | ({} if each.default is each.empty else {"default": each.default})
        for name, each in inspect.signature(function).parameters.items()
    ]


def commands():
    return {
        name: {
            "arguments": [p.name for p in command.params if p.param_type_name == "argument"],
            "options": [
                flag
                for p in command.params
                if p.param_type_name == "option"
                for flag in (*p.opts, *p.secondary_opts)
            ],
            "required": [p.name for p in command.params if p.required],
        }
        for name, command in get_command(app).commands.items()
    }


def exported(folder, workspace):
    import onnxruntime

    workspace.shell(f"python -m reverie export --policy '{folder}'")
    return onnxruntime.InferenceSession(workspace.folder / "policy.onnx")


def onnx_interface(model):
    metadata = model.get_modelmeta().custom_metadata_map
    return {
        "metadata": {key: json.loads(metadata[key]) for key in sorted(metadata)},
        "inputs": [[each.name, each.type, each.shape[1:]] for each in model.get_inputs()],
        "outputs": [each.name for each in model.get_outputs()],
    }


def record_run(run, folder):
    preset, changes, kept = RUNS[run]
    workspace, target = Workspace.create(folder, preset, changes), RELEASED / run
    supply(workspace, run)
    workspace.run_here(stages_of(run))
    target.mkdir()
    recorded = {}
    for name in kept:
        shutil.copytree(folder / "data" / name, target / name)
    if kept != ["policy"]:
        shutil.copy(folder / "params.yaml", target)
        recorded["metrics"] = {stage: metric_keys(workspace, stage) for stage in stages_of(run)}
        recorded["tables"] = table_columns(workspace)
    if "policy" in kept:
        memories = [step["memory"] for step in acted(target / "policy", run, masked=False)]
        recorded["conduct"] = conduct(target / "policy", run, memories)
        recorded["onnx"] = onnx_interface(exported(target / "policy", workspace))
    if "embed" in kept:
        recorded["figures"] = {name: figures(target / name) for name in ("collect", "embed")}
        recorded["states"] = wrapped_states(target / "embed", run)
    if run == "shop":
        recorded["bcq_removed"] = workspace.metrics("train")["bcq_removed"]
    write_json(target / "recorded.json", recorded)


def record_interface():
    pages = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    text = "\n".join(page.read_text(encoding="utf-8") for page in pages)
    for name, code in re.findall(r"^```python\n# (\S+\.py)\n(.*?)^```", text, re.M | re.S):
        # Not as .py, so that no linter asks for a change to them.
        (RELEASED / f"{Path(name).name}.txt").write_text(code, encoding="utf-8")
    signatures = {
        f"{kind.__name__}.{name}": parameters(method)
        for kind in (Policy, EpisodeMemory)
        for name, method in inspect.getmembers(kind, inspect.isroutine)
        if not name.startswith("_") and inspect.isfunction(getattr(method, "__func__", method))
    }
    interface = {
        "all": reverie.__all__,
        "imports": sorted(set(re.findall(r"^from reverie\S* import .*", text, re.M))),
        "signatures": signatures | {"WithMemory": parameters(WithMemory)},
        "commands": commands(),
        "presets": sorted(file.stem for file in ROOT.glob("presets/*.yaml")),
        "environments": sorted(name for name in gym.registry if name.startswith("reverie/")),
    }
    write_json(RELEASED / "interface.json", interface)


def write_json(path, content):
    path.write_text(json.dumps(content, indent=1) + "\n", encoding="utf-8")


def read_json(name):
    return json.loads((RELEASED / name).read_bytes())


def main():
    if (ROOT / "tests/released").exists() or not Path(reverie.__file__).is_relative_to(ROOT):
        raise SystemExit("This is not the released code. Set PYTHONPATH to a copy of cccb7b5.")
    shutil.rmtree(RELEASED, ignore_errors=True)
    RELEASED.mkdir()
    shutil.copy(ROOT / "params.yaml", RELEASED)
    Workspace(ROOT).shell(f"python -m reverie example '{RELEASED}/shop.csv' --episodes 30")
    record_interface()
    for run in RUNS:
        with tempfile.TemporaryDirectory() as folder:
            record_run(run, Path(folder))


if __name__ == "__main__":
    main()
