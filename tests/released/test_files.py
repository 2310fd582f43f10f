"""Files that a release saved still open whole, and its policies act as they did."""

import shutil

import numpy as np
import pandas as pd
import pytest
import torch

from reverie import EpisodeMemory, Policy, ReverieError
from reverie.simulator.following import Packing
from reverie.simulator.worlds import Belief
from tests.released import measure
from tests.released.measure import FOLDERS, RELEASED, dotted, recorded
from tests.released.upgrading import upgraded
from tests.stages.workspace import Workspace


def runs_with(name):
    return sorted(each.parent.relative_to(RELEASED).as_posix() for each in RELEASED.glob(name))


POLICIES, PIPELINES = runs_with("*/*/policy"), runs_with("*/*/train")
SHOP, SERVICE = "f8b6aa1/shop", "f8b6aa1/service"
FINGERPRINT_BYTES = 16


def close(expected):
    """Another CPU adds float32 in another order. A memory holds NaN for a missing reading."""
    return pytest.approx(expected, rel=1e-3, abs=1e-4, nan_ok=True)


def assert_same_step(step, expected, where, chances=range(0)):
    action = expected["action"]
    assert step["action"] == (action if isinstance(action, str) else close(action)), where
    if "propensity" in step:
        assert step["propensity"] == close(expected["propensity"]), where
    now, then = (bytes.fromhex(each["memory"]) for each in (step, expected))
    assert now[:FINGERPRINT_BYTES] == then[:FINGERPRINT_BYTES], where
    now, then = (np.frombuffer(each[FINGERPRINT_BYTES:], "<f4") for each in (now, then))
    assert np.delete(now, chances) == close(np.delete(then, chances)), where
    assert not then[list(chances)].any(), where


def places_of_chances(folder):
    """A planner's memory now holds the logging policy's chances where the release's held zeros.
    Its stored worlds give those no weight."""
    if (worlds := Policy.load(folder).agent.learner.setup.worlds) is None:
        return np.zeros(0, int)
    packing = Packing(worlds)
    marked = Belief._make(map(torch.zeros_like, packing.blank))
    marked.recalled[..., worlds.code.size :] = 1
    return 1 + np.flatnonzero(packing.pack(marked)[0].numpy())


def assert_acts_as_released(folder, run):
    expected = recorded(run)["conduct"]
    found, chances = measure.conduct(folder, run, expected), places_of_chances(folder)
    for way, steps in expected.items():
        for number, pair in enumerate(zip(found[way], steps, strict=True)):
            assert_same_step(*pair, f"{way}, step {number}", chances)


def assert_same_figures(folder, expected):
    found = measure.figures(folder)
    assert set(expected["columns"]) <= set(found["columns"])
    assert found["counts"] == expected["counts"]
    assert {name: found["totals"][name] for name in expected["totals"]} == close(expected["totals"])
    assert found["means"] == close(expected["means"])
    assert found["deviations"] == close(expected["deviations"])


@pytest.mark.parametrize("run", POLICIES)
def test_a_policy_acts_and_decides_as_it_did(run):
    assert_acts_as_released(RELEASED / run / "policy", run)


@pytest.mark.parametrize("run", POLICIES)
def test_a_policy_saved_again_acts_as_it_did(run, tmp_path):
    Policy.load(RELEASED / run / "policy").save(tmp_path)
    assert_acts_as_released(tmp_path, run)


@pytest.mark.parametrize("run", ["cccb7b5/shop", SHOP, "f8b6aa1/shop-planner"])
def test_a_policy_is_saved_over_one_that_a_release_saved(run, tmp_path):
    shutil.copytree(RELEASED / run / "policy", tmp_path, dirs_exist_ok=True)
    Policy.load(RELEASED / "f8b6aa1/pendulum/policy").save(tmp_path)
    assert_acts_as_released(tmp_path, "f8b6aa1/pendulum")


def test_a_manifest_still_notices_a_file_from_another_run(tmp_path):
    shutil.copytree(RELEASED / SHOP / "policy", tmp_path, dirs_exist_ok=True)
    shutil.copy(RELEASED / "f8b6aa1/shop-tree/policy/provenance.safetensors", tmp_path)
    with pytest.raises(ReverieError, match=r"provenance\.safetensors"):
        Policy.load(tmp_path)


def test_a_policy_still_knows_the_episodes_that_it_learnt_from():
    seen = measure.seen(RELEASED / SHOP / "policy", RELEASED / "cccb7b5/shop.csv")
    assert seen == recorded(SHOP)["seen"]


def test_a_policy_reads_open_episodes_as_its_own_logs_were_read(tmp_path):
    found = measure.work_list(RELEASED / SHOP / "policy", RELEASED / "f8b6aa1/open.csv", tmp_path)
    assert found.items() >= recorded(SHOP)["work list"].items()


@pytest.mark.parametrize("run", PIPELINES)
@pytest.mark.parametrize("restore", [bytes, EpisodeMemory.from_bytes], ids=["bytes", "from_bytes"])
def test_an_episode_resumes_from_stored_bytes(run, restore):
    policy, played = Policy.load(RELEASED / run / "policy"), recorded(run)["conduct"]["act"]
    memory = restore(bytes.fromhex(played[2]["memory"]))
    for (observation, reward, _), step in zip(measure.steps_of(run)[3:], played[3:], strict=True):
        action, memory = policy.act(observation, memory, reward=reward)
        found = {"action": np.asarray(action).tolist(), "memory": memory.to_bytes().hex()}
        assert_same_step(found, step, observation)


def test_another_policy_refuses_the_stored_bytes():
    memory = bytes.fromhex(recorded("cccb7b5/shop")["conduct"]["act"][0]["memory"])
    policy = Policy.load(RELEASED / "cccb7b5/softmax/policy")
    with pytest.raises(ReverieError, match="another policy"):
        policy.act(measure.SHOP_STEPS[1][0], memory, reward=1.0)


def test_the_service_takes_back_a_memory_that_the_release_gave_out():
    from fastapi.testclient import TestClient

    from reverie.serving.service import create_app

    client = TestClient(create_app(Policy.load(RELEASED / SHOP / "policy")))
    answer = client.post("/decide", json=recorded(SERVICE)["question"]).json()
    assert answer["action"] == recorded(SERVICE)["answer"]["action"]


def test_a_decision_log_is_read_whole_with_no_setting(tmp_path):
    workspace = Workspace.create(tmp_path, changes={"env.id": None, "collect.source": "logs"})
    shutil.copy(RELEASED / SERVICE / "served.jsonl", tmp_path / "data/logs")
    workspace.run_here(["collect"])
    assert_same_figures(tmp_path / "data/collect", recorded(SERVICE)["figures"]["collect"])


@pytest.mark.parametrize("run", PIPELINES)
@pytest.mark.parametrize("folder", ["embed", "policy"])
def test_with_memory_observes_the_states_that_it_did(run, folder):
    states = measure.wrapped_states(RELEASED / run / folder, run)
    assert np.array(states) == close(np.array(recorded(run)["states"]))


@pytest.mark.parametrize("ensemble", ["simulator", "judges"])
def test_worlds_imagine_what_they_did(ensemble, tmp_path):
    steps = measure.imagined(RELEASED / SHOP / "world_model", ensemble, tmp_path)
    for found, expected in zip(steps, recorded(SHOP)[ensemble], strict=True):
        for name, values in expected.items():
            assert found[name] == close(values), name


@pytest.mark.parametrize("run", [*PIPELINES, "f8b6aa1/calls"])
def test_a_dataset_is_read_whole_as_logs(run, tmp_path):
    changes = {"collect.source": "logs", "env.id": None}
    if run == SHOP:
        changes |= {"collect.split.by": "time", "collect.split.validation": 0.15}
        changes |= {"collect.split.test": 0.3}
    workspace = Workspace.create(tmp_path, changes=changes)
    shutil.copytree(RELEASED / run / "collect", tmp_path / "data/logs", dirs_exist_ok=True)
    workspace.run_here(["collect"])
    assert_same_figures(tmp_path / "data/collect", recorded(run)["figures"]["collect"])


@pytest.mark.parametrize("run", PIPELINES)
def test_a_world_model_embeds_its_dataset_as_it_did(run, tmp_path):
    upgraded(tmp_path, run, ["collect", "world_model"]).run_here(["embed"])
    assert_same_figures(tmp_path / "data/embed", recorded(run)["figures"]["embed"])
    now, then = (pd.read_parquet(each / "embed") for each in (tmp_path / "data", RELEASED / run))
    assert now.action.equals(then.action)
    np.testing.assert_allclose(np.stack(now.state), np.stack(then.state), rtol=1e-3, atol=1e-4)


def test_an_embedded_dataset_and_its_imitator_are_trained_on(tmp_path):
    workspace = upgraded(tmp_path, "cccb7b5/shop", FOLDERS[:4])
    workspace.run_here(["train"])
    removed = recorded("cccb7b5/shop")["bcq_removed"]
    assert workspace.metrics("train")["bcq_removed"] == pytest.approx(removed, abs=0.01)


@pytest.mark.parametrize("run", PIPELINES)
def test_a_learner_is_evaluated_and_ships_the_policy_that_it_did(run, tmp_path):
    workspace = upgraded(tmp_path, run, FOLDERS[:5])
    workspace.set({"evaluate.tree": False})
    workspace.run_here(["evaluate"])
    assert_acts_as_released(tmp_path / "data/policy", run)


def test_a_learner_is_fine_tuned(tmp_path):
    workspace = upgraded(tmp_path, "cccb7b5/pendulum", FOLDERS[:5])
    workspace.run_here(["finetune"])
    assert workspace.metrics("finetune")["updates"] > 0
    tuned = Policy.load(tmp_path / "data/finetune/policy")
    assert tuned.spec == Policy.load(RELEASED / "cccb7b5/pendulum/policy").spec


@pytest.mark.slow
@pytest.mark.parametrize("run", ["cccb7b5/pendulum", "cccb7b5/softmax", SHOP, "f8b6aa1/joins"])
def test_an_export_keeps_its_metadata_inputs_and_outputs(run, tmp_path):
    found = measure.onnx_interface(RELEASED / run / "policy", tmp_path)
    expected = recorded(run)["onnx"]
    assert dotted(expected["metadata"]).keys() <= dotted(found["metadata"]).keys()
    for key in expected["metadata"].keys() - {"spec"}:
        assert found["metadata"][key] == expected["metadata"][key]
    assert (found["inputs"], found["outputs"]) == (expected["inputs"], expected["outputs"])
