"""What the tests measure of a release's files. `record.py` took the same measurements with the
release's own code, so this file may use only what both have."""

import contextlib
import inspect
import json
import re
import shutil
from pathlib import Path

import gymnasium as gym
import numpy as np
import pandas as pd
from ruamel.yaml import YAML
from typer.main import get_command
from typer.testing import CliRunner

import reverie
from reverie import LearnedSimulator, Policy, WithMemory
from reverie.cli.main import app
from reverie.policy.adapted import Adapted

RELEASED = Path(__file__).parent
"""A *run* is a folder in it, such as f8b6aa1/shop, whose name starts with its task's."""
FOLDERS = ("collect", "world_model", "embed", "imitator", "train", "policy")
SEED, EXPLORE = 7, 0.3
SIMULATORS = {
    "shop": "reverie/Shop-v0",
    "pendulum": "Pendulum-v1",
    "joins": "reverie/JoinOrder-v0",
    "catch": "reverie/Catch-v0",
}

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
CALLS_STEPS = [
    ({"balance": 412.5, "plan": "basic", "replied": False}, None, ["wait", "call"]),
    ({"balance": 380.0, "plan": "basic", "replied": True}, 32.5, ["wait", "email"]),
    ({"balance": None, "plan": "family", "replied": False}, -4.0, ["wait", "email", "call"]),
    ({"balance": 96.2, "plan": "unheard of", "replied": True}, 0.0, ["wait"]),
    ({"balance": 12.0, "plan": "family", "replied": True}, 84.2, ["email", "call"]),
]

# These come and go with the results, or take the names of a user's features.
UNPROMISED = re.compile(r"(^|\.)(warnings|unused_rows)\.|(?<!choice)\.reason$|solved_at")
BY_FEATURE = re.compile(r"^(importance|change_importance|sensitivity)\..*")


def task_of(run):
    """cccb7b5's softmax and epsilon are of the shop."""
    task = Path(run).name.split("-")[0]
    return task if task in (*SIMULATORS, "calls") else "shop"


def steps_of(run):
    return {"shop": SHOP_STEPS, "pendulum": PENDULUM_STEPS, "calls": CALLS_STEPS}[task_of(run)]


def command(folder, *arguments):
    with contextlib.chdir(folder):
        result = CliRunner().invoke(app, [*map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output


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


def played(folder, run):
    """The start of an episode in the task itself, whose observations are too large to list."""
    policy, env = Policy.load(folder, seed=SEED), gym.make(SIMULATORS[task_of(run)])
    (observation, info), memory, reward, steps = env.reset(seed=SEED), None, None, []
    for _ in range(3):
        offered = {"legal": info.get("action_mask"), "candidates": info.get("action_features")}
        action, memory = policy.act(observation, memory, reward, **offered)
        steps.append({"action": action, "memory": memory.to_bytes().hex()})
        position = action if task_of(run) == "joins" else policy.spec.actions.index(action)
        observation, reward, _, _, info = env.step(position)
    return steps


def conduct(folder, run, stored=None):
    """What a policy does, by the way of asking it. `stored` is what the release did."""
    task = task_of(run)
    if task in ("joins", "catch"):
        return {"act": played(folder, run)}
    masked = task == "calls"  # it learnt with legal actions
    ways = {"act": acted(folder, run, masked)}
    memories = [step["memory"] for step in (stored or ways)["act"]]
    override = {"shop": "large", "pendulum": [1.5], "calls": "email"}[task]
    ways["decide"] = decided(folder, run, memories, masked)
    ways["decide, exploring"] = decided(folder, run, memories, masked, explore=EXPLORE)
    ways["decide, overridden"] = decided(folder, run, memories, masked, taken=override)
    if task == "shop":
        ways["act, masked"] = acted(folder, run, masked=True)
        ways["decide, masked"] = decided(folder, run, memories, masked=True, explore=EXPLORE)
    return ways


def wrapped_states(folder, run):
    env = WithMemory(gym.make(SIMULATORS[task_of(run)]), folder)
    actions = np.float32([[1.5], [-2], [0.25]]) if task_of(run) == "pendulum" else [2, 0, 1]
    return [env.reset(seed=SEED)[0].tolist(), *(env.step(each)[0].tolist() for each in actions)]


def imagined(folder, ensemble, scratch):
    """A few steps in each world. Judges are stored as a simulator is, so they load as one."""
    for suffix in ("json", "safetensors"):
        shutil.copy(folder / f"{ensemble}.{suffix}", scratch / f"simulator.{suffix}")
    envs = LearnedSimulator.load(scratch, num_envs=4)
    envs.action_space.seed(SEED)
    steps = [{"observation": envs.reset(seed=SEED)[0].ravel().tolist()}]
    for _ in range(3):
        observation, reward, terminated, _, info = envs.step(envs.action_space.sample())
        found = info | {"observation": observation, "reward": reward, "terminated": terminated}
        steps.append({name: x.astype(float).ravel().tolist() for name, x in found.items()})
    return steps


def seen(folder, logs):
    """The ids of the episodes that a policy's provenance keeps out of its verdict."""
    policy = Policy.load(folder)
    episodes = reverie.read_logs(logs, max_steps=28, outcomes="waste").episodes
    known = Adapted(policy.agent, episodes.spec).has_seen(episodes, policy.provenance)
    return episodes.ids[known].tolist()


def work_list(folder, open_episodes, scratch):
    command(scratch, "decide", open_episodes, "--policy", folder, "-o", "next.csv")
    return pd.read_csv(scratch / "next.csv", dtype=str).to_dict("list")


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
        {"name": name, "kind": each.kind.name, "optional": each.default is not each.empty}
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


def onnx_interface(folder, scratch):
    import onnxruntime

    command(scratch, "export", "--policy", folder)
    model = onnxruntime.InferenceSession(scratch / "policy.onnx")
    metadata = model.get_modelmeta().custom_metadata_map
    return {
        "metadata": {key: json.loads(metadata[key]) for key in sorted(metadata)},
        "inputs": [[each.name, each.type, each.shape[1:]] for each in model.get_inputs()],
        "outputs": [each.name for each in model.get_outputs()],
    }


def read_json(name):
    return json.loads((RELEASED / name).read_bytes())


def recorded(run):
    return read_json(f"{run}/recorded.json")
