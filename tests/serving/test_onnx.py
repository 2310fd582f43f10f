"""The ONNX file under onnxruntime alone, against `Policy`, over whole episodes."""

import hashlib
import json
import subprocess
import sys
from dataclasses import replace
from functools import cache

import numpy as np
import onnxruntime
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from reverie import Policy, read_logs
from reverie.algos.learner import Member, Setup
from reverie.algos.registry import ONLINE_ONLY, offline_algorithms, settle
from reverie.choosing.validation import EstimatedValidator
from reverie.envs.rollout import Situation
from reverie.evaluation.distilling import distil
from reverie.runtime.errors import ReverieError
from reverie.runtime.writing import check_place
from reverie.serving.export import EXPORTED, export_policy
from tests.logs.tables import decisions
from tests.pipeline import Lab, make_memory, prepare, random_logs, simulate

pytestmark = pytest.mark.slow

SHOP, ARM, JOINS, PIXELS = (
    "reverie/Shop-v0",
    "Pendulum-v1",
    "reverie/JoinOrder-v0",
    "reverie/Catch-v0",
)
CASES = [
    (SHOP, "mdn_rnn", None, {"name": "dqn", "bcq_threshold": 0.9, "dueling": True, "critics": 2}),
    (SHOP, "mdn_rnn", 3, {"name": "c51", "bcq_threshold": 0.9, "acting": "epsilon"}),
    (SHOP, "stack", 3, {"name": "qr_dqn", "critics": 2, "shared_encoder": True}),
    (SHOP, "none", None, {"name": "bc", "acting": "softmax"}),
    (SHOP, "stack", 1, {"name": "ppo"}),
    (SHOP, "mdn_rnn", None, {"name": "imagine"}),
    (ARM, "mdn_rnn", None, {"name": "imagine"}),
    (ARM, "stack", 2, {"name": "bc", "remember": False}),
    (JOINS, "mdn_rnn", None, {"name": "cql", "bcq_threshold": 0.8}),
    (JOINS, "none", None, {"name": "bc"}),
    (PIXELS, "stack", 2, {"name": "dqn"}),
    (PIXELS, "mdn_rnn", None, {"name": "iqn", "worst_share": 0.5}),
    (SHOP, "none", None, {"name": "decision_transformer"}),
    (ARM, "none", None, {"name": "decision_transformer"}),
    (ARM, "mdn_rnn", None, {"name": "sac"}),
    (ARM, "mdn_rnn", 2, {"name": "td3_bc"}),
    (ARM, "stack", None, {"name": "iql"}),
    *((ARM, "none", None, {"name": name}) for name in ("awac", "rebrac", "cql", "bc", "ppo")),
]


@cache
def lab(task, memory, window):
    view = simulate(task, max_steps=20 if task == ARM else None)
    logs = random_logs(view, 900)
    return Lab(view, logs, prepare(logs, make_memory(logs, memory, window, task != PIXELS)))


def make_policy(place, algo):
    if algo["name"] != "ppo":
        return Policy(place.agent(algo, 15), seed=0)
    agent = place.agent({"name": "bc"}, 1)
    (ppo,) = (each for each in ONLINE_ONLY if each.continuous == agent.learner.continuous)
    members = [Member(0, settle(ppo, agent.spec.actions, {}))]
    return Policy(replace(agent, learner=ppo(Setup(agent.learner.setup.problem, members))))


def as_a_user_has_it(row, spec):
    if spec.image:
        return row.reshape(spec.image)
    return [
        [*feature.levels, "never seen"][int(value)] if feature.levels and value >= 0 else value
        for feature, value in zip(spec.features, row, strict=True)
    ]


def test_the_cases_cover_every_algorithm():
    tried = {(algo["name"], task == ARM) for task, _, _, algo in CASES}
    assert tried == {
        (each.name, each.continuous)
        for each in offline_algorithms() + ONLINE_ONLY
        if not each.plans
    }


@pytest.mark.parametrize(("task", "memory", "window", "algo"), CASES, ids=str)
def test_the_export_takes_the_policys_actions(task, memory, window, algo, tmp_path):
    place = lab(task, memory, window)
    policy, logs, spec = make_policy(place, algo), place.logs, place.logs.spec
    export_policy(policy, tmp_path / "policy.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "policy.onnx")
    shapes = {each.name: each.shape for each in session.get_inputs()}
    rng, draws, taken = np.random.default_rng(1), np.random.default_rng(0), []

    for episodes in (np.arange(7), np.array([7])):
        memories, carried = None, np.zeros((len(episodes), shapes["memory"][1]), np.float32)
        for step in range(logs.lengths[episodes].min()):
            at = logs.starts[episodes] + step
            rows, rewards = logs.observation[at], logs.reward[at - 1].astype(np.float32)
            if task == SHOP:
                rows[rng.random(rows.shape) < 0.1] = np.nan
                rows[0, [bool(f.levels) for f in spec.features]] = 3
            given = {"reward": rewards, "memory": carried}
            given["observation"] = rows.reshape(-1, *spec.image) if spec.image else rows
            legal, candidates = logs.options(at)
            if task != ARM:
                if legal is None:
                    legal = rng.random((len(at), 3)).argsort(1) < rng.integers(2, 4, (len(at), 1))
                given |= {"legal": legal, "candidates": candidates}
                given["draw"] = draws.random(len(at)).astype(np.float32)
            actions, propensities, memories = policy.decide(
                [as_a_user_has_it(row, spec) for row in rows],
                memories,
                rewards,
                legal=legal,
                candidates=candidates,
            )
            exported, carried, *chances = session.run(None, {name: given[name] for name in shapes})
            if task == ARM:
                assert_allclose(exported, actions, atol=1e-4)
            else:
                assert_array_equal([spec.actions.label(each) for each in exported], actions)
                assert_allclose(chances[0][range(len(at)), exported], propensities, atol=1e-4)
            taken += exported.tolist()
    assert len(np.unique(taken)) > 1


@pytest.mark.parametrize("task", [SHOP, ARM])
def test_a_tree_is_exported_too(task, tmp_path):
    place = lab(task, "stack", 2)
    tree = distil(place.agent({"name": "bc"}, 15), place.logs, None, np.zeros(0))
    export_policy(Policy(tree), tmp_path / "policy.onnx")
    session, logs = onnxruntime.InferenceSession(tmp_path / "policy.onnx"), place.logs
    wanted = [each.name for each in session.get_inputs()]
    carried = np.zeros((5, session.get_inputs()[1].shape[1]), np.float32)
    follower = tree.follow(5, np.random.default_rng(0))
    for step in range(10):
        at = logs.starts[:5] + step
        given = {"observation": logs.observation[at], "reward": np.float32(logs.reward[at - 1])}
        expected = follower(Situation(*given.values(), np.full(5, step == 0))).action
        given |= {"memory": carried, "legal": np.ones((5, 3), bool)}
        exported, carried, *_ = session.run(None, {name: given[name] for name in wanted})
        assert_allclose(exported, expected, atol=1e-4)


def test_a_mode_with_an_amount_and_a_sentinel_are_exported(tmp_path):
    table = decisions(600).rename(columns={"action": "mode"}).assign(flow=np.linspace(0, 5, 600))
    table.loc[:5, "level"] = -9999
    logs = read_logs(table, action=["mode", "flow"], max_steps=1).episodes
    place = Lab(None, logs, prepare(logs))
    policy = Policy(
        place.agent({"name": "td3_bc"}, 15, validator=EstimatedValidator(place.held_out))
    )
    export_policy(policy, tmp_path / "policy.onnx")
    session, rows = (
        onnxruntime.InferenceSession(tmp_path / "policy.onnx"),
        np.float32([[-9999, 3], [-2, 1], [2, 5]]),
    )
    given = {
        "observation": rows,
        "memory": np.zeros((3, 4), np.float32),
        "reward": np.zeros(3, np.float32),
    }
    exported, _ = session.run(None, {each.name: given[each.name] for each in session.get_inputs()})
    assert_allclose(
        exported, [*map(logs.spec.actions.vector, policy.decide(rows).actions)], atol=1e-4
    )


def test_a_large_reading_and_a_private_level_are_exported(tmp_path):
    table = decisions(600).drop(columns="count").assign(account=["AC-48213", "AC-77161"] * 300)
    logs = read_logs(table.assign(level=table.level + 5e7), max_steps=1).episodes
    place = Lab(None, logs, prepare(logs))
    algo = {"name": "bc", "acting": "softmax"}
    policy = Policy(place.agent(algo, 15, validator=EstimatedValidator(place.held_out)))
    export_policy(policy, tmp_path / "policy.onnx")
    assert b"48213" not in (tmp_path / "policy.onnx").read_bytes()
    session = onnxruntime.InferenceSession(tmp_path / "policy.onnx")
    digests = json.loads(session.get_modelmeta().custom_metadata_map["level_digests"])["account"]
    code = digests.index("sha256:" + hashlib.sha256(b"ac-77161").hexdigest()[:16])
    readings = 5e7 + np.array([-0.7, 0.2, 0.9])
    given = {
        "observation": np.c_[readings, [code] * 3],
        "memory": np.zeros((3, session.get_inputs()[1].shape[1]), np.float32),
        "legal": np.ones((3, 3), bool),
    } | dict.fromkeys(["reward", "draw"], np.zeros(3, np.float32))
    *_, chances = session.run(None, {each.name: given[each.name] for each in session.get_inputs()})
    actions, propensities, _ = policy.decide([[each, "AC-77161"] for each in readings])
    assert_allclose(chances[range(3), actions], propensities, atol=1e-5)
    assert len(np.unique(chances[:, 0])) == 3


def test_the_file_says_what_its_numbers_mean_and_needs_no_torch(tmp_path):
    policy = make_policy(lab(*CASES[0][:3]), {"name": "dqn"})
    export_policy(policy, tmp_path / "policy.onnx")
    script = (
        "import json, sys; sys.modules.update(torch=None, reverie=None); import onnxruntime;"
        "model = onnxruntime.InferenceSession('policy.onnx').get_modelmeta();"
        "print(json.dumps(model.custom_metadata_map))"
    )
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path)
    metadata = {key: json.loads(value) for key, value in json.loads(printed).items()}
    assert metadata["feature_names"] == [feature.name for feature in policy.spec.features]
    assert metadata["action_labels"] == list(policy.spec.actions.labels)
    assert metadata["needs_legal"] is False
    assert metadata["levels"] == {"store": [0, 1, 2]}
    assert b"site-packages" not in (tmp_path / "policy.onnx").read_bytes()
    assert [each.name for each in tmp_path.iterdir()] == ["policy.onnx"]


def test_a_folder_is_refused_and_the_file_may_be_replaced_and_gives_no_illegal_action(tmp_path):
    policy = make_policy(lab(*CASES[0][:3]), {"name": "dqn"})
    with pytest.raises(ReverieError, match="is a folder"):
        export_policy(policy, tmp_path)
    export_policy(policy, file := tmp_path / "new/policy.onnx")
    check_place(file, EXPORTED)
    session = onnxruntime.InferenceSession(file)
    given = {each.name: np.zeros((2, *each.shape[1:]), np.float32) for each in session.get_inputs()}
    given["legal"] = np.array([[0, 1, 0], [0, 0, 0]], bool)
    assert session.run(None, given)[0].tolist() == [1, 3], "where nothing is legal, no action"
