import json
import shutil

import grimp
import numpy as np
import pandas as pd
import pytest
from ruamel.yaml import YAML

import tests.tasks  # noqa: F401
from reverie import Policy
from reverie.envs.adapter import EnvAdapter
from reverie.envs.simulator import EnvParams, Simulator
from reverie.envs.tasks.shop import write_logs
from reverie.policy.playing import play_episodes
from reverie.runtime.params import read_params
from tests.stages.workspace import ROOT, STAGES, Workspace

DECLARED = {
    name: stage.get("do", stage)
    for name, stage in YAML(typ="safe").load(ROOT / "dvc.yaml")["stages"].items()
    if name != "link"
}


@pytest.fixture(scope="module")
def graph():
    return grimp.build_graph(
        "reverie", "stages", exclude_type_checking_imports=True, cache_dir=None
    )


@pytest.mark.parametrize("stage", DECLARED)
def test_a_stage_declares_the_code_that_it_imports(stage, graph):
    listed = tuple(
        dep.removesuffix(".py").replace("/", ".") + "." for dep in DECLARED[stage]["deps"]
    )
    imported = graph.find_upstream_modules(f"stages.{stage}") | {f"stages.{stage}"}
    assert [name for name in imported if not f"{name}.".startswith(listed)] == []


@pytest.mark.parametrize("stage", STAGES)
def test_a_stage_declares_the_params_that_it_reads(stage, finished):
    read = json.loads((finished.folder / f"data/{stage}/_params.json").read_bytes())
    assert {key.partition(".")[0] for key in read} <= {
        key.partition(".")[0] for key in DECLARED[stage]["params"]
    }


def test_the_public_tables_and_metrics_are_there(finished):
    collected, embedded = (
        pd.read_parquet(finished.folder / "data" / name) for name in ("collect", "embed")
    )
    shared = ["episode", "step", "action", "reward", "terminated", "truncated"]
    assert collected[shared].equals(embedded[shared])
    assert (len(collected.observation[0]), len(embedded.state[0])) == (
        2,
        finished.metrics("embed")["state_width"],
    )
    assert finished.metrics("collect")["return"]["mean"] == pytest.approx(
        1500 / collected.episode.nunique(), abs=0.01
    )
    evaluated = finished.metrics("evaluate")
    assert {"mean", "ci_low", "ci_high", "worst_seed", "shipped"} <= set(evaluated["return"])
    assert {"value", "ci_low", "ci_high", "logged", "reliable"} <= set(evaluated["estimate"])
    assert Policy.load(finished.folder / "data/policy").act([0.0, 0.0])[0] in (0, 1)


def test_the_tables_behind_the_report_describe_the_logs(finished):
    collected = pd.read_parquet(finished.folder / "data/collect")
    returns, features, actions = (
        pd.read_csv(finished.folder / f"metrics/{name}.csv")
        for name in ("collect/returns", "collect/features", "evaluate/actions")
    )
    totals = collected.groupby("episode").reward.sum()
    edges = [-np.inf, *returns["from"][1:], np.inf]
    assert returns.episodes.tolist() == np.histogram(totals, edges)[0].tolist()
    deviations = np.stack(collected.observation).std(0)
    assert features.deviation.tolist() == pytest.approx(deviations, rel=1e-3)
    tested = collected[collected.split == "test"]
    assert actions.logged[1] == pytest.approx(tested.action.mean(), abs=1e-4)
    assert actions.policy.sum() == pytest.approx(1, abs=1e-3)


def test_timings_are_kept_outside_what_dvc_tracks(finished):
    (noted,) = finished.folder.glob(".scratch/timings/run-*.json")
    timings = json.loads(noted.read_bytes())
    assert 0 < timings["act_seconds"] < timings["training_seconds"]
    assert b"One decision takes" not in b"".join(finished.outputs().values())


def test_no_output_holds_the_workspaces_path(finished):
    assert not [
        name for name, content in finished.outputs().items() if bytes(finished.folder) in content
    ]


def test_light_stages_never_import_torch(tmp_path):
    workspace = Workspace.create(tmp_path, changes={"memory": "none"})
    workspace.run_here(STAGES[:3])
    for stage in ("collect", "world_model", "imitator"):
        assert " torch" not in workspace.shell(f"python -X importtime -m stages.{stage}")
    assert workspace.metrics("world_model") == {"skipped": True}


@pytest.mark.parametrize(
    ("preset", "changes"),
    [
        ("string-game", {"memory": "stack", "algo.name": "c51"}),
        ("pocman", {"history.window": 3, "algo.name": "qr_dqn"}),
        ("join-order", {"train.precision": "bfloat16", "collect.transitions": 400}),
        ("blind-pendulum", {"algo.name": "iql", "env.max_steps": 20}),
        ("default", {"env.id": "test/Masked-v0", "algo.name": "bc", "train.seeds": 1}),
        ("default", {"env.id": "Blackjack-v1", "train.updates_per_epoch": None}),
        pytest.param("repeat-previous", {}, marks=pytest.mark.slow),
    ],
)
def test_every_kind_of_task_runs_through(preset, changes, tmp_path):
    workspace = Workspace.create(tmp_path, preset, changes)
    workspace.run_here()
    params, agent = (
        read_params(tmp_path / "params.yaml"),
        Policy.load(tmp_path / "data/policy").agent,
    )
    view = EnvAdapter(Simulator(EnvParams(**params["env"])), agent.spec)
    replayed = play_episodes(agent, view, params["evaluate"]["episodes"], 0, "test").returns()
    reported = workspace.metrics("evaluate")["return"]["shipped"]
    assert replayed.mean() == pytest.approx(reported, rel=1e-3)
    assert agent.learner.name == changes.get("algo.name", "dqn")


@pytest.mark.slow
def test_a_copy_of_collect_is_valid_logs_and_a_saved_policy_a_baseline(finished, tmp_path):
    changes = {"collect.source": "logs", "env.id": None, "memory": "stack", "train.seeds": 1}
    workspace = Workspace.create(tmp_path, changes=changes)
    for source, copy in (("collect", "logs"), ("policy", "baseline")):
        shutil.copytree(
            finished.folder / "data" / source, tmp_path / "data" / copy, dirs_exist_ok=True
        )
    workspace.run_here()
    assert workspace.metrics("collect") == finished.metrics("collect")
    evaluated = workspace.metrics("evaluate")
    assert "return" not in evaluated
    assert evaluated["baseline"]["gain"]["ci_low"] <= evaluated["baseline"]["gain"]["ci_high"]
    workspace.commit()
    shutil.copytree(finished.folder / "data/policy", tmp_path / "released")
    workspace.shell("dvc add released")
    assert f"md5: {evaluated['baseline']['md5']}\n" in (tmp_path / "released.dvc").read_text()


@pytest.mark.parametrize(
    "table",
    [
        "x,action,reward\n" + "".join(f"{i % 7},{'ab'[i % 2]},{i % 2}\n" for i in range(200)),
        "episode,action,reward\n"
        + "".join(f"{i // 4},{'ab'[i % 3 % 2]},{i % 2}\n" for i in range(200)),
    ],
    ids=["one-step decisions", "no features"],
)
def test_the_barest_logs_give_a_policy(table, tmp_path):
    changes = {"collect.source": "logs", "env.id": None, "logs.ends": "terminal", "train.seeds": 1}
    workspace = Workspace.create(tmp_path, changes=changes)
    (tmp_path / "data/logs/log.csv").write_text(table)
    workspace.run_here()
    assert Policy.load(tmp_path / "data/policy").act({"x": 3})[0] in "ab"


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"env.id": "Nowhere-v0"}, "env.id Nowhere-v0 cannot be made"),
        ({"observe": [0, 5]}, "observe is .*0: position, 1: angle"),
        ({"collect.transitions": 10}, "Too little data to split"),
        ({"memory": "lstm"}, "memory cannot be 'lstm'"),
        (
            {"collect.source": "logs", "logs.ends": "timeout"},
            "shop.csv, row 2.*not one of the simulator",
        ),
    ],
)
def test_a_mistake_ends_the_stage_with_one_message(changes, message, tmp_path):
    workspace = Workspace.create(tmp_path, changes=changes)
    write_logs(tmp_path / "data/logs/shop.csv", 5, 0)
    with pytest.raises(SystemExit, match=message):
        workspace.run_here()


def test_a_users_logs_are_never_played_in_the_demo_simulator(tmp_path):
    workspace = Workspace.create(tmp_path, changes={"collect.source": "logs"})
    rows = "".join(f"{i // 4},{i % 3},{i % 2},{i % 5 % 2},{i},{i % 4 == 3}\n" for i in range(200))
    (tmp_path / "data/logs/log.csv").write_text(f"episode,a,b,action,reward,terminated\n{rows}")
    with pytest.raises(SystemExit, match=r"env\.id is still the default"):
        workspace.run_here(["collect"])
    workspace.set({"env.id": None})
    workspace.run_here(["collect"])
    assert workspace.metrics("collect")["episodes"] == 50


def test_a_smoke_run_vouches_for_no_estimate(finished):
    estimate = finished.metrics("evaluate")["estimate"]
    assert not estimate["reliable"] and "trained too briefly" in estimate["reason"]


def test_users_text_in_a_table_of_metrics_cannot_become_a_formula(tmp_path):
    workspace = Workspace.create(tmp_path, changes={"collect.source": "logs", "env.id": None})
    rows = "".join(f"{i % 7},-{i % 5},{i % 3 + 1},{i % 2},{i % 11}\n" for i in range(50))
    (tmp_path / "data/logs/log.csv").write_text(f"=1+1,@SUM(A1),-2+3,action,reward\n{rows}")
    workspace.run_here(["collect"])
    table = pd.read_csv(tmp_path / "metrics/collect/features.csv")
    assert table.feature.tolist() == ["'=1+1", "'@SUM(A1)", "'-2+3"]
    assert table["mean"][1] == -2
