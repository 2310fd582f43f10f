"""Files that the release saved still open whole, and its policies act as they did."""

import shutil

import numpy as np
import pandas as pd
import pytest

from reverie import EpisodeMemory, Policy, ReverieError
from tests.released import record
from tests.released.record import RELEASED, read_json
from tests.stages.workspace import Workspace

POLICIES = ("shop", "pendulum", "softmax", "epsilon")
PIPELINES = ("shop", "pendulum")
FINGERPRINT_BYTES = 16


def close(expected):
    """Another CPU adds float32 in another order. A memory holds NaN for a missing reading."""
    return pytest.approx(expected, rel=1e-3, abs=1e-4, nan_ok=True)


def recorded(run):
    return read_json(f"{run}/recorded.json")


def assert_same_step(step, expected, where):
    action = expected["action"]
    assert step["action"] == (action if isinstance(action, str) else close(action)), where
    if "propensity" in step:
        assert step["propensity"] == close(expected["propensity"]), where
    now, then = (bytes.fromhex(each["memory"]) for each in (step, expected))
    assert now[:FINGERPRINT_BYTES] == then[:FINGERPRINT_BYTES], where
    now, then = (np.frombuffer(each[FINGERPRINT_BYTES:], "<f4") for each in (now, then))
    assert now == close(then), where


def assert_acts_as_released(folder, run):
    expected = recorded(run)["conduct"]
    found = record.conduct(folder, run, [step["memory"] for step in expected["act"]])
    for way, steps in expected.items():
        for number, pair in enumerate(zip(found[way], steps, strict=True)):
            assert_same_step(*pair, f"{way}, step {number}")


def assert_same_figures(folder, expected):
    found = record.figures(folder)
    assert set(expected["columns"]) <= set(found["columns"])
    assert found["counts"] == expected["counts"]
    assert {name: found["totals"][name] for name in expected["totals"]} == close(expected["totals"])
    assert found["means"] == close(expected["means"])
    assert found["deviations"] == close(expected["deviations"])


def holding(folder, run, names):
    """Today's workspace, with a run's params.yaml and some of its data."""
    workspace = Workspace.create(folder)
    shutil.copy(RELEASED / run / "params.yaml", folder)
    for name in names:
        shutil.copytree(RELEASED / run / name, folder / "data" / name)
    return workspace


@pytest.mark.parametrize("run", POLICIES)
def test_a_policy_acts_and_decides_as_it_did(run):
    assert_acts_as_released(RELEASED / run / "policy", run)


@pytest.mark.parametrize("run", POLICIES)
def test_a_policy_saved_again_acts_as_it_did(run, tmp_path):
    Policy.load(RELEASED / run / "policy").save(tmp_path)
    assert_acts_as_released(tmp_path, run)


@pytest.mark.parametrize("run", PIPELINES)
@pytest.mark.parametrize("restore", [bytes, EpisodeMemory.from_bytes], ids=["bytes", "from_bytes"])
def test_an_episode_resumes_from_stored_bytes(run, restore):
    policy, played = Policy.load(RELEASED / run / "policy"), recorded(run)["conduct"]["act"]
    memory = restore(bytes.fromhex(played[2]["memory"]))
    for (observation, reward, _), step in zip(record.steps_of(run)[3:], played[3:], strict=True):
        action, memory = policy.act(observation, memory, reward=reward)
        found = {"action": np.asarray(action).tolist(), "memory": memory.to_bytes().hex()}
        assert_same_step(found, step, observation)


def test_another_policy_refuses_the_stored_bytes():
    memory = bytes.fromhex(recorded("shop")["conduct"]["act"][0]["memory"])
    with pytest.raises(ReverieError, match="another policy"):
        Policy.load(RELEASED / "softmax/policy").act(record.SHOP_STEPS[1][0], memory, reward=1.0)


@pytest.mark.parametrize("run", PIPELINES)
@pytest.mark.parametrize("folder", ["embed", "policy"])
def test_with_memory_observes_the_states_that_it_did(run, folder):
    states = record.wrapped_states(RELEASED / run / folder, run)
    assert np.array(states) == close(np.array(recorded(run)["states"]))


@pytest.mark.parametrize("run", PIPELINES)
def test_a_dataset_is_read_whole_as_logs(run, tmp_path):
    workspace = holding(tmp_path, run, [])
    shutil.copytree(RELEASED / run / "collect", tmp_path / "data/logs", dirs_exist_ok=True)
    workspace.set({"collect.source": "logs", "env.id": None, "observe": None, "logs.outcomes": []})
    workspace.run_here(["collect"])
    assert_same_figures(tmp_path / "data/collect", recorded(run)["figures"]["collect"])


@pytest.mark.parametrize("run", PIPELINES)
def test_a_world_model_embeds_its_dataset_as_it_did(run, tmp_path):
    holding(tmp_path, run, ["collect", "world_model"]).run_here(["embed"])
    assert_same_figures(tmp_path / "data/embed", recorded(run)["figures"]["embed"])
    now, then = (pd.read_parquet(each / "embed") for each in (tmp_path / "data", RELEASED / run))
    assert now.action.equals(then.action)
    np.testing.assert_allclose(np.stack(now.state), np.stack(then.state), rtol=1e-3, atol=1e-4)


def test_an_embedded_dataset_and_its_imitator_are_trained_on(tmp_path):
    workspace = holding(tmp_path, "shop", record.FOLDERS[:4])
    workspace.run_here(["train"])
    removed = recorded("shop")["bcq_removed"]
    assert workspace.metrics("train")["bcq_removed"] == pytest.approx(removed, abs=0.01)


@pytest.mark.parametrize("run", PIPELINES)
def test_a_learner_is_evaluated_and_ships_the_policy_that_it_did(run, tmp_path):
    holding(tmp_path, run, record.FOLDERS[:5]).run_here(["evaluate"])
    assert_acts_as_released(tmp_path / "data/policy", run)


def test_a_learner_is_fine_tuned(tmp_path):
    workspace = holding(tmp_path, "pendulum", record.FOLDERS[:5])
    workspace.run_here(["finetune"])
    assert workspace.metrics("finetune")["updates"] > 0
    tuned = Policy.load(tmp_path / "data/finetune/policy")
    assert tuned.spec == Policy.load(RELEASED / "pendulum/policy").spec


@pytest.mark.slow
@pytest.mark.parametrize("run", POLICIES)
def test_an_export_keeps_its_metadata_inputs_and_outputs(run, tmp_path):
    model = record.exported(RELEASED / run / "policy", Workspace.create(tmp_path))
    found, expected = record.onnx_interface(model), recorded(run)["onnx"]
    assert found["metadata"]["format_version"] == 1
    assert record.dotted(expected["metadata"]).keys() <= record.dotted(found["metadata"]).keys()
    for key in expected["metadata"].keys() - {"spec"}:
        assert found["metadata"][key] == expected["metadata"][key]
    assert (found["inputs"], found["outputs"]) == (expected["inputs"], expected["outputs"])
